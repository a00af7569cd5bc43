"""Relays that pass receiver reports on, where no SIP is seen."""

from dataclasses import replace

import pytest

from qoemon.wire.datagrams import host_number
from tests.support.calls import RECEIVER, SENDER, audio, in_order, replay

RELAY = "192.0.2.100"


def through_relay(ssrc, with_packets, receiver_cname):
    """The callee's downlink loses a tenth. `ssrc` is what the relay sends the audio on as."""
    inward = audio(31, hosts=(SENDER, RELAY), receiver_cname=receiver_cname)
    outward = replace(inward.losing(0.1), hosts=(RELAY, RECEIVER), ssrc=ssrc, port=6000)
    passed_on = replace(outward, hosts=inward.hosts, ssrc=inward.ssrc, port=inward.port)
    later = [d._replace(time=d.time + 1e-4) for d in outward.rtp(at_sender=True)]
    reports = [d._replace(time=d.time + 1e-4) for d in passed_on.rtcp()]
    return in_order(outward.rtcp(), reports, *(inward.rtp(), later) * with_packets)


@pytest.mark.parametrize("with_packets", [True, False])
@pytest.mark.parametrize(
    ("ssrc", "cname"), [(0x2222, None), (0x2222, "callee"), (0x9999, "callee")], ids=str
)
def test_the_callees_loss_is_not_the_callers(ssrc, cname, with_packets):
    gateway = frozenset([host_number(RELAY)])
    run = replay(through_relay(ssrc, with_packets, cname), gateway_hosts=gateway)
    lost = dict.fromkeys(("uplink", "downlink"), 0)
    for score in run.scores:
        lost[score.direction] += score.audio.packets_lost or 0
    assert lost["uplink"] == 0 and lost["downlink"] > 100
    assert "sender" not in {score.blame for score in run.scores}
