"""The picture score: a CNN's opinion of one decoded frame."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from qoemon.pictures.detail import fine_detail, is_blank
from qoemon.pictures.patches import cut_patches
from qoemon.pictures.screen import Views, look_at
from qoemon.runtime import SHIPPED_MODELS, open_model

# What an excellent picture gains by true detail up to 2160 lines, over the same at 720.
_DETAIL_MOS = 0.7


class Verdict(NamedTuple):
    frame_mos: float
    """How the frame looks, from 1 to 5."""
    picture_loss: float | None
    """What coding, scaling and loss took from that. None from a model with one output."""


class PictureModel:
    def __init__(self, path: Path | None = None) -> None:
        self._session, self.metadata = open_model(
            path or SHIPPED_MODELS / "picture.onnx", "picture"
        )

    def judge(self, frame: av.VideoFrame, sample: int = 0) -> Verdict | None:
        """None for a frame that is too small or blank. Each `sample` looks at other places."""
        if self.metadata.get("views") != "screen":
            patches = cut_patches(frame)
            return None if patches is None else self._run({"patches": patches}, 0)
        views = look_at(frame, sample)
        if views is None or is_blank(views):
            return None
        return self._run(model_inputs(views), fine_detail(views))

    def score(self, frame: av.VideoFrame) -> float | None:
        verdict = self.judge(frame)
        return verdict.frame_mos if verdict else None

    def _run(self, inputs: dict[str, NDArray[Any]], detail: float) -> Verdict | None:
        wanted = {each.name: inputs[each.name] for each in self._session.get_inputs()}
        mos, *loss = (float(each.item()) for each in self._session.run(None, wanted))
        if not math.isfinite(mos + sum(loss)):
            return None
        mos = min(max(mos + _DETAIL_MOS * detail * (mos - 1) / 4, 1.0), 5.0)
        return Verdict(mos, min(loss[0], 5 - mos) if loss else None)


def model_inputs(views: Views) -> dict[str, NDArray[Any]]:
    lines = np.array([views.lines], np.float32)
    return {"overview": views.overview, "patches": views.patches, "lines": lines}
