"""A lossy call through each agent's dialect of RTCP as JSON."""

import pytest

from qoemon.wire.datagrams import host_number
from tests.support import packets
from tests.support.calls import RECEIVER, T0, audio, in_order, replay, traffic, video
from tests.support.hep_json import as_json

RELAY = "192.0.2.100"
TRACKS = [video(31, lost_offset=-1).losing(0.03, 12), audio(31, lost_offset=-1).losing(0.03, 12)]


def by_hep(dialect, clock_error=0.0, **options):
    """As a relay's agent sends it: each party's reports, addressed to the relay."""
    found = []
    for d in traffic("reports", *TRACKS):
        payload = d.payload if dialect == "binary" else as_json(d.payload, dialect)
        ends = (d.source, (RELAY, 30_000 + d.source[1] % 1000))
        frame = packets.hep(*ends, payload, d.time + clock_error, call_id="call-1", **options)
        found.append(d._replace(payload=frame))
    return found


@pytest.mark.parametrize("dialect", ["rtpengine", "asterisk", "heplify", "captagent", "binary"])
def test_each_dialect_gives_the_scores_of_the_plain_reports(dialect):
    run = replay(by_hep(dialect))
    (stream,) = run.streams
    assert run.mos == pytest.approx(replay(traffic("reports", *TRACKS)).mos, abs=0.01)
    assert run.mos[0] > 3.9 > 2.8 > run.mos[-2]
    assert (stream[3].source, stream[3].identity.call_id) == ("hep", "call-1")
    assert stream[3].rtt_seconds == pytest.approx(0.04, abs=1e-3)


@pytest.mark.parametrize("late_seconds", [0.001, 0.7])
def test_reports_that_are_captured_too_add_only_their_call_id(late_seconds):
    captured = traffic("both", *TRACKS)
    copies = [
        d._replace(
            time=d.time + late_seconds,
            payload=packets.hep(*d[1:3], as_json(d.payload, "rtpengine"), d.time - 3, call_id="c"),
        )
        for d in traffic("reports", *TRACKS)
    ]
    run = replay(in_order(captured, copies))
    (stream,) = run.streams
    assert run.mos == pytest.approx(replay(captured).mos, abs=0.01)
    assert (stream[3].source, stream[3].identity.call_id) == ("capture", "c")
    assert stream[3].rtt_seconds == pytest.approx(0.04, abs=2e-3)


@pytest.mark.parametrize("packets_from", [0, 8])
def test_a_relays_reports_tell_what_its_encrypted_legs_lost(packets_from):
    """The sender's leg is clean, and the receiver's loses packets after they were captured."""
    legs = []
    for track in TRACKS:
        for d in track.rtp(at_sender=True):
            inward, outward = ((RELAY, 30_000 + end[1] % 1000) for end in d[1:3])
            legs += [d._replace(destination=inward), d._replace(time=d.time + 1e-4, source=outward)]
    legs = [d for d in legs if d.time >= T0 + packets_from]
    run = replay(in_order(legs, by_hep("rtpengine")), gateway_hosts=frozenset([host_number(RELAY)]))
    last = {stream[-2].direction: stream[-2] for stream in run.streams}
    assert len(run.streams) == 2
    assert last["uplink"].mos > 3.9 > 2.8 > last["downlink"].mos
    assert last["downlink"].blame == "receiver"
    assert {(each.source, each.evidence, each.call.call_id) for each in last.values()} == {
        ("capture", "packets", "call-1")
    }


def test_compression_and_an_agents_wrong_clock_change_nothing():
    assert replay(by_hep("rtpengine", -86_400, zipped=True)).mos == replay(by_hep("rtpengine")).mos


@pytest.mark.parametrize("key", ["right", "wrong", None])
def test_the_key_is_checked(key):
    frames = by_hep("heplify", key=key)
    run = replay(frames, hep_key=b"right")
    assert bool(run.mos) == (key == "right")
    assert run.counters.rejects["hep_wrong_key"] == (0 if key == "right" else len(frames))


def test_sdp_by_hep_names_the_codecs():
    sdp = f"c=IN IP4 {RECEIVER}\r\nm=video 5000 RTP/AVP 96\r\na=rtpmap:96 VP8/90000\r\n"
    sip = f"SIP/2.0 200 OK\r\nCall-ID: call-1\r\n\r\nv=0\r\n{sdp}".encode()
    frame = packets.hep((RECEIVER, 5060), (RELAY, 5060), sip, T0, protocol=1)
    run = replay(in_order([TRACKS[0].datagram(T0, frame)], by_hep("rtpengine")))
    assert run.scores[2].video.codec == "vp8"
