"""What RTP headers alone must give."""

import random
from dataclasses import replace

import pytest

from tests.support import packets
from tests.support.calls import MIRROR, T0, Replay, audio, in_order, replay, traffic, video
from tests.support.packets import Datagram


def changed(track, start, change):
    """The track with `change` applied to each packet from `start` seconds on."""
    return replace(track, sent=[change(p) if p.time - T0 >= start else p for p in track.sent])


def test_a_call_is_one_stream_with_a_line_for_each_aligned_window():
    (stream,) = replay(traffic("packets", video(20), audio(20))).streams
    assert [score.end - T0 for score in stream] == [5, 10, 15, 20]
    picture, sound = stream[1].video, stream[1].audio
    assert (stream[1].model, stream[1].evidence) == ("narx", "packets")
    assert picture.frame_rate == pytest.approx(25, abs=0.1)
    assert picture.bitrate == pytest.approx(700_000, rel=0.05)
    assert (sound.packets_expected, sound.bitrate) == (250, pytest.approx(32_000))


@pytest.mark.parametrize("seed", range(12))
def test_loss_is_counted_exactly_through_wraps_reordering_duplicates_and_any_batching(seed):
    rng = random.Random(seed)
    starts = {"sequence": 65_536 - rng.randrange(600), "timestamp": 2**32 - rng.randrange(500_000)}
    ratio = rng.choice([0, 0.01, 0.1, 0.5])
    tracks = [make(22, **starts).losing(ratio, 0.5, 21.5, seed) for make in (video, audio)]
    datagrams = []
    for datagram in traffic("packets", *tracks):
        delay = rng.uniform(0, 0.2) if datagram.time > T0 + 0.5 and rng.random() < 0.1 else 0
        copies = 1 + (rng.random() < 0.05)
        datagrams += [
            datagram._replace(time=datagram.time + delay + n * 0.03) for n in range(copies)
        ]
    run, datagrams = Replay.start(), in_order(datagrams)
    while datagrams:
        size = rng.choice([1, 7, 60, 900])
        run.feed(datagrams[:size])
        datagrams = datagrams[size:]
    (stream,) = run.finish().streams
    for kind, track in zip(("video", "audio"), tracks, strict=True):
        assert run.lost(kind) == track.lost
        assert sum(getattr(s, kind).packets_expected for s in stream) == len(track.sent)


def test_sequence_65535_0_65534_is_one_wrap():
    track = audio(10, sequence=65_400)
    at = 65_534 - 65_400
    track.sent[at].time = track.sent[at + 2].time + 0.001
    run = replay(traffic("packets", track))
    assert (run.lost("audio"), sum(s.audio.packets_expected for s in run.scores)) == (0, 500)


@pytest.mark.parametrize(("delay", "lost"), [(0.2, 0), (0.4, 1), (3.0, 1)])
def test_a_packet_late_across_a_windows_end_is_lost_only_if_too_late_to_play(delay, lost):
    track = audio(15)
    track.sent[247].time += delay
    assert replay(traffic("packets", track)).lost("audio") == lost


@pytest.mark.parametrize("make", [audio, video])
@pytest.mark.parametrize(
    ("pause", "jump", "timestamp_jump"),
    [(8, 400, 0), (8, 20_000, 0), (2, 2000, 0), (0, 9000, 0), (0, -9000, 0), (0.1, 70, 10**9)],
)
def test_a_jump_after_hold_or_a_restart_is_not_loss(make, pause, jump, timestamp_jump):
    def jumped(p):
        return replace(
            p,
            time=p.time + pause,
            sequence=p.sequence + jump,
            timestamp=p.timestamp + timestamp_jump,
        )

    run = replay(traffic("packets", changed(make(30), 12, jumped)))
    assert len(run.streams) == 1
    assert run.lost("audio") + run.lost("video") == 0
    assert min(run.mos) > 3.9


