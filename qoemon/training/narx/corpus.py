"""All the rated sets that the shipped model is fitted to."""

from pathlib import Path

import numpy as np

from qoemon.training.narx.call_sets import CAGLIARI, MEET, for_training, read_call_set
from qoemon.training.narx.inrs import Inrs
from qoemon.training.narx.rated import Rated
from qoemon.training.narx.rated_clips import training_replays
from qoemon.training.narx.video_sets import (
    CODING_SETS,
    SERIES_SETS,
    SESSION_SETS,
    read_coding_set,
    read_series_set,
    read_session_set,
)

INRS = "inrs"
Corpus = dict[tuple[str, str], Rated]
"""By set and evidence. Sets of streamed video have only `columns`."""


def rated_folder(data: Path) -> Path | None:
    """The folder of rated sets, if this is it or holds it. INRS lies beside that folder."""
    return next((path for path in (data / "rated", data) if (path / MEET).is_dir()), None)


def read_corpus(rated: Path, inrs: Inrs, rng: np.random.Generator) -> Corpus:
    corpus = {(INRS, evidence): each for evidence, each in training_replays(inrs, rng).items()}
    for name in (MEET, CAGLIARI):
        ways = for_training(name, read_call_set(rated / name))
        corpus |= {(name, way): each for way, each in ways.items()}
    for names, read in (
        (CODING_SETS, read_coding_set),
        (SERIES_SETS, read_series_set),
        (SESSION_SETS, read_session_set),
    ):
        corpus |= {(name, "columns"): read(rated / name) for name in names}
    return corpus
