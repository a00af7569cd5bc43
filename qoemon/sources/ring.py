"""Linux's TPACKET_V3 ring: blocks of captured packets, shared with the kernel.

block:   | version | private | status | packets | offset of the first packet | ...
packet:  | offset of the next | seconds | nanoseconds | captured | length | status | MAC | IP | ...
"""

import contextlib
import mmap
import socket
import struct
from collections.abc import Iterator

import numpy as np

from qoemon.wire.columns import NO_BYTES, read
from qoemon.wire.link import RAW_IP, Frames

BLOCK_BYTES, BLOCKS = 1 << 19, 96
BLOCK_SECONDS = 0.05
"""A block that is not full is handed over after this long."""
_MOST_BLOCKS_AT_ONCE = 16

_SOL_PACKET, _RX_RING, _STATISTICS, _VERSION, _TPACKET_V3 = 263, 5, 6, 10, 2
_FRAME_BYTES = 2048
_BLOCK = struct.Struct("=8xIII")
_STATUS = struct.Struct("=I")
_READY = 1
_NO_FRAMES = Frames(NO_BYTES, np.zeros(0), *np.zeros((3, 0), np.int64))


class Ring:
    def __init__(self, sock: socket.socket) -> None:
        frames = BLOCK_BYTES * BLOCKS // _FRAME_BYTES
        request = (BLOCK_BYTES, BLOCKS, _FRAME_BYTES, frames, round(1000 * BLOCK_SECONDS), 0, 0)
        sock.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V3)
        sock.setsockopt(_SOL_PACKET, _RX_RING, struct.pack("7I", *request))
        self._socket = sock
        self._memory = mmap.mmap(sock.fileno(), BLOCK_BYTES * BLOCKS)
        self._next = 0

    def take_drops(self) -> int:
        """Packets that found the ring full since the last call."""
        return int(struct.unpack("3I", self._socket.getsockopt(_SOL_PACKET, _STATISTICS, 12))[1])

    @contextlib.contextmanager
    def ready(self) -> Iterator[Frames]:
        """Lends the packets that wait, with wall-clock times. Their bytes are then given back."""
        blocks: list[int] = []
        offsets = []
        words = memoryview(self._memory).cast("I")
        while len(blocks) < _MOST_BLOCKS_AT_ONCE:
            block = self._next * BLOCK_BYTES
            status, count, first = _BLOCK.unpack_from(self._memory, block)
            if not status & _READY:
                break
            position = block + first
            for _ in range(count):
                offsets.append(position)
                position += words[position >> 2]
            blocks.append(block)
            self._next = (self._next + 1) % BLOCKS
        try:
            yield self._frames(offsets) if offsets else _NO_FRAMES
        finally:
            for block in blocks:
                _STATUS.pack_into(self._memory, block + 8, 0)

    def _frames(self, offsets: list[int]) -> Frames:
        data, at = np.frombuffer(self._memory, np.uint8), np.array(offsets)
        seconds, nanoseconds, captured = (read(data, at + field, 4, "=") for field in (4, 8, 12))
        start = at + read(data, at + 26, 2, "=")
        return Frames(data, seconds + nanoseconds * 1e-9, start, captured, np.full(len(at), RAW_IP))