def test_loss_is_still_counted_after_a_restart():
    track = changed(audio(30), 12, lambda p: replace(p, sequence=p.sequence + 30_000))
    track = track.losing(0.05, 13, 29)
    assert replay(traffic("packets", track)).lost("audio") == track.lost > 20


def test_a_stray_packet_from_far_away_changes_nothing():
    track = audio(15)
    strays = [
        track.datagram(T0 + 7 + n, packets.rtp(track.ssrc, far, 0, payload_type=111))
        for n, far in enumerate((2000, 7100, 40_000))
    ]
    run = replay(in_order(track.rtp(), strays))
    assert (run.lost("audio"), sum(s.audio.packets_expected for s in run.scores)) == (0, 750)


def test_an_outage_of_two_seconds_is_loss():
    track = audio(20).losing(1.0, 6, 8)
    assert replay(traffic("packets", track)).lost("audio") == 100


def test_one_packet_lost_of_two_in_silence_says_nothing():
    sound = audio(30)
    talk_then_silence = sound.sent[:250] + sound.sent[260::125]
    sound.sent = [replace(p, sequence=number) for number, p in enumerate(talk_then_silence)]
    sound.sent[254].lost = True
    alone = replay(traffic("packets", sound))
    assert [score.reason for score in alone.scores] == ["no impairment"] + ["too few packets"] * 5
    clean = replay(traffic("packets", video(30))).mos
    assert replay(traffic("packets", video(30), sound)).mos == pytest.approx(clean)


@pytest.mark.parametrize("evidence", ["packets", "reports"])
@pytest.mark.parametrize("frame_rate", [1, 5, 30])
def test_a_still_screen_share_is_not_bad_quality(evidence, frame_rate):
    share = video(30, 12_000, frame_rate=frame_rate)
    assert replay(traffic(evidence, share)).mos == []
    with_sound = replay(traffic(evidence, share, audio(30)))
    assert min(with_sound.mos) > 4.2
    assert {score.model for score in with_sound.scores if score.mos} == {"emodel"}


def falling(size_of):
    """A camera whose packets shrink from 15 s on, with no sign of trouble."""
    track, late = video(35, keyframe_seconds=100), lambda p: p.time > T0 + 15
    track.sent = [replace(p, size=size_of(p)) if late(p) else p for p in track.sent]
    return replay(traffic("packets", track, audio(35))).scores[4:]


