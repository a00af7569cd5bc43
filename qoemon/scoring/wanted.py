"""Tells a picture that is small by choice from one that a bad link forced down.

Both look alike in any one window. What differs is the company that a fall keeps: a forced one
comes with loss, freezes or jitter, or the sender says that it is limited.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.scoring.rows import Recalled
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Flags, Floats

Columns = Mapping[str, NDArray[Any]]

SMOOTH_FRAME_RATE = 30.0

# Each of these is a sure sign of strain, and less is a weaker sign.
_LOSS_RATIOS = (0.0, 0.01)
_HEAVY_LOSS_RATIOS = (0.05, 0.12)
"""Less loss than this does not make libwebrtc lower its rate."""
_FROZEN_SECONDS = (0.1, 0.8)
_JITTER_SECONDS = (0.005, 0.025)
_STRAIN_KEPT = 0.8
_STRAIN_KEPT_WHILE_DOWN = 0.98
"""A sender that has backed off leaves no more signs, though the link is as narrow as before."""
_DOWN_BY = 3.0
_CALM_BELOW = 0.2
_DOUBT_KEPT_WHEN_CALM = 0.5
# What a main video is taken to want, until it has been seen on a calm link.
_USUAL_BITRATE, _USUAL_PIXELS = 1_500_000.0, 640.0 * 360
_AMPLE_BITRATE_A_PIXEL = 3.5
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


class Wanted:
    def __init__(self) -> None:
        self._strain, self._doubt = Recalled(), Recalled()
        self._last_bitrate, self._best_bitrate = Recalled(), Recalled()
        self._best_pixels, self._best_frame_rate = Recalled(), Recalled()
        self._best_as_720p, self._heavy_strain = Recalled(), Recalled()

    def step(self, columns: Columns) -> Shortfall:
        rows, known = columns["row"], ~columns["fresh"]
        camera = columns["video.usable"] & ~columns["video.screen"]
        bitrate = np.where(camera, np.fmax(columns["features.video_bitrate"], 1e4), np.nan)
        pixels = np.maximum(columns["video.width"] * columns["video.height"], 1)
        shown = columns["video.shown_width"] * columns["video.shown_height"]
        best_bitrate = self._best_bitrate.get(rows, known, np.nan)
        best_pixels = self._best_pixels.get(rows, known, np.nan)

        down = bitrate * _DOWN_BY < best_bitrate
        kept = np.where(down, _STRAIN_KEPT_WHILE_DOWN, _STRAIN_KEPT)
        strain = kept * self._strain.get(rows, known)
        strain = np.maximum(strain, _signs_of_strain(columns, _LOSS_RATIOS))
        heavy = _STRAIN_KEPT * self._heavy_strain.get(rows, known)
        heavy = np.maximum(heavy, _signs_of_strain(columns, _HEAVY_LOSS_RATIOS))
        calm = camera & (strain < _CALM_BELOW)
        doubt = self._doubt.get(rows, known, 1) * np.where(
            camera & (heavy < _CALM_BELOW), _DOUBT_KEPT_WHEN_CALM, 1
        )
        # A link that catches up doubles one window's rate, so a rate counts once it has held.
        held = np.fmin(bitrate, self._last_bitrate.get(rows, known, np.nan))
        held = np.where(camera, np.minimum(held, _USUAL_BITRATE), np.nan)
        best_bitrate = np.where(calm, held, np.fmax(best_bitrate, held))
        best_pixels = np.where(calm, pixels, np.fmax(best_pixels, np.where(camera, pixels, np.nan)))
        frame_rate = np.minimum(frames_between_freezes(columns), SMOOTH_FRAME_RATE)
        frame_rate = np.where(camera, frame_rate, np.nan)
        best_frame_rate = self._best_frame_rate.get(rows, known, np.nan)
        best_frame_rate = np.where(calm, frame_rate, np.fmax(best_frame_rate, frame_rate))
        as_720p = bitrate * (_PIXELS_OF_720P / pixels) ** _BITS_GROW_AS_PIXELS_TO
        best_as_720p = np.fmax(self._best_as_720p.get(rows, known, np.nan), as_720p)
        for table, values in (
            (self._best_as_720p, best_as_720p),
            (self._best_frame_rate, best_frame_rate),
            (self._strain, strain),
            (self._heavy_strain, heavy),
            (self._doubt, doubt),
            (self._last_bitrate, bitrate),
            (self._best_bitrate, best_bitrate),
            (self._best_pixels, best_pixels),
        ):
            table.put(rows, values)

        wanted_pixels = _hedged(best_pixels, _USUAL_PIXELS, doubt * heavy / np.fmax(strain, 1e-6))
        wanted_bitrate = _hedged(
            best_bitrate, _USUAL_BITRATE, doubt * heavy / np.fmax(strain, 1e-6)
        )
        wanted_bitrate = np.fmin(wanted_bitrate, _AMPLE_BITRATE_A_PIXEL * shown)
        forced: Floats = np.where(camera, strain, 0)
        times_pixels = np.where(shown > 0, shown / pixels, (wanted_pixels / pixels) ** forced)
        return Shortfall(
            strain,
            np.where(np.isnan(pixels), np.nan, np.sqrt(np.fmax(times_pixels, 1))),
            np.fmax(wanted_bitrate / bitrate, 1) ** forced,
            # A sender that adapts, and is not held back, spends less only on an easier picture.
            as_720p * (best_as_720p / as_720p) ** ((1 - strain) * columns["video.repairs"]),
            np.fmax(1 - frame_rate / np.maximum(best_frame_rate, 1), 0) * forced,
        )


def frames_between_freezes(columns: Columns) -> Floats:
    """A second, so that a freeze is not counted again as a low frame rate."""
    sent = np.fmin(columns["video.seconds"], WINDOW_SECONDS)
    moving = (sent - columns["video.frozen_seconds"]) / WINDOW_SECONDS
    shown = columns["video.shown_frame_rate"] / np.where(moving < 0.05, np.nan, np.fmin(moving, 1))
    rate: Floats = np.fmin(columns["features.frame_rate"], shown)
    return rate


def _signs_of_strain(columns: Columns, loss_ratios: tuple[float, float]) -> Floats:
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


def _hedged(seen: Floats, usual: float, doubt: Floats) -> Floats:
    hedged: Floats = seen * np.maximum(usual / seen, 1) ** doubt
    return hedged
