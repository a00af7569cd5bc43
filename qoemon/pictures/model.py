"""The picture score: a CNN's opinion of one decoded frame."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from qoemon.pictures.detail import camera_share, fine_detail, is_blank
from qoemon.pictures.patches import cut_patches
from qoemon.pictures.screen import OVERVIEW, Views, look_at
from qoemon.pictures.sizes import USUAL_LINES
from qoemon.runtime import SHIPPED_MODELS, open_model

# What an excellent picture gains by true detail up to 2160 lines, over the same at 720.
_DETAIL_MOS = 0.7
# Calls are sent at 360 lines by choice, so what that size costs a picture is not counted as lost.
# At 180 all of it counts again. The cost is a share of the score that is left.
_LINES, _COST_OF_SIZE = (180, USUAL_LINES, 600), (0, 1 / 3, 0)
# A camera's coarse blocks swim from frame to frame, which no one frame shows. libwebrtc keeps QP
# between 24 and 37, and the share at 37 is about what INRS's viewers took off.
_LEAST_SHARE_LOST = (18, 24, 37, 51), (0, 0.03, 0.45, 0.85)
UNKNOWN_QP = -1.0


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
        self._shapes = {each.name: each.shape for each in self._session.get_inputs()}

    def judge(
        self, frame: av.VideoFrame, sample: int = 0, qp: float | None = None
    ) -> Verdict | None:
        """None for a frame that is too small or blank. Each `sample` looks at other places.

        `qp` is the stream's quantiser on H.264's scale. Give it only if nothing was lost since the
        last keyframe: it also tells the network that no damage is from loss.
        """
        if self.metadata.get("views") != "screen":
            patches = cut_patches(frame)
            return None if patches is None else self._run({"patches": patches})
        views = look_at(frame, sample, self._shapes.get("overview", [OVERVIEW])[-1])
        if views is None or is_blank(views):
            return None
        verdict = self._run(model_inputs(views, qp), fine_detail(views), views.lines)
        if verdict is None or verdict.picture_loss is None or qp is None:
            return verdict
        mos, loss = verdict.frame_mos, verdict.picture_loss
        least = (mos + loss - 1) * float(np.interp(qp, *_LEAST_SHARE_LOST)) * camera_share(views)
        return Verdict(mos, max(loss, min(least, 5 - mos)))

    def score(self, frame: av.VideoFrame) -> float | None:
        verdict = self.judge(frame)
        return verdict.frame_mos if verdict else None

    def _run(
        self, inputs: dict[str, NDArray[Any]], detail: float = 0, lines: float = math.inf
    ) -> Verdict | None:
        wanted = {name: inputs[name] for name in self._shapes}
        mos, *loss = (float(each.item()) for each in self._session.run(None, wanted))
        if not math.isfinite(mos + sum(loss)):
            return None
        mos = min(max(mos + _DETAIL_MOS * detail * (mos - 1) / 4, 1.0), 5.0)
        chosen = (mos - 1) * float(np.interp(lines, _LINES, _COST_OF_SIZE))
        return Verdict(mos, max(min(loss[0], 5 - mos) - chosen, 0.0) if loss else None)


def model_inputs(views: Views, qp: float | None = None) -> dict[str, NDArray[Any]]:
    lines, known_qp = np.array([[views.lines], [UNKNOWN_QP if qp is None else qp]], np.float32)
    return {"overview": views.overview, "patches": views.patches, "lines": lines, "qp": known_qp}
