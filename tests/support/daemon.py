"""Starts the real daemon as a process, and reads it as Prometheus and an operator would."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.calls import T0

QOEMON = [sys.executable, "-m", "qoemon"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def qoemon(*arguments, **options):
    """Runs a command to its end."""
    options = {"capture_output": True, "text": True, "timeout": 300} | options
    return subprocess.run([*QOEMON, *map(str, arguments)], **options)


def analyze(path, *arguments):
    done = qoemon("analyze", path, "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def free_port():
    """Free for TCP and for UDP."""
    while True:
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            tcp.bind(("127.0.0.1", 0))
            with contextlib.suppress(OSError):
                udp.bind(tcp.getsockname())
                return tcp.getsockname()[1]


def wait_for(condition, seconds=30, what=None):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what or condition}"
        time.sleep(0.1)
    return value


def fetch(url):
    """The status and the body; (0, "") if nothing answers."""
    try:
        with _DIRECT.open(url, timeout=10) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def samples_of(text, name, **labels):
    return [
        sample
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]


@dataclass
class Daemon:
    process: subprocess.Popen
    port: int
    rtp: tuple[str, int]
    log_path: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.log_path.read_text()

    def get(self, path):
        return fetch(self.url + path)

    def api(self, query=""):
        return json.loads(self.get("/api/streams" + query)[1])

    def samples(self, name, **labels):
        return samples_of(self.get("/metrics")[1], name, **labels)

    def total(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(20)


@contextlib.contextmanager
def running(*arguments, command="run", prefix=(), quiet=False, **settings):
    """A daemon on free ports. Settings go by the environment; `prefix` may wrap the command."""
    port, rtp = free_port(), ("127.0.0.1", free_port())
    settings = {"listen": f"127.0.0.1:{port}", "rtp": f"127.0.0.1:{rtp[1]}"} | settings
    environment = os.environ | {f"QOEMON_{key.upper()}": str(v) for key, v in settings.items()}
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        line = [*prefix, *QOEMON, command, *map(str, arguments)]
        process = subprocess.Popen(line, stdout=log, stderr=log, env=environment)
        daemon = Daemon(process, port, rtp, Path(log.name))
        try:
            wait_for(lambda: "serving http" in daemon.log or process.poll() is not None, 60)
            assert process.poll() is None, daemon.log
            yield daemon
        finally:
            if process.poll() is None:
                process.send_signal(signal.SIGCONT)
                try:
                    daemon.stop()
                finally:
                    process.kill()
            if not quiet:
                print(daemon.log)


def play(datagrams, address, until=lambda: False):
    """Sends simulated traffic from one socket at its own pace. True if `until` came true."""
    began = checked = time.monotonic()
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        for datagram in datagrams:
            time.sleep(max(0.0, began + datagram.time - T0 - time.monotonic()))
            sock.sendto(datagram.payload, address)
            if time.monotonic() > checked + 0.5:
                if until():
                    return True
                checked = time.monotonic()
    return False
