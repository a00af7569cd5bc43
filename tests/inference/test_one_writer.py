"""Each class of the ledger is written only by the module that defines it.

mypy says what each object is, so this covers code that no test runs.
"""

import ast
import re
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.needs import ROOT

MUTATORS = {
    *("append", "extend", "insert", "remove", "pop", "popitem", "clear", "sort", "reverse"),
    *("add", "discard", "update", "setdefault", "fill"),
}
TRESPASSER = """
from typing import Any
from qoemon.ledger import Track
from qoemon.rooms.state import StreamState

def trespass(track: Track, state: StreamState, unknown: Any) -> None:
    track.ended = True
    if track.rtp is not None:
        track.rtp.gaps.clear()
    track.transport.address[0] += 1
    state.stale = True
    unknown.heard_at = 0
    setattr(track, "role", 0)
    track.leave(0)
"""


def may_write(module, owner):
    """`rooms/state.py` is the whole of `rooms/`'s."""
    if owner == "qoemon.rooms.state":
        return module.startswith("qoemon.rooms.")
    return module == owner or not owner.startswith("qoemon.ledger.")


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """mypy's result, and the text of each module that imports the ledger."""
    trespasser = tmp_path_factory.mktemp("writers") / "trespasser.py"
    trespasser.write_text(TRESPASSER)
    users = re.compile(r"qoemon\.(ledger|rooms|inference)")
    paths = [it for it in (ROOT / "qoemon").rglob("*.py") if users.search(it.read_text())]
    paths = {trespasser, *paths, *(ROOT / "qoemon/ledger").glob("*.py")}
    arguments = [
        *map(str, paths),
        "--follow-imports=silent",
        "--no-incremental",
        "--cache-dir=/dev/null",
    ]
    sources, options = needs.module("mypy.main").process_options(arguments)
    options.preserve_asts = options.export_types = True
    result = needs.module("mypy.build").build(sources, options)
    return result, {each.module: Path(each.path).read_text() for each in sources}


def writes(result, module, text):
    """Yields the line, the field's name and the type of its object, for each change of a field."""
    expressions = needs.module("mypy.server.subexpr").get_subexpressions(result.files[module])
    types = {(it.line, it.column, it.end_column): result.types.get(it) for it in expressions}

    def type_of(node):
        return types.get((node.lineno, node.col_offset, node.end_col_offset))

    for node in ast.walk(ast.parse(text)):
        target = node if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) else None
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "setattr":
            yield node.lineno, None, type_of(node.args[0])
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) in MUTATORS:
            # A class of ours that has such a method is its own writer.
            target = (
                None if "qoemon" in " ".join(modules(type_of(node.func.value))) else node.func.value
            )
        while isinstance(target, ast.Subscript):
            target = target.value
        if isinstance(target, ast.Attribute):
            yield target.lineno, target.attr, type_of(target.value)


def modules(kind):
    """Those that define a type, or the members of a union."""
    members = getattr(kind, "items", [kind])
    return [each.type.module_name for each in members if hasattr(each, "type")]


def trespasses(result, module, text):
    ledger = (file for name, file in result.files.items() if name.startswith("qoemon.ledger."))
    classes = [it for file in ledger for it in file.defs if hasattr(it, "info") and it.info]
    fields = {name for each in classes for name in each.info.names}
    for line, field, kind in writes(result, module, text):
        owners = modules(kind)
        if not all(may_write(module, owner) for owner in owners) or (
            not owners and field in fields
        ):
            yield f"{module}:{line}"


def test_no_module_writes_to_another_ones_class(checked):
    result, texts = checked
    found = {name: list(trespasses(result, name, text)) for name, text in texts.items()}
    assert sorted(found.pop("trespasser")) == sorted(
        f"trespasser:{n}" for n in (7, 9, *range(10, 14))
    )
    assert [place for places in found.values() for place in places] == []
