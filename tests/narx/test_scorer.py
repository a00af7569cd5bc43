"""Scores of made-up experience columns."""

import numpy as np
import pytest

from qoemon.runtime import SHIPPED_MODELS
from qoemon.scoring.causes import CAUSES
from qoemon.scoring.scorer import Scorer
from qoemon.training.narx.columns import UNSEEN_FREEZES, UNSEEN_SIZE, experience, sized
from qoemon.windows import Windows

SOUND_ALONE = {"video.present": False, "video.usable": False}


def window(scorer, number, given, count=1, fresh=False):
    place = {"row": np.arange(count), "end": np.full(count, 5.0 * (number + 1))}
    columns = experience(count, given) | place | {"fresh": np.full(count, fresh or number == 0)}
    windows = Windows([None] * count, columns)
    scorer.score(windows)
    return windows


def scored(*script):
    """Each column, over one stream's windows."""
    scorer = Scorer()
    found = [window(scorer, number, given) for number, given in enumerate(script)]
    return {name: np.concatenate([each[name] for each in found]) for name in found[0].columns}


def outage(seconds):
    return {"outage_seconds": seconds, "video.frozen_seconds": seconds}


@pytest.mark.parametrize("kind", [{}, SOUND_ALONE])
@pytest.mark.parametrize("parts", [(3,), (1.5, 1.5), (2.8, 0.2), (0.2, 2.8), (2, 5, 5, 5, 1)])
def test_an_outage_is_poor_and_named_and_then_forgotten(kind, parts):
    found = scored(kind, *(kind | outage(part) for part in parts), kind, kind, kind)
    last = len(parts)
    assert found["mos"][last] < 2.5
    assert found["reason"][last] == "outage"
    assert found["mos"][-1] >= 3.5


def test_a_window_with_nothing_usable_has_its_problem_and_no_score():
    found = scored({"video.usable": False, "audio.usable": False, "problem": "no media"})
    assert (found["reason"][0], found["model"][0]) == ("no media", None)
    assert np.isnan([found["mos"], *(found[f"costs.{cause}"] for cause in CAUSES)]).all()


def test_no_windows_are_no_error():
    assert len(window(Scorer(), 0, {}, count=0)["mos"]) == 0


@pytest.mark.parametrize(("number", "fresh"), [(1, True), (2, False)])
def test_a_new_stream_or_a_missed_window_starts_anew(number, fresh):
    scorer = Scorer()
    window(scorer, 0, outage(5) | {"audio.concealed_ratio": 0.5})
    assert window(scorer, number, {}, fresh=fresh)["mos"] == scored({})["mos"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "no impairment"),
        ({"video.frozen_seconds": 1.7}, "freezes"),
        ({"delay_seconds": 1.1}, "delay"),
        ({"sync_seconds": 0.6}, "lip sync"),
        ({"audio.concealed_ratio": 0.1}, "audio loss"),
        ({"audio.concealed_ratio": 0.1} | SOUND_ALONE, "audio loss"),
        ({"audio.concealed_ratio": 0.1, "audio.missing_ratio": 0}, "late audio"),
        ({"audio.concealed_ratio": 0.1, "audio.missing_ratio": 0} | SOUND_ALONE, "late audio"),
        (sized(135, 720) | {"video.bitrate": 400_000}, "low resolution"),
        (sized(720) | {"video.bitrate": 90_000}, "low bit rate"),
        ({"video.frame_rate": 6}, "low frame rate"),
        ({"audio.codec": "g729"} | SOUND_ALONE, "audio codec"),
    ],
)
def test_each_cause_is_named(given, cause):
    assert scored(given)["reason"][0] == cause


@pytest.mark.parametrize("model", [None, "narx-0.1.0.onnx", "narx-0.2.0.onnx"])
@pytest.mark.parametrize("kind", [{}, UNSEEN_SIZE | UNSEEN_FREEZES, SOUND_ALONE])
def test_costs_add_up_to_the_drop_from_a_flawless_call(model, kind):
    rng, count = np.random.default_rng(0), 400
    scorer = Scorer(model and SHIPPED_MODELS / model)
    flawless = window(scorer, 0, kind, count)["mos"][0]

    def some(most):
        return most * rng.random(count) ** 2 * (rng.random(count) < 0.25)

    for number in range(1, 9):
        given = sized(360 - some(200)) | {
            "video.usable": rng.random(count) < 0.9,
            "video.bitrate": 1e6 - some(9e5),
            "video.frame_rate": 30 - some(25),
            "video.frozen_seconds": some(4),
            "video.repairs": np.arange(count) % 2 == 0,
            "features.video_loss_ratio": some(0.2),
            "audio.concealed_ratio": some(0.5),
            "audio.missing_ratio": some(0.2),
            "outage_seconds": some(5),
            "delay_seconds": some(2),
            "sync_seconds": some(1),
        }
        found = window(scorer, number, given | kind, count)
        costs = np.array([found[f"costs.{cause}"] for cause in CAUSES])
        assert costs.min() >= -1e-6
        hurt = found["mos"] < flawless - 0.1
        # Opus at 32 kb/s is itself 0.015 short of flawless.
        assert (costs.sum(axis=0) + found["mos"])[hurt] == pytest.approx(flawless, abs=0.02)


