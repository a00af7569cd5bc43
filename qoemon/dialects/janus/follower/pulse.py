"""Whether a connection is alive, from figures that were not made to tell it.

Janus goes on sending to a viewer who has gone, and repeats that viewer's last report.
"""

from math import inf, log

_LEAST_STILL_SECONDS, _AUDIO_REPORT_SECONDS = 3.0, 8.0
_LEAST_ODDS = 1e6
"""Against a live viewer's figures standing still so long. A large gateway rolls this die often."""
_LEAST_TRUST_SECONDS, _MOST_TRUST_SECONDS = 6.0, 20.0
_MEMORY = 60
_LONGEST_SILENCE_SECONDS = 60.0


class Pulse:
    """Of one handle. Times are Janus's, and the first two fields only rise."""

    outage_seconds: float = 0.0
    silence_seconds: float = 0.0
    heard: float = inf
    """When the far end last gave a sign."""
    silent_since: float = inf
    """When all that it sends stopped at once."""
    _booked: float = -inf
    _usual_gap: float = inf
    _longest_gap: float = 0.0
    _gaps: int = 0
    _trusted: float = -inf

    def alive_until(self, stamp: float) -> float:
        """It follows the clock for as long as a viewer's stillness is nothing unusual."""
        return stamp if stamp < self._trusted else self._trusted

    def hear_sender(self, stamp: float) -> None:
        self.heard, self.silent_since, self._trusted = stamp, inf, stamp + _LEAST_TRUST_SECONDS

    def hear_viewer(self, stamp: float) -> None:
        if (gap := stamp - self.heard) > 0.5:
            self._gaps = min(self._gaps + 1, _MEMORY)
            usual = self._usual_gap if self._gaps > 1 else gap
            self._usual_gap = usual + (min(gap, 4 * usual) - usual) / self._gaps
            if self._booked < self.heard:
                self._longest_gap = max(gap, self._longest_gap * (1 - 1 / _MEMORY))
        self.heard, self._trusted = (
            stamp,
            stamp + min(max(_LEAST_TRUST_SECONDS, 3 * self._longest_gap), _MOST_TRUST_SECONDS),
        )

    def miss_viewer(self, stamp: float, dated: bool, own_uplink: "Pulse | None") -> None:
        """Media goes out, and no figure moved. `dated`: each report would move one."""
        still = stamp - self.heard
        with_uplink = own_uplink is not None and self.heard <= own_uplink.silent_since + 1.5 < stamp
        # If a figure moves in one second of `usual`, it stays for `still` at these odds.
        chance = max(1 - 1 / self._usual_gap, 0.25) if self._gaps >= 5 else 1.0
        unlikely = still > 4 * self._longest_gap and still * log(chance) < -log(_LEAST_ODDS)
        if with_uplink or unlikely or (dated and still > _AUDIO_REPORT_SECONDS):
            self.book_outage(max(self.heard, stamp - _LEAST_STILL_SECONDS), stamp)

    def book_outage(self, since: float, until: float) -> None:
        self.outage_seconds += max(until - max(since, self._booked), 0.0)
        self._booked = until

    def book_silence(self, since: float, until: float) -> None:
        self.silent_since = since
        if until - since < _LONGEST_SILENCE_SECONDS:
            self.silence_seconds += max(until - max(since, self._booked), 0.0)
            self._booked = until


def got_nothing(quality: int, before: int) -> bool:
    """Janus moves the quality a third of the way to the share that the last report shows."""
    return before > 20 and 3 * quality - 2 * before < 10
