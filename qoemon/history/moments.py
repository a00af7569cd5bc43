"""What a call's summary takes from each window."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from qoemon import findings
from qoemon.export.fields import column, delivered
from qoemon.findings import RULES, Rule
from qoemon.scoring import causes
from qoemon.scoring.grades import POOR_BELOW
from qoemon.windows import KINDS, WINDOW_SECONDS, Windows
from qoemon.wire.columns import Floats

LEVELS_A_POINT, NO_LEVEL = 50, 255
POOR_LEVEL = int(POOR_BELOW * LEVELS_A_POINT)
DAMAGED_PICTURE = "damaged picture"
LONG_RTT_SECONDS = 0.5
"""With two legs and a jitter buffer, this is past G.114's limit of 400 ms one way."""
BASES = ("inferred", "reported", "counted")
"""The surest is last."""

_NOT_POOR = bytes(range(POOR_LEVEL, 256))
_HARM = {
    "outage_seconds": 0.1,
    "video.frozen_seconds": 0.2,
    "audio.loss_ratio": 0.02,
    "audio.concealed_ratio": 0.02,
    "rtt_seconds": LONG_RTT_SECONDS,
}
"""The least of each sign that a person notices."""
_STRAIN = {"network_loss_ratio": 0.015, "audio.jitter_seconds": 0.003, "rtt_seconds": 0.3}
"""The least of each sign that shows a link in trouble, though the receiver may hide it."""
_REMEMBERED = {causes.RECOVERY, causes.OUTAGE, causes.FREEZES, causes.VIDEO_LOSS}
_REMEMBERED |= {causes.AUDIO_LOSS, causes.LATE_AUDIO}
_OF_THE_ENCODER = (causes.LOW_BITRATE, causes.LOW_FRAME_RATE, causes.LOW_RESOLUTION)
_OF_SOUND = (findings.BROWSER_CONCEALMENT, findings.REPORTED_LOSS, findings.AUDIO_BESIDE_LOSS)
_OF_PAUSES = (findings.MUTED, findings.PACKETS_PAUSED)
_COSTS = {f"costs.{cause}": cause for cause in causes.CAUSES if cause != causes.RECOVERY}
_LEAST_COST, _LEAST_VIDEO_LOSS, _STARVED_COST = 0.05, 0.005, 0.3
COLUMNS_READ = (
    *("mos", "frame_mos", "picture_loss", "reason", "cause", "blame", "blame_detail", "rules"),
    *(f"{kind}.packets_{what}" for kind in KINDS for what in ("expected", "lost")),
    *("direction", "evidence", "estimated", "video.present", "video.height", "video.bitrate"),
    *_HARM,
    *_STRAIN,
    *_COSTS,
)


class ScoreSeries(Struct, array_like=True, gc=False):
    """The lowest score in each window: one row of the timeline."""

    first: int = 0
    levels: bytearray = field(default_factory=bytearray)

    def put(self, slot: int, level: int) -> None:
        levels, place = self.levels, slot - self.first
        if place == len(levels) and place:
            levels.append(level)
        elif 0 <= place < len(levels):
            if level < levels[place]:
                levels[place] = level
        elif place < 0 or not levels:
            levels[:0] = bytes([level]) + b"\xff" * (-place - 1 if levels else 0)
            self.first = slot
        else:
            levels += b"\xff" * (place - len(levels))
            levels.append(level)

    def spread(self, first: int, count: int) -> NDArray[np.uint8]:
        """Its levels within a longer run of windows."""
        levels = np.full(count, NO_LEVEL, np.uint8)
        if self.levels:
            levels[self.first - first :][: len(self.levels)] = np.frombuffer(self.levels, np.uint8)
        return levels

    def lowest_with(self, other: "ScoreSeries") -> "ScoreSeries":
        if not (self.levels and other.levels):
            return self if self.levels else other
        first = min(self.first, other.first)
        count = max(series.first + len(series.levels) for series in (self, other)) - first
        levels = np.minimum(self.spread(first, count), other.spread(first, count))
        return ScoreSeries(first, bytearray(levels.tobytes()))

    @property
    def start(self) -> float:
        return float(self.first * WINDOW_SECONDS)

    @property
    def end(self) -> float:
        return self.start + len(self.levels) * WINDOW_SECONDS

    @property
    def poor_seconds(self) -> int:
        return len(self.levels.translate(None, _NOT_POOR)) * WINDOW_SECONDS


class Trouble(NamedTuple):
    """More of a window that is poor, blamed or harmed."""

    blame: str | None
    detail: str | None
    harmed: bool
    """Something happened in this window, such as loss or a freeze."""
    recovering: bool
    """Its main cause is damage that is over."""
    frozen: float
    outage: float
    concealed: float
    """In seconds, as are the two above."""
    rtt: float
    bitrate: float
    costs: dict[str, float]
    rules: list[Rule]
    """Those that found the damage, the longest first."""
    basis: str

    def seconds_by_rule(self) -> dict[str, float]:
        """History does not keep these, so a stall is put down to the rule that found most of it."""
        found = {rule.name: self.concealed for rule in self.rules if rule in _OF_SOUND}
        stalled = self.outage if 2 * self.outage >= self.frozen else self.frozen
        for rule in [each for each in self.rules if each not in _OF_SOUND][:1]:
            found[rule.name] = stalled or self.concealed
        return found

    @property
    def delayed(self) -> bool:
        return self.rtt >= LONG_RTT_SECONDS


