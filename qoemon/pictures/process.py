"""Starts a decoder process when there is work for it, and kills it when it stops answering."""

import os
import pickle
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from qoemon.pictures.messages import Failure, Reply, Work
from qoemon.runtime import open_model

HANG_SECONDS = 10.0
_START_SECONDS = 60.0


def check_model(model: Path | None) -> None:
    """Refuses a user's bad model now, since the process that loads it may start much later."""
    if model is not None:
        open_model(model, "picture")


class _Child:
    def __init__(self) -> None:
        self.link, theirs = socket.socketpair()
        with theirs:
            # -P and PYTHONPATH: it imports what we import, and nothing from the working folder.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "qoemon.pictures.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is ours to handle.
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            )
        self._answers = self.link.makefile("rb")
        self.cpu_seconds = 0.0

    def ask(self, request: object, patience_seconds: float) -> None:
        self.link.settimeout(patience_seconds)
        self.link.sendall(pickle.dumps(request))

    def answer(self) -> Reply | int:
        message: tuple[float, Reply | int] = pickle.load(self._answers)
        self.cpu_seconds, answer = message
        return answer

    def end(self) -> None:
        """Kills it, and brings its CPU time up to date."""
        self._process.kill()
        with suppress(ChildProcessError):  # `kill` reaps a process that is already dead.
            _, self._process.returncode, usage = os.wait4(self._process.pid, 0)
            self.cpu_seconds = max(self.cpu_seconds, usage.ru_utime + usage.ru_stime)
        self._answers.close()
        self.link.close()


class DecoderProcess:
    """`call` and `close` block, and belong to one thread."""

    def __init__(self, model: Path | None, measured: bool) -> None:
        self._model, self._measured = model, measured
        self._child: _Child | None = None
        self._ended_cpu_seconds = 0.0
        self.cpu_seconds = 0.0
        """Of this process and all before it."""
        self.busy = False
        """Whether it has turns in progress."""

    def call(self, work: Work) -> Reply | Failure:
        if self._child is None and not work.starts:
            return Reply(work.now)
        turn = 0
        try:
            child = self._child or self._start()
            child.ask(work, HANG_SECONDS)
            while isinstance(reply := child.answer(), int):
                turn = reply
        except (OSError, EOFError, pickle.UnpicklingError):
            before = self.cpu_seconds
            self.close()
            cost_seconds = self.cpu_seconds - before if self._measured else 0.0
            return Failure(turn, cost_seconds, sum(map(len, work.packets.values())))
        self.cpu_seconds = self._ended_cpu_seconds + child.cpu_seconds
        self.busy = not all(report.finished for report in reply.reports.values())
        return reply

    def interrupt(self) -> None:
        """Makes a call that another thread is waiting in fail at once."""
        if child := self._child:
            with suppress(OSError):
                child.link.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        child, self._child, self.busy = self._child, None, False
        if child is not None:
            child.end()
            self._ended_cpu_seconds += child.cpu_seconds
            self.cpu_seconds = self._ended_cpu_seconds

    def _start(self) -> _Child:
        self._child = _Child()
        self._child.ask((self._model, self._measured), _START_SECONDS)
        self._child.answer()
        return self._child
