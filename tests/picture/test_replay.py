import os
import signal
import struct
import subprocess
from contextlib import closing

import numpy as np
import pytest

from qoemon.counters import Counters
from qoemon.errors import UserError
from qoemon.pictures.replay import BUDGET_CORES, ReplayPictures
from qoemon.pictures.sizes import excuse_chosen_size
from qoemon.windows import Windows
from qoemon.wire.video_payload import VIDEO_CODECS, sniff_codec
from tests.picture.processes import decoders
from tests.picture.senders import START, Packet, batch, feed, is_key, joined, send
from tests.support import calls, needs
from tests.support.packets import Datagram, rtp

GSTREAMER = {
    "h264": "x264enc tune=zerolatency speed-preset=veryfast sliced-threads=true threads=2"
    " ! rtph264pay aggregate-mode=zero-latency config-interval=-1",
    "h265": "x265enc tune=zerolatency speed-preset=ultrafast ! rtph265pay",
    "vp8": "vp8enc deadline=1 token-partitions=2 ! rtpvp8pay picture-id-mode=15-bit",
    "vp9": "vp9enc deadline=1 cpu-used=8 lag-in-frames=0 ! rtpvp9pay picture-id-mode=7-bit",
}


@pytest.fixture
def counters():
    return Counters()


@pytest.fixture
def pictures(counters):
    with closing(ReplayPictures(None, counters)) as pictures:
        yield pictures
    assert decoders() == []


def replay(pictures, streams, seconds=10):
    """Each track's last reading, with its codec taken from its payload."""
    for track, packets in streams.items():
        pictures.watch(track, sniff_codec(batch(packets[:64])), "")
    feed(pictures, streams)
    return {track: pictures.reading(track, START + seconds) for track in streams}


def windows_of(packets, pictures):
    ends = ("192.0.2.1", 5000), ("192.0.2.2", 5004)
    datagrams = [
        Datagram(p.time, *ends, rtp(1, p.sequence, p.timestamp, p.payload, marker=p.marker))
        for p in packets
    ]
    (windows,) = calls.replay(datagrams, pictures=pictures).streams
    return windows


def test_five_codecs_from_real_encoders_through_rtp_to_a_score(pictures):
    good = {track: send(codec) for track, codec in enumerate(VIDEO_CODECS)}
    starved = {10 + n: send(codec, bits_per_pixel=0.01) for n, codec in enumerate(VIDEO_CODECS)}
    readings = replay(pictures, good | starved)
    assert {(r.status, r.width, r.height) for r in readings.values()} == {("scored", 320, 180)}
    for track in good:
        assert 1 <= readings[10 + track].frame_mos < readings[track].frame_mos <= 5


@pytest.mark.parametrize("codec", GSTREAMER)
def test_gstreamers_packets(codec, pictures):
    pipeline = (
        "videotestsrc num-buffers=100 horizontal-speed=2"
        f" ! video/x-raw,format=I420,width=320,height=180,framerate=10/1 ! {GSTREAMER[codec]}"
        " ! rtpstreampay ! fdsink"
    )
    command = [needs.program("gst-launch-1.0"), "-q", *pipeline.split()]
    run = subprocess.run(command, capture_output=True, timeout=120)
    if b"no element" in run.stderr:
        needs.missing(f"GStreamer's {codec} encoder")
    packets, at, (first,) = [], 0, struct.unpack_from("!I", run.stdout, 6)
    while at < len(run.stdout):
        size, kind, timestamp = struct.unpack_from("!HxBxxI", run.stdout, at)
        ticks = (timestamp - first) % 2**32
        time = START + ticks / 90000
        payload, at = run.stdout[at + 14 : at + 2 + size], at + 2 + size
        packets.append(
            Packet(time, len(packets), ticks, kind > 127, payload, is_key(codec, payload))
        )
    assert sniff_codec(batch(packets[:64])) == codec
    reading = replay(pictures, {1: packets})[1]
    assert (reading.status, reading.width, reading.frozen_seconds) == ("scored", 320, 0)


