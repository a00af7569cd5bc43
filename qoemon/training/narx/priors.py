"""What the network should do where ratings are silent. These hold no ratings: they are beliefs.

They also fix the shipped scale: an ordinary clean call is good at any size that it chose, and one
that people would complain of is poor.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from qoemon.scoring.inputs import VIDEO_LOSS_FEATURES
from qoemon.scoring.speech import IN_A_VIDEO_CALL, speech_mos
from qoemon.training.narx.columns import UNSEEN_FREEZES, UNSEEN_SIZE, experience, joined, sized
from qoemon.training.narx.rated import SHIPPED_SCALE, Rated, Streams, mean_of

Window = dict[str, Any]
Belief = tuple[list[Window], float, float]
"""Some windows in a row, and the range in which the last one's score should lie."""

_WEIGHT = 1000.0
_SPEECH_TOLERANCE = 0.2
_BY_COUNTS = (
    UNSEEN_SIZE | UNSEEN_FREEZES | {"video.frame_rate": np.nan, "features.frame_rate": 25.0}
)
_WAYS_IN: tuple[Window, ...] = ({}, UNSEEN_SIZE, _BY_COUNTS)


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
        mos = speech_mos(IN_A_VIDEO_CALL, ratio, delay)
        window = {"audio.concealed_ratio": ratio, "delay_seconds": delay}
        yield [window], mos - _SPEECH_TOLERANCE, mos + _SPEECH_TOLERANCE * min(4.5 - mos, 1)
    # A call is no longer poor once it has mended, and is good again soon.
    dead, mended = {"video.frozen_seconds": 5.0, "audio.concealed_ratio": 1.0}, _video(360, 800)
    yield [dead, dead, mended], 2.4, 5
    yield [dead, dead, mended, mended], 3.65, 5
    yield [dead, dead, *[mended] * 4], 4.2, 5
    modest, lost = _video(180, 300, frame_rate=20), {"network_loss_ratio": 0.5}
    yield [modest, modest, modest | dead | lost, modest | dead | lost, *[modest] * 3], 3.7, 5
    # A camera's own low frame rate is not held against it for having had trouble.
    slow = _video(360, 600, frame_rate=15)
    yield (
        [slow, slow | dead | lost, slow | {"video.frozen_seconds": 1.0} | lost, slow, slow, slow],
        3.7,
        5,
    )
    yield [slow | {"video.frozen_seconds": 0.4}], 3.6, 5
    # And it shows at once that it has broken.
    yield [mended, mended, dead], 1, 2.2


def _ordinary_calls() -> Iterator[Belief]:
    yield [_video(720, 1500)], 4.4, 5
    yield [_video(360, 500)], 4.3, 5
    yield [_video(360, 500, shown=720)], 4.0, 5
    yield [_video(360, 500, shown=1080)], 3.6, 5
    yield [_video(180, 150, frame_rate=15)], 4.33, 5
    # The lowest temporal layer, and a moving screen, come at about five frames a second.
    yield [_video(180, 40, frame_rate=5)], 3.65, 5
    for hidden in ({}, UNSEEN_FREEZES):
        yield [_video(720, 1500) | {"audio.jitter_seconds": 0.025} | hidden], 3.8, 5
    thumbnail = _video(180, 200, frame_rate=15)
    for calm in (thumbnail, thumbnail | UNSEEN_SIZE):
        yield [*[calm] * 4, calm | {"network_loss_ratio": 0.03}], 3.8, 5
    yield from _small_by_choice()
    # Loss that is repaired in time is not seen.
    yield [{"network_loss_ratio": 0.03, "video.frame_rate": 25}], 4.37, 5
    yield [{}, {"network_loss_ratio": 0.05, "video.frame_rate": 28.5}], 4.35, 5
    yield [_video(720, 1500) | {"network_loss_ratio": 0.03} | UNSEEN_FREEZES], 3.8, 5
    yield [_video(720, 1500), {"video.frozen_seconds": 0.3}], 3.8, 5


def _small_by_choice() -> Iterator[Belief]:
    """The rated calls have no thumbnails or screens, least of all on a link that is not calm."""
    main, tile = _video(720, 1500), _video(180, 130, frame_rate=15)
    jitter, loss = {"audio.jitter_seconds": 0.02}, {"network_loss_ratio": 0.03}
    for hidden in _WAYS_IN:
        for sign in (jitter, loss):
            yield [tile | sign | hidden] * 3, 3.62, 5
        yield [each | hidden for each in (main, main, tile)], 4.2, 5
        mobile = {"audio.jitter_seconds": 0.01, "network_loss_ratio": 0.005}
        yield [each | mobile | hidden for each in (main, main, tile)], 3.65, 5
        least_layer = _video(180, 60, frame_rate=6) | mobile
        yield [least_layer | hidden], 3.58, 5
    # Where the browser says that it is shown at that size, there is no doubt.
    shown_small = _video(180, 130, frame_rate=15, shown=180)
    for sign in ({"audio.jitter_seconds": 0.03}, {"network_loss_ratio": 0.1}):
        yield [shown_small | sign] * 3, 3.85, 5
    # Some receivers and gateways ask for keyframes by the clock.
    yield [main | _BY_COUNTS | {"video.keyframe_requests": 1.0}] * 3, 3.9, 5
    slides = [{"video.bitrate": 1000.0 * kilobits} for kilobits in (200, 250, 40)]
    yield [each | _BY_COUNTS | {"audio.jitter_seconds": 0.008} for each in slides], 3.65, 5


def _calls_to_complain_of() -> Iterator[Belief]:
    yield [{"video.frozen_seconds": 1.7}], 1, 2.9
    yield [{"video.frozen_seconds": 5.0}], 1, 1.7
    main, strained = _video(540, 700), {"network_loss_ratio": 0.1}
    # A video that is forced down, but flows, is fair: not good, and no cause for an alarm.
    unsized = {"video.bitrate": 100_000.0}
    for small, least, most in (
        (_video(135, 100), 2.5, 3.2),
        (_video(540, 150) | {"video.codec": "vp8", "video.quantiser": 0.7}, 2.9, 3.7),
        (unsized, 2.5, 3.2),
        (unsized | UNSEEN_FREEZES, 2.3, 3.2),
    ):
        yield [main, main, main, small | strained, small, small, small], least, most
    # One that also stutters, and goes on so, is poor.
    starved = _video(180, 80, frame_rate=10)
    yield [main, main, main, starved | strained, starved, starved], 1, 2.3
    # A rate below any thumbnail's, on a link that is never calm, was not chosen.
    for hidden in (UNSEEN_SIZE, UNSEEN_SIZE | UNSEEN_FREEZES):
        for sign in ({"audio.jitter_seconds": 0.02}, strained):
            yield [_video(180, 35, frame_rate=15) | sign | hidden] * 3, 1, 3.35
    yield [_video(135, 100) | {"limitation": "bandwidth"}], 1, 3.3
    yield [_video(360, 100, frame_rate=3)], 1, 3.4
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
