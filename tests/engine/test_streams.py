"""Pairing, identity, and the end of a stream's life."""

from dataclasses import replace

import pytest

from qoemon.wire.sdp import Format
from tests.support import packets
from tests.support.calls import (
    MIRROR,
    RECEIVER,
    T0,
    Replay,
    audio,
    in_order,
    replay,
    traffic,
    video,
)


def call(number, seconds=16, **fields):
    fields = {
        "cname": f"s{number}",
        "receiver_cname": f"r{number}",
        "receiver_ssrc": 900 + number,
    } | fields
    return (
        video(
            seconds,
            600_000,
            ssrc=10 + number,
            port=5000 + 4 * number,
            timestamp=number * 10**7,
            **fields,
        ),
        audio(seconds, ssrc=50 + number, port=5002 + 4 * number, **fields),
    )


def pairs(run):
    last = (stream[-2] for stream in run.streams)
    return sorted((w.video.ssrc if w.video else 0, w.audio.ssrc if w.audio else 0) for w in last)


def from_one_socket(datagrams):
    return [d._replace(source=("127.0.0.1", 1), destination=("127.0.0.1", 2)) for d in datagrams]


@pytest.mark.parametrize("evidence", ["both", "reports", "receiver-reports"])
def test_on_a_mirror_port_identity_comes_from_ssrc_and_cname(evidence):
    datagrams = from_one_socket(traffic(evidence, *call(0), *call(1), *call(2)))
    assert pairs(replay(datagrams, MIRROR)) == [(10, 50), (11, 51), (12, 52)]


def test_on_a_mirror_port_two_receivers_of_one_sender_are_two_streams():
    first = call(0, 31)
    second = [replace(t, receiver_cname="other", receiver_ssrc=5).losing(0.05) for t in first]
    run = replay(from_one_socket(traffic("reports", *first, *second)), MIRROR)
    assert pairs(run) == [(10, 50), (10, 50)]
    assert sorted(stream[3].mos < 2.5 for stream in run.streams) == [False, True]
    assert all(stream[3].video.bitrate for stream in run.streams)


def test_tracks_with_different_cnames_do_not_pair():
    datagrams = traffic("both", call(0)[0], call(1)[1])
    assert pairs(replay(from_one_socket(datagrams), MIRROR)) == [(0, 51), (10, 0)]


def test_where_rtp_alone_leaves_a_doubt_tracks_stay_apart():
    datagrams = from_one_socket(traffic("packets", *call(0), *call(1)))
    assert pairs(replay(datagrams, MIRROR)) == [(0, 50), (0, 51), (10, 0), (11, 0)]


def test_calls_between_two_hosts_pair_by_neighbouring_ports():
    assert pairs(replay(traffic("packets", *call(0), *call(1)))) == [(10, 50), (11, 51)]


def test_a_screen_share_is_a_stream_of_its_own():
    share = video(16, 300_000, ssrc=99, port=5010, cname="s0", receiver_cname="r0", timestamp=5)
    assert pairs(replay(traffic("both", *call(0), share))) == [(10, 50), (99, 0)]


@pytest.mark.parametrize("evidence", ["packets", "reports", "both"])
def test_the_same_ssrc_on_two_legs_of_a_relay_is_two_streams(evidence):
    first = call(0, 31)
    far = {"hosts": (RECEIVER, "192.0.2.3"), "receiver_cname": "far@example.org"}
    second = [replace(t, **far).losing(0.05) for t in first]
    run = replay(traffic(evidence, *first, *second))
    assert pairs(run) == [(10, 50), (10, 50)]
    lossy = {s[3].identity.receiver.split(":")[0]: s[3].mos < 2.5 for s in run.streams}
    assert lossy == {RECEIVER: False, "192.0.2.3": True}


def test_a_stream_keeps_its_id_when_its_video_comes_and_goes():
    (stream,) = replay(traffic("both", audio(70), video(20, start=15))).streams
    assert [score.model for score in stream if score.mos] == ["emodel"] * 3 + ["narx"] * 4 + [
        "emodel"
    ] * 7


def test_ids_are_the_same_in_every_run():
    assert replay(traffic("packets", audio(6))).scores[0].stream == "e22d6d2bdd"


def test_audio_alone_is_scored_by_the_e_model():
    clean, lossy = (replay(traffic("packets", audio(20).losing(r))).scores[1] for r in (0, 0.1))
    assert (clean.model, clean.reason, clean.mos) == (
        "emodel",
        "no impairment",
        pytest.approx(4.4, abs=0.1),
    )
    assert (lossy.reason, lossy.features.frame_rate) == ("audio loss", None)
    assert lossy.mos < 3.7


@pytest.mark.parametrize(("says_goodbye", "seconds"), [(True, 6), (False, 21)])
def test_a_stream_ends_at_its_bye_or_when_idle(says_goodbye, seconds):
    tracks = call(0, 12)
    goodbyes = [
        t.datagram(T0 + 12, packets.receiver_report(t.ssrc) + packets.bye(t.ssrc), 1)
        for t in tracks
    ]
    run = Replay.start().feed(in_order(traffic("both", *tracks), goodbyes * says_goodbye))
    assert not run.take(run.engine.advance(T0 + 12.1)).ended
    run.take(run.engine.advance(T0 + 12 + seconds))
    assert run.ended == [run.scores[0].stream]
    assert run.scores[-1].end == T0 + 15


@pytest.mark.parametrize("evidence", ["packets", "receiver-reports"])
def test_sdp_in_the_capture_names_the_codec_clock_and_call(evidence):
    track = audio(16, clock_rate=16_000)
    sdp = f"v=0\r\nc=IN IP4 {RECEIVER}\r\nm=audio 5002 RTP/AVP 111\r\na=rtpmap:111 AMR-WB/16000\r\n"
    invite = track.datagram(T0, f"INVITE sip:b SIP/2.0\r\nCall-ID: c1\r\n\r\n{sdp}".encode(), 58)
    window = replay([invite, *traffic(evidence, track)]).scores[1]
    assert (window.audio.codec, window.identity.call_id) == ("amr-wb", "c1")
    assert window.audio.jitter_seconds is not None


def test_a_declared_payload_type_names_the_codec():
    run = replay(
        traffic("packets", audio(10)), payload_types={111: Format("audio", "opus", 48_000)}
    )
    assert run.scores[0].audio.codec == "opus"


def test_a_key_keeps_an_id_from_confirming_a_guess_at_its_addresses():
    runs = [replay(traffic("packets", audio(6)), id_key=key) for key in (b"", b"one", b"other")]
    assert len({run.scores[0].stream for run in runs}) == 3


def test_a_ruined_call_always_has_a_cause():
    ruined = (track.losing(0.9) for track in (video(20, 60_000, frame_rate=10), audio(20)))
    scores = [score for score in replay(traffic("reports", *ruined)).scores if score.mos]
    assert scores
    assert "no impairment" not in {score.reason for score in scores}
