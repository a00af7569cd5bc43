"""Decides whether a window was hurt, and names the side."""

import numpy as np

from qoemon.blame.damage import Flags, plainly_hurt
from qoemon.blame.memory import Memory
from qoemon.blame.sides import STARK, Pointers, Sides
from qoemon.blame.words import BLAME_OF_FAULT, DETAIL_OF_FAULT, Fault
from qoemon.scoring.grades import GOOD_FROM
from qoemon.windows import WINDOW_SECONDS, Windows
from qoemon.wire.columns import Floats, Ints

_FALL = 0.5
"""Below a stream's usual score."""
_LINGER_SECONDS = 60
"""After congestion, a sender takes about this long to dare its old bit rate."""
_WEIGHT_OF_A_WINDOW = 0.25
_GATEWAY = (Fault.MOST_UPLINKS, Fault.MOST_VIEWERS)
_OWNED_UP = (Fault.CPU, Fault.BANDWIDTH)


class Blame:
    def __init__(self) -> None:
        self._memory = Memory()
        self._sides = Sides()

    def add(self, windows: Windows) -> None:
        """Adds `blame` and `blame_detail` to scored windows."""
        fault = self._find(windows) if len(windows) else np.zeros(0, np.int64)
        windows.columns["blame"] = BLAME_OF_FAULT[fault]
        windows.columns["blame_detail"] = DETAIL_OF_FAULT[fault]

    def _find(self, windows: Windows) -> Ints:
        known = self._memory.recall(windows)
        upstream = self._memory.upstream_places(windows)
        servers = self._memory.servers(windows)
        pointers = self._sides.weigh(windows, upstream, servers, known["inherited"])
        mos, usual, end = windows["mos"], known["usual_mos"], windows["end"]

        # Few bits and a small picture are a choice, unless they came with trouble on the path.
        fallen = mos < np.where(np.isnan(usual), GOOD_FROM, usual - _FALL)
        hurt = plainly_hurt(windows) | (fallen & (pointers.damage >= 1))
        fault = np.where(hurt, pointers.fault, Fault.NONE)
        fault = _with_senders_word(windows, fault, upstream, fallen & ~np.isnan(usual))
        age = end - known["found_at"]
        lingers = (hurt | fallen) & _stands(known["fault"], age, fault, pointers, windows)
        fault = np.where(lingers, known["fault"], fault)
        over = (mos >= GOOD_FROM) & ~(pointers.damage >= 1) & ~np.isin(fault, _OWNED_UP)
        fault[over] = Fault.NONE

        well = (fault == Fault.NONE) & ~np.isnan(mos) & ~(lingers & over)
        drifted = np.where(np.isnan(usual), mos, usual + _WEIGHT_OF_A_WINDOW * (mos - usual))
        known["usual_mos"] = np.where(well, np.fmax(drifted, mos), usual)
        known["found_at"] = np.where(lingers, known["found_at"], end)
        known["fault"], known["inherited"] = fault, pointers.inherited
        self._memory.keep(windows, known)
        return fault


def _stands(before: Ints, age: Floats, now: Ints, pointers: Pointers, windows: Windows) -> Flags:
    """Whether the earlier fault still explains the window best."""
    # It takes more to overturn a fault than to confirm it.
    needed = np.where(now == before, 1, STARK)
    calm = ~(pointers.damage >= needed) & ~np.isin(now, _OWNED_UP)
    # As a gateway recovers, what is left of the damage is scattered, and points anywhere.
    fading = np.isin(before, _GATEWAY) & ~np.isin(now, _GATEWAY) & (age <= WINDOW_SECONDS)
    still_frozen = (windows["video.freezes"] == 0) & (windows["video.frozen_seconds"] > 0)
    awaits_keyframe = still_frozen & ~(pointers.damage_but_stalls >= 1)
    awaits_keyframe &= ~((now == Fault.MOST_UPLINKS) & (windows["outage_seconds"] >= 1))
    recent: Flags = (before != Fault.NONE) & (age <= _LINGER_SECONDS)
    recent &= _undecided(now) | ~_undecided(before)
    stands: Flags = recent & (calm | fading | awaits_keyframe)
    return stands


def _undecided(fault: Ints) -> Flags:
    undecided: Flags = (fault == Fault.NONE) | (fault >= Fault.UPLINK_UNSEEN)
    return undecided


def _with_senders_word(windows: Windows, fault: Ints, upstream: Ints, fallen: Flags) -> Ints:
    """A browser may own up to a fall that was measured without it, and that nothing explains."""
    up = windows["direction"] == "uplink"
    cpu, bandwidth = (up & (windows["limitation"] == word) for word in ("cpu", "bandwidth"))
    # An SFU may pass a slow viewer's estimate of the bandwidth on to the sender.
    slowed = np.isin(np.arange(len(windows)), upstream[fault == Fault.DOWNLINK])
    bandwidth &= ~slowed | (fault == Fault.UPLINK)
    # Browsers also say "bandwidth" while they ramp up, and under a room's cap.
    lowered = fallen | (fault == Fault.UPLINK) | (cpu & (windows["mos"] < GOOD_FROM))
    fault = np.select([cpu & lowered, bandwidth & lowered], [Fault.CPU, Fault.BANDWIDTH], fault)
    above = np.where(upstream >= 0, fault[upstream], Fault.NONE)
    by_sender = (above >= Fault.UPLINK) & (above <= Fault.BANDWIDTH)
    unexplained = _undecided(fault) & (fallen | (fault != Fault.NONE))
    return np.where(by_sender & (unexplained | (fault == Fault.UPLINK)), above, fault)
