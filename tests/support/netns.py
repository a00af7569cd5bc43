"""A network of namespaces, with a router between the hosts that can lose packets.

No host has a default route, so nothing leaves. A capture sees packets before its own host's
rules do, which is why the loss happens in the router.
"""

import contextlib
from pathlib import Path

from lab.netns import INTERFACE, namespace
from tests.support import needs
from tests.support.daemon import wait_for


class Network:
    def __init__(self, cleanup):
        self._cleanup = cleanup
        self._count = 0
        self.router = cleanup.enter_context(namespace("router", ""))
        with self.router.entered():
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")

    def host(self, name):
        """A new host, on a subnet of its own."""
        self._count += 1
        subnet, port = f"10.77.{self._count}", f"r{self._count}"
        host = self._cleanup.enter_context(namespace(name, f"{subnet}.2"))
        router_side = f"""link add {port} type veth peer name {INTERFACE} netns {host.namespace}
            address add {subnet}.1/24 dev {port}
            link set {port} up"""
        host_side = f"""link set {INTERFACE} addrgenmode none
            address add {host.address}/24 dev {INTERFACE}
            link set {INTERFACE} up
            route add 10.77.0.0/16 via {subnet}.1"""
        self.router.run("ip", "-batch", "-", stdin=router_side)
        host.run("ip", "-batch", "-", stdin=host_side)
        # The kernel may take a second to mark the link as running, and ICE skips it until then.
        wait_for(lambda: "state UP" in host.run("ip", "link", "show", INTERFACE))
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


@contextlib.contextmanager
def network():
    needs.root()
    needs.program("ip")
    needs.program("nft")
    with contextlib.ExitStack() as cleanup:
        yield Network(cleanup)
