"""Each stream of a capture in one line, for people."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from qoemon.scoring.grades import lowest
from qoemon.scoring.score import NO_IMPAIRMENT, Score
from qoemon.text import figure, table
from qoemon.tracking.windows import WINDOW_SECONDS, TrackWindow


@dataclass(slots=True)
class _Mean:
    total: float = 0.0
    count: int = 0

    def add(self, value: float | None) -> None:
        if value is not None:
            self.total += value
            self.count += 1

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


@dataclass(slots=True)
class TrackSummary:
    codec: str | None = None
    expected: int = 0
    lost: int = 0
    bitrate: _Mean = field(default_factory=_Mean)

    def add(self, track: TrackWindow) -> None:
        self.codec = track.codec or self.codec
        self.bitrate.add(track.bitrate)
        if track.packets_lost is not None:
            self.expected += track.packets_expected or 0
            self.lost += track.packets_lost

    def __str__(self) -> str:
        speed = f"{self.bitrate.value / 1000:.0f} kb/s" if self.bitrate.value else None
        lost = f"{self.lost / self.expected:.1%} lost" if self.expected else None
        return " ".join(filter(None, (self.codec, speed, lost))) or "?"


@dataclass(slots=True)
class StreamSummary:
    last: Score
    windows: int = 0
    mos: _Mean = field(default_factory=_Mean)
    frame_mos: _Mean = field(default_factory=_Mean)
    lowest_mos: float | None = None
    estimated: bool = False
    by_narx: bool = False
    tracks: defaultdict[str, TrackSummary] = field(
        default_factory=lambda: defaultdict(TrackSummary)
    )
    _costs: Counter[str] = field(default_factory=Counter)
    _problems: Counter[str] = field(default_factory=Counter)

    def add(self, score: Score) -> None:
        self.last = score
        self.windows += 1
        self.mos.add(score.mos)
        self.frame_mos.add(score.frame_mos)
        for kind, track in (("video", score.window.video), ("audio", score.window.audio)):
            if track is not None:
                self.tracks[kind].add(track)
        if score.mos is None:
            self._problems[score.reason] += 1
            return
        self.lowest_mos = min(score.mos, self.lowest_mos or score.mos)
        self.estimated |= score.window.estimated
        self.by_narx |= score.model == "narx"
        if score.costs and score.reason in score.costs:
            self._costs[score.reason] += round(100 * score.costs[score.reason])

    @property
    def means(self) -> tuple[float | None, float | None]:
        return self.mos.value, self.frame_mos.value

    @property
    def rank(self) -> tuple[float, str]:
        """Sorts the worst first."""
        return lowest(*self.means), self.last.window.stream

    @property
    def reason(self) -> str:
        """What cost the stream most over its whole life, or why it never had a score."""
        reasons = self._costs if self.mos.count else self._problems
        return reasons.most_common(1)[0][0] if reasons else NO_IMPAIRMENT


def summary_table(summaries: Iterable[StreamSummary]) -> str:
    head = ("stream", "seconds", "MOS", "lowest", "picture", "reason", "video", "audio", "path")
    ranked = sorted(summaries, key=lambda summary: summary.rank)
    lines = [table([head, *map(_row, ranked)])]
    if any(each.estimated for each in ranked):
        lines.append("~ an estimate: loss at the receiver was inferred, not counted")
    if any(each.mos.count and not each.by_narx for each in ranked):
        lines.append("E audio alone, scored by the E-model")
    return "\n".join(lines)


def _row(summary: StreamSummary) -> tuple[str, ...]:
    window, mos = summary.last.window, summary.mos.value
    marks = "~" * summary.estimated + " E" * (mos is not None and not summary.by_narx)
    direction = "" if window.direction == "unknown" else f" ({window.direction})"
    return (
        window.stream,
        str(summary.windows * WINDOW_SECONDS),
        figure(mos) + marks,
        figure(summary.lowest_mos),
        figure(summary.frame_mos.value),
        summary.reason,
        *(str(summary.tracks.get(kind, "-")) for kind in ("video", "audio")),
        f"{window.identity.sender} > {window.identity.receiver}{direction}",
    )
