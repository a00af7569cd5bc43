"""Keeps history's process running. Threads talk to it, so nobody who sends ever waits."""

import contextlib
import itertools
import logging
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Protocol

from qoemon.history.messages import Stop

_LATE_SECONDS, _STOPPED_SECONDS, _STUCK_SECONDS = 3, 5, 20
"""After so much silence a process is reported, is sent SIGCONT, and is killed."""
_CLOSE_SECONDS = 3
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5
log = logging.getLogger("qoemon")


class Owner(Protocol):
    def greeting(self) -> Iterable[object]:
        """What each new process is sent first."""

    def receive(self, message: object) -> None: ...

    def process_ended(self) -> None: ...


class WorkerProcess:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        # The process binds it, and this copy keeps it bound from one process to the next.
        self._seat = socket.socket(socket.AF_UNIX)
        self._outbox = SimpleQueue[object]()
        self._process: subprocess.Popen[bytes] | None = None
        self._stopping, self._silent_seconds = threading.Event(), 0
        self._thread = threading.Thread(target=self._keep_running, name="history", daemon=True)

    @property
    def is_silent(self) -> bool:
        return self._silent_seconds >= _LATE_SECONDS

    def start(self) -> None:
        self._thread.start()

    def send(self, message: object) -> None:
        self._outbox.put(message)

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    def stop(self) -> None:
        """Gives the process a few seconds to write what it has."""
        self._stopping.set()
        self.send(Stop())
        self._thread.join(_CLOSE_SECONDS)
        self.kill()
        self._thread.join(1)
        self._seat.close()

    def _keep_running(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            outbox, began = self._outbox, time.monotonic()
            ours, theirs = multiprocessing.Pipe()
            with ours, contextlib.suppress(EOFError, OSError):
                with theirs:
                    self._process = _spawn(theirs.fileno(), self._seat.fileno())
                messages = itertools.chain(self._owner.greeting(), iter(outbox.get, None))
                sending = (Connection(os.dup(ours.fileno())), messages)
                threading.Thread(target=_send_all, args=sending, daemon=True).start()
                self._receive_all(ours)
            self.kill()
            status = self._process.wait() if self._process else None
            self._outbox = SimpleQueue()
            outbox.put(None)
            self._owner.process_ended()
            if not self._stopping.is_set():
                log.warning("history's process ended with status %s, and starts again", status)
            failed_soon = time.monotonic() - began < _LONGEST_PAUSE_SECONDS
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS) if failed_soon else _FIRST_PAUSE_SECONDS
            if self._stopping.wait(pause):
                return

    def _receive_all(self, link: Connection) -> None:
        # Silence is counted in polls, since the daemon itself may have been held up.
        self._silent_seconds = 0
        while self._silent_seconds < _STUCK_SECONDS:
            if link.poll(1):
                self._owner.receive(link.recv())
                self._silent_seconds = 0
                continue
            self._silent_seconds += 1
            if self._silent_seconds == _STOPPED_SECONDS and self._process:
                self._process.send_signal(signal.SIGCONT)


def _spawn(link: int, seat: int) -> "subprocess.Popen[bytes]":
    # -P and PYTHONPATH: it imports what we import, and nothing from the working folder.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "qoemon.history.worker", str(link), str(seat)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        pass_fds=[link, seat],
        process_group=0,  # Ctrl-C is ours to handle.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    )


def _send_all(link: Connection, messages: Iterable[object]) -> None:
    with link, contextlib.suppress(OSError):
        for message in messages:
            link.send(message)
