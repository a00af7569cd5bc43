"""A network of namespaces, with a router between the hosts that can lose packets.

No host has a default route, so nothing leaves. A capture sees packets before its own host's
rules do, which is why the loss happens in the router.
"""

import contextlib
import ctypes
import os
import secrets
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support import needs

INTERFACE = "v0"
"""Each host's one interface, beside loopback."""
_CLONE_NEWNET = 0x40000000
_LIBC = ctypes.CDLL(None, use_errno=True)


def _switch_to(namespace_file):
    if _LIBC.setns(namespace_file.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


@dataclass
class Program:
    process: subprocess.Popen
    log_path: Path

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def stop(self):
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
    def entered(self):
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

    def run(self, *command, stdin=None):
        with self.entered():
            done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout

    @contextlib.contextmanager
    def started(self, *command, **options):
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


class Network:
    def __init__(self, cleanup):
        self._cleanup = cleanup
        self._prefix = f"qoemon-{os.getpid()}-{secrets.token_hex(2)}"
        self._count = 0
        self.router = self._namespace("router", "")
        with self.router.entered():
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")

    def host(self, name):
        """A new host, on a subnet of its own."""
        self._count += 1
        subnet, port = f"10.77.{self._count}", f"r{self._count}"
        host = self._namespace(name, f"{subnet}.2")
        router_side = f"""link add {port} type veth peer name {INTERFACE} netns {host.namespace}
            address add {subnet}.1/24 dev {port}
            link set {port} up"""
        host_side = f"""link set {INTERFACE} addrgenmode none
            address add {host.address}/24 dev {INTERFACE}
            link set {INTERFACE} up
            route add 10.77.0.0/16 via {subnet}.1"""
        self.router.run("ip", "-batch", "-", stdin=router_side)
        host.run("ip", "-batch", "-", stdin=host_side)
        return host

    def lose(self, percent, source, destination):
        """Drops that share of the UDP from one host to another, at random, until `heal`."""
        flow = f"ip saddr {source.address} ip daddr {destination.address} ip protocol udp"
        per_mille = round(10 * percent)
        rules = f"""add table ip loss
            add chain ip loss through {{ type filter hook forward priority 0; }}
            add rule ip loss through {flow} numgen random mod 1000 offset 1 <= {per_mille} drop
            """
        self.router.run("nft", "-f", "-", stdin=rules)

    def heal(self):
        self.router.run("nft", "flush", "ruleset")

    def _namespace(self, name, address):
        host = Host(f"{self._prefix}-{name}", address)
        subprocess.run(["ip", "netns", "add", host.namespace], check=True)
        self._cleanup.callback(subprocess.run, ["ip", "netns", "delete", host.namespace])
        host.run("ip", "link", "set", "lo", "up")
        return host


@contextlib.contextmanager
def network():
    needs.root()
    needs.program("ip")
    needs.program("nft")
    with contextlib.ExitStack() as cleanup:
        yield Network(cleanup)
