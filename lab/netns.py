"""Network namespaces, and programs that run in them."""

import contextlib
import ctypes
import os
import secrets
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

INTERFACE = "v0"
"""Each host's one interface, beside loopback."""
_CLONE_NEWNET = 0x40000000
_LIBC = ctypes.CDLL(None, use_errno=True)


def _switch_to(namespace_file: IO[str]) -> None:
    if _LIBC.setns(namespace_file.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


@dataclass
class Program:
    process: subprocess.Popen[bytes]
    log_path: Path

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_until(self, ready: Callable[[], object], seconds: float = 60) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.process.args!r} did not start:\n{self.log[-2000:]}")
            time.sleep(0.1)

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


@dataclass
class Host:
    namespace: str
    address: str

    @contextlib.contextmanager
    def entered(self) -> Iterator[Self]:
        """Sockets and processes that this thread makes meanwhile are the host's."""
        with (
            Path("/proc/thread-self/ns/net").open() as home,
            Path("/run/netns", self.namespace).open() as there,
        ):
            _switch_to(there)
            try:
                yield self
            finally:
                _switch_to(home)

    def run(self, *command: str, stdin: str | None = None) -> str:
        with self.entered():
            done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout

    @contextlib.contextmanager
    def started(self, *command: object, **options: Any) -> Iterator[Program]:
        """A program that runs until the block ends. The end of its output is then printed."""
        with tempfile.NamedTemporaryFile(suffix=".log") as log:
            with self.entered():
                process = subprocess.Popen(
                    list(map(str, command)),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    **options,
                )
            program = Program(process, Path(log.name))
            try:
                yield program
            finally:
                program.stop()
                print(f"--- {command[0]}\n{program.log[-3000:]}")


@contextlib.contextmanager
def namespace(name: str, address: str) -> Iterator[Host]:
    """A host with nothing but loopback."""
    host = Host(f"qoemon-{os.getpid()}-{secrets.token_hex(2)}-{name}", address)
    subprocess.run(["ip", "netns", "add", host.namespace], check=True)
    try:
        host.run("ip", "link", "set", "lo", "up")
        yield host
    finally:
        subprocess.run(["ip", "netns", "delete", host.namespace], check=False)
