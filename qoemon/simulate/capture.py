"""Simulated datagrams, kept small, and the forms in which qoemon's sources meet them."""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from qoemon.wire.columns import Bytes, Flags, Floats, Ints, Rows
from qoemon.wire.datagrams import IPV4_MAPPED, Datagrams, Flow, host_number

HEAD_BYTES = 32
CLIENTS = host_number("100.64.0.0")
WHOLE = 1500
"""As a snap length."""
_NOISE = np.frombuffer(np.random.default_rng(0).bytes(2**16 + WHOLE), np.uint8)
_IP_AND_UDP_BYTES, _ETHERNET = 28, np.frombuffer(bytes(12) + b"\x08\0", np.uint8)
_ROWS_AT_ONCE = 2**14
_RING_BLOCK_BYTES, _RING_BLOCK_HEAD, _RING_PACKET_HEAD = 500_000, 48, 80
_ROW = np.dtype(
    [
        *(("time", "f8"), ("flow", "i4"), ("size", "i2"), ("head_bytes", "i2")),
        *(("head", "u4"), ("body", "u4")),
    ]
)
"""Where a datagram's head and body are in `data`. After a head of `HEAD_BYTES` comes noise."""
Framing = Callable[["Capture", int], tuple[Bytes, Ints]]


def noise(places: Ints, width: int) -> Bytes:
    return sliding_window_view(_NOISE, width)[places * 40_503 % 2**16]


def words(*columns: Ints | int, order: str = ">") -> Bytes:
    """A row of 32-bit words, as bytes, for each row of the columns; one row if all are numbers."""
    rows = next((len(each) for each in columns if isinstance(each, np.ndarray)), 1)
    table = np.empty((rows, len(columns)), "u4")
    for place, column in enumerate(columns):
        table[:, place] = column if isinstance(column, np.ndarray) else column & 0xFFFFFFFF
    return (table.byteswap(inplace=True) if order == ">" else table).view(np.uint8)


