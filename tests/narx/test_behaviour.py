"""What an operator relies on, shown through the whole engine with the shipped model."""

import numpy as np
import pytest

from qoemon.scoring.causes import CAUSES
from qoemon.training.narx.call_traffic import rtcp
from qoemon.training.narx.replay import replayed_traffic
from qoemon.training.narx.train import SHIPPED
from tests.support.calls import T0, audio, in_order, replay, traffic, video

EVIDENCE = ["packets", "reports", "receiver-reports", "both"]
any_evidence = pytest.mark.parametrize("evidence", EVIDENCE)


def scored(evidence, *tracks):
    scores = [score for score in replay(traffic(evidence, *tracks)).scores if score.mos]
    assert {score.model for score in scores} == {"narx"}
    return scores


def mos(evidence, *tracks):
    return np.array([score.mos for score in scored(evidence, *tracks)])


@any_evidence
@pytest.mark.parametrize("keyframe_seconds", [1, 10])
def test_more_loss_never_raises_the_score(evidence, keyframe_seconds):
    tracks = video(20, keyframe_seconds=keyframe_seconds), audio(20)
    ratios = (0, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
    scores = np.array([mos(evidence, *(t.losing(r) for t in tracks))[:4] for r in ratios])
    assert np.diff(scores, axis=0).max() < 0.005
    assert scores[-1].max() <= 1.5


@any_evidence
@pytest.mark.parametrize(
    ("coding", "least"),
    [
        ({"bitrate": 700_000}, 3.9),
        ({"bitrate": 700_000, "keyframe_seconds": 1}, 3.9),
        ({"bitrate": 2_000_000, "frame_rate": 60}, 4.2),
        ({"bitrate": 15_000_000, "frame_rate": 30, "seconds": 15}, 4.2),
    ],
    ids=["700k", "short-gop", "60fps", "15M"],
)
def test_a_clean_call_is_good_and_steady_from_its_first_window(evidence, coding, least):
    coding = {"seconds": 25} | coding
    scores = scored(evidence, video(**coding), audio(coding["seconds"]))
    values = [score.mos for score in scores]
    assert min(values) >= least
    assert np.ptp(values) < 0.05
    assert {score.reason for score in scores} == {"no impairment"}


@any_evidence
def test_the_audio_codecs_rate_makes_no_difference_and_no_audio_counts_as_clean(evidence):
    picture = video(15)
    alone = mos(evidence, picture)
    for bitrate in (6000, 16_000, 128_000):
        assert mos(evidence, picture, audio(15, bitrate)) == pytest.approx(alone)


@any_evidence
@pytest.mark.parametrize("start", [15, 17.5, 19.5])
def test_a_spell_of_loss_shows_within_10_s_and_is_good_20_s_after(evidence, start):
    end = start + 15
    tracks = video(60, keyframe_seconds=60), audio(60)
    scores = scored(evidence, *(track.losing(0.08, start, end) for track in tracks))

    def showing_at(seconds):
        return [score.mos for score in scores if score.end <= T0 + seconds][-1]

    before = scores[0].mos
    assert before - showing_at(start + 10) > 1.2
    assert showing_at(end + 20) >= 3.5
    assert before - showing_at(end + 30) < 0.25


@any_evidence
@pytest.mark.parametrize("start", [0, 2, 4.8])
def test_the_first_score_comes_within_two_windows(evidence, start):
    scores = replay(traffic(evidence, video(20, start=start), audio(20, start=start))).scores
    assert next(score for score in scores if score.mos).end <= T0 + start + 10


@pytest.mark.parametrize("evidence", ["packets", "reports"])
def test_a_long_call_does_not_drift(evidence):
    values = mos(evidence, video(600, 150_000, frame_rate=10).losing(0.05, 20, 40))
    early, late = values[20:40], values[-21:-1]
    assert late.mean() == pytest.approx(early.mean(), abs=0.01)
    assert late == pytest.approx(values[2], abs=0.15)


@any_evidence
@pytest.mark.parametrize(("ratio", "emodel"), [(0.03, 4.1), (0.1, 3.3), (0.3, 2.1)])
def test_audio_loss_alone_costs_about_what_the_emodel_says(evidence, ratio, emodel):
    picture, sound = video(), audio().losing(ratio)
    scores = scored(evidence, picture, sound)
    assert np.mean([score.mos for score in scores]) == pytest.approx(emodel, abs=0.35)
    assert scores[-1].reason == "audio loss"


def test_one_packet_lost_from_sparse_audio_costs_little():
    sound = audio(15, packet_rate=6)
    sound.sent[45].lost = True
    scores = scored("packets", video(15), sound)
    assert scores[1].audio.packets_lost == 1
    assert 0 < scores[0].mos - scores[1].mos < 0.3


def test_repaired_video_costs_nothing_beside_lost_audio():
    picture, sound = video().losing(0.03), audio().losing(0.03)
    repaired = replay(in_order(picture.rtp(), picture.retransmissions(), sound.rtp()))
    assert np.mean(repaired.mos) == pytest.approx(mos("packets", video(), sound).mean(), abs=0.15)


@any_evidence
@pytest.mark.parametrize("ratio", [0.01, 0.05, 0.5])
def test_video_loss_alone_costs_most_of_what_loss_of_both_does(evidence, ratio):
    clean, picture = mos(evidence, video()).mean(), video().losing(ratio)
    alone, both = (mos(evidence, picture, *more).mean() for more in ([], [audio().losing(ratio)]))
    assert clean - alone > 0.85 * (clean - both) > 1


@pytest.mark.parametrize(
    ("reason", "impaired", "mended"),
    [
        ("video loss", lambda: [video().losing(0.02)], lambda: [video()]),
        ("audio loss", lambda: [video(), audio().losing(0.1)], lambda: [video(), audio()]),
        ("low bit rate", lambda: [video(bitrate=100_000)], lambda: [video(bitrate=1_200_000)]),
        (
            "low frame rate",
            lambda: [video(bitrate=1_200_000, frame_rate=8)],
            lambda: [video(bitrate=1_200_000, frame_rate=20)],
        ),
    ],
)
def test_a_lone_cause_costs_what_the_call_gains_without_it(reason, impaired, mended):
    score, better = (scored("packets", *tracks())[-1] for tracks in (impaired, mended))
    assert score.reason == reason
    costs = {cause: getattr(score.costs, cause) for cause in CAUSES}
    assert costs[reason] == pytest.approx(better.mos - score.mos, abs=0.2)
    assert sum(costs.values()) == pytest.approx(costs[reason], abs=0.05)


@pytest.mark.parametrize("frame_bytes", [1100, 6000])
def test_fewer_frames_never_score_better(frame_bytes):
    rates = (30, 15, 10, 8, 7, 6, 5, 3, 2)
    tracks = [video(20, 8 * frame_bytes * rate, rate, keyframe_seconds=100) for rate in rates]
    scores = [mos("packets", track, audio(20))[-1] for track in tracks]
    assert np.diff(scores).max() < 0.005
    assert scores[rates.index(3)] < 3.5


@pytest.mark.parametrize(("jitter_ms", "requests", "poor"), [(25, 0.3, True), (2, 0, False)])
def test_a_trickle_by_rtcp_is_poor_only_with_signs_of_trouble(jitter_ms, requests, poor):
    seconds = np.arange(60.0)
    trickles = seconds >= 15
    rates = {"video_kbps": np.where(trickles, 50, 1200), "plis": requests * trickles}
    rates |= {"video_packets": np.where(trickles, 6, 140), "audio_packets": 50, "audio_kbps": 30}
    call = {name: np.cumsum(rate + 0 * seconds) for name, rate in rates.items()}
    streams = replayed_traffic(rtcp({0: call | {"audio_jitter_ms": jitter_ms + 0 * seconds}}))
    scores = streams.scores(SHIPPED)[5:11]
    assert scores.max() < 2.5 if poor else scores.min() >= 3.5


def test_features_that_no_rated_clip_had_are_named():
    assert scored("packets", video(10), audio(10))[-1].outside_training == ()
    fast = scored("packets", video(10, 2_000_000, frame_rate=60))[-1]
    assert fast.outside_training == ()
    garbled = scored("packets", video(10, 20_000_000).losing(0.7), audio(10))[-1]
    assert "video_loss_ratio" in garbled.outside_training
