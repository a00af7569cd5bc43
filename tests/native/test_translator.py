"""The translator, the loader and uncompiled mode, on a small package of their own."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs

CASES = Path(__file__).with_name("cases.py")
PLAIN = runpy.run_path(str(CASES))
IN_C = {
    "in_c_fields_start_empty_and_keep_their_types": (
        ([0, 0.0, False, None, 0.10000000149011612], 5, 5, 0, 2.0, True)
    ),
    "in_c_numbers_wrap": (-(2**62), -2, 571755526949369996, 0xFF000001),
    "in_c_math_raises_nothing": (2.0, float("inf"), -float("inf"), float("inf"), 2),
}
RUN_CASES = """
import json, qoemon.ledger.cases as cases
def run(function):
    try:
        return repr(function())
    except Exception as error:
        return repr(error)
print(json.dumps({k: run(v) for k, v in vars(cases).items() if k.startswith(("case_", "in_c_"))}))
"""
FILES = {
    "limits.py": "MOST = 3\n",
    "ledger/__init__.py": 'from qoemon.ledger.cases import Fields\n\n__all__ = ["Fields"]\n',
    "ledger/cases.py": CASES.read_text(),
    "inference/__init__.py": 'from qoemon.inference.user import use\n\n__all__ = ["use"]\n',
    "inference/user.py": (
        "from qoemon.ledger import Fields\nfrom qoemon.ledger.cases import fail\n"
        "from qoemon.limits import MOST\n\n\ndef use(fields: Fields) -> int:\n"
        "    return fail([]) if fields.count else MOST\n"
    ),
}
USE = "from qoemon.inference import use; from qoemon.ledger import Fields; fields = Fields()\n"


def package(root, files):
    shutil.copytree(needs.ROOT / "native_build", root / "native_build")
    kept = ("__init__.py", "loader.py", "native.py", "uncompiled.py")
    for name, text in ({n: (needs.ROOT / "qoemon" / n).read_text() for n in kept} | files).items():
        (root / "qoemon" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "qoemon" / name).write_text(text)
    return root


def python(root, *arguments, mode="compiled"):
    environment = os.environ | {"QOEMON_UNCOMPILED": str(int(mode == "uncompiled"))}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = package(tmp_path_factory.mktemp("native"), FILES)
    done = python(root, "native_build/compile.py")
    assert done.returncode == 0, done.stderr
    return root


@pytest.fixture(scope="module", params=["compiled", "uncompiled"])
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def results(built, mode):
    done = python(built, "-c", RUN_CASES, mode=mode)
    assert done.stderr == ""
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", [name for name in PLAIN if name.startswith("case_")])
def test_it_gives_what_python_gives(results, name):
    assert results[name] == repr(PLAIN[name]())


@pytest.mark.parametrize("name", IN_C)
def test_both_modes_give_what_c_gives(results, name):
    assert results[name] == repr(IN_C[name])


def test_the_members_of_a_unit_share_their_classes(built, mode):
    code = "import qoemon.inference.user as user, qoemon.ledger as ledger, inspect\n"
    code += "print(user.Fields is ledger.Fields, inspect.isfunction(user.use))"
    assert python(built, "-c", code, mode=mode).stdout == f"True {mode == 'uncompiled'}\n"


def test_a_traceback_names_the_real_files_and_lines(built, mode):
    shown = python(built, "-c", USE + "fields.add(); use(fields)", mode=mode).stderr
    last = len(FILES["ledger/cases.py"].splitlines())
    assert f'"{built}/qoemon/inference/user.py", line 7, in use\n    return fail([])' in shown
    assert f'"{built}/qoemon/ledger/cases.py", line {last}, in fail\n    return rows[5]' in shown


def test_coverage_sees_the_lines_that_ran(built):
    (built / "use.py").write_text(USE + "use(fields)")
    python(built, "-m", "coverage", "run", "--source=qoemon", "use.py", mode="uncompiled")
    files = json.loads(python(built, "-m", "coverage", "json", "-qo-").stdout)["files"]
    assert files["qoemon/inference/user.py"]["executed_lines"] == [1, 2, 3, 6, 7]
    last = len(FILES["ledger/cases.py"].splitlines())
    assert last in files["qoemon/ledger/cases.py"]["missing_lines"]


@pytest.mark.parametrize(
    ("name", "text", "printed"),
    [
        ("inference/user.py", "def use(fields):\n    return 4\n", "4"),
        ("limits.py", "MOST = 5\n", "5"),
        ("ledger/new.py", "", "3"),
    ],
)
def test_an_edit_takes_effect_at_once_and_is_mentioned(built, tmp_path, name, text, printed):
    shutil.copytree(built / "qoemon", tmp_path / "qoemon")
    shutil.copytree(built / "native_build", tmp_path / "native_build")
    (tmp_path / "qoemon" / name).write_text(text)
    done = python(tmp_path, "-c", USE + "print(use(fields))")
    assert done.stdout.strip() == printed
    (line,) = done.stderr.splitlines()
    assert "uncompiled" in line and Path(name).stem in line and "make build" in line


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("LIMIT = 8", "LIMIT already means"),
        ("from operator import floordiv as floor", "floor already means"),
        ("def round(x: int) -> int: return x", "round already means"),
        ("STEP = 1\nSTEP += 1", "STEP already means"),
        ("from qoemon.ledger.cases import LIMIT as MOST", "cannot rename"),
        ("from qoemon.ledger import cases", "not the module"),
        ("from .cases import LIMIT", "absolute"),
        ("STEP = 1\ndef step() -> None:\n    global STEP", "constants"),
        ("def count() -> int:\n    return (new := Fields()).count", "two lines"),
        ("class Plain:\n    size = 3", "only annotated fields"),
        ("def last(fields: Fields) -> int:\n    return fields.marks[-1]", "from its end"),
    ],
)
def test_what_would_change_its_meaning_is_refused_by_line(tmp_path, text, why):
    text = f"from qoemon.ledger.cases import Fields\n{text}\n"
    root = package(tmp_path, FILES | {"ledger/new.py": text})
    names = {
        f"qoemon.ledger.{name}": root / f"qoemon/ledger/{name}.py" for name in ("cases", "new")
    }
    with pytest.raises(SystemExit, match=f"qoemon/ledger/new.py:{text.count(chr(10))}: .*{why}"):
        runpy.run_path(str(root / "native_build/units.py"))["join"](root, names)


def test_cythons_own_errors_name_the_real_line(tmp_path):
    text = "def half(count: int) -> int:\n\n    whole: int = count / 2\n    return whole\n"
    done = python(package(tmp_path, {"ledger/new.py": text}), "native_build/compile.py")
    assert done.returncode and "qoemon/ledger/new.py:3: Cannot assign" in done.stderr
