"""The nine inputs, from traffic whose answer is known."""

import numpy as np
import pytest

from qoemon.scoring.inputs import THE_NINE
from qoemon.training.narx.replay import replayed_traffic
from qoemon.training.narx.traffic import Call, audio_track, rtp_headers, video_track
from tests.support.calls import audio, replay, traffic, video


def columns(rows):
    return {name: np.array([getattr(row, name) for row in rows]) for name in THE_NINE}


def call(delimited=False):
    """20 s at 20 frames/s, with two packets a frame and a keyframe every 10 s."""
    frames = np.arange(400)
    track, frame = video_track(frames / 20, np.where(frames % 200, 2000, 20_000), 1000, delimited)
    return Call(track, audio_track(20), 0.01, report_interval_seconds=1), frame


def features(call):
    found = replayed_traffic(rtp_headers([call])).columns
    return {name: found[f"features.{name}"][found["video.usable"]] for name in THE_NINE}


@pytest.mark.parametrize("delimited", [False, True])
@pytest.mark.parametrize("packets", [[0], [1], [0, 1]])
def test_a_lost_frame_breaks_the_picture_until_the_next_keyframe(delimited, packets):
    lossy, frame = call(delimited)
    lossy.video.lost[np.flatnonzero(frame == 150)[packets]] = True
    found = features(lossy)
    assert found["frame_loss_ratio"] == pytest.approx([0, 0.01, 0, 0])
    assert found["worst_second_frame_loss_ratio"] == pytest.approx([0, 0.05, 0, 0])
    assert found["broken_picture_ratio"] == pytest.approx([0, 0.5, 0, 0], abs=0.02)
    assert found["frame_rate"] == pytest.approx(20, abs=0.3)
    assert found["mean_frame_bytes"] == pytest.approx(2000, abs=3)


def test_a_lost_delimiter_breaks_nothing():
    lossy, frame = call(delimited=True)
    lossy.video.lost[np.flatnonzero(frame < 0)[[30, 150, 200]]] = True
    found = features(lossy)
    assert np.count_nonzero(found["video_loss_ratio"]) == 3
    assert not found["frame_loss_ratio"].any()
    assert not found["broken_picture_ratio"].any()


def test_a_burst_of_audio_loss_shows_in_its_worst_second():
    lossy, _ = call()
    lossy.audio.lost[310:320] = True
    found = features(lossy)
    assert found["audio_loss_ratio"] == pytest.approx([0, 0.04, 0, 0])
    assert found["worst_second_audio_loss_ratio"] == pytest.approx([0, 0.2, 0, 0])


@pytest.mark.parametrize("ratio", [0.002, 0.01, 0.05])
def test_estimates_from_reports_match_what_packets_show_on_average(ratio):
    tracks = video(200).losing(ratio), audio(200).losing(ratio)
    seen, estimated = (
        columns(
            [s.features for s in replay(traffic(evidence, *tracks)).scores if s.model == "narx"]
        )
        for evidence in ("packets", "reports")
    )
    for name in THE_NINE:
        if not name.startswith("worst"):
            # The estimate of damage looks back only one window, so rare loss reads low.
            tolerance = 0.3 if name == "broken_picture_ratio" else 0.1
            assert estimated[name].mean() == pytest.approx(seen[name].mean(), rel=tolerance), name
