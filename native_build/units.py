"""Joins the modules of a unit (see qoemon/loader.py) into one source for Cython.

Cython inlines only within a file. Whatever would mean something else once the files share one
namespace is refused.
"""

import ast
import builtins
import contextlib
import runpy
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

_translator = runpy.run_path(str(Path(__file__).with_name("translator.py")))
_Refused = _translator["Refused"]
NATIVE = "qoemon.native"
# A node's line number is offset by this much for each file, and so tells its file too.
_FILE_LINES = 100_000


class Unit(NamedTuple):
    source: str
    places: list[str]
    """For each line of the source, the `file:line` that it came from."""
    files: set[Path]
    """All that it rests on, among them those whose constants were copied in."""


def join(root, members):
    """Takes paths by their modules' names. Exits, naming the line, if it refuses something."""
    files = {NATIVE: root / "qoemon/native.py", **members}
    names = [path.relative_to(root) for path in files.values()]

    def place(line):
        return f"{names[line // _FILE_LINES - 1]}:{line % _FILE_LINES}"

    try:
        body, read = _joined_body(files), set(files.values())
        module = _translator["translate"](body, _numbers(root, body, read))
    except _Refused as refused:
        node, why = refused.args
        raise SystemExit(f"{place(node.lineno)}: {why}") from None
    source = ast.unparse(module)
    origins, line = {}, _FILE_LINES + 1
    for old, new in zip(_statements(module), _statements(ast.parse(source)), strict=True):
        if old.lineno > _FILE_LINES:  # or else the translator wrote it
            origins.setdefault(new.lineno, old.lineno)
    places = [place(line := origins.get(at, line)) for at in range(1, source.count("\n") + 2)]
    return Unit(source, places, read)


def _statements(module):
    return [node for node in ast.walk(module) if isinstance(node, ast.stmt)]


def _joined_body(files):
    bodies, needs = {}, {}
    for number, (name, path) in enumerate(files.items(), 1):
        module = ast.increment_lineno(ast.parse(path.read_bytes(), path), number * _FILE_LINES)
        bodies[name] = body = _WhenCompiled().visit(module).body
        imports = [node for node in body if isinstance(node, ast.ImportFrom)]
        for node in imports:
            _check_import(node, files)
        needs[name] = sorted({NATIVE, *(node.module for node in imports)} & files.keys() - {name})
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = error.args[1]
        raise _Refused(bodies[circle[0]][0], f"imports go round: {', '.join(circle)}") from None
    body = [node for name in order for node in bodies[name]]
    body = [n for n in body if not (isinstance(n, ast.ImportFrom) and n.module in files)]
    meanings = dict.fromkeys(vars(builtins), "builtin")
    for node in body:
        for name, meaning in _bindings(node):
            if meanings.setdefault(name, meaning) != meaning:
                raise _Refused(node, f"{name} already means something else in this unit")
    return body


def _check_import(node, files):
    if node.level:
        raise _Refused(node, "a compiled module imports by absolute names")
    for alias in node.names:
        if alias.asname and node.module.partition(".")[0] in ("qoemon", "math"):
            raise _Refused(node, f"a compiled module cannot rename {alias.name}")
        if f"{node.module}.{alias.name}" in files:
            raise _Refused(node, f"import the names in {alias.name}, and not the module")


class _WhenCompiled(ast.NodeTransformer):
    def visit_If(self, node):
        self.generic_visit(node)
        branches = {"COMPILED": node.body, "TYPE_CHECKING": node.orelse}
        return branches.get(ast.unparse(node.test), node)

    def visit_Module(self, node):
        # A constant's docstring would go into the source, and an edit to it would need a compiler.
        node.body = [each for each in node.body if not _is_text(each)]
        return self.generic_visit(node)

    def visit_Assign(self, node):
        return None if ast.unparse(node.targets[0]) == "__all__" else node


def _is_text(node):
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bindings(node):
    """The global names that a statement gives a value, each with where the value is from."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name, node
    elif isinstance(node, ast.ImportFrom):
        yield from ((n.asname or n.name, f"{node.module}.{n.name}") for n in node.names)
    elif isinstance(node, ast.Import):
        yield from ((n.asname or n.name, n.name) for n in node.names)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id, node
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bindings(child)


def _numbers(root, body, read, outer=()):
    """The constants and `IntEnum` members that follow from literals alone, imported ones too."""
    found = {"__builtins__": {"range": range, **dict(outer)}}
    for node in body:
        if isinstance(node, ast.Assign):
            with contextlib.suppress(NameError):
                exec(ast.unparse(node), found)
        elif isinstance(node, ast.ClassDef) and "IntEnum" in map(ast.unparse, node.bases):
            members = _numbers(root, node.body, read, found)
            found |= {f"{node.name}.{k}": v for k, v in members.items()}
        elif isinstance(node, ast.ImportFrom):
            path = root / f"{node.module.replace('.', '/')}.py"
            text = path.read_bytes() if path.exists() else ""
            theirs = _numbers(root, ast.parse(text).body, read)
            names = {alias.name for alias in node.names if not alias.asname}
            if taken := {k: v for k, v in theirs.items() if k.partition(".")[0] in names}:
                found |= taken
                read.add(path)
    return {name: value for name, value in found.items() if type(value) in (int, float)}
