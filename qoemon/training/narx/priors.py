"""What the network should do where ratings are silent. These hold no ratings: they are beliefs.

They also fix the shipped scale: an ordinary clean call is good at any size that it chose, and one
that people would complain of is poor.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from qoemon.scoring.inputs import VIDEO_LOSS_FEATURES
from qoemon.scoring.speech import speech_mos
from qoemon.training.narx.columns import UNSEEN_FREEZES, UNSEEN_SIZE, experience, joined, sized
from qoemon.training.narx.rated import SHIPPED_SCALE, Rated, Streams, mean_of

Window = dict[str, Any]
Belief = tuple[list[Window], float, float]
"""Some windows in a row, and the range in which the last one's score should lie."""

_WEIGHT = 200.0
_SPEECH_TOLERANCE = 0.2


def priors() -> Rated:
    scenes, low, high = zip(*_beliefs(), strict=True)
    stream = np.repeat(np.arange(len(scenes)), [len(scene) for scene in scenes])
    columns = joined([experience(1, window) for scene in scenes for window in scene])
    last = np.where(np.diff(stream, append=-1) != 0, stream, -1)
    weight, scale = np.full(len(scenes), _WEIGHT), np.full(len(scenes), SHIPPED_SCALE)
    mix = mean_of(last, len(scenes))
    streams = Streams.of(columns, stream)
    return Rated(streams, mix, np.array(low), np.array(high), weight, scale, scale)


def _beliefs() -> Iterator[Belief]:
    yield from _ordinary_calls()
    yield from _calls_to_complain_of()
    # The score of a call whose camera is turned off must not jump, so sound and delay cost about
    # what the E-model says.
    losses = [(ratio, 0.0) for ratio in (0.01, 0.03, 0.1, 0.2, 0.5, 1.0)]
    for ratio, delay in (*losses, (0, 0.35), (0, 0.6), (0, 1.1)):
        unknown, ratios, delays = np.array([[np.nan], [ratio], [delay]])
        [mos], _ = speech_mos(np.array([None]), unknown, ratios, delays, np.array([True]))
        window = {"audio.concealed_ratio": ratio, "delay_seconds": delay}
        yield [window], mos - _SPEECH_TOLERANCE, mos + _SPEECH_TOLERANCE * min(4.5 - mos, 1)
    # A call is no longer poor once it has mended, and is good again soon.
    dead, mended = {"video.frozen_seconds": 5.0, "audio.concealed_ratio": 1.0}, _video(360, 800)
    yield [dead, dead, mended], 2.4, 5
    yield [dead, dead, mended, mended], 3.65, 5
    # And it shows at once that it has broken.
    yield [mended, mended, dead], 1, 2.2


def _ordinary_calls() -> Iterator[Belief]:
    yield [_video(720, 1500)], 4.4, 5
    yield [_video(360, 500)], 4.3, 5
    yield [_video(360, 500, shown=720)], 4.0, 5
    yield [_video(360, 500, shown=1080)], 3.6, 5
    yield [_video(180, 150, frame_rate=15)], 4.33, 5
    yield [_video(180, 100, frame_rate=7.5)], 3.6, 5
    for hidden in ({}, UNSEEN_FREEZES):
        yield [_video(720, 1500) | {"audio.jitter_seconds": 0.025} | hidden], 3.8, 5
    thumbnail = _video(180, 200, frame_rate=15)
    for calm in (thumbnail, thumbnail | UNSEEN_SIZE):
        yield [*[calm] * 4, calm | {"network_loss_ratio": 0.03}], 3.8, 5
    # Loss that is repaired in time is not seen.
    yield [{}, {"network_loss_ratio": 0.05, "video.frame_rate": 29.4}], 4.35, 5
    yield [_video(720, 1500) | {"network_loss_ratio": 0.03} | UNSEEN_FREEZES], 3.8, 5
    yield [_video(720, 1500), {"video.frozen_seconds": 0.3}], 3.8, 5


def _calls_to_complain_of() -> Iterator[Belief]:
    yield [{"video.frozen_seconds": 1.7}], 1, 2.9
    yield [{"video.frozen_seconds": 5.0}], 1, 1.7
    main, strained = _video(540, 700), {"network_loss_ratio": 0.1}
    # A video that is forced down, but flows, is fair: not good, and no cause for an alarm.
    unsized = {"video.bitrate": 100_000.0}
    for small, least, most in (
        (_video(135, 100), 2.7, 3.2),
        (_video(540, 150) | {"video.codec": "vp8", "video.quantiser": 0.7}, 2.9, 3.7),
        (unsized, 2.8, 3.2),
        (unsized | UNSEEN_FREEZES, 2.55, 3.2),
    ):
        yield [main, main, main, small | strained, small, small, small], least, most
    yield [_video(135, 100, shown=540)], 1, 3.2
    yield [_video(360, 300, frame_rate=5) | strained], 1, 2.9
    # Counts cannot tell a little loss that was repaired late from some that never was.
    for ratio, least, most in ((0.03, 3.6, 5), (0.12, 1, 2.5)):
        lost = dict.fromkeys(("features.video_loss_ratio", "network_loss_ratio"), ratio)
        yield [lost | UNSEEN_FREEZES], least, most
    for repairs, highest in ((False, 1.25), (True, 2.0)):
        hopeless = {f"features.{name}": 1.0 for name in VIDEO_LOSS_FEATURES} | UNSEEN_FREEZES
        lost = dict.fromkeys(("features.video_loss_ratio", "network_loss_ratio"), 0.5)
        yield [hopeless | lost | {"video.repairs": repairs}], 1, highest


def _video(height: int, kilobits: float, frame_rate: float = 30, shown: float = np.nan) -> Window:
    rates = {"video.bitrate": 1000.0 * kilobits, "video.frame_rate": frame_rate}
    return rates | sized(height, shown)
