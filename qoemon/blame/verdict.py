"""Decides whether a window was hurt, and names the side."""

import numpy as np

from qoemon.blame.damage import Flags, plainly_hurt
from qoemon.blame.memory import Memory
from qoemon.blame.sides import STARK, Pointers, Sides
from qoemon.blame.words import BLAME_OF_FINDING, DETAIL_OF_FINDING, Finding
from qoemon.scoring.grades import GOOD_FROM
from qoemon.windows import WINDOW_SECONDS, Windows
from qoemon.wire.columns import Floats, Ints

_FALL = 0.5
"""Below a stream's usual score."""
_LINGER_SECONDS = 60
"""After congestion, a sender takes about this long to dare its old bit rate."""
_WEIGHT_OF_A_WINDOW = 0.25
_GATEWAY = (Finding.MOST_UPLINKS, Finding.MOST_VIEWERS)
_OWNED_UP = (Finding.CPU, Finding.BANDWIDTH)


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
        servers = self._memory.servers(windows)
        pointers = self._sides.weigh(windows, upstream, servers, known["inherited"])
        mos, usual, end = windows["mos"], known["usual_mos"], windows["end"]

        # Few bits and a small picture are a choice, unless they came with trouble on the path.
        fallen = mos < np.where(np.isnan(usual), GOOD_FROM, usual - _FALL)
        hurt = plainly_hurt(windows) | (fallen & (pointers.damage >= 1))
        finding = np.where(hurt, pointers.finding, Finding.NONE)
        finding = _with_senders_word(windows, finding, upstream, fallen & ~np.isnan(usual))
        age = end - known["found_at"]
        lingers = (hurt | fallen) & _stands(known["finding"], age, finding, pointers, windows)
        finding = np.where(lingers, known["finding"], finding)
        over = (mos >= GOOD_FROM) & ~(pointers.damage >= 1) & ~np.isin(finding, _OWNED_UP)
        finding[over] = Finding.NONE

        well = (finding == Finding.NONE) & ~np.isnan(mos) & ~(lingers & over)
        drifted = np.where(np.isnan(usual), mos, usual + _WEIGHT_OF_A_WINDOW * (mos - usual))
        known["usual_mos"] = np.where(well, np.fmax(drifted, mos), usual)
        known["found_at"] = np.where(lingers, known["found_at"], end)
        known["finding"], known["inherited"] = finding, pointers.inherited
        self._memory.keep(windows, known)
        return finding


def _stands(before: Ints, age: Floats, now: Ints, pointers: Pointers, windows: Windows) -> Flags:
    """Whether the earlier finding still explains the window best."""
    # It takes more to overturn a finding than to confirm it.
    needed = np.where(now == before, 1, STARK)
    calm = ~(pointers.damage >= needed) & ~np.isin(now, _OWNED_UP)
    # As a gateway recovers, what is left of the damage is scattered, and points anywhere.
    fading = np.isin(before, _GATEWAY) & ~np.isin(now, _GATEWAY) & (age <= WINDOW_SECONDS)
    still_frozen = (windows["video.freezes"] == 0) & (windows["video.frozen_seconds"] > 0)
    awaits_keyframe = still_frozen & ~(pointers.damage_but_stalls >= 1)
    awaits_keyframe &= ~((now == Finding.MOST_UPLINKS) & (windows["outage_seconds"] >= 1))
    recent: Flags = (before != Finding.NONE) & (age <= _LINGER_SECONDS)
    recent &= _undecided(now) | ~_undecided(before)
    stands: Flags = recent & (calm | fading | awaits_keyframe)
    return stands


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
