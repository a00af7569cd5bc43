"""How values and windows become the bytes of a column. A change here needs a migration."""

import threading
from functools import cache
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import zstandard

from qoemon.history.packed import Legend, Packed, from_planes, planes

Value = TypeVar("Value")


class _Entry(NamedTuple):
    legend: Legend
    calls: list[str]
    streams: list[str]
    ends: list[float]
    matrix: bytes


class _Block(NamedTuple):
    streams: list[str]
    ends: list[float]
    matrix: bytes


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


@cache
def _decoder(kind: Any) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(kind)


def dump(value: object) -> bytes:
    # The copy lets go of the compressor's buffer, which is as large as its input.
    return bytes(memoryview(_codec.compress(msgspec.msgpack.encode(value))))


def load(data: bytes, kind: type[Value]) -> Value:
    value: Value = _decoder(kind).decode(_codec.decompress(data))  # type: ignore[arg-type]
    return value


def dump_entry(packed: Packed) -> bytes:
    """Windows of any calls, which explain themselves."""
    lists = (packed.calls.tolist(), packed.streams.tolist(), packed.ends.tolist())
    return dump((packed.legend, *lists, planes(packed.matrix)))


def load_entry(data: bytes) -> Packed:
    legend, calls, streams, ends, matrix = load(data, _Entry)
    lists = (np.array(calls, object), np.array(streams, object), np.array(ends))
    return Packed(legend, *lists, from_planes(matrix, len(legend.columns)))


def dump_block(packed: Packed) -> bytes:
    """Windows of one call, whose legend is kept elsewhere."""
    return dump((packed.streams.tolist(), packed.ends.tolist(), planes(packed.matrix)))


def load_block(data: bytes, call: str, legend: Legend) -> Packed:
    streams, ends, matrix = load(data, _Block)
    lists = (np.full(len(ends), call, object), np.array(streams, object), np.array(ends))
    return Packed(legend, *lists, from_planes(matrix, len(legend.columns)))
