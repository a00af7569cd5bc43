"""Which tracks a connection's session descriptions have turned off."""

import re
from typing import NamedTuple

from qoemon.dialects.browser.schema import Report

_MOST_SECTIONS = 1024
_MID = re.compile(r"^a=mid:(\S{1,64})", re.MULTILINE)
_DIRECTION = re.compile(r"^a=(sendrecv|sendonly|recvonly|inactive)\b", re.MULTILINE)


class _Section(NamedTuple):
    kind: str = ""
    mid: str | None = None
    sends: bool = True
    receives: bool = True


class Directions:
    def __init__(self) -> None:
        self._local: list[_Section] = []
        self._remote: list[_Section] = []
        self._off: set[tuple[str, str]] = set()
        """A report's type, with a mid or with a kind that is off in every section."""
        self._was_off: set[tuple[str, str]] = set()
        """At any time since the last sample."""

    def __len__(self) -> int:
        return len(self._local) + len(self._remote)

    def describe(self, sdp: str, local: bool) -> None:
        sections = self._local if local else self._remote
        session, *media = sdp.split("\nm=", _MOST_SECTIONS)
        for_all = _DIRECTION.search(session)
        sections += [_Section()] * (len(media) - len(sections))
        for place, text in enumerate(media):
            if text.strip():  # rtcstats leaves an unchanged section empty
                mid, found = _MID.search(text), _DIRECTION.search(text) or for_all
                word = found[1] if found else "sendrecv"
                sections[place] = _Section(
                    text[:5], mid[1] if mid else None, "send" in word, "recv" in word
                )
        self._off = self._turned_off()
        self._was_off |= self._off if len(self._was_off) < 4 * _MOST_SECTIONS else set()

    def mark(self, reports: list[Report]) -> None:
        """Marks as muted what was off for any part of this sample's interval."""
        off, self._was_off = self._was_off, set(self._off)
        for it in reports if off else ():
            if (it.type, f"mid {it.mid}") in off or (it.type, it.kind or it.media_type) in off:
                it.muted = True

    def _turned_off(self) -> set[tuple[str, str]]:
        found: dict[bool, set[tuple[str, str]]] = {True: set(), False: set()}
        for place in range(max(len(self._local), len(self._remote))):
            ours, theirs = (
                each[place] if place < len(each) else _Section()
                for each in (self._local, self._remote)
            )
            names = ours.kind or theirs.kind, f"mid {ours.mid or theirs.mid or place}"
            found[ours.receives and theirs.sends].update(("inbound-rtp", it) for it in names)
            found[ours.sends and theirs.receives].update(("outbound-rtp", it) for it in names)
        return found[False] - found[True]
