"""How values and windows become the bytes of a column. A change here needs a migration."""

import threading
from collections.abc import Container
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from qoemon.history.packed import Codes, Legend, Packed

Value = TypeVar("Value")


class _Entry(NamedTuple):
    legend: msgspec.Raw
    calls: list[str]
    streams: list[str]
    ends: list[float]
    planes: bytes


class _Block(NamedTuple):
    streams: list[str]
    ends: list[float]
    planes: bytes


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.compress_fast = zstandard.ZstdCompressor(level=-1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()
_SMALL_BYTES = 1000
"""Below this, the tables of entropy coding take most of the time, and save little."""


@cache
def _decoder(kind: Any) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(kind)


def dump(value: object) -> bytes:
    data = msgspec.msgpack.encode(value)
    compress = _codec.compress_fast if len(data) < _SMALL_BYTES else _codec.compress
    # The copy lets go of the compressor's buffer, which is as large as its input.
    return bytes(memoryview(compress(data)))


def load(data: bytes, kind: type[Value]) -> Value:
    value: Value = _decoder(kind).decode(_codec.decompress(data))  # type: ignore[arg-type]
    return value


def dump_entry(packed: Packed) -> bytes:
    """Windows of any calls, which explain themselves."""
    lists = (packed.calls.tolist(), packed.streams.tolist(), packed.ends.tolist())
    return dump((packed.legend, *lists, _planes(packed.matrix)))


def load_entry(
    data: bytes, names: tuple[str, ...] | None = None, of_calls: Container[str] | None = None
) -> Packed:
    """With all columns, or those named; and with all calls, or those given."""
    raw, calls, streams, ends, planes = load(data, _Entry)
    legend, kept = _legend(bytes(raw), names)
    chosen = _unpacked(planes, len(ends))[:, kept]
    if of_calls is not None:
        own = [place for place, call in enumerate(calls) if call in of_calls]
        calls, streams = [calls[n] for n in own], [streams[n] for n in own]
        ends, chosen = [ends[n] for n in own], chosen.take(own, axis=2)
    lists = (np.array(calls, object), np.array(streams, object), np.array(ends, float))
    return Packed(legend, *lists, _matrix(chosen))


@lru_cache(64)
def _legend(data: bytes, names: tuple[str, ...] | None) -> tuple[Legend, list[int] | slice]:
    """With the places of the named columns. Equal legends are one object, and so join fast."""
    legend = _decoder(Legend).decode(data)
    if names is None:
        return legend, slice(None)
    kept = [n for n, (name, _) in enumerate(legend.columns) if name in names]
    return legend._replace(columns=tuple(legend.columns[n] for n in kept)), kept


def dump_block(packed: Packed) -> bytes:
    """Windows of one call, whose legend is kept elsewhere."""
    return dump((packed.streams.tolist(), packed.ends.tolist(), _planes(packed.matrix)))


def load_block(data: bytes, call: str, legend: Legend) -> Packed:
    streams, ends, planes = load(data, _Block)
    lists = (np.full(len(ends), call, object), np.array(streams, object), np.array(ends))
    return Packed(legend, *lists, _matrix(_unpacked(planes, len(ends))))


def _planes(matrix: Codes) -> bytes:
    """[byte, column, window], so that what hardly changes packs into nothing."""
    return (
        np.ascontiguousarray(matrix, "<u4")[..., None].view(np.uint8).transpose(2, 0, 1).tobytes()
    )


def _unpacked(planes: bytes, windows: int) -> NDArray[np.uint8]:
    return np.frombuffer(planes, np.uint8).reshape(4, -1, windows)


def _matrix(planes: NDArray[np.uint8]) -> Codes:
    matrix: Codes = np.stack(list(planes), axis=-1).view("<u4")[..., 0]
    return matrix
