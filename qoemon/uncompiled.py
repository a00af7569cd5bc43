"""Runs a module that is written for compiling as Python, with the results that C would give.

`native.py` lists the differences. The code that makes up for them is added to the module's syntax
tree, on the lines that it serves, so debuggers, tracebacks and coverage see the file as it is.
"""

import ast
import ctypes
import math
import sys
from collections.abc import Callable, Iterable
from functools import partial
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

import numpy as np

_Convert = Callable[[Any], Any]
_VIEWS = ("ByteView", "ByteBuffer", "IntView", "FloatView")
_TABLES = ("IntTable", "FloatTable", "Float32Table")


def _int64(value: int) -> int:
    return ctypes.c_int64(value).value


def _view(value: Any) -> memoryview | None:
    """Unlike an array, it gives Python's own numbers."""
    return None if value is None else memoryview(value)


NUMBERS: dict[str, _Convert] = {
    "int": _int64,
    "float": float,
    "bool": bool,
    "Int32": lambda value: ctypes.c_int32(value).value,
    "Float32": lambda value: ctypes.c_float(value).value,
}
TYPES = NUMBERS | dict.fromkeys(_VIEWS + _TABLES, _view)


def cast_to_int(value: float) -> int:
    """C raises nothing. For a float out of range, this is what x86 gives."""
    if isinstance(value, float) and not abs(value) < 2**63:
        return -(2**63)
    return _int64(value.__int__())  # which text lacks


def from_math(name: str) -> Any:
    """C's functions give floats, and infinity or NaN where Python's raise."""
    function = getattr(math, name)

    def as_in_c(*values: float) -> float:
        try:
            return float(function(*values))
        except (OverflowError, ValueError):
            with np.errstate(all="ignore"):
                return float(getattr(np, name)(*map(float, values)))

    return as_in_c if callable(function) and not name.startswith("is") else function


class Array(list[Any]):
    """A field that is annotated `Annotated[list[kind], count]`."""

    def __init__(self, kind: str, values: Iterable[Any]) -> None:
        super().__init__(map(NUMBERS[kind], values))
        self.kind = kind

    def __setitem__(self, index: Any, value: Any) -> None:
        convert = NUMBERS[self.kind]
        super().__setitem__(index, map(convert, value) if type(index) is slice else convert(value))


def with_fields(kinds: dict[str, str], counts: dict[str, int]) -> Callable[[type], type]:
    """Makes a class have only these fields, which start at 0 or None and keep to their types."""
    converters = {name: TYPES.get(kind, lambda value: value) for name, kind in kinds.items()}
    converters |= {name: partial(Array, kinds[name]) for name in counts}

    def set_field(self: object, name: str, value: Any) -> None:
        if name not in converters:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        vars(self)[name] = converters[name](value)

    def decorate(cls: Any) -> Any:
        first = {name: 0 if kind in NUMBERS else None for name, kind in kinds.items()}
        arrays = {name: [0] * count for name, count in counts.items()}

        def new(cls: type, *_: Any, **__: Any) -> object:
            self: object = object.__new__(cls)
            for name, value in (first | arrays).items():
                set_field(self, name, vars(cls).get(name, value))
            return self

        cls.__new__, cls.__setattr__ = new, set_field
        return cls

    return decorate


def _kind(annotation: ast.expr | None) -> str:
    text = ast.unparse(annotation).strip("'") if annotation else ""
    return text.removeprefix("Final[").removesuffix("]")


def _placed(text: str, place: ast.AST) -> Any:
    statement = ast.parse(text).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def _converted(kind: str, value: ast.expr) -> ast.expr:
    call: ast.Call = _placed(f"__c__.TYPES[{kind!r}]()", value).value
    call.args = [value]
    return call


class _AsInC(ast.NodeTransformer):
    def __init__(self) -> None:
        self._kinds: dict[str, str] | None = None
        """Of the variables of the function being read, and under "return" of its result."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if node.module != "math":
            return node
        lines = (f"{n.asname or n.name} = __c__.from_math({n.name!r})" for n in node.names)
        return [_placed(line, node) for line in lines]

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        if node.bases or node.decorator_list:
            return node
        self.generic_visit(node)
        kinds, counts = {}, []
        for field in node.body:
            if isinstance(field, ast.AnnAssign):
                name = ast.unparse(field.target)
                kinds[name] = _kind(field.annotation)
                if kinds[name].startswith("Annotated[list["):
                    kinds[name], count = kinds[name].removeprefix("Annotated[list[").split("], ", 1)
                    counts.append(f"{name!r}: {count}")
        decorator = f"__c__.with_fields({kinds}, {{{', '.join(counts)}}})"
        node.decorator_list = [_placed(decorator, node).value]
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        arguments = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
        kinds = {each.arg: _kind(each.annotation) for each in arguments}
        for each in ast.walk(node):
            if isinstance(each, ast.AnnAssign):
                kinds[ast.unparse(each.target)] = _kind(each.annotation)
        kinds["return"] = _kind(node.returns)
        outer, self._kinds = self._kinds, {k: kind for k, kind in kinds.items() if kind in TYPES}
        self.generic_visit(node)
        first = ast.get_docstring(node) is not None
        place = node.body[min(first, len(node.body) - 1)]
        node.body[first:first] = self._conversions([each.arg for each in arguments], place)
        self._kinds = outer
        return node

    def _conversions(self, names: list[str], place: ast.AST) -> list[ast.stmt]:
        kinds = self._kinds or {}
        lines = (
            f"{name} = __c__.TYPES[{kinds[name]!r}]({name})" for name in names if name in kinds
        )
        return [_placed(line, place) for line in lines]

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign | ast.AugAssign) -> Any:
        self.generic_visit(node)
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names = [each for target in targets for each in ast.walk(target) if type(each) is ast.Name]
        stored = [name.id for name in names if node.value and isinstance(name.ctx, ast.Store)]
        return [node, *self._conversions(stored, node)]

    visit_AnnAssign = visit_AugAssign = visit_Assign

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self.generic_visit(node)
        if node.value and self._kinds and "return" in self._kinds:
            node.value = _converted(self._kinds["return"], node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        wraps = self._kinds is not None and isinstance(node.op, ast.LShift)
        return _converted("int", node) if wraps else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if self._kinds is not None and ast.unparse(node.func) == "int" and len(node.args) == 1:
            node.func = _placed("__c__.cast_to_int", node.func).value
        return node


class FromSource(SourceFileLoader):
    def get_code(self, fullname: str | None) -> CodeType:
        """Never cached, since the cache is for the file as Python would read it."""
        tree = _AsInC().visit(ast.parse(self.get_data(self.path), self.path))
        code: CodeType = compile(tree, self.path, "exec", dont_inherit=True)
        return code

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__c__"] = sys.modules[__name__]
        super().exec_module(module)
