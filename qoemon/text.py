"""Text for a terminal or a log, on which other people's words cannot act."""

import re
import unicodedata
from collections.abc import Sequence

UNSPACED = re.compile(
    r"([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]+)"
)
"""Thai, Lao, kana, Chinese characters and Hangul."""
_PART_OF_WRITING = {"\u200c", "\u200d", *map(chr, range(0xE0020, 0xE0080))}
"""The joiners that Persian, Indic scripts and emoji need, and the tags that spell some flags."""


def printable(text: str) -> str:
    """The text with control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(each if _is_harmless(each) else ascii(each)[1:-1] for each in text)


def _is_harmless(character: str) -> bool:
    # An unassigned character is most likely an emoji that is newer than this Python.
    shown = character.isprintable() or unicodedata.category(character) in ("Zs", "Cn")
    return shown or character in _PART_OF_WRITING


def fold(text: str) -> str:
    """For a search: in lower case and plain letters, so that `muller` finds Müller.

    Scripts that are written without spaces stay as they are, since many of their words sound alike.
    """
    if text.isascii():
        return text.lower()
    from anyascii import anyascii

    parts = UNSPACED.split(unicodedata.normalize("NFKC", text))
    return "".join(part if n % 2 else anyascii(part).lower() for n, part in enumerate(parts))


def figure(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(_padded, row, widths)).rstrip() for row in cells)


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - _width(cell))


def _width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character or an emoji takes two."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return int(wcswidth(text))