def test_a_camera_that_starves_on_a_calm_link_is_told_from_one_that_goes_black():
    starved, black = falling(lambda p: p.size // 15), falling(lambda _: 60)
    assert {(s.mos < 3.5, s.reason) for s in starved} == {(True, "low bit rate")}
    assert {(s.mos > 4.2, s.reason) for s in black} == {(True, "no impairment")}


def test_a_camera_that_starves_to_an_uneven_beat_is_not_taken_for_a_screen_at_rest():
    track = video(30, 40_000, frame_rate=2, keyframe_seconds=100)
    dropped = sorted({p.timestamp for p in track.sent})[5::10]
    kept = (p for p in track.sent if p.timestamp not in dropped)
    track.sent = [replace(p, sequence=number) for number, p in enumerate(kept)]
    scores = replay(traffic("packets", track, audio(30))).scores[1:]
    assert {(s.mos < 3, s.model) for s in scores} == {(True, "narx")}


def test_the_part_windows_at_a_calls_ends_are_not_a_low_rate():
    run = replay(traffic("packets", video(20, start=2.6), audio(20, start=2.6)))
    assert len(run.mos) == 5
    assert min(run.mos) > 3.9


def test_dtmf_and_comfort_noise_stay_in_their_track():
    track = audio(15, payload_type=0, clock_rate=8000)
    datagrams = track.rtp()
    for number in range(300, 340):
        p = track.sent[number]
        event = (track.sent[300].timestamp, 101) if number < 330 else (p.timestamp, 13)
        payload = packets.rtp(track.ssrc, p.sequence, event[0], b"\1\0\0\xa0", event[1])
        datagrams[number] = datagrams[number]._replace(payload=payload)
    (stream,) = replay(datagrams).streams
    assert {(s.audio.codec, s.audio.packets_lost) for s in stream} == {("pcmu", 0)}
    assert max(score.audio.jitter_seconds for score in stream) < 1e-4


def test_jitter_is_in_seconds():
    track = audio(10)
    for packet in track.sent[::2]:
        packet.time += 0.006
    jitter = replay(traffic("packets", track)).scores[1].audio.jitter_seconds
    assert jitter == pytest.approx(0.006, rel=0.02)


def test_other_udp_that_begins_like_rtp_makes_no_stream():
    rng, ends = random.Random(1), (("192.0.2.9", 53), ("192.0.2.8", 5353))
    payloads = [
        *(b"\x80\x60" + rng.randbytes(40) for _ in range(2000)),
        *(packets.rtp(5, rng.getrandbits(16), rng.getrandbits(32)) for _ in range(2000)),
        *(packets.rtp(6, 256, 1) for _ in range(500)),
        *(packets.rtp(7, number, 1) for number in range(500)),
        *(packets.rtp(8, number, 160 * number, payload_type=0) for number in range(3)),
    ]
    rng.shuffle(payloads[:4000])
    run = replay([Datagram(T0 + n / 200, *ends, payload) for n, payload in enumerate(payloads)])
    assert run.scores == []
    assert run.counters.rejects["rtp_unconfirmed"] > 4000


def test_malformed_datagrams_are_counted_by_reason_and_disturb_no_stream():
    call, track = traffic("both", video(15), audio(15)), video(1)
    bad = [b"", b"\xffjunk", b"\x8f\x60" + bytes(14), b"\x81\xc9\xff\xff" + bytes(8), b"HEP3\0\1"]
    junk = [track.datagram(T0 + n / 2, bad[n % 5]) for n in range(25)]
    run = replay(in_order(call, junk), MIRROR)
    assert run.mos == replay(call, MIRROR).mos
    assert run.counters.rejects == {
        "not_rtp_or_rtcp": 10,
        "rtp_malformed": 5,
        "rtcp_malformed": 5,
        "hep_malformed": 5,
    }


def test_loopback_showing_each_packet_twice_counts_it_once():
    call = traffic("both", video(20).losing(0.02), audio(20))
    once, twice = (
        replay(call),
        replay(in_order(call, [d._replace(time=d.time + 2e-5) for d in call])),
    )
    assert twice.mos == pytest.approx(once.mos, abs=0.01)
    assert twice.lost("video") == once.lost("video")


def test_a_broken_picture_lasts_from_the_loss_to_the_next_keyframe():
    track = video(20)
    next(p for p in track.sent if p.time > T0 + 7.5).lost = True
    broken = [s.features.broken_picture_ratio for s in replay(traffic("packets", track)).scores]
    assert broken == pytest.approx([0, 0.5, 0, 0], abs=0.02)


def test_a_report_that_spills_into_a_pause_is_not_a_low_rate():
    track = video(40)
    track.sent = [p for p in track.sent if not 9.9 < p.time - T0 < 20]
    track.sent = [replace(p, sequence=number) for number, p in enumerate(track.sent)]
    run = replay(in_order(track.rtp(), track.rtcp(phase=4)))
    assert [score.end - T0 for score in run.scores] == [5, 10, 25, 30, 35, 40]
    assert sum(score.video.packets_expected for score in run.scores) == len(track.sent)


@pytest.mark.parametrize(
    ("make", "pace", "model"), [(video, 90 / 48, "narx"), (audio, 48 / 90, "emodel")]
)
def test_a_queue_that_distorts_the_clock_does_not_swap_audio_and_video(make, pace, model):
    track = changed(make(10), 0, lambda p: replace(p, time=T0 + (p.time - T0) * pace))
    assert replay(traffic("packets", track)).scores[0].model == model
