"""Checks the rules against browsers, where their statistics and another way in cover one stream."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from qoemon.experience.findings import SHOWN, damaged_seconds
from qoemon.inference.spans import CONCEALMENT, FREEZE, PAUSE, Span
from qoemon.ledger.closing import BY_BROWSER
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.native import TableRow
from qoemon.windows import WINDOW_SECONDS, Windows

AGREED, CONTRADICTED, MISSED = "agreed", "contradicted", "missed"
NO_RULE = "none"
"""In the place of a rule, for a window in which none found a freeze or an outage."""
_LEAST_SECONDS = 0.5
"""Less is not checked, since it costs a score little."""
_CONFIRMING_SHARE = 1 / 3
"""Of what one side found, the other must show this much, in that window or the one before."""


class Audit:
    _results: Counter[tuple[str, str]]
    _before: dict[int, tuple[float, dict[int, float], float]]
    """By row: the last window's end, the browser's seconds by role, and the rules' stall."""

    def __init__(self, results: Counter[tuple[str, str]]) -> None:
        """`results` counts windows, by rule and result."""
        self._results, self._before = results, {}

    def add(self, windows: Windows, spans: dict[Any, list[Span]]) -> None:
        """`spans` are by role, way in and place."""
        if "client" not in windows["evidence"].tolist():
            return
        seen = ~np.isnan(windows["seen.loss_ratio"]) | (windows["seen.stalled_seconds"] > 0)
        covered = seen & (windows["evidence"] == "client") & (windows["direction"] == "downlink")
        if not covered.any():
            return
        found = defaultdict[int, defaultdict[tuple[int, str, int], float]](
            lambda: defaultdict(float)
        )
        for (role, way, place), own in spans.items():
            for span in own if way != BY_BROWSER and covered[place] else ():
                found[place][role, span.rule.name, span.kind] += span.seconds
        window = TableRow(SHOWN.read(windows.columns))
        for place in np.flatnonzero(covered).tolist():
            window.at = place
            shown = {
                VIDEO: damaged_seconds(window, FREEZE),
                AUDIO: damaged_seconds(window, CONCEALMENT),
            }
            self._compare(
                windows["row"].item(place), windows["end"].item(place), found[place], shown
            )

    def _compare(
        self,
        row: int,
        end: float,
        found: Mapping[tuple[int, str, int], float],
        shown: dict[int, float],
    ) -> None:
        last_end, shown_before, stalled_before = self._before.get(row, (0, {}, 0))
        if end - last_end > WINDOW_SECONDS:
            shown_before, stalled_before = {}, 0
        agrees: dict[str, bool] = {}
        for (role, rule, kind), seconds in found.items():
            if kind != PAUSE and seconds >= _LEAST_SECONDS and shown[role] >= 0:
                enough = shown[role] + shown_before.get(role, 0) >= _CONFIRMING_SHARE * seconds
                agrees[rule] = agrees.get(rule, False) or enough
        self._results.update((rule, AGREED if it else CONTRADICTED) for rule, it in agrees.items())
        stalled = sum(
            seconds
            for (role, _, kind), seconds in found.items()
            if role == VIDEO and kind not in (PAUSE, CONCEALMENT)
        )
        if shown[VIDEO] >= 2 * _LEAST_SECONDS:
            if stalled + stalled_before < _CONFIRMING_SHARE * shown[VIDEO]:
                self._results[NO_RULE, MISSED] += 1
        elif stalled < _LEAST_SECONDS and shown[VIDEO] >= 0:
            self._results[NO_RULE, AGREED] += 1
        self._before[row] = end, {role: it for role, it in shown.items() if it >= 0}, stalled
