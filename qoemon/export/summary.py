"""Each stream of a capture in one line, for people."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.export.by_row import ByRow
from qoemon.export.fields import column, poor
from qoemon.people import Identity
from qoemon.scoring.causes import NO_IMPAIRMENT
from qoemon.scoring.grades import GOOD_FROM, UNSCORED
from qoemon.text import table
from qoemon.windows import KINDS, WINDOW_SECONDS, Windows
from qoemon.wire.columns import Floats

_LEAST_MEAN_COST = 0.1
_MEANS = ("mos", "frame_mos", *(f"{kind}.bitrate" for kind in KINDS))
_WORDS = ("direction", *(f"{kind}.codec" for kind in KINDS))


class Summary:
    def __init__(self) -> None:
        self._slots: dict[str, int] = {}
        self._sums, self._last = ByRow(), ByRow()
        self._last.add("lowest", np.float64, np.nan)
        for name in ("stream", *_WORDS):
            self._last.add(name, object, None)

    def __len__(self) -> int:
        return len(self._slots)

    def add(self, windows: Windows) -> None:
        slots, last = self._slots, self._last
        rows = np.array([slots.setdefault(s.id, len(slots)) for s in windows.streams], np.int64)
        self._sums.reach(rows)
        last.reach(rows)
        last["stream"][rows] = np.fromiter(windows.streams, object, len(rows))
        last["lowest"][rows] = np.fmin(last["lowest"][rows], column(windows, "mos"))
        for name in _WORDS:
            known = (words := column(windows, name, "word")).astype(bool)
            last[name][rows[known]] = words[known]
        for name, amounts in _amounts(windows).items():
            if name not in self._sums:
                self._sums.add(name, np.float64, 0.0)
            self._sums[name][rows] += amounts

    def text(self) -> str:
        """The stream that was poor for longest is first."""
        sums, mos, picture = self._sums, self._mean("mos"), self._mean("frame_mos")
        estimated, alone = sums["estimated"] > 0, (mos > 0) & (sums["narx"] == 0)
        marks = zip(_texts(mos, "{:.2f}"), estimated.tolist(), alone.tolist(), strict=True)
        columns = {
            "stream": list(self._slots),
            "seconds": _texts(sums["windows"] * WINDOW_SECONDS, "{:.0f}"),
            "MOS": [score + "~" * guessed + " E" * by_e for score, guessed, by_e in marks],
            "lowest": _texts(self._last["lowest"], "{:.2f}"),
            "picture": _texts(picture, "{:.2f}"),
            "poor": _texts(_above_zero(sums["poor"]) * WINDOW_SECONDS, "{:.0f} s"),
            "reason": self._reasons(),
            "blame": self._most("blame.", 0, "-").tolist(),
            **{kind: self._tracks(kind) for kind in KINDS},
            "path": self._paths(),
        }
        rows = list(zip(*columns.values(), strict=True))
        lower = np.fmin(np.fmin(mos, picture), UNSCORED)
        order = np.lexsort((np.array(columns["stream"]), lower, -sums["poor"])).tolist()
        lines = [table([tuple(columns), *(rows[place] for place in order)])]
        if estimated.any():
            lines.append("~ an estimate: loss at the receiver was inferred, not counted")
        if alone.any():
            lines.append("E audio alone, scored by the E-model")
        return "\n".join(lines)

    def _mean(self, name: str) -> Floats:
        mean: Floats = self._sums[name] / _above_zero(self._sums[f"{name}.count"])
        return mean

    def _most(self, group: str, above: Floats | float, otherwise: str) -> NDArray[Any]:
        names = [name for name in self._sums if name.startswith(group)]
        words = np.array([otherwise, *(name.removeprefix(group) for name in names)], object)
        sums = [np.broadcast_to(above, len(self)), *(self._sums[name] for name in names)]
        most: NDArray[Any] = words[np.argmax(sums, axis=0)]
        return most

    def _reasons(self) -> list[str]:
        """What cost each stream most over its whole life, or why it never had a score."""
        scored = self._sums["mos.count"]
        # One slow start does not stand for a good call.
        least = np.where(self._last["lowest"] >= GOOD_FROM, _LEAST_MEAN_COST * scored, 0)
        causes = self._most("cost.", least, NO_IMPAIRMENT)
        return list(np.where(scored > 0, causes, self._most("problem.", 0, "-")))

    def _tracks(self, kind: str) -> list[str]:
        speeds = _texts(_above_zero(self._mean(f"{kind}.bitrate")) / 1000, "{:.0f} kb/s", "")
        lost = self._sums[f"{kind}.lost"] / _above_zero(self._sums[f"{kind}.expected"])
        parts = zip(
            self._last[f"{kind}.codec"], speeds, _texts(lost, "{:.1%} lost", ""), strict=True
        )
        return [
            " ".join(filter(None, known)) or ("?" if present else "-")
            for known, present in zip(parts, self._sums[f"{kind}.present"].tolist(), strict=True)
        ]

    def _paths(self) -> list[str]:
        ways = ("" if way == "unknown" else f" ({way})" for way in self._last["direction"])
        return [
            f"{_path(stream.identity)}{way}"
            for stream, way in zip(self._last["stream"], ways, strict=True)
        ]


def _path(who: Identity) -> str:
    addresses = f"{who.sender} > {who.receiver}" if who.sender else None
    return ", ".join(filter(None, (who.name, addresses))) or who.cname or "?"


def _above_zero(values: Floats) -> Floats:
    return np.where(values > 0, values, np.nan)


def _texts(values: Floats, form: str, unknown: str = "-") -> list[str]:
    return [unknown if math.isnan(value) else form.format(value) for value in values.tolist()]


def _amounts(windows: Windows) -> dict[str, np.ndarray]:
    """What each window adds to its stream's sums."""
    scored = ~np.isnan(column(windows, "mos"))
    amounts = defaultdict(lambda: np.zeros(len(windows)), windows=np.ones(len(windows)))
    amounts["poor"] += poor(windows)
    amounts["estimated"] += column(windows, "estimated", "flag") & scored
    amounts["narx"] += column(windows, "model", "word") == "narx"
    for name in _MEANS:
        known = ~np.isnan(values := column(windows, name))
        amounts[name] += np.where(known, values, 0)
        amounts[f"{name}.count"] += known
    for kind in KINDS:
        lost = column(windows, f"{kind}.packets_lost")
        expected = column(windows, f"{kind}.packets_expected")
        counted = ~np.isnan(lost + expected)
        amounts[f"{kind}.present"] += column(windows, f"{kind}.present", "flag")
        amounts[f"{kind}.lost"] += np.where(counted, lost, 0)
        amounts[f"{kind}.expected"] += np.where(counted, expected, 0)
    reasons, blames = column(windows, "cause", "word"), column(windows, "blame", "word")
    for reason in dict.fromkeys(reasons.tolist()):
        cost, named = column(windows, f"costs.{reason}"), reasons == reason
        amounts[f"cost.{reason}"] += np.where(named & (cost > 0), cost, 0)
        amounts[f"problem.{reason}"] += named & ~scored
    for blame in filter(None, dict.fromkeys(blames.tolist())):
        amounts[f"blame.{blame}"] += blames == blame
    return amounts
