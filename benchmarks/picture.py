"""The picture model beside the paper's network: CPU time on a 4K frame, and accuracy."""

import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
from PIL import Image

from qoemon.pictures.files import sampled_frames
from qoemon.pictures.model import PictureModel
from qoemon.pictures.patches import to_video
from qoemon.pictures.stills import as_frame
from qoemon.runtime import open_model
from qoemon.training.picture.evaluate import SHIPPED, evaluate, results_table
from qoemon.training.picture.rated import read_rated

DATA = Path(__file__).parents[2] / "shared" / "data"


def main() -> None:
    print_speed()
    if not DATA.is_dir():
        print(f"\nAccuracy is left out: it needs {DATA}")
        return
    for name, side in (("live-wild", None), ("avt-h265", 896)):
        print(f"\n{name}\n{results_table(evaluate(read_rated(DATA / name), SHIPPED, side))}")
    print("\nINRS clips, mean of one frame a second")
    model = PictureModel()
    for clip in sorted((DATA / "inrs" / "clips").iterdir()):
        scores = [model.score(frame) for _, frame in sampled_frames(clip, 1)]
        print(f"{clip.stem}  {statistics.mean(filter(None, scores)):.2f}")


def print_speed() -> None:
    # Detail everywhere, so that no patch is skipped as flat.
    noise = np.random.default_rng(0).integers(256, size=(540, 960, 3), dtype=np.uint8)
    frame = to_video(as_frame(Image.fromarray(noise)), 3840, 2160)
    model = PictureModel()
    paper = whole_frame_scorer(frame)
    # The best of alternating runs: a busy host slows either, and the paper's first run also pays
    # for 4 GB of fresh memory.
    ours = theirs = math.inf
    for _ in range(3):
        ours = min(ours, *(cpu_seconds(lambda: model.score(frame)) for _ in range(20)))
        theirs = min(theirs, cpu_seconds(paper))
    print("One decoded 3840×2160 frame, CPU time on one thread")
    print(f"shipped model, 8 patches        {ours * 1000:8.1f} ms")
    print(f"paper's network, whole frame    {theirs * 1000:8.1f} ms")
    print(f"ratio                           {theirs / ours:8.0f}")


def whole_frame_scorer(frame: av.VideoFrame) -> Callable[[], object]:
    session, _ = open_model(SHIPPED["paper"], "picture")
    pixels = frame.to_ndarray(format="yuv444p")[None]
    return lambda: session.run(["mos"], {"patches": pixels})


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
