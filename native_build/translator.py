"""Rewrites Python's annotations as Cython's, which would not pass mypy.

It also rewrites what Cython would compile slowly or wrongly, and refuses what it cannot mend.
"""

import ast
import copy
import itertools
import re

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
_MOST_INLINED_STATEMENTS = 6
_CLOSURES = (ast.Yield, ast.YieldFrom, ast.Lambda, ast.GeneratorExp)


class Refused(Exception):
    """Its arguments are the node and the reason."""


def translate(body, numbers):
    """Takes a unit's statements, and the constants that are to be written out in its functions."""
    classes = [node for node in body if _is_plain_class(node)]
    module = _Translator(numbers, classes).visit(ast.Module(body, []))
    return ast.fix_missing_locations(module)


def _is_plain_class(node):
    return isinstance(node, ast.ClassDef) and not (node.bases or node.decorator_list)


def _expression(text):
    return ast.parse(text, mode="eval").body


def _wide(number):
    return _expression(f"cython.cast(cython.longlong, {number})")


def _is_negative(index):
    """Whether it, or one of its dimensions, is written with a minus in front."""
    if isinstance(index, ast.Tuple):
        return any(map(_is_negative, index.elts))
    return isinstance(index, ast.UnaryOp) and isinstance(index.op, ast.USub)


def _names(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name)]


def _local_names(function):
    for node in ast.walk(function):
        if isinstance(node, ast.Global):
            raise Refused(node, "a compiled module's globals are constants")
        if isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.FunctionDef):
            yield node.name if node is not function else None


def _is_short(function):
    statements = [each for each in ast.walk(function) if isinstance(each, ast.stmt)]
    has_loop = any(isinstance(each, ast.For | ast.While) for each in statements)
    return len(statements) <= _MOST_INLINED_STATEMENTS and not has_loop


class _ReturnZero(ast.NodeTransformer):
    def visit_Return(self, node):
        effect = [ast.copy_location(ast.Expr(node.value), node)] if node.value else []
        return [*effect, ast.copy_location(ast.Return(ast.Constant(0)), node)]


def _signal_errors_by_value(function):
    """Or else each call is followed by one that asks the interpreter for an exception."""
    if ast.unparse(function.returns) == "None":
        function.returns = _expression(_C_TYPES["Int32"])
        _ReturnZero().visit(function)
    if ast.unparse(function.returns) in map(_C_TYPES.get, ("int", "Int32", "float", "bool")):
        function.decorator_list.append(_expression("cython.exceptval(-1, check=True)"))


