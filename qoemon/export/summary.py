"""Each stream of a capture in one line, for people."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from qoemon.export.by_row import ByRow
from qoemon.export.fields import column, poor
from qoemon.people import Stream
from qoemon.scoring.causes import NO_IMPAIRMENT
from qoemon.scoring.grades import GOOD_FROM, lowest
from qoemon.text import figure, table
from qoemon.windows import KINDS, WINDOW_SECONDS, Windows

_LEAST_MEAN_COST = 0.1
_MEANS = ("mos", "frame_mos", *(f"{kind}.bitrate" for kind in KINDS))
_WORDS = ("source", "direction", "picture_status", *(f"{kind}.codec" for kind in KINDS))


class TrackSummary(NamedTuple):
    codec: str | None
    bitrate: float | None
    packets_expected: int
    packets_lost: int

    def __str__(self) -> str:
        speed = f"{self.bitrate / 1000:.0f} kb/s" if self.bitrate else None
        expected = self.packets_expected
        lost = f"{self.packets_lost / expected:.1%} lost" if expected else None
        return " ".join(filter(None, (self.codec, speed, lost))) or "?"


class StreamSummary(NamedTuple):
    stream: Stream
    source: str
    direction: str
    picture_status: str | None
    seconds: int
    poor_seconds: int
    mos: float | None
    frame_mos: float | None
    lowest_mos: float | None
    estimated: bool
    by_narx: bool
    reason: str
    """What cost the stream most over its whole life, or why it never had a score."""
    blame: str | None
    tracks: dict[str, TrackSummary]

    @property
    def rank(self) -> tuple[int, float, str]:
        """Sorts the worst first."""
        return -self.poor_seconds, lowest(self.mos, self.frame_mos), self.stream.id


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

    def ranked(self) -> list[StreamSummary]:
        sums = {name: array.tolist() for name, array in self._sums.items()}
        each = (
            self._summary(slot, Counter({name: of[slot] for name, of in sums.items()}))
            for slot in self._slots.values()
        )
        return sorted(each, key=lambda summary: summary.rank)

    def _summary(self, slot: int, sums: Counter[str]) -> StreamSummary:
        last = {name: array[slot] for name, array in self._last.items()}
        means = {n: sums[n] / count if (count := sums[f"{n}.count"]) else None for n in _MEANS}

        # One slow start does not stand for a good call.
        least_cost = _LEAST_MEAN_COST * sums["mos.count"] if last["lowest"] >= GOOD_FROM else 0

        def most(group: str, above: float = 0) -> str | None:
            names = (name for name in sums if name.startswith(group) and sums[name] > above)
            return max(names, key=sums.__getitem__, default="").removeprefix(group) or None

        tracks = {
            kind: TrackSummary(
                last[f"{kind}.codec"],
                means[f"{kind}.bitrate"],
                round(sums[f"{kind}.expected"]),
                round(sums[f"{kind}.lost"]),
            )
            for kind in KINDS
            if sums[f"{kind}.present"]
        }
        return StreamSummary(
            last["stream"],
            last["source"],
            last["direction"],
            last["picture_status"],
            round(sums["windows"]) * WINDOW_SECONDS,
            round(sums["poor"]) * WINDOW_SECONDS,
            means["mos"],
            means["frame_mos"],
            float(last["lowest"]) if means["mos"] else None,
            bool(sums["estimated"]),
            bool(sums["narx"]),
            (most("cost.", least_cost) if means["mos"] else most("problem.")) or NO_IMPAIRMENT,
            most("blame."),
            tracks,
        )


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


def summary_table(summary: Summary) -> str:
    head = ("stream", "seconds", "MOS", "lowest", "picture", "poor", "reason", "blame", *KINDS)
    ranked = summary.ranked()
    lines = [table([(*head, "path"), *map(_row, ranked)])]
    if any(each.estimated for each in ranked):
        lines.append("~ an estimate: loss at the receiver was inferred, not counted")
    if any(each.mos and not each.by_narx for each in ranked):
        lines.append("E audio alone, scored by the E-model")
    return "\n".join(lines)


def _row(summary: StreamSummary) -> tuple[str, ...]:
    identity = summary.stream.identity
    marks = "~" * summary.estimated + " E" * (summary.mos is not None and not summary.by_narx)
    direction = "" if summary.direction == "unknown" else f" ({summary.direction})"
    return (
        summary.stream.id,
        str(summary.seconds),
        figure(summary.mos) + marks,
        figure(summary.lowest_mos),
        figure(summary.frame_mos),
        f"{summary.poor_seconds} s" if summary.poor_seconds else "-",
        summary.reason,
        summary.blame or "-",
        *(str(summary.tracks.get(kind, "-")) for kind in KINDS),
        f"{identity.sender or '?'} > {identity.receiver or '?'}{direction}",
    )
