"""Decides whether a window was hurt, and names the side."""

from math import inf, isnan, nan

from qoemon.blame.damage import COLUMNS, Column, plainly_hurt
from qoemon.blame.sides import Path, Sides, paths_of, uplink_damage
from qoemon.blame.words import BLAME_OF_FAULT, DETAIL_OF_FAULT, Fault
from qoemon.native import Int32, TableRow
from qoemon.scoring.grades import GOOD_FROM
from qoemon.windows import WINDOW_SECONDS, Windows, recalled, words

_FALL = 0.5
"""Below a stream's usual score."""
_LINGER_SECONDS = 60
"""After congestion, a sender takes about this long to dare its old bit rate."""
_WEIGHT_OF_A_WINDOW = 0.25
_STARK = 2.0


class _Verdict:
    """Of one stream."""

    fault: Int32
    """What the present window alone points to."""
    hurt: bool
    fallen: bool
    slowed: bool
    """One of its viewers has a bad link."""
    inherited: float
    """Its upstream's damage in the last window."""
    _usual_mos: float = nan
    """Of its windows that nothing hurt."""
    _standing: Int32
    """The fault of the last window."""
    _found_at: float = -inf
    """When that last had evidence."""

    def begin(self, window: TableRow, path: Path, sides: Sides) -> None:
        usual = self._usual_mos
        self.fallen = window.get(Column.MOS) < (GOOD_FROM if isnan(usual) else usual - _FALL)
        # Few bits and a small picture are a choice, unless they came with trouble on the path.
        self.hurt = plainly_hurt(window) or (self.fallen and path.damage() >= 1)
        self.fault = sides.fault(path) if self.hurt else Fault.NONE
        self.inherited, self.slowed = path.passed_on, False

    def _fell_from_usual(self) -> bool:
        return self.fallen and not isnan(self._usual_mos)

    def take_senders_word(self, window: TableRow, limitation: str) -> None:
        """A browser may own up to a fall that was measured without it, and has no other cause."""
        on_uplink: bool = self.fault == Fault.UPLINK
        if limitation == "cpu":
            if on_uplink or self._fell_from_usual() or window.get(Column.MOS) < GOOD_FROM:
                self.fault = Fault.CPU
        # Browsers also say "bandwidth" while they ramp up, and under a room's cap. And an SFU may
        # pass a slow viewer's estimate of the bandwidth on to the sender.
        elif on_uplink or (self._fell_from_usual() and not self.slowed):
            self.fault = Fault.BANDWIDTH

    def follow(self, above: int) -> None:
        """A viewer takes on its sender's fault, where it has no better explanation."""
        shows: bool = self._fell_from_usual() or self.fault != Fault.NONE
        unexplained: bool = self.fault == Fault.UPLINK or (_is_undecided(self.fault) and shows)
        if unexplained and Fault.UPLINK <= above <= Fault.BANDWIDTH:
            self.fault = above

    def conclude(self, window: TableRow, path: Path) -> int:
        mos, usual = window.get(Column.MOS), self._usual_mos
        lingers: bool = (self.hurt or self.fallen) and self._stands(window, path)
        if not lingers:
            self._standing, self._found_at = self.fault, window.get(Column.END)
        over: bool = mos >= GOOD_FROM and not (path.damage() >= 1 or _is_owned_up(self._standing))
        if over:
            self._standing = Fault.NONE
        if self._standing == Fault.NONE and not (isnan(mos) or (lingers and over)):
            self._usual_mos = max(mos, usual + _WEIGHT_OF_A_WINDOW * (mos - usual))
        return self._standing

    def _stands(self, window: TableRow, path: Path) -> bool:
        """Whether the earlier fault still explains the window best."""
        before, now, age = self._standing, self.fault, window.get(Column.END) - self._found_at
        if before == Fault.NONE or age > _LINGER_SECONDS:
            return False
        if _is_undecided(before) and not _is_undecided(now):
            return False
        # It takes more to overturn a fault than to confirm it.
        if not (path.damage() >= (1.0 if now == before else _STARK) or _is_owned_up(now)):
            return True
        # As a gateway recovers, what is left of the damage is scattered, and points anywhere.
        if _is_gateways(before) and not _is_gateways(now) and age <= WINDOW_SECONDS:
            return True
        # A picture that stays frozen, with no other damage, only awaits a keyframe.
        if window.get(Column.VIDEO_FREEZES) != 0 or not window.has(Column.VIDEO_FROZEN_SECONDS):
            return False
        all_out: bool = now == Fault.MOST_UPLINKS and window.get(Column.OUTAGE_SECONDS) >= 1
        return not (path.damage_but_stalls() >= 1 or all_out)


def _is_undecided(fault: int) -> bool:
    return fault == Fault.NONE or fault >= Fault.UPLINK_UNSEEN


def _is_owned_up(fault: int) -> bool:
    return fault in (Fault.CPU, Fault.BANDWIDTH)


def _is_gateways(fault: int) -> bool:
    return fault in (Fault.MOST_UPLINKS, Fault.MOST_VIEWERS)


class Blame:
    _verdicts: list[_Verdict | None]
    """By row."""
    _sides: Sides

    def __init__(self) -> None:
        self._verdicts, self._sides = [], Sides()

    def add(self, windows: Windows) -> None:
        """Adds `blame` and `blame_detail` to scored windows, which all have one end."""
        columns = windows.columns
        window = TableRow(COLUMNS.read(columns))
        verdicts: list[_Verdict] = recalled(self._verdicts, columns, _Verdict)
        paths = paths_of(windows, window)
        path: Path
        own: _Verdict
        for place in range(len(paths)):
            window.at, path, own = place, paths[place], verdicts[place]
            path.weigh(window, uplink_damage(paths, path), own.inherited)
        if paths:
            self._sides.count(paths, window, windows.streams)
        for place in range(len(paths)):
            window.at, own = place, verdicts[place]
            own.begin(window, paths[place], self._sides)
        _hear_senders(paths, verdicts, window, columns["limitation"].tolist())
        blames, details = [], []
        for place in range(len(paths)):
            window.at, path, own = place, paths[place], verdicts[place]
            if path.upstream >= 0:
                above: _Verdict = verdicts[path.upstream]
                own.follow(above.fault)
            fault = own.conclude(window, path)
            blames.append(BLAME_OF_FAULT[fault])
            details.append(DETAIL_OF_FAULT[fault])
        columns["blame"], columns["blame_detail"] = words(blames), words(details)


def _hear_senders(
    paths: list[Path], verdicts: list[_Verdict], window: TableRow, limitations: list[str | None]
) -> None:
    path: Path
    own: _Verdict
    for place in range(len(paths)):
        path, own = paths[place], verdicts[place]
        if own.fault == Fault.DOWNLINK and path.upstream >= 0:
            own = verdicts[path.upstream]
            own.slowed = True
    for place in range(len(paths)):
        window.at, path, own = place, paths[place], verdicts[place]
        if path.up and (limitation := limitations[place]) is not None:
            own.take_senders_word(window, limitation)
