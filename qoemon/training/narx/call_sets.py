"""Rated browser calls, as each way in would have shown them."""

from pathlib import Path

import numpy as np

from qoemon.training.narx.call_traffic import read_calls, rtcp, statistics
from qoemon.training.narx.columns import UNSEEN_SIZE
from qoemon.training.narx.rated import Rated, mean_of
from qoemon.training.narx.replay import replayed_statistics, replayed_traffic
from qoemon.training.narx.table import Table
from qoemon.training.narx.traffic import call_of_window

MEET, CAGLIARI = "monash-meet", "cagliari-webrtc"
_WEIGHTS = {MEET: {"client": 120.0, "reports": 200.0}, CAGLIARI: {"client": 120.0, "reports": 25.0}}
_WEIGHT_OF_ORDER = 2.0
_GROUPS = {MEET: "town", CAGLIARI: "condition"}


def read_call_set(folder: Path) -> dict[str, Rated]:
    """By evidence, a rating for each call."""
    calls = Table(folder / "calls.csv", "item", "rating", "codec", _GROUPS[folder.name])
    seconds, codecs = read_calls(folder / "seconds.csv", calls), calls.words("codec")
    mos, groups = calls.numbers("rating"), calls.words(_GROUPS[folder.name])
    samples = (each for n, call in seconds.items() for each in statistics(n, call, codecs[n]))
    found = {}
    for evidence, streams in (
        ("client", replayed_statistics(samples)),
        ("reports", replayed_traffic(rtcp(seconds))),
    ):
        mix = mean_of(call_of_window(streams.columns), len(mos))
        found[evidence] = Rated.of(streams, mix, mos, _WEIGHTS[folder.name][evidence], groups)
    return found


def for_training(name: str, by_evidence: dict[str, Rated]) -> dict[str, Rated]:
    """These calls fix the shipped scale, with INRS. `packets` is `client`, less what SRTP hides."""
    found = by_evidence | {"packets": by_evidence["client"].hiding(UNSEEN_SIZE, 0.4)}
    if name == MEET:
        # Its two raters are harsh. On the shipped scale alone, the fit would blame whatever is
        # common in its calls, and not what sets the bad ones apart.
        for evidence, rated in by_evidence.items():
            scale = np.full(len(rated.low), f"{name} {evidence}")
            weight = _WEIGHT_OF_ORDER * rated.weight
            found[f"{evidence} on its own scale"] = rated._replace(scale=scale, weight=weight)
    return found