class _Translator(ast.NodeTransformer):
    def __init__(self, numbers, classes):
        self._numbers, self._temporaries = numbers, itertools.count()
        self._classes = {*(node.name for node in classes), "list", "dict", "set", "str", "bytes"}
        fields = [each for node in classes for each in node.body if type(each) is ast.AnnAssign]
        self._arrays = {f.target.id for f in fields if "Annotated[" in ast.unparse(f.annotation)}
        # Of the function that is being translated:
        self._locals, self._in_c, self._counts_back = None, False, False
        self._annotated = set()

    def _is_global(self, name):
        return name.partition(".")[0] not in (self._locals or ())

    def _type(self, annotation):
        text = ast.unparse(annotation).replace("'", "")
        if text.startswith("Annotated[list["):
            items, count = annotation.slice.elts
            return f"{self._type(items.slice)}[{eval(ast.unparse(count), dict(self._numbers))}]"
        return _C_TYPES.get(text.removeprefix("Final[").removesuffix("]"), text)

    def visit_Name(self, node):
        if not self._is_global(text := ast.unparse(node)):
            return node
        if text in _C_MATH:  # C has these in single precision
            return _expression(f"cython.cast(cython.double, {_C_MATH[text]})")
        if isinstance(node.ctx, ast.Load) and text in self._numbers:
            return self.visit(ast.Constant(self._numbers[text]))
        return self.generic_visit(node)

    def visit_Attribute(self, node):
        if isinstance(node.value, ast.NamedExpr):
            raise Refused(node, "Cython cannot take a field of `(name := value)`: use two lines")
        return self.visit_Name(node)

    def visit_Constant(self, node):
        # Cython takes a larger literal for a Python object.
        if type(node.value) is int and 2**31 <= abs(node.value) < 2**63:
            return _wide(node.value)
        return _expression(repr(node.value))

    def visit_BinOp(self, node):
        names = [each.id for each in _names(node)]
        if all(name in self._numbers and self._is_global(name) for name in names):
            value = eval(ast.unparse(node), {"__builtins__": {}, **self._numbers})
            # Numbers only: `[None] * 65536`, written out, takes minutes to compile.
            if type(value) in (int, float) and abs(value) < 2**1000:
                return self.visit(ast.Constant(value))
        self.generic_visit(node)
        # C would shift or multiply a small literal, a byte or an Int32 in 32 bits.
        if isinstance(node.op, ast.LShift):
            node.left = ast.BinOp(node.left, ast.BitOr(), _wide(0))
        elif isinstance(node.op, ast.Mult):
            node.left, node.right = (
                _wide(text) if re.fullmatch(r"-?\d{1,10}", text := ast.unparse(each)) else each
                for each in (node.left, node.right)
            )
        return node

    def visit_For(self, node):
        # The items of `many if wanted else []` would lose their type.
        self.generic_visit(node)
        if not (isinstance(node.iter, ast.IfExp) and ast.unparse(node.iter.orelse) == "[]"):
            return node
        test, node.iter = node.iter.test, node.iter.body
        return ast.copy_location(ast.If(test, [node], copy.deepcopy(node.orelse)), node)

    def visit_Subscript(self, node):
        self.generic_visit(node)
        if (negative := _is_negative(node.slice)) and getattr(
            node.value, "attr", 0
        ) in self._arrays:
            raise Refused(node, "an array field cannot be indexed from its end")
        # A negative index raises IndexError, but a negative bound would be taken for 0.
        self._counts_back |= negative or isinstance(node.slice, ast.Slice)
        return node

    def visit_JoinedStr(self, node):
        self._counts_back |= any(isinstance(each, ast.Subscript) for each in ast.walk(node))
        return node

    def visit_Call(self, node):
        self.generic_visit(node)
        name = ast.unparse(node.func)
        if node.keywords or ast.Starred in map(type, node.args) or not self._is_global(name):
            return node
        if name == "int" and len(node.args) == 1:
            return _wide(ast.unparse(node.args[0]))
        loses = {"min": ">", "max": "<"}.get(name)
        if not (loses and self._in_c and len(node.args) > 1):
            return node
        # Cython would make a Python object of any variable that gets a `min` or a `max`.
        best, *others = map(ast.unparse, node.args)
        for other in others:
            old, new = (f"_{next(self._temporaries)}" for _ in range(2))
            best = f"({new} if ({old} := {best}) {loses} ({new} := {other}) else {old})"
        return _expression(best)

    def visit_ListComp(self, node):
        # Cython would give its variable the type of an annotated local of the same name.
        own = {n.id for each in node.generators for n in _names(each.target)} & self._annotated
        outside = _names(node.generators[0].iter)
        for name in _names(node):
            if name.id in own and name not in outside:
                name.id += "_in_comprehension"
        in_c, self._in_c = self._in_c, False
        self.generic_visit(node)
        self._in_c = in_c
        return node

    visit_DictComp = visit_SetComp = visit_GeneratorExp = visit_ListComp

    def visit_ImportFrom(self, node):
        if node.module != "math":
            return node
        names = ", ".join(_C_MATH.get(alias.name, alias.name) for alias in node.names)
        lines = [f"from cython.cimports.libc.math import {names}"]
        # For the code that is not translated.
        lines += [f"from math import {each.name}" for each in node.names if each.name in _C_MATH]
        return ast.parse("\n".join(lines)).body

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
        return node if self._locals is None else self.generic_visit(node)

    def visit_FunctionDef(self, node):
        inner = [each for statement in node.body for each in ast.walk(statement)]
        closure = any(isinstance(each, (*_CLOSURES, ast.FunctionDef)) for each in inner)
        special = node.name.startswith("__") or node.args.vararg or node.args.kwonlyargs
        self._annotated = {ast.unparse(n.target) for n in inner if isinstance(n, ast.AnnAssign)}
        outer = self._locals, self._in_c
        self._locals, self._in_c = {*_local_names(node), *(self._locals or ())}, not closure
        self.generic_visit(node)
        self._locals, self._in_c = outer
        if self._locals is not None:
            return node
        if not (closure or special or node.decorator_list):
            shared = node.name in _SHARED
            kinds = ["cfunc" if shared or node.name.startswith("_") else "ccall"]
            kinds += ["inline"] * (shared or _is_short(node))
            node.decorator_list = [_expression(f"cython.{kind}") for kind in kinds]
            node.returns = _expression(self._type(node.returns))
            _signal_errors_by_value(node)
        if self._counts_back:  # Elsewhere Cython is spared the test for a negative index.
            node.decorator_list.append(_expression("cython.wraparound(True)"))
        self._counts_back = False
        return node

    def visit_ClassDef(self, node):
        if not _is_plain_class(node):
            return node
        for each in node.body:
            understood = isinstance(each, ast.AnnAssign | ast.FunctionDef | ast.Expr | ast.Pass)
            if not understood or "ClassVar" in ast.unparse(getattr(each, "annotation", ast.Pass())):
                raise Refused(each, "a compiled class has only annotated fields, and methods")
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
        node.body = [*docstring, *ast.parse("\n".join(lines)).body, *methods] or [ast.Pass()]
        node.decorator_list = [_expression(f"cython.{k}") for k in ("no_gc", "final", "cclass")]
        return node
