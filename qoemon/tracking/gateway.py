"""Tells uplink from downlink by the gateway's addresses, and finds those in encrypted traffic."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from qoemon.tracking.origin import Direction
from qoemon.tracking.track import Track
from qoemon.tracking.track_log import TrackLog
from qoemon.wire.columns import Flags, Floats, Ints, changes

MOST_FOUND_HOSTS = 64
_FORWARDING_SECONDS = 0.01
_CONTROL_LAG_SECONDS = 0.053
_TAG_CHANGES = (0, -6, 6)
"""Each leg has its own SRTP tag, of 10 or 16 bytes."""
_MOST_ROWS = 50_000


class Gateway:
    def __init__(self, hosts: Iterable[int]) -> None:
        self.hosts = set(hosts)
        self._found = 0

    def direction(self, track: Track) -> Direction:
        if track.origin.owner is not None:
            return track.origin.owner.direction
        if not self.hosts or not track.origin.addressed:
            return "unknown"
        sends, receives = (host in self.hosts for host in track.leg.hosts)
        return "unknown" if sends == receives else "downlink" if sends else "uplink"

    def find_in(self, log: TrackLog) -> None:
        """Takes for a gateway any host that sends on, at once, payloads of the sizes it gets."""
        ids: dict[int, int] = {}
        senders, receivers = (
            log.spread([ids.setdefault(track.leg.hosts[end], len(ids)) for track in log.tracks])
            for end in (0, 1)
        )
        # A size that never varies would match by chance.
        rows = np.flatnonzero(changes(log.rows.size) & (senders != receivers))
        rows = rows[np.argsort(log.rows.time[rows])[-_MOST_ROWS:]]
        time, size = log.rows.time[rows], log.rows.size[rows]
        # Complex numbers sort by their real part, then by their imaginary one.
        arrivals = np.sort((receivers[rows] << 16 | size) + 1j * time)
        leaving = senders[rows] << 16 | size
        track = log.spread(np.arange(len(log.tracks)))[rows]
        sent = np.bincount(track, minlength=len(log.tracks))

        def echoes(change: int, lag: float) -> Ints:
            follows = _follows(arrivals, leaving + change, time - lag)
            return np.bincount(track[follows], minlength=len(log.tracks))

        echoed = np.max([echoes(n, 0) - echoes(n, _CONTROL_LAG_SECONDS) for n in _TAG_CHANGES], 0)
        for index in np.flatnonzero((sent >= 20) & (echoed > 0.6 * sent)).tolist():
            host = log.tracks[index].leg.source
            if host not in self.hosts and self._found < MOST_FOUND_HOSTS:
                self.hosts.add(host)
                self._found += 1


def _follows(events: NDArray[np.complex128], later_keys: Ints, later_times: Floats) -> Flags:
    """Whether each later event comes just after one of the sorted events with the same key."""
    if not len(events):
        return np.zeros(0, np.bool_)
    before = events[np.searchsorted(events, later_keys + 1j * later_times) - 1]
    delay = later_times - before.imag
    follows: Flags = (before.real == later_keys) & (delay > 0) & (delay < _FORWARDING_SECONDS)
    return follows
