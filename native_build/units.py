"""Gives the modules of a unit (see qoemon/loader.py) as one source for Cython.

Cython inlines only within a file, and its own annotations do not pass mypy. So a package's files
are joined here, and Python's annotations are translated.
"""

import ast
import contextlib
import itertools
import re
from collections import Counter
from graphlib import TopologicalSorter

NATIVE = "qoemon.native"
_C_TYPES = {
    "int": "cython.longlong",
    "float": "cython.double",
    "bool": "cython.bint",
    "Int32": "cython.int",
    "Float32": "cython.float",
    "ByteView": "cython.const[cython.uchar][::1]",
    "ByteBuffer": "cython.uchar[::1]",
    "IntView": "cython.longlong[:]",
    "FloatView": "cython.double[:]",
    "IntTable": "cython.longlong[:, ::1]",
    "Float32Table": "cython.float[:, ::1]",
    "FloatTable": "cython.double[:, :]",
}
_ITEM_TYPES = re.compile(r"(?<![\w.])(int|float)\b")
_C_MATH = {"inf": "INFINITY", "nan": "NAN"}
_SHARED = ("u8", "be16", "be32", "le16", "le32", "mixed", "signed", "prefetch")
_CLOSURES = (ast.Yield, ast.YieldFrom, ast.Lambda, ast.GeneratorExp)


def cython_source(root, files):
    """Takes paths by their modules' names. Gives the source, and every file that it rests on."""
    files = {NATIVE: root / "qoemon/native.py", **files}
    needs = {name: sorted(_imports(path) & files.keys()) for name, path in files.items()}
    body = []
    for name in TopologicalSorter(needs).static_order():
        for node in _WhenCompiled().visit(ast.parse(files[name].read_text())).body:
            if not (isinstance(node, ast.ImportFrom) and node.module in files):
                body.append(node)
    if twice := [name for name, count in Counter(_defined(body)).items() if count > 1]:
        raise SystemExit(f"Two files of a unit define {', '.join(twice)}: rename one of each.")
    classes = [node.name for node in body if _is_plain_class(node)]
    read = set(files.values())
    module = _Translator(_numbers(root, body, read), classes).visit(ast.Module(body, []))
    return ast.unparse(ast.fix_missing_locations(module)), read


class _WhenCompiled(ast.NodeTransformer):
    def visit_If(self, node):
        self.generic_visit(node)
        branches = {"COMPILED": node.body, "TYPE_CHECKING": node.orelse}
        return branches.get(ast.unparse(node.test), node)

    def visit_Assign(self, node):
        return None if ast.unparse(node.targets[0]) == "__all__" else node


def _imports(path):
    nodes = ast.parse(path.read_text()).body
    return {node.module for node in nodes if isinstance(node, ast.ImportFrom)}


def _defined(body):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
            yield from (name.id for name in names if isinstance(name.ctx, ast.Store))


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
            text = path.read_text() if path.exists() else ""
            theirs, names = _numbers(root, ast.parse(text).body, read), {a.name for a in node.names}
            if taken := {k: v for k, v in theirs.items() if k.partition(".")[0] in names}:
                found |= taken
                read.add(path)
    return {name: value for name, value in found.items() if type(value) in (int, float)}


def _is_plain_class(node):
    return isinstance(node, ast.ClassDef) and not (node.bases or node.decorator_list)


def _expression(text):
    return ast.parse(text, mode="eval").body


def _signal_errors_by_value(function):
    """Or else each call is followed by one that asks the interpreter for an exception."""
    if ast.unparse(function.returns) == "None":
        function.returns = _expression(_C_TYPES["Int32"])
        for node in ast.walk(function):
            if isinstance(node, ast.Return):
                node.value = ast.Constant(0)
    if ast.unparse(function.returns) in map(_C_TYPES.get, ("int", "Int32", "float", "bool")):
        function.decorator_list.append(_expression("cython.exceptval(-1, check=True)"))


