"""Labels a damaged picture by comparing it with its source, through libvmaf."""

import gc
import json
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

# VMAF to the share of a picture's quality that is left. Viewers call 70 about "fair". Scores are
# not clipped at 0, so that the worst pictures keep their order.
_VMAF = (-20, 0, 20, 40, 60, 72, 82, 90, 96)
_SHARE_LEFT = (0, 0.03, 0.11, 0.25, 0.45, 0.6, 0.76, 0.9, 1)


def share_left(scores: list[float]) -> NDArray[np.float64]:
    return np.interp(scores, _VMAF, _SHARE_LEFT)


def vmaf(damaged: list[av.VideoFrame], source: av.VideoFrame) -> list[float]:
    """Each frame's score against one source, by the model that gives no credit for sharpening."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "vmaf.json"
        _compare(damaged, source, log)
        # The log is written when the graph is freed, and PyAV's graph is a reference cycle.
        # A full collection is slow, and seldom needed.
        for generation in (1, 2):
            if not log.exists():
                gc.collect(generation)
        return [frame["metrics"]["vmaf"] for frame in json.loads(log.read_text())["frames"]]


def _compare(damaged: list[av.VideoFrame], source: av.VideoFrame, log: Path) -> None:
    graph, tick = av.filter.Graph(), Fraction(1, 25)
    inputs = [
        graph.add_buffer(width=source.width, height=source.height, format="yuv420p", time_base=tick)
        for _ in range(2)
    ]
    model = "version=vmaf_v0.6.1neg:disable_clip=true"
    compare = graph.add("libvmaf", model=model, log_fmt="json", log_path=str(log))
    for index, buffer in enumerate(inputs):
        buffer.link_to(compare, 0, index)
    sink = graph.add("buffersink")
    compare.link_to(sink)
    graph.configure()
    for index, frame in enumerate(damaged):
        for buffer, picture in zip(inputs, (frame, source), strict=True):
            picture.pts, picture.time_base = index, tick
            buffer.push(picture)
    for buffer in inputs:
        buffer.push(None)
    for _ in damaged:
        sink.pull()
