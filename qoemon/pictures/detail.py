"""What the network does not judge: no detail at all, flat artwork, and the finest detail."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from qoemon.pictures.frames import Pixels
from qoemon.pictures.screen import PATCH, SHRINK, Views

_BLOCKS = 64
_VISIBLE_EDGE = 6  # Luma levels between neighbouring blocks, where the camera's noise averages out.
_VISIBLE_SHAPE = 1.1  # Levels, as the root mean square of what a smooth shading leaves unexplained.
_DARK = 36
_GROUND_LEVELS, _GROUND_OF_CAMERA_AND_SCREEN = 4, (0.28, 0.44)
_PLACES = np.linspace(-1, 1, _BLOCKS)
# An orthonormal basis of polynomials, for gradients, vignettes and the glow around a finger.
_SHADINGS = np.linalg.qr(np.vander(_PLACES, 6))[0].astype(np.float32)

_SPAN = PATCH * SHRINK
_TAPER = np.hanning(_SPAN)
# In cycles a close-up: from 180 to 720 lines, to 1080, and to 2160.
_BANDS = [_SPAN // 24, _SPAN // 6, _SPAN // 4]
# The energy of the two finer bands, as a share of the first's, in a sharp photo.
_SHARP = np.array([0.1, 0.06])
_FROM_720_TO_2160 = (0.2, 0.85)  # Enlarging leaves a trace in those bands too.
_FAINT = 2 * _SPAN**2  # The energy of a contrast of three levels, under which shares mean nothing.


def is_blank(views: Views) -> bool:
    """Whether a camera is off or covered. A smeared scene has no edge either, but keeps shapes."""
    luma = _blocks(views.overview[0])
    if max(np.abs(np.diff(luma, axis=axis)).max() for axis in (0, 1)) >= _VISIBLE_EDGE:
        return False
    blocks = np.array([luma, *map(_blocks, views.overview[1:])])
    if blocks[1:].max() < 16:  # No colour is so green: a decoder has left its memory at zero.
        return False
    shapes = blocks - _SHADINGS @ (_SHADINGS.T @ blocks @ _SHADINGS) @ _SHADINGS.T
    # A starved coder can leave less still: a few faint steps between blocks that have no noise.
    steps = np.abs(np.concatenate([np.diff(shapes[0]), np.diff(shapes[0].T)]))
    stepped = steps.max() >= _VISIBLE_EDGE / 2 + 10 * np.median(steps)
    shaped = shapes.std((1, 2)).max() >= _VISIBLE_SHAPE
    return bool(blocks[0].mean() < _DARK or not (shaped or stepped))


def camera_share(views: Views) -> float:
    """From 0 for a slide or a screen, much of which is one flat ground, to 1 for a camera."""
    luma = views.overview[0]
    ground = np.bincount(luma.ravel() // _GROUND_LEVELS).max() / luma.size
    return float(np.interp(ground, _GROUND_OF_CAMERA_AND_SCREEN, (1, 0)))


def _blocks(plane: Pixels) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(plane).convert("F").reduce(len(plane) // _BLOCKS))


def fine_detail(views: Views) -> float:
    """From 0, for a picture that 720 lines would hold, to 1, for one that needs all 2160."""
    spectra = np.fft.rfft((views.cuts - views.cuts.mean(1, keepdims=True)) * _TAPER)
    power = np.vecdot(spectra.T, spectra.T).real / len(spectra)
    # Noise is as strong at the finest frequencies as at any, and what came through a lens is not.
    coarse, *fine = np.add.reduceat(power - power[-_SPAN // 16 :].mean(), _BANDS).clip(0)
    sharpness = np.sqrt(np.array(fine) / (coarse + _FAINT) / _SHARP).clip(0, 1).mean()
    return float(np.interp(sharpness, _FROM_720_TO_2160, (0, 1)))
