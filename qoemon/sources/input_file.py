"""A file or a pipe, read as what it holds: unpacked, and up to the first fault."""

import io
import os
import select
import stat
import threading
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any, BinaryIO

from qoemon.errors import UserError

HEAD_BYTES = 4096
_PAUSE_SECONDS, _POLL_SECONDS, _DRAIN_SECONDS = 0.01, 0.1, 1.0
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": lambda file: import_module("gzip").open(file),
    b"\xfd7zXZ": lambda file: import_module("lzma").open(file),
    b"BZh": lambda file: import_module("bz2").open(file),
    b"\x04\x22\x4d\x18": lambda file: import_module("lz4.frame").open(file),
    **dict.fromkeys(
        (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),  # pzstd begins with a skippable frame
        lambda file: (
            import_module("zstandard")
            .ZstdDecompressor()
            .stream_reader(file, read_across_frames=True, closefd=False)
        ),
    ),
}


class _Stoppable(io.RawIOBase):
    """Ends when told. A pipe's writer, which got Ctrl-C too, has a moment to flush."""

    def __init__(self, file: BinaryIO, is_pipe: bool, stop: threading.Event) -> None:
        self.position = 0
        self._file, self._is_pipe, self._stop = file, is_pipe, stop
        self._deadline = float("inf")
        self._unread = b""

    def first(self, count: int) -> bytes:
        """The first bytes, which are still to be read."""
        got = b""
        while len(got) < count and (more := self.read(count - len(got))):
            got += more
        self._unread = got
        return got

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread and self._has_more():
            count: int = self._file.readinto(buffer)  # type: ignore[attr-defined]
            self.position += count
            return count
        given, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(given)] = given
        return len(given)

    def would_wait(self) -> bool:
        return self._is_pipe and not select.select([self._file], [], [], _PAUSE_SECONDS)[0]

    def _has_more(self) -> bool:
        if not self._is_pipe:
            return not self._stop.is_set()
        while time.monotonic() < self._deadline:
            if self._stop.is_set():
                self._deadline = min(self._deadline, time.monotonic() + _DRAIN_SECONDS)
            if select.select([self._file], [], [], _POLL_SECONDS)[0]:
                return True
        return False


class InputFile(io.RawIOBase):
    """Takes a path, `-` for standard input, or an open file. It ends early once `stop` is set.

    A read gives what there is, so that a pipe's input is not held up.
    """

    def __init__(
        self, file: str | BinaryIO, name: str | None = None, stop: threading.Event | None = None
    ) -> None:
        self.name = name or ("standard input" if file == "-" else str(file))
        self.warnings: list[str] = []
        self.size = 0
        """On disk; 0 for a pipe."""
        self._file, self._stop = file, stop or threading.Event()
        self._opened: BinaryIO | None = None
        self._ended, self._parked, self._unread = False, False, b""
        self._open()
        head = b""
        while len(head) < HEAD_BYTES and (more := self.read(HEAD_BYTES - len(head))):
            head += more
        self.head = self._unread = head
        """The first bytes, unpacked. Reading still begins with them."""
        # There may be more rotated files than descriptors.
        self._parked = self._opened is not None and self.size > 0 and file != "-"
        if self._parked:
            self._end()
            self._ended, self._unread, self.warnings = False, b"", []

    @property
    def position(self) -> int:
        """How much of `size` has been read."""
        return 0 if self._parked else self._raw.position

    def is_slow(self) -> bool:
        """Whether this is a pipe that has nothing more for now."""
        return not self._unread and not self._ended and self._raw.would_wait()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._parked:
            self._parked = False
            self._open()
        if self._unread or self._ended:
            given, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
            buffer[: len(given)] = given
            return len(given)
        count = 0
        try:
            count = self._read_some(buffer)
        except EOFError:
            self.warn("cut short")
        except Exception:  # each library has errors of its own
            self.warn("damaged")
        if not count:
            self._end()
        return count

    def warn(self, fault: str) -> None:
        if not self.warnings and not self._stop.is_set():
            self.warnings.append(f"{self.name} is {fault}; the part before that was read")

    def close(self) -> None:
        self._end()
        super().close()

    def _open(self) -> None:
        file, is_pipe = self._file, False
        try:
            if isinstance(file, str):
                file = self._opened = io.FileIO(0 if file == "-" else file, closefd=file != "-")
                status = os.fstat(file.fileno())
                is_pipe = not stat.S_ISREG(status.st_mode)
                self.size = 0 if is_pipe else status.st_size
            self._raw = _Stoppable(file, is_pipe, self._stop)
            start = self._raw.first(max(map(len, _UNPACKERS)))
        except OSError as error:
            raise UserError(f"cannot read {self.name}: {error.strerror}") from error
        self._read_some: Callable[[Any], int] = self._raw.readinto
        for magic, unpacker in _UNPACKERS.items():
            if start.startswith(magic):
                self._read_some = unpacker(io.BufferedReader(self._raw)).readinto1

    def _end(self) -> None:
        self._ended = True
        if self._opened:
            self._opened.close()