@pytest.mark.parametrize("kind", [{}, SOUND_ALONE])
@pytest.mark.parametrize("harm", [outage(5), {"video.frozen_seconds": 4}])
def test_a_window_that_has_mended_costs_only_recovery(kind, harm):
    found = scored(kind, kind | harm, kind)
    assert found["costs.recovery"][1] == pytest.approx(0, abs=1e-6)
    assert found["costs.outage"][2] == found["costs.freezes"][2] == 0
    assert found["costs.recovery"][2] == pytest.approx(found["mos"][0] - found["mos"][2], abs=0.02)
    assert found["reason"][2] == ("no impairment" if found["mos"][2] > 4.3 else "recovery")


def test_damage_that_lasts_is_no_recovery():
    assert scored(*[{"video.frozen_seconds": 1}] * 12)["costs.recovery"][-1] < 0.02


def test_two_causes_that_each_ruin_a_call_are_both_named():
    damage = ("video_loss", "frame_loss", "worst_second_frame_loss", "broken_picture")
    given = {f"features.{name}_ratio": 0.89 for name in damage}
    found = scored(given | {"video.repairs": False, "audio.concealed_ratio": 0.46})
    assert found["reason"][0] == "video loss and audio loss"
    assert found["cause"][0] == "video loss"
    assert found["costs.video loss"] > found["costs.audio loss"] > 1


def test_frames_that_catch_up_after_a_freeze_set_no_bar_for_later_ones():
    usual, burst = {"video.frame_rate": 15}, {"video.frame_rate": 17, "video.frozen_seconds": 1}
    assert not scored(usual, usual | outage(3), burst, usual)["features.frame_shortfall"].any()


MAIN = sized(540) | {"video.bitrate": 700_000}
SMALL = sized(135) | {"video.bitrate": 100_000}
any_size = pytest.mark.parametrize("hidden", [{}, UNSEEN_SIZE], ids=["size known", "encrypted"])


@any_size
@pytest.mark.parametrize("freezes", [{}, UNSEEN_FREEZES], ids=["freezes known", "reports"])
@pytest.mark.parametrize(
    "picture",
    [
        sized(720) | {"video.bitrate": 2_000_000},
        sized(360) | {"video.bitrate": 500_000},
        sized(180) | {"video.bitrate": 150_000, "video.frame_rate": 20},
        sized(1080) | {"video.bitrate": 60_000, "video.frame_rate": 5, "video.screen": True},
    ],
    ids=["720p", "360p", "thumbnail", "screen"],
)
def test_an_ordinary_call_on_a_clean_link_is_good_and_no_extrapolation(hidden, freezes, picture):
    found = scored(*[picture | hidden | freezes | {"delay_seconds": 0.1}] * 4)
    assert found["mos"].min() > 4.2
    assert set(found["reason"]) == {"no impairment"}
    assert not any(found["outside_training"])


@any_size
def test_a_picture_forced_down_is_not_good_and_one_made_small_by_choice_is(hidden):
    main, small = MAIN | hidden, SMALL | hidden
    forced = scored(
        main, main, main, small | {"network_loss_ratio": 0.1}, *[small] * 8, *[main] * 4
    )
    assert forced["mos"][4:12].max() < 3.5
    assert set(forced["reason"][4:12]) <= {"low resolution", "low bit rate"}
    assert forced["mos"][-1] > 4
    assert scored(main, main, main, *[small] * 8)["mos"].min() > 4.2


@any_size
@pytest.mark.parametrize("sign", [{"audio.jitter_seconds": 0.025}, {"network_loss_ratio": 0.12}])
def test_a_thumbnail_on_a_link_that_is_never_calm_is_good(hidden, sign):
    tile = sized(180) | {"video.bitrate": 150_000, "video.frame_rate": 15} | hidden | sign
    assert scored(*[tile] * 6)["mos"].min() >= 3.5
    assert scored(*[tile | sized(180, 180)] * 6)["mos"].min() > 3.8
    assert scored(*[SMALL | hidden | sign | {"limitation": "bandwidth"}] * 6)["mos"].max() < 3.5
    assert scored(*[tile | UNSEEN_SIZE | {"video.bitrate": 30_000}] * 6)["mos"].max() < 3.5


@pytest.mark.parametrize("hidden", [UNSEEN_SIZE, UNSEEN_SIZE | UNSEEN_FREEZES])
@pytest.mark.parametrize("sign", [{"audio.jitter_seconds": 0.04}, {"network_loss_ratio": 0.05}])
@pytest.mark.parametrize("frame_rate", [8, 15, 30])
def test_a_rate_below_any_thumbnails_is_good_only_on_a_calm_link(hidden, sign, frame_rate):
    video = {"video.bitrate": 25_000, "video.frame_rate": frame_rate} | hidden
    assert scored(*[video | sign] * 6)["mos"].max() < 3.5
    assert scored(*[video] * 6)["mos"].min() >= 3.5