@dataclass
class Capture:
    """Datagrams in order of time, over IPv4."""

    rows: NDArray[np.void]
    data: Bytes
    flows: Ints
    """[flow, source host and port and destination host and port]"""

    @classmethod
    def of(cls, flow: Flow, time: Floats, size: Ints, data: Bytes, back: bool = False) -> Self:
        """`data` is a table of heads, or whole datagrams end to end. It needs `join` before use."""
        rows = np.zeros(len(time), _ROW)
        rows["time"], rows["flow"], rows["size"] = time, back, size
        if data.ndim == 1:
            rows["body"] = np.cumsum(size) - size
        else:
            rows["head"], rows["head_bytes"] = HEAD_BYTES * np.arange(len(time)), HEAD_BYTES
        return cls(rows, data.ravel(), np.array([flow, flow.reversed()]) & 0xFFFFFFFF)

    def set_bodies(self, rows: Flags, head_bytes: int, data: Bytes, offsets: Ints | int) -> None:
        """These datagrams go on, after that much of their head, with the bytes at these offsets."""
        self.rows["head_bytes"][rows] = head_bytes
        self.rows["body"][rows] = len(self.data) + offsets
        self.data = np.concatenate([self.data, data])

    @classmethod
    def join(cls, captures: Iterable[Self]) -> Self:
        rows, data, flows = [], [], []
        byte_count = flow_count = 0
        for capture in captures:
            rows.append(capture.rows.view("V24").copy().view(_ROW))
            rows[-1]["head"] += byte_count
            rows[-1]["body"] += byte_count
            rows[-1]["flow"] += flow_count
            data.append(capture.data)
            flows.append(capture.flows)
            byte_count, flow_count = byte_count + len(data[-1]), flow_count + len(flows[-1])
        joined = np.concatenate([each.view("V24") for each in rows]).view(_ROW)
        del rows
        joined = joined.take(np.argsort(joined["time"], kind="stable"))
        return cls(joined, np.concatenate([*data, _NOISE[:WHOLE]]), np.concatenate(flows))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def time(self) -> Floats:
        return self.rows["time"]

    def select(self, rows: Rows) -> Self:
        return replace(self, rows=self.rows[rows])

    def between(self, start: float, end: float) -> Self:
        return self.select(slice(*np.searchsorted(self.time, (start, end))))

    def moved(self, hosts: int) -> Self:
        """With every client that many addresses further on."""
        return replace(self, flows=self.flows + _is_client(self.flows) * hosts)

    def batches(self, rows: int = _ROWS_AT_ONCE) -> Iterator[Self]:
        return (self.select(slice(at, at + rows)) for at in range(0, len(self), rows))

    def datagrams(self, snap: int = WHOLE) -> Datagrams:
        """With at most `snap` bytes of each payload."""
        size = self.rows["size"].astype(np.int64)
        source, source_port, destination, port = self.flows.T[:, self.rows["flow"]]
        payloads, high = self._payloads(snap), np.zeros(len(self), np.int64)
        return Datagrams(
            *(payloads.ravel(), self.time.copy(), np.arange(len(self)) * payloads.shape[1]),
            *(size, np.minimum(size, snap), high, source | IPV4_MAPPED, source_port),
            *(high, destination | IPV4_MAPPED, port),
        )

    def frames(self, snap: int) -> tuple[Bytes, Ints]:
        """A row of at most `snap` bytes for each Ethernet frame, and each frame's whole length."""
        length = self.rows["size"].astype(np.int64) + _IP_AND_UDP_BYTES
        source, source_port, destination, port = self.flows.T[:, self.rows["flow"]]
        ip = 0x4500_0000 | length, 0x4000, 0x4011_0000, source, destination
        heads = (
            np.tile(_ETHERNET, (len(self), 1)),
            words(*ip, source_port << 16 | port, length - 20 << 16),
        )
        payloads = self._payloads(snap - len(_ETHERNET) - _IP_AND_UDP_BYTES)
        return np.hstack([*heads, payloads]), length + len(_ETHERNET)

    def write_pcap(self, path: Path, snap: int = 128, framed: Framing = frames) -> Path:
        with path.open("wb") as file:
            file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, 1))
            for batch in self.batches():
                table, length = framed(batch, snap)
                stamp = np.divmod(np.rint(batch.time * 1e6).astype(np.int64), 10**6)
                head = words(*stamp, np.minimum(length, snap), length, order="<")
                file.write(_cut(np.hstack([head, table]), 16 + length).data)
        return path

    def ring_blocks(self, snap: int = 142, framed: Framing = frames) -> Iterator[bytes]:
        """As Linux fills a TPACKET_V3 ring for a socket that is given IP packets."""
        for batch in self.batches(_RING_BLOCK_BYTES // (_RING_PACKET_HEAD + snap)):
            table, length = framed(batch, snap)
            packets = table[:, len(_ETHERNET) :]
            captured, length = (each - len(_ETHERNET) for each in (length.clip(0, snap), length))
            step = _RING_PACKET_HEAD + captured + 7 & ~7
            seconds, micros = np.divmod(np.rint(batch.time * 1e6).astype(np.int64), 10**6)
            fields = step, seconds, 1000 * micros, captured, length, 1, _RING_PACKET_HEAD * 0x10001
            outgoing = ~_is_client(batch.flows[batch.rows["flow"], 0])
            link_address = 0x0008_0011, 2, 0x0600_0001 | outgoing << 18  # IPv4, on an Ethernet
            head = words(*fields, *[0] * 5, *link_address, *[0] * 5, order="<")
            body = _cut(np.hstack([head, packets, packets[:, :8]]), step).tobytes()
            sizes = len(batch), _RING_BLOCK_HEAD, _RING_BLOCK_HEAD + len(body)
            yield struct.pack("=6I24x", 2, _RING_BLOCK_HEAD, 1, *sizes) + body

    def _payloads(self, snap: int) -> Bytes:
        head, size = self.rows["head"].astype(np.int64), self.rows["size"].astype(np.int64)
        width = max(HEAD_BYTES, min(snap, size.max(initial=0)))
        payloads = noise(head // HEAD_BYTES + size, width)
        payloads[:, :HEAD_BYTES] = sliding_window_view(self.data, HEAD_BYTES)[head]
        for length in np.flatnonzero(np.bincount(self.rows["head_bytes"])[:HEAD_BYTES]).tolist():
            rows = np.flatnonzero(self.rows["head_bytes"] == length)
            bodies = sliding_window_view(self.data, width - length)
            payloads[rows, length:] = bodies[self.rows["body"][rows]]
        return payloads[:, :snap] if snap < width else payloads


def _is_client(hosts: Ints) -> Flags:
    return np.isin(hosts >> 24, CLIENTS >> 24 & 0xFF)


def _cut(table: Bytes, lengths: Ints) -> Bytes:
    """The start of each row, end to end."""
    return table[np.arange(table.shape[1], dtype=np.int16) < lengths.astype(np.int16)[:, None]]