def test_unusual_frames(pictures, counters):
    streams = {
        0: send("vp9", size=(321, 183)),
        1: send("h265", pixels="yuv420p10le"),
        2: send("av1", pixels="yuv420p10le"),
        3: send("h264", pixels="yuv444p"),
        4: send("vp8", size=(16, 16), bits_per_pixel=10),
    }
    readings = replay(pictures, streams)
    assert [readings[track].status for track in range(4)] == ["scored"] * 4
    assert (readings[0].width, readings[0].height) == (321, 183)
    assert (readings[4].status, readings[4].width) == ("too small or blank to judge", 16)
    assert not counters.restarts


def test_a_slow_picture_that_stays_coarse_is_starved_and_one_that_is_refined_rests(pictures):
    fine, coarse = (
        send("vp8", 5, rate=1, options=(("qmin", level), ("qmax", level))) for level in ("9", "63")
    )
    windows = windows_of(joined(fine, coarse, fine, coarse, coarse, rate=1), pictures)
    assert [each.video.quantiser > 0.9 for each in windows] == [False, True, False, True, True]
    assert [each.mos for each in windows[:4]] == [None] * 4
    assert windows[4].mos < 3


@pytest.mark.parametrize("size", [(320, 180), (136, 240), (426, 240)])
def test_a_clean_thumbnail_is_not_damaged(pictures, size):
    last = windows_of(send("vp8", size=size, rate=15), pictures)[-1]
    assert last.picture_loss < 1 and last.frame_mos < 3.5


def test_a_size_that_was_forced_down_is_not_excused():
    columns = {"video.width": 320, "video.height": 180, "picture_loss": 2.2}
    columns = {name: np.full(4, value, float) for name, value in columns.items()}
    windows = Windows([], columns | {"features.enlargement": np.array([np.nan, 1, 2, 4])})
    excuse_chosen_size(windows)
    assert windows["picture_loss"] == pytest.approx([0.2, 0.2, 2.2, 2.2])


def test_change_of_codec(pictures):
    pictures.watch(1, "h264", "")
    feed(pictures, {1: send("h264")}, end=5)
    pictures.watch(1, "vp8", "")
    feed(pictures, {1: send("vp8", size=(136, 240))}, start=5)
    reading = pictures.reading(1, START + 10)
    assert (reading.status, reading.width) == ("scored", 136)


def test_hundreds_of_streams_give_bounded_work_and_the_same_scores_again(pictures):
    streams = dict.fromkeys(range(300), send("h264", 5, (128, 128), 4, 8))
    readings = replay(pictures, streams, 5)
    statuses = [reading.status for reading in readings.values()]
    assert set(statuses) == {"scored", "scored from a keyframe", "waiting for its turn"}
    assert 50 < 300 - statuses.count("waiting for its turn") < 7 * BUDGET_CORES / 0.04
    with closing(ReplayPictures(None, Counters())) as again:
        assert replay(again, streams, 5) == readings


def test_scores_resume_after_a_crash(pictures, counters):
    pictures.watch(1, "h264", "")
    feed(pictures, {1: send("h264")}, end=3)
    os.kill(*decoders(), signal.SIGSEGV)
    feed(pictures, {1: send("h264")}, start=3)
    assert counters.restarts == {"decoder": 1}
    assert pictures.reading(1, START + 10).frozen_seconds == 0


def test_nothing_starts_before_a_keyframe(pictures):
    pictures.watch(1, "h264", "")
    feed(pictures, {1: send("h264"), 2: send("vp8")}, 0.5, 1.5)
    assert pictures.reading(1, START + 5).status == "waiting for a keyframe"
    assert decoders() == []


def test_bad_model_is_refused_at_once(tmp_path):
    with pytest.raises(UserError, match="cannot read model"):
        ReplayPictures(tmp_path / "absent.onnx", Counters())
