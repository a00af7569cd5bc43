"""The sampler and viewers in one process, with the error against the source for a score."""

import base64
import random
import resource
import struct

import numpy as np
import pytest

from qoemon.counters import Counters
from qoemon.pictures.messages import Reply
from qoemon.pictures.meter import Meter
from qoemon.pictures.sampler import Sampler
from qoemon.pictures.viewer import Viewer
from qoemon.wire.video_payload import NAL_FORMATS, VIDEO_CODECS
from tests.picture.senders import START, delayed, feed, frames_of, joined, scene, send

KEYFRAMES_ONLY = 0.02  # Cores: too few to follow any track.


def error(frame):
    """Mean error against the source at its best pan: a stand-in for the model that must fall."""
    strip = frame.to_ndarray(format="rgb24")[::8, :, 1].astype(int)
    source = scene(frame.width, frame.height)[::8, :, 1]
    return min(np.abs(np.roll(source, pan, 1) - strip).mean() for pan in range(frame.width))


def judge(frame, sample, qp):
    return error(frame), 0


def watch(codec, packets, seconds=10, fmtp="", cores=0.5, counters=None, step=0.25):
    """The reading of each window."""
    sampler, viewers = Sampler(cores, counters or Counters()), {}
    meter = Meter(measured=False, heartbeat=lambda: None)
    sampler.watch(1, codec, fmtp)
    for time in np.arange(0, seconds, step):
        feed(sampler, {1: packets}, time, time + step)
        sampler.advance(START + time + step)
        if work := sampler.take_work():
            viewers |= {turn: Viewer(start, judge, meter) for turn, start in work.starts.items()}
            viewers = {turn: viewer for turn, viewer in viewers.items() if turn not in work.stops}
            reports = {t: v.play(work.packets.get(t, ()), work.now) for t, v in viewers.items()}
            sampler.take_outcome(Reply(work.now, reports))
    return [sampler.reading(1, START + end) for end in range(5, seconds + 1, 5)]


def without(packets, frames, part=slice(None)):
    lost = {packet for frame in frames_of(packets)[frames] for packet in frame[part]}
    return [packet for packet in packets if packet not in lost]


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_clean_stream_is_decoded_faithfully_and_never_freezes(codec):
    first, second = watch(codec, send(codec))
    assert max(first.frame_mos, second.frame_mos) < 5
    assert (second.status, second.width, second.height) == ("scored", 320, 180)
    assert (first.frozen_seconds, second.frozen_seconds) in [(None, 0), (0, 0)]


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_jitter_duplicates_and_retransmissions_leave_no_mark(codec):
    rng = random.Random(8)
    packets = send(codec, keyframe_every=200)
    arrived = [
        packet._replace(time=packet.time + (0.6 if rng.random() < 0.05 else rng.uniform(0, 0.03)))
        for packet in packets[20:] + tuple(rng.sample(packets[20:], 20))
    ]
    reading = watch(codec, [*packets[:20], *arrived])[1]
    assert reading.frame_mos < 5
    assert reading.frozen_seconds == 0


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_loss_shows_as_damage_or_a_freeze_until_the_next_keyframe(codec):
    packets = send(codec, seconds=15, keyframe_every=100)
    clean, lossy = watch(codec, packets, 15), watch(codec, without(packets, slice(30, 36)), 15)
    assert lossy[1].frozen_seconds > 4 or lossy[1].frame_mos > 2 * clean[1].frame_mos
    assert lossy[2] == clean[2]


@pytest.mark.parametrize("part", [slice(None), slice(1)], ids=["whole", "first packets"])
def test_lost_frames_are_frozen_seconds(part):
    packets = without(send("vp8", bits_per_pixel=3), slice(65, 80), part)
    assert watch("vp8", packets)[1].frozen_seconds == pytest.approx(1.5)


def test_window_in_which_nothing_can_be_shown_has_no_score():
    packets = list(send("vp9", seconds=15, keyframe_every=200))
    packets[99:] = [packet._replace(payload=b"\x4c" + bytes(99)) for packet in packets[100:]]
    reading = watch("vp9", packets, 15)[2]
    assert (reading.status, reading.frame_mos) == ("cannot be decoded", None)
    assert reading.frozen_seconds == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize(("lost", "frozen"), [(0, 0), (1, 0.1)])
def test_pause_is_no_freeze_and_its_score_expires(lost, frozen):
    packets = send("h264")
    before = [packet for frame in frames_of(packets)[:40] for packet in frame]
    after = [
        packet._replace(sequence=packet.sequence + lost, timestamp=packet.timestamp + 23 * 90000)
        for packet in delayed(packets[len(before) :], 23)
    ]
    readings = watch("h264", before + after, 30)
    assert [reading.status for reading in readings[3:]] == ["scored", "no recent frames", "scored"]
    assert readings[4].frame_mos is None
    assert sum(reading.frozen_seconds or 0 for reading in readings) == pytest.approx(frozen)


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_joining_mid_stream_waits_for_a_keyframe(codec):
    first, second = watch(codec, send(codec, keyframe_every=60)[5:])
    assert (first.status, first.frame_mos) == ("waiting for a keyframe", None)
    assert second.frame_mos < 5
    assert first.frozen_seconds is second.frozen_seconds is None


