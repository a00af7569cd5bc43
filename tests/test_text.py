"""Text for a terminal."""

from qoemon.text import printable, table


def test_joiners_stay_and_controls_are_spelled_out():
    for text in ("علی\u200cرضا", "👨\u200d👩\u200d👧", "田中\u3000太郎"):  # noqa: RUF001
        assert printable(text) == text
    assert printable("a\x1b[2J\u202e\n\u2028") == "a\\x1b[2J\\u202e\\n\\u2028"


def test_columns_line_up_behind_wide_letters():
    assert table([("田中", "x"), ("Jos\u00e9", "y"), ("Al", "z")]) == "田中  x\nJosé  y\nAl    z"