class Moment(NamedTuple):
    stream: str
    slot: int
    """The window's number since 1970."""
    mos: float
    level: int
    cause: str
    height: float
    strain: float
    """From 1, the stream's path shows loss, jitter or delay."""
    stalls_hidden: bool
    """It has video, and a freeze would not show."""
    trouble: Trouble | None


def moments(windows: Windows) -> Iterator[Moment]:
    mos, lower = column(windows, "mos"), delivered(windows)
    levels = np.where(np.isnan(lower), NO_LEVEL, lower * LEVELS_A_POINT + 1e-6).astype(np.int64)
    by_picture = (lower < POOR_BELOW) & (lower != mos)
    named = np.where(by_picture, DAMAGED_PICTURE, column(windows, "cause", "word"))
    # A receiver that freezes on loss shows no broken picture, and the loss then costs nothing.
    broken = column(windows, f"costs.{causes.VIDEO_LOSS}") >= _LEAST_COST
    broken &= column(windows, "video.loss_ratio") >= _LEAST_VIDEO_LOSS
    harm = np.fmax(_strongest(windows, _HARM), broken)
    blamed = column(windows, "blame", "word").astype(bool)
    places = np.flatnonzero((levels < POOR_LEVEL) | ((blamed | (harm >= 1)) & (levels < NO_LEVEL)))
    troubles: list[Trouble | None] = [None] * len(windows)
    if len(places):
        found = _troubles(windows.select(places), named[places], harm[places] >= 1)
        for place, trouble in zip(places.tolist(), found, strict=True):
            troubles[place] = trouble
    filmed = column(windows, "video.present", "flag") & (column(windows, "video.bitrate") > 0)
    columns = (
        (windows["end"] // WINDOW_SECONDS).astype(np.int64) - 1,
        mos,
        levels,
        named,
        column(windows, "video.height"),
        np.fmax(harm, _strongest(windows, _STRAIN)),
        filmed & np.isnan(column(windows, "video.frozen_seconds")),
    )
    ids = (stream.id for stream in windows.streams)
    return zip(ids, *(each.tolist() for each in columns), troubles, strict=True)  # type: ignore[return-value]


def _strongest(windows: Windows, signs: dict[str, float]) -> Floats:
    shares = [column(windows, name) / least for name, least in signs.items()]
    strongest: Floats = np.nan_to_num(np.fmax.reduce(shares))
    return strongest


def _troubles(windows: Windows, named: NDArray[Any], harmed: NDArray[Any]) -> Iterator[Trouble]:
    def numbers(name: str, factor: float = 1) -> list[float]:
        values: list[float] = (np.nan_to_num(column(windows, name)) * factor).tolist()
        return values

    def words(name: str) -> list[Any]:
        return list(column(windows, name, "word").tolist())

    frozen = numbers("video.frozen_seconds")
    costs = _costs(windows, named)
    # What a viewer lost cannot be counted in the packets that leave the gateway.
    counted = column(windows, "direction", "word") != "downlink"
    counted &= column(windows, "evidence", "word") == "packets"
    bases = np.where(column(windows, "estimated", "flag"), 0, 1 + counted).tolist()
    known = ((RULES[name] for name in each or () if name in RULES) for each in words("rules"))
    rules = [[rule for rule in each if rule not in _OF_PAUSES] for each in known]
    return map(
        Trouble,
        words("blame"),
        words("blame_detail"),
        (harmed | (named == DAMAGED_PICTURE)).tolist(),
        [cause in _REMEMBERED for cause in named.tolist()],
        frozen,
        numbers("outage_seconds"),
        numbers("audio.concealed_ratio", WINDOW_SECONDS),
        numbers("rtt_seconds"),
        numbers("video.bitrate"),
        costs,
        rules,
        [own[0].basis if own else BASES[basis] for own, basis in zip(rules, bases, strict=True)],
    )


def _costs(windows: Windows, named: NDArray[Any]) -> list[dict[str, float]]:
    found: list[dict[str, float]] = [{} for _ in named]
    # A picture that stands still has few frames and bits, which is no second cause.
    moving = ~(column(windows, "video.frozen_seconds") >= 1)
    for name, cause in _COSTS.items():
        costs = column(windows, name)
        places = np.flatnonzero((costs >= _LEAST_COST) & (moving | (cause not in _OF_THE_ENCODER)))
        for place, cost in zip(places.tolist(), costs[places].tolist(), strict=True):
            found[place][cause] = cost
    for place in np.flatnonzero(named == DAMAGED_PICTURE).tolist():
        found[place][DAMAGED_PICTURE] = 1.0
    return found


def starved(trouble: Trouble) -> bool:
    """Whether the encoder has been cut back."""
    return sum(trouble.costs.get(cause, 0) for cause in _OF_THE_ENCODER) >= _STARVED_COST