def test_keyframe_whose_packets_were_passed_over_is_not_scored_as_damaged():
    packets = list(send("vp8", keyframe_every=60))
    packets[:3] = delayed(packets[:3], 0.3)
    first, second = watch("vp8", packets)
    assert first.status == "waiting for a keyframe"
    assert second.frame_mos < 5


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_track_that_does_not_fit_is_scored_from_keyframes(codec):
    for reading in watch(codec, send(codec), cores=KEYFRAMES_ONLY):
        assert (reading.status, reading.frozen_seconds) == ("scored from a keyframe", None)
        assert reading.frame_mos < 5


def test_one_damaged_keyframe_is_passed_over_but_lasting_loss_is_scored():
    packets = send("h264", seconds=15, keyframe_every=50)
    lossy = without(packets, slice(50, None, 50), slice(2, 3))
    first, second, third = watch("h264", lossy, 15, cores=KEYFRAMES_ONLY)
    assert second == first
    assert third.frame_mos > 2 * first.frame_mos


@pytest.mark.parametrize("cores", [0.5, KEYFRAMES_ONLY])
def test_b_frames(cores):
    packets = send("h264", options=(("bf", "3"), ("x264-params", "b-adapt=0")))
    assert sorted(packets, key=lambda packet: packet.timestamp) != list(packets)
    reading = watch("h264", packets, cores=cores)[1]
    assert reading.frame_mos < 5
    assert not reading.frozen_seconds


def parameter_sets_apart(codec):
    """The packets with padding where their parameter sets were, and those as SDP gives them."""
    nal, packets, units = NAL_FORMATS[codec], [], {}
    for packet in send(codec):
        found = nal.units(packet.payload, len(packet.payload))
        found = {nal.kind(unit): unit for unit in found if nal.parameter_sets >> nal.kind(unit) & 1}
        units |= {kind: base64.b64encode(unit).decode() for kind, unit in found.items()}
        packets.append(packet._replace(payload=b"") if found else packet)
    if codec == "h264":
        return packets, f"packetization-mode=1;sprop-parameter-sets={units[7]},{units[8]}"
    return packets, f"sprop-vps={units[32]}; sprop-sps={units[33]}; sprop-pps={units[34]}"


@pytest.mark.parametrize("codec", NAL_FORMATS)
@pytest.mark.parametrize("cores", [0.5, KEYFRAMES_ONLY])
def test_parameter_sets_from_sdp_or_sent_only_once(codec, cores):
    packets, fmtp = parameter_sets_apart(codec)
    in_band = watch(codec, send(codec), cores=cores)
    assert watch(codec, packets, fmtp=fmtp, cores=cores) == in_band
    assert watch(codec, [send(codec)[0], *packets[1:]], cores=cores) == in_band
    assert watch(codec, packets, cores=cores)[1].status == "no parameter sets"


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_change_to_portrait_in_mid_stream(codec):
    readings = watch(codec, joined(send(codec, 5), send(codec, 5, size=(136, 240))))
    assert [(reading.width, reading.height) for reading in readings] == [(320, 180), (136, 240)]
    assert readings[1].frame_mos < 6
    assert readings[1].frozen_seconds == 0


@pytest.mark.parametrize("codec", VIDEO_CODECS)
@pytest.mark.parametrize("actual", VIDEO_CODECS)
def test_another_codecs_payload_gets_no_score(codec, actual):
    readings = watch(codec, send(actual))
    assert all((reading.frame_mos is None) == (codec != actual) for reading in readings)


def test_vp8_header_that_claims_16k_is_refused_without_the_memory():
    packets = list(send("vp8", keyframe_every=200))
    size = struct.pack("<HH", 320, 180)
    packets[0] = packets[0]._replace(payload=packets[0].payload.replace(size, b"\xff\x3f" * 2, 1))
    counters, before = Counters(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert watch("vp8", packets, counters=counters)[0].status == "frames too large"
    assert counters.rejects["oversize_frame"] == 1
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 50_000


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_every_decoder_refuses_frames_past_the_limit(codec, monkeypatch):
    monkeypatch.setattr("qoemon.pictures.decoder.MAX_PIXELS", 300 * 180)
    assert {reading.status for reading in watch(codec, send(codec))} == {"frames too large"}


@pytest.mark.parametrize(
    ("codec", "options", "wanted"),
    [
        ("h264", {"qmin": "38", "qmax": "38"}, 38 / 51),
        ("h265", {"x265-params": "log-level=none:pools=none:repeat-headers=1:qp=30"}, 30 / 51),
        ("vp8", {"qmin": "63", "qmax": "63"}, 1),
        ("vp9", {"qmin": "32", "qmax": "32"}, 128 / 255),
        ("av1", {"svtav1-params": "pred-struct=1:lp=1:rc=2:min-qp=48:max-qp=49"}, 192 / 255),
    ],
)
def test_the_quantiser_is_that_of_the_encoder(codec, options, wanted):
    (reading,) = watch(codec, send(codec, 5, options=tuple(options.items())), 5)
    assert reading.quantiser == pytest.approx(wanted, abs=0.02)


def test_keyframes_alone_give_no_quantiser():
    assert watch("vp8", send("vp8"), cores=KEYFRAMES_ONLY)[1].quantiser is None
