"""Plays a load at its own pace, on loopback or into a namespace."""

import contextlib
import ctypes
import http.client
import socket
import time

import numpy as np

from qoemon.simulate import T0

_LIBC = ctypes.CDLL(None, use_errno=True)
_TICK_SECONDS, _MOST_AT_ONCE = 0.002, 500
_FILLER = np.zeros(1500, np.uint8)


def send_rows(sockets, times, data, offset, kept, size):
    """With sendmmsg, since a call for each could not keep up. Past `kept` bytes come zeros."""
    vectors = np.zeros((_MOST_AT_ONCE, 4), np.uint64)
    messages = np.zeros((_MOST_AT_ONCE, 8), np.uint64)
    vectors[:, 2] = _FILLER.ctypes.data
    messages[:, 2], messages[:, 3] = vectors.ctypes.data + 32 * np.arange(_MOST_AT_ONCE), 2
    pointer, began, done = ctypes.c_void_p(messages.ctypes.data), time.monotonic(), 0
    while done < len(times):
        due = np.searchsorted(times, T0 + time.monotonic() - began)
        rows = slice(done, min(due, done + _MOST_AT_ONCE))
        count = rows.stop - done
        vectors[:count, 0], vectors[:count, 1] = (
            data.ctypes.data + offset[rows].astype(np.int64),
            kept[rows],
        )
        vectors[:count, 3] = size[rows] - kept[rows]
        for sock in sockets:
            _LIBC.sendmmsg(sock.fileno(), pointer, int(count), 0)
        done = rows.stop
        if done == due:
            time.sleep(_TICK_SECONDS)


def send_datagrams(addresses, times, data, offset, size):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in addresses]
        for sock, address in zip(sockets, addresses, strict=True):
            sock.connect(address)
        send_rows(sockets, times, data, offset, size, size)


def post_all(port, path, posts, seconds, keep_alive=True):
    """Each post is a time and a body. What a slow listener has not taken in time is not sent."""
    began = time.monotonic()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for due, body in posts:
            if (elapsed := time.monotonic() - began) > seconds:
                break
            time.sleep(max(0, due - T0 - elapsed))
            connection.request("POST", path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            assert response.status < 300, response.read()
            response.read()
            if not keep_alive:
                connection.close()
