"""Linux's TPACKET_V3 ring: blocks of captured packets, shared with the kernel.

block:   | version | private | status | packets | offset of the first packet | bytes used | ...
packet:  | offset of the next | seconds | nanoseconds | captured | length | status | MAC | IP | ...
"""

import mmap
import socket
import struct
import threading
from collections import deque
from typing import Self

import numpy as np

from qoemon.wire.columns import NO_BYTES, read
from qoemon.wire.link import RAW_IP, Frames

BLOCK_BYTES, BLOCKS = 1 << 19, 96
MOST_COPIED_BLOCKS = 128
BLOCK_SECONDS = 0.05
"""A block that is not full is handed over after this long."""
_MOST_BLOCKS_AT_ONCE = 16
_RELIEF_SECONDS = 0.2

_SOL_PACKET, _RX_RING, _STATISTICS, _VERSION, _TPACKET_V3 = 263, 5, 6, 10, 2
_FRAME_BYTES = 2048
_BLOCK = struct.Struct("=8xIIII")
_STATUS = struct.Struct("=I")
_READY = 1
_NO_FRAMES = Frames(NO_BYTES, np.zeros(0), *np.zeros((3, 0), np.int64))


class Ring:
    """While entered, a thread makes room in it, since closing a busy window can outlast it."""

    def __init__(self, sock: socket.socket) -> None:
        frames = BLOCK_BYTES * BLOCKS // _FRAME_BYTES
        request = (BLOCK_BYTES, BLOCKS, _FRAME_BYTES, frames, round(1000 * BLOCK_SECONDS), 0, 0)
        sock.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V3)
        sock.setsockopt(_SOL_PACKET, _RX_RING, struct.pack("7I", *request))
        self._socket = sock
        self._memory = mmap.mmap(sock.fileno(), BLOCK_BYTES * BLOCKS)
        self._next = 0
        self._copies: deque[bytes] = deque()
        self._copying = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_relieving, name="ring")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        self._memory.close()

    def take_drops(self) -> int:
        """Packets that found the ring full since the last call."""
        return int(struct.unpack("3I", self._socket.getsockopt(_SOL_PACKET, _STATISTICS, 12))[1])

    def take(self) -> Frames:
        """The oldest of the packets that wait, with wall-clock times."""
        self._copy_out(_MOST_BLOCKS_AT_ONCE)
        count = min(len(self._copies), _MOST_BLOCKS_AT_ONCE)
        return _frames([self._copies.popleft() for _ in range(count)]) if count else _NO_FRAMES

    def _keep_relieving(self) -> None:
        while not self._closing.wait(_RELIEF_SECONDS):
            self._copy_out(MOST_COPIED_BLOCKS)

    def _copy_out(self, most_copies: int) -> None:
        with self._copying:
            while len(self._copies) < most_copies:
                block = self._next * BLOCK_BYTES
                status, _, _, size = _BLOCK.unpack_from(self._memory, block)
                if not status & _READY:
                    break
                self._copies.append(self._memory[block : block + size])
                _STATUS.pack_into(self._memory, block + 8, 0)
                self._next = (self._next + 1) % BLOCKS


def _frames(blocks: list[bytes]) -> Frames:
    joined = b"".join(blocks)
    words, offsets, start = memoryview(joined).cast("I"), [], 0
    for block in blocks:
        _, count, first, size = _BLOCK.unpack_from(block)
        position = start + first
        for _ in range(count):
            offsets.append(position)
            position += words[position >> 2]
        start += size
    data, at = np.frombuffer(joined, np.uint8), np.array(offsets, np.int64)
    seconds, nanoseconds, captured = (read(data, at + field, 4, "=") for field in (4, 8, 12))
    ip = at + read(data, at + 26, 2, "=")
    return Frames(data, seconds + nanoseconds * 1e-9, ip, captured, np.full(len(at), RAW_IP))
