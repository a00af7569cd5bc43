"""Windows as JSON: the lines of `analyze`, and the streams of the API."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from qoemon.export.fields import FIELDS, Field, column, names_of
from qoemon.findings import Finding
from qoemon.people import Identity
from qoemon.windows import KINDS, Windows
from qoemon.wire.columns import Floats

Record = dict[str, Any]
_Columns = dict[str, list[Any]]
_ENCODER = msgspec.json.Encoder()
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")


def records(windows: Windows, with_identity: bool, **more: Sequence[Any]) -> list[Record]:
    result: list[Record] = msgspec.to_builtins(_structs(windows, with_identity, more))
    return result


def json_lines(windows: Windows, **more: Sequence[Any]) -> bytes:
    """In ASCII, so that no name can act on a terminal."""
    lines = _ENCODER.encode_lines(_structs(windows, True, more))
    if lines.isascii() and b"\x7f" not in lines:
        return lines
    return _BEYOND_ASCII.sub(lambda text: json.dumps(text[0])[1:-1], lines.decode()).encode()


def _structs(windows: Windows, with_identity: bool, more: Mapping[str, Sequence[Any]]) -> list[Any]:
    top: _Columns = {"time": windows["end"].tolist(), "stream": [s.id for s in windows.streams]}
    groups: dict[str, _Columns] = {"video": {}, "audio": {}, "features": {}, "costs": {}}
    for field in FIELDS:
        for name in names_of(field, windows):
            group, _, own = name.rpartition(".")
            values = _values(field, column(windows, name, field.form))
            (groups[group] if group else top)[own] = values
    shown = {kind: column(windows, f"{kind}.present", "flag") for kind in KINDS}
    shown["features"] = np.zeros(len(windows), np.bool_)
    for name in groups["features"]:
        shown["features"] |= ~np.isnan(windows[f"features.{name}"])
    for group, columns in groups.items():
        structs = _zipped(columns, len(windows), sparse=group == "costs")
        for place in np.flatnonzero(~shown[group]).tolist() if group in shown else ():
            structs[place] = None
        top[group] = structs
    top |= {name: list(values) for name, values in more.items()}
    if with_identity:
        identity = _struct(Identity._fields, False)
        top["identity"] = [identity(*stream.identity) for stream in windows.streams]
    return _zipped(top, len(windows))


def _values(field: Field, values: NDArray[Any]) -> list[Any]:
    if field.form == "findings":
        return [[_rounded(each) for each in own] if own else [] for own in values.tolist()]
    if field.form == "words":
        return [list(each or ()) for each in values.tolist()]
    return known(values, field.digits) if field.form == "number" else list(values.tolist())


def _rounded(finding: Finding) -> Record:
    return {k: round(v, 3) if isinstance(v, float) else v for k, v in finding._asdict().items()}


def known(numbers: Floats, digits: int) -> list[Any]:
    """Rounded, and None where unknown."""
    unknown = ~np.isfinite(numbers)
    if unknown.all():
        return [None] * len(numbers)
    values: NDArray[Any] = np.round(np.where(unknown, 0.0, numbers), digits)
    values = values if digits else values.astype(np.int64)
    if unknown.any():
        values = values.astype(object)
        values[unknown] = None
    each: list[Any] = values.tolist()
    return each


def _zipped(columns: _Columns, count: int, sparse: bool = False) -> list[Any]:
    """An object for each row. A sparse one leaves out what is unknown."""
    struct = _struct(tuple(columns), sparse)
    return list(map(struct, *columns.values())) if columns else list(repeat(struct(), count))


@lru_cache(maxsize=64)
def _struct(names: tuple[str, ...], sparse: bool) -> Any:
    # A cause is no identifier.
    rename = {f"field{place}": name for place, name in enumerate(names)}
    fields = [(field, object, None) for field in rename]
    return msgspec.defstruct("Record", fields, rename=rename, omit_defaults=sparse, gc=False)
