"""Rated browser calls, as each way in would have shown them."""

from pathlib import Path

import numpy as np

from qoemon.training.narx.call_traffic import read_calls, rtcp, statistics
from qoemon.training.narx.columns import UNSEEN_SIZE
from qoemon.training.narx.rated import Rated, mean_of
from qoemon.training.narx.replay import replayed_statistics, replayed_traffic
from qoemon.training.narx.table import Table
from qoemon.training.narx.teacher import Paired
from qoemon.training.narx.traffic import call_of_window

MEET, CAGLIARI = "monash-meet", "cagliari-webrtc"
_WEIGHTS = {MEET: {"client": 120.0, "reports": 300.0}, CAGLIARI: {"client": 260.0, "reports": 25.0}}
_WEIGHT_OF_ORDER, _WEIGHT_OF_BAD = 2.0, 4.0
_WEIGHTS_OF_A_WINDOW = {MEET: {"reports": 0.5, "packets": 0.2}, CAGLIARI: {"reports": 0.1}}
_EVERY_NTH_CALL = {MEET: 1, CAGLIARI: 4}
"""Cagliari has twenty calls of each condition, which teach little more than five."""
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
    if name == MEET:
        # A least-squares fit to noisy ratings draws in both ends, and alarms rest on the lower.
        by_evidence = {
            evidence: each._replace(weight=each.weight * np.where(each.low <= 2, _WEIGHT_OF_BAD, 1))
            for evidence, each in by_evidence.items()
        }
    found = by_evidence | {"packets": by_evidence["client"].hiding(UNSEEN_SIZE, 0.4)}
    if name == MEET:
        # Its two raters are harsh. On the shipped scale alone, the fit would blame whatever is
        # common in its calls, and not what sets the bad ones apart.
        for evidence, rated in by_evidence.items():
            scale = np.full(len(rated.low), f"{name} {evidence}")
            weight = _WEIGHT_OF_ORDER * rated.weight
            found[f"{evidence} on its own scale"] = rated._replace(scale=scale, weight=weight)
    return found


def paired(name: str, by_evidence: dict[str, Rated]) -> dict[str, Paired]:
    """The windows by each weaker evidence, beside the browser's."""
    client = by_evidence["client"]
    call, found = call_of_window(client.streams.columns), {}
    for evidence, weight in _WEIGHTS_OF_A_WINDOW[name].items():
        pairs = Paired.of(client.streams, by_evidence[evidence].streams, client.group[call], weight)
        found[evidence] = pairs.select(call[pairs.places[:, 0]] % _EVERY_NTH_CALL[name] == 0)
    return found