@pytest.mark.parametrize("hidden", [{}, UNSEEN_SIZE, UNSEEN_SIZE | UNSEEN_FREEZES])
def test_lasting_starvation_is_poor(hidden):
    signs = {"audio.jitter_seconds": 0.02, "video.keyframe_requests": 1}
    starved = sized(180) | {"video.bitrate": 50_000, "video.frame_rate": 3} | signs | hidden
    assert scored(MAIN | hidden, MAIN | hidden, *[starved] * 12)["mos"][3:].max() < 2.5


def test_a_tile_known_to_be_shown_small_is_good_even_after_trouble():
    tile = SMALL | sized(135, 135)
    assert scored(MAIN, MAIN, tile | {"network_loss_ratio": 0.1}, tile, tile)["mos"].min() > 4


def test_a_broken_picture_counts_fully_only_where_the_receiver_shows_it():
    damage = {"features.video_loss_ratio": 0.003, "features.broken_picture_ratio": 0.4}
    damage["features.frame_loss_ratio"] = damage["features.worst_second_frame_loss_ratio"] = 0.02
    shown, frozen = (scored(damage | {"video.repairs": each})["mos"][0] for each in (False, True))
    assert shown < frozen - 0.3


@pytest.mark.parametrize(
    "call",
    [
        {},
        {"video.frame_rate": 10},
        {"audio.concealed_ratio": 0.1},
        {"audio.codec": "pcmu"},
        {"delay_seconds": 0.6},
    ],
)
def test_the_score_does_not_jump_when_video_stops_stands_still_or_starts(call):
    still = call | {"video.usable": False}
    found = scored(call, call, *[still] * 10, call)
    assert found["model"][[1, 2, -1]].tolist() == ["narx", "emodel", "narx"]
    assert np.abs(np.diff(found["mos"]))[:-1].max() < 0.25
    if "video.frame_rate" not in call:
        assert abs(found["mos"][-1] - found["mos"][-2]) < 0.3


def test_turning_a_bad_camera_off_is_no_fault():
    assert scored({"video.frozen_seconds": 3}, {"video.usable": False})["mos"][1] >= 3.5


@pytest.mark.parametrize("kind", [{}, UNSEEN_SIZE | UNSEEN_FREEZES, SOUND_ALONE])
@pytest.mark.parametrize("name", ["outage_seconds", "delay_seconds", "video.frame_rate"])
def test_more_outage_more_delay_or_fewer_frames_never_raises_a_score(kind, name):
    rng, count = np.random.default_rng(0), 500
    scorers, fewer = (Scorer(), Scorer()), rng.uniform(0.2, 1, count)

    def some(most):
        return most * rng.random(count) ** 4 * (rng.random(count) < 0.5)

    for number in range(8):
        given = sized(360) | {
            "video.bitrate": 1e6 - some(9e5),
            "video.frame_rate": 30 - some(25),
            "video.frozen_seconds": some(3),
            "video.repairs": np.arange(count) % 2 == 0,
            "audio.concealed_ratio": some(0.3),
            "outage_seconds": some(3),
            "delay_seconds": some(2),
        }
        worse = given | {name: given[name] * fewer if "frame" in name else given[name] + some(2)}
        before, after = (
            window(scorer, number, each | kind, count)["mos"]
            for scorer, each in zip(scorers, (given, worse), strict=True)
        )
        assert (after <= before + 1e-3).all()


@pytest.mark.parametrize(
    ("codec", "loss", "rating"),
    [("pcmu", 0, 93.2), ("g729", 0, 82.2), ("pcma", 0.05, 93.2 - 95 * 5 / (5 + 25.1))],
)
def test_narrow_band_codecs_are_on_the_scale_of_g107(codec, loss, rating):
    found = scored(SOUND_ALONE | {"audio.concealed_ratio": loss, "audio.codec": codec})
    mos = 1 + 0.035 * rating + 7e-6 * rating * (rating - 60) * (100 - rating)
    assert found["mos"][0] == pytest.approx(mos)
    assert sum(found[f"costs.{cause}"][0] for cause in CAUSES) == pytest.approx(
        4.41 - mos, abs=0.01
    )


def test_opus_is_judged_by_its_rate_in_speech_and_not_in_silence():
    lean, rich = (SOUND_ALONE | {"audio.bitrate": rate} for rate in (13_000, 32_000))
    silent = SOUND_ALONE | {"audio.bitrate": 500, "audio.packets_expected": 12}
    assert scored(lean)["mos"][0] < scored(rich)["mos"][0] - 0.5
    assert np.ptp(scored(silent, rich, lean, silent)["mos"]) < 0.01
