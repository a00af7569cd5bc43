"""BRISQUE (Mittal, Moorthy and Bovik, 2012) as a baseline, with OpenCV's trained parameters."""

import re
from pathlib import Path

import av
import numpy as np
from PIL import Image
from scipy import ndimage, special

from qoemon.wire.columns import Floats

# Where Debian's opencv-data puts them.
PARAMETERS = Path("/usr/share/opencv4/quality")

_SHAPES = np.arange(0.2, 10, 0.001)
_MOMENT_RATIOS = special.gamma(2 / _SHAPES) ** 2 / (
    special.gamma(1 / _SHAPES) * special.gamma(3 / _SHAPES)
)


class Brisque:
    def __init__(self) -> None:
        model = (PARAMETERS / "brisque_model_live.yml").read_text()
        ranges = (PARAMETERS / "brisque_range_live.yml").read_text()
        self._low, self._high = _numbers(ranges, "data").reshape(2, -1)
        self._vectors = _numbers(model, "support_vectors").reshape(-1, len(self._low))
        self._alpha = _numbers(model, "alpha")
        self._gamma, self._rho = _numbers(model, "gamma")[0], _numbers(model, "rho")[0]

    def score(self, frame: av.VideoFrame) -> float:
        """BRISQUE's 0 (best) to 100, laid on 5 to 1."""
        grey = Image.fromarray(frame.to_ndarray(format="rgb24")).convert("L").convert("F")
        # OpenCV halves without smoothing first, as an affine transform does and `resize` does not.
        half = grey.transform(
            (grey.width // 2, grey.height // 2),
            Image.Transform.AFFINE,
            (2, 0, 0, 0, 2, 0),
            Image.Resampling.BICUBIC,
        )
        features = np.concatenate([_features(np.asarray(each, float)) for each in (grey, half)])
        scaled = 2 * (features - self._low) / (self._high - self._low) - 1
        kernel = np.exp(-self._gamma * np.square(self._vectors - scaled).sum(1))
        return float(5 - (self._alpha @ kernel - self._rho) / 25)


def _numbers(yaml: str, key: str) -> Floats:
    """The numbers from this key up to the next."""
    section = re.split(r"[a-z_]+:", yaml.partition(f" {key}:")[2], maxsplit=1)[0]
    return np.array(re.findall(r"-?\d[\d.]*(?:e[+-]\d+)?", section), float)


def _features(grey: Floats) -> list[float]:
    def blur(values: Floats) -> Floats:
        return np.asarray(ndimage.gaussian_filter(values, 7 / 6, mode="nearest", radius=3))

    mean = blur(grey)
    normalised = (grey - mean) / (np.sqrt(np.abs(blur(grey * grey) - mean * mean)) + 1)
    shape, _, left, right = _fit(normalised)
    features = [shape, (left + right) / 2]
    for products in (
        normalised[:, :-1] * normalised[:, 1:],
        normalised[:-1] * normalised[1:],
        normalised[:-1, :-1] * normalised[1:, 1:],
        normalised[1:, :-1] * normalised[:-1, 1:],
    ):
        features += _fit(products)
    return features


def _fit(values: Floats) -> tuple[float, float, float, float]:
    """An asymmetric generalised Gaussian by its moments: shape, mean, left and right variance."""
    tiny = 1e-12
    left, right = (
        np.square(side).sum() / max(side.size, 1) + tiny
        for side in (values[values < 0], values[values > 0])
    )
    skew = np.sqrt(left / right)
    ratio = np.abs(values).mean() ** 2 / (np.square(values).mean() + tiny)
    ratio *= (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    best = np.abs(_MOMENT_RATIOS - ratio).argmin()
    mean = (np.sqrt(right) - np.sqrt(left)) * np.sqrt(_MOMENT_RATIOS[best])
    return _SHAPES[best], mean, left, right
