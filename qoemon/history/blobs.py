"""How values and windows become the bytes of a column. A change here needs a migration."""

import threading
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import zstandard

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


def load_entry(data: bytes, names: tuple[str, ...] | None = None) -> Packed:
    """With all columns, or those named."""
    raw, calls, streams, ends, planes = load(data, _Entry)
    legend, kept = _legend(bytes(raw), names)
    lists = (np.array(calls, object), np.array(streams, object), np.array(ends))
    return Packed(legend, *lists, _matrix(planes, len(ends), kept))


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
    return Packed(legend, *lists, _matrix(planes, len(ends), slice(None)))


def _planes(matrix: Codes) -> bytes:
    """[byte, column, window], so that what hardly changes packs into nothing."""
    return (
        np.ascontiguousarray(matrix, "<u4")[..., None].view(np.uint8).transpose(2, 0, 1).tobytes()
    )


def _matrix(planes: bytes, windows: int, columns: list[int] | slice) -> Codes:
    chosen = np.frombuffer(planes, np.uint8).reshape(4, -1, windows)[:, columns]
    matrix: Codes = np.stack(list(chosen), axis=-1).view("<u4")[..., 0]
    return matrix
