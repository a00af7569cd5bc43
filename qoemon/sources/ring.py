"""Linux's TPACKET_V3 ring: blocks of captured packets, shared with the kernel."""

import mmap
import socket
import struct
import threading
from collections import deque
from itertools import accumulate
from typing import Self

import numpy as np

from qoemon.wire.columns import NO_BYTES, Bytes
from qoemon.wire.frames import Frames
from qoemon.wire.records import Walk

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
        self._copies: deque[tuple[Bytes, list[int]]] = deque()
        """Runs of blocks, each with where its blocks start."""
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

    def take(self) -> tuple[Frames, int]:
        """The oldest of the packets that wait, with wall-clock times; and their whole size."""
        with self._copying:
            if not self._copies:
                self._copy_out(_MOST_BLOCKS_AT_ONCE)
            data, starts = self._copies.popleft() if self._copies else (NO_BYTES, [])
        walk = Walk(data)
        size = sum(walk.ring_block(start) for start in starts)
        return walk.frames(), size

    def _keep_relieving(self) -> None:
        while not self._closing.wait(_RELIEF_SECONDS):
            with self._copying:
                room = MOST_COPIED_BLOCKS - sum(len(starts) for _, starts in self._copies)
                while copied := self._copy_out(min(room, _MOST_BLOCKS_AT_ONCE)):
                    room -= copied

    def _copy_out(self, most_blocks: int) -> int:
        """The one copy that a packet costs, after which the kernel has its block back."""
        blocks = []
        for index in range(self._next, self._next + min(most_blocks, BLOCKS)):
            start = index % BLOCKS * BLOCK_BYTES
            status, _, _, size = _BLOCK.unpack_from(self._memory, start)
            if not status & _READY:
                break
            blocks.append((start, size))
        if blocks:
            views = [np.frombuffer(self._memory, np.uint8, size, start) for start, size in blocks]
            starts = [0, *accumulate(map(len, views[:-1]))]
            self._copies.append((np.concatenate(views), starts))
        for start, _ in blocks:
            _STATUS.pack_into(self._memory, start + 8, 0)
        self._next = (self._next + len(blocks)) % BLOCKS
        return len(blocks)
