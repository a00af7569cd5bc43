"""Signs of a bad link, each in units of just enough to matter, so that they can be compared."""

from enum import IntEnum
from math import nan

from qoemon.native import TableRow, clip, fmax, known_or
from qoemon.windows import Layout

_STALLED_SECONDS = 0.5
_CONCEALED_RATIO = 0.05
_LOSS_RATIO = 0.02
_UNREPAIRED_RATIO = 0.005
"""Of video, for a receiver that shows a broken picture."""
_JITTER_SECONDS = 0.04
_USUAL_RTT_SECONDS, _LONG_RTT_SECONDS = 0.1, 0.35
_COST = 0.5
_MOST = 10.0
"""A whole window's stall. No other sign counts for more."""
_PASSED_ON = 1.5
"""The same damage reads a little worse one hop later."""


class Column(IntEnum):
    """Those that blame reads."""

    END, CALL, SENDER, RECEIVER, MOS, OUTAGE_SECONDS, NETWORK_LOSS_RATIO, RTT_SECONDS = range(8)
    VIDEO_FROZEN_SECONDS, VIDEO_FREEZES, VIDEO_REPAIRS = range(8, 11)
    VIDEO_PACKETS_LOST, VIDEO_PACKETS_EXPECTED = range(11, 13)
    AUDIO_CONCEALED_RATIO, AUDIO_JITTER_SECONDS = range(13, 15)
    COUNTED_STALLED_SECONDS, COUNTED_LOSS_RATIO, COUNTED_CONCEALED_RATIO = range(15, 18)
    SEEN_STALLED_SECONDS, SEEN_LOSS_RATIO, SEEN_RTT_SECONDS = range(18, 21)
    LEG_STALLED_SECONDS, LEG_MAY_BE_RELAYED = range(21, 23)
    # The causes that nobody chooses, as one may choose a small picture or a codec:
    COSTS_VIDEO_LOSS, COSTS_AUDIO_LOSS, COSTS_DELAY, COSTS_OUTAGE = range(23, 27)
    COSTS_FREEZES, COSTS_LIP_SYNC, COSTS_LATE_AUDIO = range(27, 30)


COLUMNS = Layout(Column)


class Damage:
    """NaN where unknown."""

    stalled: float
    loss: float
    concealed: float
    jitter: float = nan
    broken: float = nan
    round_trip: float
    """Of the leg alone. The others are passed on."""

    def __init__(self, stalled_seconds: float, loss: float, concealed: float, rtt: float) -> None:
        self.stalled, self.loss = stalled_seconds / _STALLED_SECONDS, loss / _LOSS_RATIO
        self.concealed = concealed / _CONCEALED_RATIO
        self.round_trip = (rtt - _USUAL_RTT_SECONDS) / (_LONG_RTT_SECONDS - _USUAL_RTT_SECONDS)

    def worst(self) -> float:
        return self._worst_with(fmax(self.stalled, self.round_trip))

    def worst_passed_on(self) -> float:
        return self._worst_with(self.stalled)

    def worst_but_stalls(self) -> float:
        return self._worst_with(self.round_trip)

    def _worst_with(self, worst: float) -> float:
        worst = fmax(worst, fmax(fmax(self.loss, self.concealed), fmax(self.jitter, self.broken)))
        return clip(worst, 0, _MOST)

    def take_worse(self, other: "Damage") -> None:
        """Of the signs that are passed on."""
        self.stalled, self.loss = fmax(self.stalled, other.stalled), fmax(self.loss, other.loss)
        self.concealed = fmax(self.concealed, other.concealed)
        self.jitter, self.broken = fmax(self.jitter, other.jitter), fmax(self.broken, other.broken)

    def beyond(self, inherited: "Damage") -> float:
        """What is left for the viewer's own link to answer for."""
        worst = fmax(self.round_trip, _left(self.stalled, inherited.stalled))
        worst = fmax(worst, _left(self.loss, inherited.loss))
        worst = fmax(worst, _left(self.concealed, inherited.concealed))
        worst = fmax(worst, _left(self.jitter, inherited.jitter))
        return clip(fmax(worst, _left(self.broken, inherited.broken)), 0, _MOST)


def _left(sign: float, inherited: float) -> float:
    return sign - _PASSED_ON * known_or(inherited, 0)


def felt_damage(window: TableRow) -> Damage:
    """By the best evidence, a browser's included. It may only decide that stream's own blame."""
    damage = Damage(
        _stalled_seconds(window),
        window.get(Column.NETWORK_LOSS_RATIO),
        window.get(Column.AUDIO_CONCEALED_RATIO),
        window.get(Column.RTT_SECONDS),
    )
    damage.jitter = window.get(Column.AUDIO_JITTER_SECONDS) / _JITTER_SECONDS
    if not window.has(Column.VIDEO_REPAIRS):
        expected = fmax(window.get(Column.VIDEO_PACKETS_EXPECTED), 1)
        damage.broken = window.get(Column.VIDEO_PACKETS_LOST) / expected / _UNREPAIRED_RATIO
    return damage


def counted_damage(window: TableRow) -> Damage:
    """What the packets had suffered already when they passed the capture."""
    stalled, loss = (
        window.get(Column.COUNTED_STALLED_SECONDS),
        window.get(Column.COUNTED_LOSS_RATIO),
    )
    return Damage(stalled, loss, window.get(Column.COUNTED_CONCEALED_RATIO), nan)


def seen_damage(window: TableRow) -> Damage:
    """By what the gateway's side saw, whatever a browser says."""
    stalled, loss = window.get(Column.SEEN_STALLED_SECONDS), window.get(Column.SEEN_LOSS_RATIO)
    return Damage(stalled, loss, nan, window.get(Column.SEEN_RTT_SECONDS))


def on_own_leg(window: TableRow) -> float:
    """Stalls that cannot have been passed on from another leg."""
    return clip(window.get(Column.LEG_STALLED_SECONDS) / _STALLED_SECONDS, 0, _MOST)


def plainly_hurt(window: TableRow) -> bool:
    """In a way that nobody chooses."""
    cost = 0.0
    for column in range(Column.COSTS_VIDEO_LOSS, Column.COSTS_LATE_AUDIO + 1):
        cost += known_or(window.get(column), 0)
    concealed: bool = window.get(Column.AUDIO_CONCEALED_RATIO) >= _CONCEALED_RATIO
    return _stalled_seconds(window) >= _STALLED_SECONDS or concealed or cost >= _COST


def _stalled_seconds(window: TableRow) -> float:
    return fmax(window.get(Column.VIDEO_FROZEN_SECONDS), window.get(Column.OUTAGE_SECONDS))
