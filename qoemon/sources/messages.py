"""Linux's recvmmsg: many datagrams in one call, with their senders and arrival times."""

import ctypes
import errno
import mmap
import os
import socket

import numpy as np

from qoemon.wire.columns import Bytes, Ints
from qoemon.wire.datagrams import IPV4_MAPPED, Datagrams
from qoemon.wire.pieces import gather

MOST_AT_ONCE = 512
# Only pages that are written cost memory. The odd size spreads slots over the CPU's cache.
_SLOT_BYTES = 65536 + 320
_WIDEST_PADDED_BYTES = 2048
"""Up to this, copying as much of each slot is quicker than a copy for each datagram."""
_SO_TIMESTAMP = 29
_LIBC = ctypes.CDLL(None, use_errno=True)

_VECTOR = np.dtype([("base", "P"), ("size", "L")], align=True)
_HEADER = np.dtype(
    [
        *(("name", "P"), ("name_size", "I"), ("vectors", "P"), ("vector_count", "L")),
        *(("control", "P"), ("control_size", "L"), ("flags", "i")),
    ],
    align=True,
)
_MESSAGE = np.dtype([("header", _HEADER), ("size", "I")], align=True)
_STAMP = np.dtype([("size", "L"), ("level", "i"), ("type", "i"), ("timeval", "l", 2)], align=True)
# A sockaddr_in6. A sockaddr_in has its address where that has its flow label.
_SENDER = np.dtype([("head", "4B"), ("ipv4", ">u4"), ("ipv6", ">i8", 2), ("scope", "I")])


class MessageReader:
    def __init__(self, sock: socket.socket) -> None:
        sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        self._socket, self._port = sock, sock.getsockname()[1]
        self._slots = np.frombuffer(mmap.mmap(-1, MOST_AT_ONCE * _SLOT_BYTES), np.uint8)
        self._offsets = np.arange(MOST_AT_ONCE) * _SLOT_BYTES
        self._vectors, self._messages, self._stamps, self._senders = (
            np.zeros(MOST_AT_ONCE, layout) for layout in (_VECTOR, _MESSAGE, _STAMP, _SENDER)
        )
        self._vectors["base"] = self._slots.ctypes.data + self._offsets
        self._vectors["size"] = _SLOT_BYTES
        headers = self._messages["header"]
        targets = {"name": self._senders, "vectors": self._vectors, "control": self._stamps}
        for field, target in targets.items():
            headers[field] = target.ctypes.data + target.itemsize * np.arange(MOST_AT_ONCE)
        headers["name_size"], headers["control_size"] = _SENDER.itemsize, _STAMP.itemsize
        headers["vector_count"] = 1

    def read(self) -> Datagrams | None:
        """The oldest datagrams that wait, if any do, with wall-clock times."""
        messages = ctypes.c_void_p(self._messages.ctypes.data)
        count = _LIBC.recvmmsg(self._socket.fileno(), messages, MOST_AT_ONCE, 0, None)
        if count < 0:
            if (error := ctypes.get_errno()) == errno.EAGAIN:
                return None
            raise OSError(error, os.strerror(error))
        sizes = self._messages["size"][:count].astype(np.int64)
        data, offsets = self._copy(sizes)
        addresses = np.zeros((6, count), np.int64)
        if self._socket.family == socket.AF_INET6:
            addresses[:2] = self._senders["ipv6"][:count].T
        else:
            addresses[1] = self._senders["ipv4"][:count].astype(np.int64) | IPV4_MAPPED
        addresses[5] = self._port
        time = self._stamps["timeval"][:count] @ (1.0, 1e-6)
        return Datagrams(data, time, offsets, sizes, sizes, *addresses)

    def _copy(self, sizes: Ints) -> tuple[Bytes, Ints]:
        count, widest = len(sizes), sizes.max()
        if widest > _WIDEST_PADDED_BYTES:
            return gather(self._slots, self._offsets[:count], sizes)
        rows = self._slots.reshape(MOST_AT_ONCE, -1)[:count, :widest]
        return rows.flatten(), np.arange(count) * widest
