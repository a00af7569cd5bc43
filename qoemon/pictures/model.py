"""The picture score: a CNN's opinion of one decoded frame."""

import math
from pathlib import Path

import av

from qoemon.pictures.patches import cut_patches
from qoemon.runtime import SHIPPED_MODELS, open_model


class PictureModel:
    def __init__(self, path: Path | None = None) -> None:
        self._session, self.metadata = open_model(
            path or SHIPPED_MODELS / "picture.onnx", "picture"
        )

    def score(self, frame: av.VideoFrame) -> float | None:
        """1 to 5, or None for a frame that is too small or too empty to be judged."""
        patches = cut_patches(frame)
        if patches is None:
            return None
        mos = self._session.run(["mos"], {"patches": patches})[0].item()
        return min(max(float(mos), 1.0), 5.0) if math.isfinite(mos) else None
