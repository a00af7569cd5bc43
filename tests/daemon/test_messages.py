"""Reading many datagrams in one call."""

import random
import socket
import time

import pytest

from qoemon.address import Address
from qoemon.sources.messages import MOST_AT_ONCE, MessageReader
from qoemon.sources.receiver import enlarge_buffer
from qoemon.wire.datagrams import Flow, host_number
from tests.support import netns


@pytest.mark.parametrize(
    ("listening", "sending"), [("127.0.0.1", "127.0.0.200"), ("::1", "::1"), ("::", "127.0.0.200")]
)
def test_datagrams_come_whole_and_in_order_with_their_sender_and_time(listening, sending):
    rng = random.Random(1)
    sizes = [0, 1, 65_507, *(rng.randrange(1500) for _ in range(MOST_AT_ONCE + 50))]
    payloads = [rng.randbytes(size) for size in sizes]
    with (
        netns.network() as net,
        net.host("alone").entered(),
        Address(listening, 6000).bind(socket.SOCK_DGRAM, "RTP") as sock,
        Address(sending, 6002).bind(socket.SOCK_DGRAM, "RTP") as sender,
    ):
        enlarge_buffer(sock)
        reader, began = MessageReader(sock), time.time()
        assert reader.read() is None
        for payload in payloads:
            sender.sendto(payload, ("::1" if ":" in sending else "127.0.0.1", 6000))
        parts = list(iter(reader.read, None))

    assert [payload for part in parts for payload in part.payloads()] == payloads
    flows = {part.flow(row) for part in parts for row in range(len(part))}
    assert flows == {Flow(host_number(sending), 0, 0, 6000)}
    assert all(began - 0.001 <= part.time.min() <= part.time.max() <= time.time() for part in parts)