class _Translator(ast.NodeTransformer):
    def __init__(self, numbers, classes):
        self._in_c, self._temporaries = False, itertools.count()
        self._numbers, self._classes = numbers, {*classes, "list", "dict", "set", "str", "bytes"}

    def _type(self, annotation):
        text = ast.unparse(annotation).replace("'", "")
        if text.startswith("Annotated[list["):
            items, count = annotation.slice.elts
            return f"{self._type(items.slice)}[{eval(ast.unparse(count), dict(self._numbers))}]"
        return _C_TYPES.get(text.removeprefix("Final[").removesuffix("]"), text)

    def visit_Name(self, node):
        text = ast.unparse(node)
        if text in _C_MATH:  # C has these in single precision
            return _expression(f"cython.cast(cython.double, {_C_MATH[text]})")
        if isinstance(node.ctx, ast.Load) and text in self._numbers:
            return self.visit(ast.Constant(self._numbers[text]))
        return self.generic_visit(node)

    visit_Attribute = visit_Name

    def visit_Constant(self, node):
        # Cython takes a larger literal for a Python object.
        if type(node.value) is int and 2**31 <= abs(node.value) < 2**63:
            return _expression(f"cython.cast(cython.longlong, {node.value})")
        return _expression(repr(node.value))

    def visit_BinOp(self, node):
        try:
            value = eval(ast.unparse(node), {"__builtins__": {}, **self._numbers})
        except NameError:
            value = None
        # Numbers only: `[None] * 65536`, written out, takes minutes to compile.
        number = type(value) in (int, float)
        return self.visit(ast.Constant(value)) if number else self.generic_visit(node)

    def visit_For(self, node):
        # The items of `many if wanted else []` would lose their type.
        self.generic_visit(node)
        if not (isinstance(node.iter, ast.IfExp) and ast.unparse(node.iter.orelse) == "[]"):
            return node
        test, node.iter = node.iter.test, node.iter.body
        return ast.If(test, [node], [])

    def visit_Subscript(self, node):
        # With no wraparound, a negative index would read before the start.
        if re.fullmatch(r"-\d+", index := ast.unparse(node.slice)):
            node.slice = _expression(f"len({ast.unparse(node.value)}) {index}")
        return self.generic_visit(node)

    def visit_JoinedStr(self, node):
        return node

    def visit_Call(self, node):
        self.generic_visit(node)
        if ast.unparse(node.func) == "int" and len(node.args) == 1:
            return _expression(f"cython.cast(cython.longlong, {ast.unparse(node.args[0])})")
        beats = {"min": "<", "max": ">"}.get(ast.unparse(node.func))
        if not (beats and self._in_c and len(node.args) > 1) or node.keywords:
            return node
        # Cython would make a Python object of any variable that gets a `min` or a `max`.
        best, *others = map(ast.unparse, node.args)
        for other in others:
            old, new = (f"_{next(self._temporaries)}" for _ in range(2))
            best = f"({new} if ({new} := {other}) {beats} ({old} := {best}) else {old})"
        return _expression(best)

    def visit_ListComp(self, node):
        in_c, self._in_c = self._in_c, False
        self.generic_visit(node)
        self._in_c = in_c
        return node

    visit_DictComp = visit_SetComp = visit_ListComp

    def visit_ImportFrom(self, node):
        if node.module != "math":
            return node
        names = ", ".join(_C_MATH.get(alias.name, alias.name) for alias in node.names)
        return ast.parse(f"from cython.cimports.libc.math import {names}").body

    def visit_arg(self, node):
        if node.annotation:
            node.annotation = _expression(self._type(node.annotation))
        return node

    def visit_AnnAssign(self, node):
        node.value = node.value and self.visit(node.value)
        c_type = self._type(node.annotation)
        if ast.unparse(node.annotation).startswith("Final["):
            value = ast.unparse(node.value)
            return ast.parse(f"{node.target.id} = cython.declare({c_type}, {value})").body
        node.annotation = _expression(c_type)
        return node

    def visit_Assign(self, node):
        # At the top level a constant is defined for importers, in Python's own arithmetic.
        return node if node.col_offset == 0 else self.generic_visit(node)

    def visit_FunctionDef(self, node):
        inner = [each for statement in node.body for each in ast.walk(statement)]
        closure = any(isinstance(each, (*_CLOSURES, ast.FunctionDef)) for each in inner)
        special = node.name.startswith("__") or node.args.vararg or node.args.kwonlyargs
        self._in_c = not closure
        self.generic_visit(node)
        self._in_c = False
        if not (closure or special or node.decorator_list or node.col_offset > 4):
            shared = node.name in _SHARED
            kinds = ["cfunc" if shared or node.name.startswith("_") else "ccall"]
            kinds += ["inline"] * shared
            node.decorator_list = [_expression(f"cython.{kind}") for kind in kinds]
            node.returns = _expression(self._type(node.returns))
            _signal_errors_by_value(node)
        return node

    def visit_ClassDef(self, node):
        if not _is_plain_class(node):
            return node
        fields = [each for each in node.body if isinstance(each, ast.AnnAssign)]
        methods = [self.visit(each) for each in node.body if isinstance(each, ast.FunctionDef)]
        lines, defaults = [], []
        for field in fields:
            name, c_type = field.target.id, self._type(field.annotation).removesuffix(" | None")
            known = c_type.partition("[")[0] in self._classes or c_type.startswith("cython.")
            # In a declaration Cython reads an item's `int` as C's, and `float` too.
            c_type = _ITEM_TYPES.sub(lambda m: _C_TYPES[m[0]], c_type) if known else "object"
            hidden = name.startswith("_") or (c_type.startswith("cython.") and "[" in c_type)
            visibility = "private" if hidden else "public"
            lines.append(f"{name} = cython.declare({c_type}, visibility={visibility!r})")
            if field.value:
                defaults.append(f"    self.{name} = {ast.unparse(self.visit(field.value))}")
        lines += ["def __cinit__(self):", *defaults] if defaults else []
        docstring = node.body[:1] if ast.get_docstring(node) else []
        node.body = [*docstring, *ast.parse("\n".join(lines)).body, *methods]
        node.decorator_list = [_expression(f"cython.{k}") for k in ("no_gc", "final", "cclass")]
        return node
