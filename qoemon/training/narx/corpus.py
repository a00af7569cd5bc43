"""All that the shipped model is fitted to: rated sets, and calls seen by two ways in."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qoemon.training.narx.call_sets import CAGLIARI, MEET, for_training, paired, read_call_set
from qoemon.training.narx.inrs import Inrs
from qoemon.training.narx.rated import Rated
from qoemon.training.narx.rated_clips import training_replays
from qoemon.training.narx.teacher import Paired, recorded_pairs
from qoemon.training.narx.video_sets import (
    CODING_SETS,
    SERIES_SETS,
    SESSION_SETS,
    read_coding_set,
    read_series_set,
    read_session_set,
)

INRS = "inrs"
_RECORDINGS = (("janus", "calls"), ("janus", "rooms"), ("mediasoup", "mediasoup"))
"""Gateways, and the folders beside the rated sets that may hold calls through them."""

Key = tuple[str, str]
"""A set, and the evidence by which it is seen. Sets of streamed video have only `columns`."""


class Corpus(NamedTuple):
    rated: dict[Key, Rated]
    paired: dict[Key, Paired]
    """Recordings go by their gateway's name."""


def rated_folder(data: Path) -> Path | None:
    """The folder of rated sets, if this is it or holds it. INRS lies beside that folder."""
    return next((path for path in (data / "rated", data) if (path / MEET).is_dir()), None)


def read_corpus(
    rated: Path, inrs: Inrs, recordings: Sequence[tuple[str, Path]], rng: np.random.Generator
) -> Corpus:
    """`recordings` are further folders, each with the name of its gateway."""
    sets = {(INRS, evidence): each for evidence, each in training_replays(inrs, rng).items()}
    pairs: dict[Key, Paired] = {}
    for name in (MEET, CAGLIARI):
        ways = for_training(name, read_call_set(rated / name))
        sets |= {(name, way): each for way, each in ways.items()}
        pairs |= {(name, way): each for way, each in paired(name, ways).items()}
    for names, read in (
        (CODING_SETS, read_coding_set),
        (SERIES_SETS, read_series_set),
        (SESSION_SETS, read_session_set),
    ):
        sets |= {(name, "columns"): read(rated / name) for name in names}
    folders = [*((name, rated.resolve().parent / each) for name, each in _RECORDINGS), *recordings]
    for gateway in dict(folders):
        found = recorded_pairs((each for name, each in folders if name == gateway), lambda _: None)
        for way, each in found.items():
            pairs[gateway, way] = each._replace(group=np.full(len(each.group), gateway))
    return Corpus(sets, pairs)
