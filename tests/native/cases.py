"""Code that is easy to miscompile. The tests put it in a copy of the package, as a ledger file.

Each `case_` function gives the same in plain Python, and each `in_c_` one gives what C does.
"""

from enum import IntEnum
from math import exp, floor, inf, isnan, log, nan
from typing import Annotated, NamedTuple

import numpy as np

from qoemon.native import Float32, Int32, IntTable, IntView, be32, mixed, signed

LIMIT = 7
NEVER = -inf


class Colour(IntEnum):
    RED = 3


class Span(NamedTuple):
    start: float
    end: float = inf


class Fields:
    """A docstring."""

    count: int
    small: Int32
    ratio: Float32 = 0.1
    seconds: float
    flag: bool
    name: str | None
    marks: Annotated[list[Int32], LIMIT - 4]

    def add(self, amount: int = LIMIT) -> None:
        self.count += amount

    def add_twice(self) -> None:
        self.add()
        return self.add()


def _with_argument(LIMIT: int) -> int:
    return LIMIT + 1


def case_a_local_named_like_a_constant() -> object:
    LIMIT, inf = 2, 5
    return LIMIT, LIMIT * 2, inf, _with_argument(20), [NEVER + 1 for NEVER in range(2)]


def case_a_local_named_like_a_builtin() -> object:
    max = min
    return max(1, 2)


def case_a_comprehension_has_a_variable_of_its_own() -> object:
    each: int = 2
    return [each for each in "abc"[:each] if each], {each: 0 for each in [[1.5]][0] if each}, each


def case_the_last_of_what_is_popped() -> object:
    rows = [[1, 2, 3], [4]]
    return rows.pop()[-1], rows


def case_a_negative_key() -> object:
    table: dict[int, str] = {-1: "minus one", 1: "one"}
    return table[-1]


def case_negative_slices_and_constants() -> object:
    rows: list[int] = list(range(9))
    text: str = "abcdef"
    data: bytes = b"abcdef"
    count: int = 2
    return rows[-3:], rows[:-1], rows[-LIMIT], rows[-count], text[-2:], data[:-count], f"{rows[-1]}"


def _at(rows: list[int], text: str, data: bytes, at: int) -> object:
    return rows[at:], rows[:at], text[at:], data[at:]


def case_a_slice_that_turns_out_negative() -> object:
    return _at([1, 2, 3], "abc", b"abc", -2)


def case_the_end_of_a_view() -> object:
    table: IntTable = np.arange(6).reshape(3, 2)
    return int(table[-1, 0])


def case_min_and_max_read_from_the_left() -> object:
    rows = [1, 2, 3, 4]
    return min(rows.pop(), 10 * rows.pop()), max(rows.pop(), 10 * rows.pop()), max(*[1, 5], 2)


def case_min_and_max_keep_the_first_of_nan() -> object:
    return isnan(min(nan, 1.0)), isnan(min(1.0, nan)), isnan(max(nan, 1.0)), isnan(max(1.0, nan))


def _shifted(place: int) -> object:
    fields = Fields()
    fields.small = 1 << 20
    return 1 << place, fields.small << 20, fields.small * 90_000, (place > 0) << place


def case_small_numbers_are_shifted_and_multiplied_in_64_bits() -> object:
    return _shifted(40)


def _whole(anything: object) -> object:
    return int(anything), int("ff", 16)


def case_int_of_python_objects() -> object:
    return _whole(-2.5), _whole(np.int32(3)), _whole(True)


def case_else_after_a_loop_that_is_skipped() -> object:
    wanted: bool = False
    for _ in [1] if wanted else []:
        break
    else:
        return "else"
    return "break"


def case_a_call_that_is_returned_as_none() -> object:
    fields = Fields()
    fields.count = 0
    fields.add_twice()
    return fields.count, Fields.__doc__


def case_infinity_outside_functions() -> object:
    return NEVER, Span(1.0).end, f"{inf}"


def case_a_function_in_a_function() -> object:
    def inner(step: int) -> int:
        return min(step, LIMIT) + Colour.RED

    return inner(9), sorted([1, 2], key=lambda LIMIT: -LIMIT)


def case_division_rounds_down() -> object:
    number: int = -7
    return number // 2, number % 3, number / 2, int(number / 2), number >> 1


def in_c_fields_start_empty_and_keep_their_types() -> object:
    fields, other = Fields(), Fields()
    first = [fields.count, fields.seconds, fields.flag, fields.name, fields.ratio]
    large: int = (1 << 32) + 5
    fields.small, fields.marks[1], fields.seconds, fields.flag = large, large, 2, large
    return first, fields.small, fields.marks[1], other.marks[1], fields.seconds, fields.flag


def in_c_numbers_wrap() -> object:
    number: int = 1 << 62
    number *= 3
    return number, signed(0xFFFE, 16), mixed(1, 2), be32(b"\xff\0\0\1", 0)


def in_c_math_raises_nothing() -> object:
    view: IntView = np.arange(3)
    return floor(2.5), exp(1000.0), log(0.0), floor(inf), view[2]


def case_a_method_of_none_raises() -> object:
    fields: Fields = None
    try:
        fields.add()
    except AttributeError:
        return "raised"
    return "went on"


def case_an_index_into_none_raises() -> object:
    view: IntView = None
    try:
        return view[0]
    except (TypeError, IndexError):
        return "raised"


def fail(rows: list[int]) -> int:
    # A comment, which the joined source lacks.

    return rows[5]
