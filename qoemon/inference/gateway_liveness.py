"""Whether a gateway's connection is alive, from statistics that were not made to tell it.

A gateway goes on sending to a viewer who has gone, and repeats that viewer's last report.
"""

from math import inf, log
from typing import Any

from qoemon.findings import PEER_SILENT
from qoemon.inference.browser_viewer import LONGEST_SILENCE_SECONDS
from qoemon.inference.downlink_outage import FLOWING_SECONDS
from qoemon.inference.ice_checks import SILENCE_SECONDS
from qoemon.inference.jitter_buffer import LEAST_OUTAGE_SECONDS
from qoemon.ledger.closing import REPORT_SECONDS

_LEAST_ODDS = 1e6
"""Against a live viewer's figures standing still so long. It follows from a gateway of 10,000
streams, which takes this chance about a million times in two minutes."""
_FEWEST_GAPS, _REMEMBERED_GAPS, _LEAST_CHANCE, _OUTLIER_FACTOR = 5, 60, 0.25, 4.0
"""The odds need 5 waits between changes, and follow the last 60. No second is taken to be surer
to bring a change than 3 in 4, and a wait counts for at most 4 usual ones. From the Janus calls."""
_LEAST_TRUST_SECONDS, _MOST_TRUST_SECONDS, _TRUST_FACTOR = 6.0, 20.0, 3.0
"""A viewer's last figures hold for 3 of its longest waits, within these bounds. Audio is reported
each 5 s (libwebrtc, rtcp_sender.cc)."""
_SAME_READING_SECONDS = 0.5
"""A connection's tracks are read within 1 ms of each other, and again after a second (`downloss5`,
`mediasoup-loss-down`)."""


class Liveness:
    """Of one connection. The first two fields only rise."""

    outage_seconds: float
    silence_seconds: float
    outage_rule: Any
    heard_at: float = inf
    """When the far end last gave a sign."""
    silent_since: float = inf
    """When all that it sends stopped at once."""
    _booked_until: float = -inf
    _usual_gap: float = inf
    _longest_gap: float
    _gaps: int
    _unheard_seconds: float
    _missed_at: float = -inf
    _trusted_until: float = -inf

    def alive_until(self, time: float) -> float:
        """It follows the clock for as long as a viewer's stillness is nothing unusual."""
        return min(time, self._trusted_until)

    def hear_sender(self, time: float) -> None:
        self.heard_at, self.silent_since, self._unheard_seconds = time, inf, 0
        self._trusted_until = time + _LEAST_TRUST_SECONDS

    def hear_viewer(self, time: float) -> None:
        if (gap := time - self.heard_at) > _SAME_READING_SECONDS:
            self._gaps = min(self._gaps + 1, _REMEMBERED_GAPS)
            usual = self._usual_gap if self._gaps > 1 else gap
            self._usual_gap = usual + (min(gap, _OUTLIER_FACTOR * usual) - usual) / self._gaps
            if self._booked_until < self.heard_at:
                self._longest_gap = max(gap, self._longest_gap * (1 - 1 / _REMEMBERED_GAPS))
        self._unheard_seconds = 0
        trust = max(_LEAST_TRUST_SECONDS, _TRUST_FACTOR * self._longest_gap)
        self.heard_at, self._trusted_until = time, time + min(trust, _MOST_TRUST_SECONDS)

    def miss_viewer(
        self, time: float, sent_seconds: float, is_dated: bool, uplink_silent_since: float
    ) -> None:
        """Media went out, and no figure moved. `is_dated`: each report would move one."""
        if time > self._missed_at + _SAME_READING_SECONDS:
            # A viewer has nothing to report of the time in which nothing was sent to it.
            self._unheard_seconds += min(sent_seconds, time - self.heard_at)
            self._missed_at = time
        still = self._unheard_seconds
        if still <= SILENCE_SECONDS - FLOWING_SECONDS:
            return
        if self.heard_at <= uplink_silent_since + LEAST_OUTAGE_SECONDS < time:
            # Nothing gets from this person to the gateway, so what they get is not known.
            self._trusted_until = min(self._trusted_until, time)
            return
        # If a figure moves in one second of `_usual_gap`, it stays for `still` at these odds.
        chance = max(1 - 1 / self._usual_gap, _LEAST_CHANCE) if self._gaps >= _FEWEST_GAPS else 1.0
        is_long: bool = still > _OUTLIER_FACTOR * self._longest_gap
        is_unlikely: bool = is_long and still * log(chance) < -log(_LEAST_ODDS)
        if is_unlikely or (is_dated and still > REPORT_SECONDS):
            reach = max(SILENCE_SECONDS, sent_seconds)
            self.note_outage(PEER_SILENT, max(self.heard_at, time - reach), time)

    def note_outage(self, rule: Any, since: float, until: float) -> None:
        self.outage_seconds += max(until - max(since, self._booked_until), 0.0)
        self._booked_until, self.outage_rule = until, rule

    def note_silence(self, since: float, until: float) -> None:
        self.silent_since = since
        if until - since < LONGEST_SILENCE_SECONDS:
            self.silence_seconds += max(until - max(since, self._booked_until), 0.0)
            self._booked_until = until
