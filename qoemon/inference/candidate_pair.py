"""What a browser's selected candidate pair shows of its link to the gateway."""

from qoemon.ledger.stats_deltas import StatsDeltas
from qoemon.readings import Reading

BROWSER_OUTAGE_SECONDS = 2.0
"""The shortest stop that statistics show for sure: two readings, at the second by which they are
apart in `blackout-down`."""
_UNANSWERED_CHECKS = 3
"""libwebrtc calls a pair unreliable after 5 (p2p_constants.cc). 3 never fired on a Janus call."""
_FAINT_SHARE, _RATE_SECONDS = 0.6, 3.0
"""Below this share of the last few seconds' rate, only a gateway's own reports are coming
(`blackout-up`)."""


class CandidatePair:
    is_known: bool
    """The browser counts what comes on it."""
    silent_seconds: float
    faint_seconds: float
    """For how long far less has come than usual."""
    _usual_rate: float
    _unanswered: float
    _disconnected: bool

    def is_dead(self) -> bool:
        """One way or both. A gateway answers ICE checks even while it has no media to send."""
        unanswered: bool = self._unanswered >= _UNANSWERED_CHECKS
        return self._disconnected or (unanswered and self.faint_seconds >= BROWSER_OUTAGE_SECONDS)

    def take(self, stats: StatsDeltas, seconds: float) -> None:
        self._disconnected = stats.last(Reading.DISCONNECTED) == 1
        if self._disconnected:  # it may then have no pair at all
            self.faint_seconds += seconds
            return
        count = Reading.PAIR_BYTES_RECEIVED
        self.is_known = stats.last(count) >= 0
        goes_on: bool = stats.last(count) >= stats.before(count)
        if not seconds or stats.changed(Reading.PAIR_ID) or not goes_on:
            self._unanswered = self.silent_seconds = self.faint_seconds = 0.0
            return
        answers = stats.rise(Reading.STUN_RESPONSES_RECEIVED)
        asked = stats.rise(Reading.STUN_REQUESTS_SENT)
        self._unanswered = 0.0 if answers else self._unanswered + asked
        came = stats.rise(count) + answers
        was_dead: bool = self.silent_seconds > BROWSER_OUTAGE_SECONDS and self.is_dead()
        returned: bool = came > 0 and was_dead
        self.silent_seconds = 0.0 if came else self.silent_seconds + seconds
        if came / seconds < _FAINT_SHARE * self._usual_rate and not (answers or returned):
            self.faint_seconds += seconds
        else:
            self.faint_seconds = 0.0
            self._unanswered *= not returned
            weight = min(seconds / _RATE_SECONDS, 1.0)
            self._usual_rate += (came / seconds - self._usual_rate) * weight


class SenderOutage:
    """One stream at its sender, which sees an outage only in what comes back."""

    _booked: float
    _faint_seconds: float

    def take(self, pair: CandidatePair, sent: float, lost: float) -> float:
        """Takes the packets of one interval, and returns the seconds of outage that it shows."""
        faint, before, seconds = pair.faint_seconds, self._faint_seconds, 0.0
        if sent and (pair.is_dead() or pair.silent_seconds > BROWSER_OUTAGE_SECONDS + 1):
            seconds, self._booked = faint - self._booked, faint
        elif not faint:
            if before >= BROWSER_OUTAGE_SECONDS and lost > sent / 2:  # the report that catches up
                seconds = before - self._booked
            self._booked = 0.0
        self._faint_seconds = faint
        return max(seconds, 0.0)
