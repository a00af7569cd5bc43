"""Tells a picture that is small by choice from one that a bad link forced down.

Both look alike in any one window. What differs is the company that a fall keeps: a forced one
comes with loss, freezes or jitter, or the sender says that it is limited.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.scoring.rows import Recalled
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Flags, Floats

Columns = Mapping[str, NDArray[Any]]

SMOOTH_FRAME_RATE = 30.0
USUAL_BITRATE = 1_500_000.0
_USUAL_PIXELS = 640.0 * 360
"""What a main video wants."""
_THUMBNAIL_BITRATE, _THUMBNAIL_PIXELS = 150_000.0, 320.0 * 180
"""What any video is taken to want, until it has been seen on a calm link."""
_SURELY_SMALL = 6.0

# A sign of strain begins at the first of each pair, and is sure at the second.
_FROZEN_SECONDS, _JITTER_SECONDS, _LOSS_RATIOS = (0.1, 0.8), (0.005, 0.025), (0.0, 0.01)
_HEAVY_LOSS_RATIOS = (0.05, 0.12)
"""Light loss may explain a fall. It does not keep libwebrtc from ever reaching its rate."""
_STRAIN_KEPT = 0.8
_STRAIN_KEPT_WHILE_DOWN = 0.98
"""A sender that has backed off leaves no more signs, though the link is as narrow as before."""
_DOWN_BY = 3.0
_CALM_BELOW = 0.2
_DOUBT_KEPT_WHEN_CALM = 0.5
_AMPLE_BITRATE_A_PIXEL = 3.5
_LEAST_BITRATE = 10_000
_PIXELS_OF_720P = 1280 * 720
_BITS_GROW_AS_PIXELS_TO = 0.8
"""As in AVQBits, for each of its codecs."""


class Shortfall(NamedTuple):
    strain: Floats
    """0 to 1: how surely the link or the sender is holding the video back."""
    enlargement: Floats
    """The height shown, or wanted, over the height coded. NaN where the size is unknown."""
    bitrate: Floats
    """How many times more bits the video wants than it gets."""
    bitrate_as_720p: Floats
    """The bit rate that would code a 720p picture as finely. NaN where the size is unknown."""
    frames: Floats
    """The share of the frames that it wants and does not get."""
    doubt: Floats
    """0 to 1: it is small on a link that was never calm, so a thumbnail or forced down."""


class Wanted:
    def __init__(self) -> None:
        self._memory: defaultdict[str, Recalled] = defaultdict(Recalled)

    def step(self, columns: Columns) -> Shortfall:
        rows, known = columns["row"], ~columns["fresh"]
        camera = columns["video.usable"] & ~columns["video.screen"]

        def before(name: str, default: float = np.nan) -> Floats:
            return self._memory[name].get(rows, known, default)

        def kept(name: str, values: Floats) -> Floats:
            self._memory[name].put(rows, values)
            return values

        def best(name: str, values: Floats, anew: Flags) -> Floats:
            values = np.where(camera, values, np.nan)
            return kept(name, np.where(anew, values, np.fmax(before(name), values)))

        def held(name: str, rate: Floats) -> Floats:
            """A link that catches up raises one window's rate, so a rate counts once it lasts."""
            lower: Floats = np.fmin(before(f"last {name}"), kept(f"last {name}", rate))
            return lower

        bitrate = np.fmax(columns["features.video_bitrate"], _LEAST_BITRATE)
        bitrate[~camera] = np.nan
        down = bitrate * _DOWN_BY < before("bitrate")
        lasting = before("strain", 0) * np.where(down, _STRAIN_KEPT_WHILE_DOWN, _STRAIN_KEPT)
        strain = kept("strain", np.maximum(lasting, _signs(columns, _LOSS_RATIOS)))
        lasting = before("heavy", 0) * _STRAIN_KEPT
        heavy = kept("heavy", np.maximum(lasting, _signs(columns, _HEAVY_LOSS_RATIOS)))
        eased = np.where(camera & (heavy < _CALM_BELOW), _DOUBT_KEPT_WHEN_CALM, 1)
        doubt = kept("doubt", before("doubt", 1) * eased)
        calm = camera & (strain < _CALM_BELOW)

        limited = columns["limitation"].astype(bool)

        def times_wanted(now: Floats, most: Floats, usual: float, least: float) -> Floats:
            wanted = np.where(limited, usual, least)
            fall, unproven = np.fmax(most / now, 1), np.fmax(wanted / np.fmax(most, now), 1)
            times: Floats = fall**strain * unproven ** (doubt * heavy)
            return np.where(camera, times, 1)

        most_bits = best("bitrate", np.minimum(held("bitrate", bitrate), USUAL_BITRATE), calm)
        times_bits = times_wanted(bitrate, most_bits, USUAL_BITRATE, _THUMBNAIL_BITRATE)
        pixels = np.maximum(columns["video.width"] * columns["video.height"], 1)
        most_pixels = best("pixels", pixels, calm)
        times_pixels = times_wanted(pixels, most_pixels, _USUAL_PIXELS, _THUMBNAIL_PIXELS)
        shown = columns["video.shown_width"] * columns["video.shown_height"]
        times_pixels = np.where(shown > 0, shown / pixels, times_pixels)

        # A sender that adapts, and is not held back, spends less only on an easier picture.
        as_720p = bitrate * (_PIXELS_OF_720P / pixels) ** _BITS_GROW_AS_PIXELS_TO
        ease = best("as 720p", as_720p, np.zeros_like(calm)) / as_720p
        frame_rate = np.minimum(frames_between_freezes(columns), SMOOTH_FRAME_RATE)
        lasting = held("frame rate", np.where(camera, frame_rate, np.nan))
        most_frames = np.maximum(best("frame rate", lasting, calm), 1)
        small = np.log(USUAL_BITRATE / np.fmax(most_bits, bitrate)) / np.log(_SURELY_SMALL)
        return Shortfall(
            strain,
            np.where(np.isnan(pixels), np.nan, np.sqrt(np.fmax(times_pixels, 1))),
            np.fmax(np.fmin(times_bits, _AMPLE_BITRATE_A_PIXEL * shown / bitrate), 1),
            as_720p * ease ** ((1 - strain) * columns["video.repairs"]),
            np.fmax(1 - frame_rate / most_frames, 0) * strain * camera,
            np.where(camera & ~(shown > 0), np.clip(small, 0, 1) * doubt * heavy, 0),
        )


def frames_between_freezes(columns: Columns) -> Floats:
    """A second, so that a freeze or a pause is not counted as a low frame rate."""
    sent = np.fmin(columns["video.seconds"], WINDOW_SECONDS)
    moving = (sent - columns["video.frozen_seconds"]) / WINDOW_SECONDS
    shown = columns["video.shown_frame_rate"] / np.where(moving < 0.05, np.nan, np.fmin(moving, 1))
    rate: Floats = np.fmin(columns["features.frame_rate"], shown)
    return rate


def _signs(columns: Columns, loss_ratios: tuple[float, float]) -> Floats:
    signs = np.fmax.reduce(
        [
            np.interp(columns["network_loss_ratio"], loss_ratios, (0, 1)),
            np.interp(columns["video.frozen_seconds"], _FROZEN_SECONDS, (0, 1)),
            np.interp(np.fmax(columns["audio.jitter_seconds"], 0), _JITTER_SECONDS, (0, 1)),
        ]
    )
    # A sender whose receiver asks for no repairs does not adapt to it either.
    limited: Flags = columns["limitation"].astype(bool)
    strain: Floats = np.maximum(signs * columns["video.repairs"], limited)
    return strain
