"""What compiled modules share. A module that imports from here is compiled when qoemon is built.

Such a module is plain Python, with these differences (see native_build/translator.py):

- A value annotated `int` has 64 bits and wraps. `int(x)` takes only a number.
- Two `Int32`s are added or multiplied in 32 bits, and a `Float32` in single precision, unless the
  other operand is a `float`.
- An index that is negative, but not written with a minus in front, may raise IndexError.
- A class with no base and no decorator has only its annotated fields, which start at 0 or None.
  `Annotated[list[float], 8]` is a field of eight numbers, whose bounds only uncompiled mode
  checks. The garbage collector does not see instances, so whoever makes a cycle breaks it.
- A function annotated `-> None` returns 0.
- A variable that only ever holds a comparison is a Python object unless annotated `bool`.
- A view is 200 bytes, which a call copies. A function that every packet needs has it as a field.
- Constants and `IntEnum` members are plain numbers within functions.
- `max` and `min` give NaN only if their first argument is. Division by zero raises.
- A name that starts with `_`, or is annotated `Final[int]` or `Final[float]`, is not importable.
- If a package's `__init__` imports from here, its files are one unit. So are `ledger/`,
  `inference/` and a part of `rooms/` together. No two files of a unit may define one name.

With QOEMON_UNCOMPILED=1 the same files run as Python, for debuggers and coverage (see loader.py).
"""

from math import exp, isnan, log, nan

COMPILED = False
"""The translator keeps only the first branch of an `if COMPILED`."""

if COMPILED:
    import cython  # type: ignore[import-untyped]
    from cython.cimports.intrinsics import array_data, fetch_item, fetch_line, take_huge_arenas  # type: ignore[import-untyped]
    from cython.cimports.libc.string import memcpy  # type: ignore[import-untyped]
else:
    import numpy as np
    from numpy.typing import NDArray

    # For the fields of objects that are many.
    Int32 = int
    Float32 = float
    ByteView = NDArray[np.uint8] | bytes
    """Contiguous, and only read."""
    ByteBuffer = NDArray[np.uint8]
    IntView = NDArray[np.int64]
    FloatView = NDArray[np.float64]
    # Tables have two dimensions.
    IntTable = NDArray[np.int64]
    FloatTable = NDArray[np.float64]
    Float32Table = NDArray[np.float32]

_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64


def u8(data: ByteView, at: int) -> int:
    return int(data[at])


def be16(data: ByteView, at: int) -> int:
    return u8(data, at) << 8 | u8(data, at + 1)


def be32(data: ByteView, at: int) -> int:
    if COMPILED:
        first, _ = cython.address(data[at]), data[at + 3]  # two checks, and then one load
    else:
        first = data[at:]
    return int(first[0]) << 24 | int(first[1]) << 16 | int(first[2]) << 8 | int(first[3])


def le16(data: ByteView, at: int) -> int:
    return u8(data, at + 1) << 8 | u8(data, at)


def le32(data: ByteView, at: int) -> int:
    if COMPILED:
        first, _ = cython.address(data[at]), data[at + 3]
    else:
        first = data[at:]
    return int(first[3]) << 24 | int(first[2]) << 16 | int(first[1]) << 8 | int(first[0])


def copy_bytes(target: ByteBuffer, place: int, source: ByteView, at: int, count: int) -> int:
    """Assigning a slice would go through Python objects. Returns where the copy ends."""
    if count > 0:
        if place + count > len(target) or at + count > len(source):
            raise IndexError("a copy is out of bounds")
        if COMPILED:
            memcpy(cython.address(target[place]), cython.address(source[at]), count)
        else:
            target[place : place + count] = source[at : at + count]
    return place + count


def prefetch(address: int) -> None:
    """Any address will do, even one that is not mapped."""
    if COMPILED:
        fetch_line(cython.cast(cython.p_void, address))


def address_of(array: object) -> int:
    """Of a numpy array's first item, and only for `prefetch`. Its `ctypes` would take 2 µs."""
    address: int = 0
    if COMPILED:
        address = array_data(array)
    return address


def prefetch_item(items: object, index: int) -> None:
    """The place in a list that refers to an item, and not the item. Any index will do."""
    if COMPILED:
        fetch_item(items, index)


def use_huge_pages() -> None:
    """For the objects made from now on. With many, looking up their pages is a real cost."""
    if COMPILED:
        take_huge_arenas()


def mixed(key: int, value: int) -> int:
    """A 64-bit hash of both."""
    product = (key ^ value) * _GOLDEN_RATIO
    return (product ^ (product >> 29 & 0x7FFFFFFFF)) * _GOLDEN_RATIO


def signed(value: int, bits: int) -> int:
    """Its low bits, as a signed number: the distance between two counts that wrap."""
    return value << (64 - bits) >> (64 - bits)


# For figures in which NaN is unknown.


def fmax(one: float, other: float) -> float:
    """NaN only if both are."""
    return other if isnan(one) else max(one, other)


def fmin(one: float, other: float) -> float:
    return other if isnan(one) else min(one, other)


def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def known_or(value: float, otherwise: float) -> float:
    return otherwise if isnan(value) else value


def quotient(part: float, whole: float) -> float:
    """NaN where there is no whole."""
    return part / whole if whole > 0 else nan


def raised_to(base: float, exponent: float) -> float:
    """Cython's `**` would allow for a complex result."""
    return exp(exponent * log(base))


def rint(value: float) -> float:
    """The nearest whole number, or the even one of two. A sum this large has no bits for less."""
    return value + 1.5 * 2**52 - 1.5 * 2**52


class TableRow:
    """The row `at` of a table."""

    at: int
    _table: FloatTable

    def __init__(self, table: FloatTable) -> None:
        self._table = table

    def get(self, column: int) -> float:
        return self._table[self.at, column]  # type: ignore[no-any-return]

    def has(self, column: int) -> bool:
        return self.get(column) > 0

    def put(self, column: int, value: float) -> None:
        self._table[self.at, column] = value
