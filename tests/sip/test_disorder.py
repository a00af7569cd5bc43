"""Signalling that is lost, repeated, reordered or garbled leaves nothing behind."""

import random

import pytest

from tests.sip.phones import Dialog, ann, behind_b2bua, cy, in_order
from tests.support.calls import replay


def story():
    first = (
        Dialog(call_id="a").set_up().talk(0.3, 7, dead=(2, 99)).reinvite(7, "sendonly", "recvonly")
    )
    first.request(8, "REFER", first.callee, headers="Refer-To: <sip:1003@pbx.example>\r\n")
    second = (
        Dialog(ann(port=4100), cy(), "b").invite(8.5).invite(8.5, callee=(other := cy()), only=1)
    )
    second.reply(9, 183, "sendrecv", callee=other).reply(10, 200, "sendrecv").hang_up(22)
    legs = [leg.talk(0.3, 12, leg.caller).hang_up(12) for leg in behind_b2bua("X-CID: call-1\r\n")]
    return in_order(first.hang_up(9), second, *legs)


STORY = story()


@pytest.mark.parametrize("seed", range(12))
def test_every_call_is_forgotten_in_the_end(seed):
    rng, sent = random.Random(seed), []
    for datagram in STORY:
        is_sip = datagram.source[1] == 5060
        for _ in range(rng.choice((0, 1, 1, 1, 1, 2)) if is_sip else 1):
            payload, late = bytearray(datagram.payload), is_sip * rng.choice((0, 0, 0, 0.3, 6))
            for _ in range(is_sip * rng.choice((0, 0, 4))):
                payload[rng.randrange(4, len(payload))] = rng.choice(b"0:;,<\r\n \xff")
            sent.append(datagram._replace(time=datagram.time + late, payload=bytes(payload)))
    run = replay(sorted(sent, key=lambda datagram: datagram.time))
    tracker = run.engine._tracker
    signalling, endpoints = tracker._phones.signalling, tracker._endpoints
    assert run.scores and not (signalling._legs or signalling._links or signalling._bytes)
    assert not (endpoints._parties or endpoints._by_clue or tracker._descriptions._of_calls)
