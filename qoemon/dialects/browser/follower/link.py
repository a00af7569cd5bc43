"""What a sample says of the path between a browser and its gateway."""

from operator import attrgetter

from qoemon.dialects.browser.schema import Report

_BYTES_RECEIVED = attrgetter("bytes_received")
_UNANSWERED_CHECKS = 3
_SILENT_SECONDS = 2.0
NO_REPORT = Report()


def rise(new: float, old: float) -> float:
    """Of a counter. 0 if it is unknown or was reset."""
    return new - old if 0 < new - old < 1e15 else 0.0


class Link:
    pair: Report = NO_REPORT
    silent_seconds: float
    faint_seconds: float
    """For how long far less has come than usual."""
    _usual_rate: float
    _unanswered: float
    _given_up: bool

    def is_dead(self) -> bool:
        """One way or both. A gateway answers ICE's checks even while it has no media to send."""
        unanswered = self._unanswered >= _UNANSWERED_CHECKS
        return self._given_up or (unanswered and self.faint_seconds >= _SILENT_SECONDS)

    def add(self, pair: Report, given_up: bool, seconds: float) -> None:
        """`given_up`: the browser says that it is disconnected, and may have no pair."""
        before, self.pair, self._given_up = self.pair, pair, given_up
        if given_up:
            self.faint_seconds += seconds
            return
        if not seconds or pair.id != before.id or not pair.bytes_received >= before.bytes_received:
            self._unanswered = self.silent_seconds = self.faint_seconds = 0.0
            return
        answers = rise(pair.responses_received, before.responses_received)
        asked = rise(pair.requests_sent, before.requests_sent)
        self._unanswered = 0.0 if answers else self._unanswered + asked
        came = rise(pair.bytes_received, before.bytes_received) + answers
        returned = came and self.silent_seconds > _SILENT_SECONDS and self.is_dead()
        self.silent_seconds = 0.0 if came else self.silent_seconds + seconds
        # Of a sender's usual feedback, only the gateway's own reports outlast the media.
        if came / seconds < 0.6 * self._usual_rate and not (answers or returned):
            self.faint_seconds += seconds
        else:
            self.faint_seconds = 0.0
            self._unanswered *= not returned
            self._usual_rate += (came / seconds - self._usual_rate) * min(seconds / 3, 1)


class Sending:
    """One stream at its sender, which sees an outage only in what comes back."""

    outage_seconds: float = 0.0
    _booked: float = 0.0
    _faint_seconds: float = 0.0

    def add(self, link: Link, sent: float, lost: float) -> None:
        """`sent` and `lost` are the packets of this interval."""
        faint, before = link.faint_seconds, self._faint_seconds
        if sent and (link.is_dead() or link.silent_seconds > _SILENT_SECONDS + 1):
            self.outage_seconds += max(faint - self._booked, 0.0)
            self._booked = faint
        elif not faint:
            if before >= _SILENT_SECONDS and lost > sent / 2:  # the report that catches up
                self.outage_seconds += max(before - self._booked, 0.0)
            self._booked = 0.0
        self._faint_seconds = faint


def selected_pair(transport: Report, pairs: list[Report]) -> Report:
    """Firefox marks the pair itself, and older Safari only as nominated."""
    chosen = [each for each in pairs if each.id == transport.selected_candidate_pair_id]
    chosen = chosen or [each for each in pairs if each.selected]
    chosen = chosen or [each for each in pairs if each.nominated]
    return max(chosen, key=_BYTES_RECEIVED) if chosen else NO_REPORT
