"""Decides whether a window was hurt, and names the side."""

import numpy as np

from qoemon.blame.damage import Flags, plainly_hurt
from qoemon.blame.memory import Memory
from qoemon.blame.sides import Sides
from qoemon.blame.words import BLAME_OF_FINDING, DETAIL_OF_FINDING, Finding
from qoemon.scoring.grades import GOOD_FROM
from qoemon.windows import Windows
from qoemon.wire.columns import Ints

_FALL = 0.5
"""Below a stream's usual score."""
_LINGER_SECONDS = 60
"""After congestion, a sender takes about this long to dare its old bit rate."""
_WEIGHT_OF_A_WINDOW = 0.25


class Blame:
    def __init__(self) -> None:
        self._memory = Memory()
        self._sides = Sides()

    def add(self, windows: Windows) -> None:
        """Adds `blame` and `blame_detail` to scored windows."""
        finding = self._find(windows) if len(windows) else np.zeros(0, np.int64)
        windows.columns["blame"] = BLAME_OF_FINDING[finding]
        windows.columns["blame_detail"] = DETAIL_OF_FINDING[finding]

    def _find(self, windows: Windows) -> Ints:
        known = self._memory.recall(windows)
        upstream = self._memory.upstream_places(windows)
        pointers = self._sides.weigh(windows, upstream, known["server"], known["inherited"])
        mos, usual, end = windows["mos"], known["usual_mos"], windows["end"]

        # Few bits and a small picture are a choice, unless they came with trouble on the path.
        fallen = mos < np.where(np.isnan(usual), GOOD_FROM, usual - _FALL)
        hurt = plainly_hurt(windows) | (fallen & pointers.strained)
        finding = np.where(hurt, pointers.finding, Finding.NONE)
        finding = _with_senders_word(windows, finding, upstream, fallen & ~np.isnan(usual))
        recent = end - known["found_at"] <= _LINGER_SECONDS
        lingers = (hurt | fallen) & recent & _undecided(finding) & ~_undecided(known["finding"])
        lingers &= ~pointers.strained
        finding = np.where(lingers, known["finding"], finding)

        well = (finding == Finding.NONE) & ~np.isnan(mos)
        drifted = np.where(np.isnan(usual), mos, usual + _WEIGHT_OF_A_WINDOW * (mos - usual))
        known["usual_mos"] = np.where(well, np.fmax(drifted, mos), usual)
        known["found_at"] = np.where(lingers, known["found_at"], end)
        known["finding"], known["inherited"] = finding, pointers.inherited
        self._memory.keep(windows, known)
        return finding


def _undecided(finding: Ints) -> Flags:
    undecided: Flags = (finding == Finding.NONE) | (finding >= Finding.UPLINK_UNSEEN)
    return undecided


def _with_senders_word(windows: Windows, finding: Ints, upstream: Ints, fallen: Flags) -> Ints:
    """A browser may own up to a fall that was measured without it, and that nothing explains."""
    up = windows["direction"] == "uplink"
    cpu, bandwidth = (up & (windows["limitation"] == word) for word in ("cpu", "bandwidth"))
    # Browsers also say "bandwidth" while they ramp up, and under a room's cap.
    lowered = fallen | (finding == Finding.UPLINK) | (cpu & (windows["mos"] < GOOD_FROM))
    finding = np.select(
        [cpu & lowered, bandwidth & lowered], [Finding.CPU, Finding.BANDWIDTH], finding
    )
    above = np.where(upstream >= 0, finding[upstream], Finding.NONE)
    by_sender = (above >= Finding.UPLINK) & (above <= Finding.BANDWIDTH)
    unexplained = _undecided(finding) & (fallen | (finding != Finding.NONE))
    return np.where(by_sender & (unexplained | (finding == Finding.UPLINK)), above, finding)
