"""Audio that SDP promises, and that never comes, stops, or is not heard."""

from collections.abc import Sequence
from math import inf
from typing import Literal, NamedTuple

from qoemon.findings import (
    NEVER_CAME,
    PHONE_SILENT,
    REPORTS_STALLED,
    SENT_NOT_RECEIVED,
    STOPPED_UNANNOUNCED,
    Rule,
)
from qoemon.inference.jitter_buffer import buffer_of
from qoemon.inference.receiver_reports import UNHEARD_SECONDS
from qoemon.inference.spans import COUNTED_OUTAGE, spans_of_counts
from qoemon.ledger.closing import REPORT_SECONDS
from qoemon.ledger.packet import VIDEO
from qoemon.ledger.track import Track
from qoemon.rooms.state import state_of
from qoemon.windows import WINDOW_SECONDS

FIRST_PACKET_SECONDS = 5.0
"""From the answer. libwebrtc gives ICE's checks so long to be answered (p2p_constants.cc)."""
_STOP_SECONDS = 3.0
"""A phone stops its media as it sends BYE. If that is lost twice, the third copy leaves 1.5 s
later (RFC 3261 §15.1.1, §17.1.2.2). This is twice that."""


class Phone(NamedTuple):
    """What has been seen of one end of a call, at the gateway."""

    sent: Sequence[Track]
    received: Sequence[Track]
    sent_at: float
    """When its audio was last known to leave."""
    reported_at: float
    heard_at: float
    """When it last reported new packets."""
    takes_part_in_rtcp: bool
    """It is known to, even before its first report."""
    may_fall_silent: bool
    """It sends nothing while nobody speaks."""


class Missing(NamedTuple):
    rule: Rule
    leg: Literal["uplink", "downlink", "unknown"]
    since: float
    until: float

    @property
    def is_reported(self) -> bool:
        """Then `until` moves on only with the listener's next report."""
        return self.rule.basis != "counted"


def phone(
    sent: Sequence[Track], received: Sequence[Track], by_packets: bool, rtcp: bool, silent: bool
) -> Phone:
    sent, received = ([t for t in tracks if t.role != VIDEO] for tracks in (sent, received))
    sent_at = reported_at = heard_at = -inf
    for track in sent:
        if (sender := track.sender) is not None:
            reported_at = max(reported_at, sender.time)
            if not by_packets and sender.sending_since > -inf:
                sent_at = max(sent_at, sender.time)
        if (rtp := track.rtp) is not None:
            sent_at = max(sent_at, rtp.advanced_at)
            silent = silent or rtp.flowing_since > rtp.first_at
            if track.transport.heard_at > rtp.advanced_at + 1:  # encrypted RTCP, or STUN
                reported_at = max(reported_at, track.transport.heard_at)
        elif not by_packets and (loss := track.loss) is not None:
            sent_at = max(sent_at, loss.time - loss.silent_seconds)
    for loss in (track.loss for track in received):
        if loss is not None:
            reported_at = max(reported_at, loss.time)
            heard_at = max(heard_at, loss.time - loss.silent_seconds)
    return Phone(sent, received, sent_at, reported_at, heard_at, rtcp or heard_at > -inf, silent)


def look_at_packets(speaker: Phone, listener: Phone, since: float, now: float) -> Missing | None:
    """`since` is when the promise was made."""
    last = max(speaker.sent_at, since)
    if speaker.sent_at == -inf:
        if listener.heard_at > since and not any(track.rtp for track in listener.received):
            return None  # it takes a way that is not captured
        is_late = now - since >= FIRST_PACKET_SECONDS
        return Missing(NEVER_CAME, "uplink", since, now) if is_late else None
    # Where both stop, the BYE has most likely gone another way.
    if listener.sent_at > last + _STOP_SECONDS:
        is_outage = _stopped_unwillingly(speaker, last, now)
        return Missing(STOPPED_UNANNOUNCED, "uplink", last, listener.sent_at) if is_outage else None
    flows = [t.rtp for t in listener.received if t.rtp and t.rtp.advanced_at > now - _STOP_SECONDS]
    rtp = [t.rtp for t in speaker.sent if t.rtp and t.rtp.advanced_at > now - _STOP_SECONDS]
    began = max(min((each.flowing_since for each in flows or rtp), default=inf), since)
    return _not_heard(listener, began, "downlink" if flows else "unknown")


def _stopped_unwillingly(speaker: Phone, last: float, now: float) -> bool:
    """A phone that is muted goes on with its reports, and counts no more packets in them."""
    if speaker.reported_at == -inf:
        return not speaker.may_fall_silent
    senders = (track.sender for track in speaker.sent if track.sender)
    says_it_sends = any(sender.sending_since > last for sender in senders)
    # One that has reported since is muted, and may only have had a report lost.
    patience = REPORT_SECONDS * (2 if speaker.reported_at > last else 1)
    return says_it_sends or now - max(speaker.reported_at, last - 1) > patience


def unheard_report(speaker: Phone, listener: Phone) -> float | None:
    """The time of a sender report that counts packets, all sent after the listener's last."""
    senders = (track.sender for track in speaker.sent if track.sender)
    times = (each.time for each in senders if each.sending_since > listener.heard_at)
    return max(times, default=None)


def look_at_reports(
    speaker: Phone, listener: Phone, since: float, now: float, unheard_at: float
) -> Missing | None:
    """Reports go from end to end, but the speaker's own show whether its uplink is alive.

    `unheard_at` is the first of the `unheard_report`s that the listener has not made good.
    """
    if (missing := _not_heard(listener, since, "unknown")) is None:
        return None
    was_sent = listener.reported_at > unheard_at or listener.heard_at == -inf
    if was_sent and speaker.sent_at > now - REPORT_SECONDS:
        return missing._replace(rule=SENT_NOT_RECEIVED, leg="downlink")
    if now - max(speaker.reported_at, since) > REPORT_SECONDS:
        has_reported = speaker.reported_at > -inf
        if has_reported or speaker.takes_part_in_rtcp:
            return missing._replace(rule=PHONE_SILENT, leg="uplink")
        return missing if listener.heard_at == -inf or not speaker.may_fall_silent else None
    never = listener.heard_at == -inf and missing.until - since > REPORT_SECONDS
    return missing if never else None


def _not_heard(
    listener: Phone, sent_since: float, leg: Literal["downlink", "unknown"]
) -> Missing | None:
    """Some devices never put a block in their reports, and say nothing by leaving it out."""
    since = max(listener.heard_at, sent_since)
    if listener.takes_part_in_rtcp and listener.reported_at > since + UNHEARD_SECONDS + 1:
        rule = SENT_NOT_RECEIVED if leg == "downlink" else REPORTS_STALLED
        return Missing(rule, leg, since, listener.reported_at)
    return None


def book_missing(track: Track, missing: Missing) -> None:
    """Also keeps the track, and makes its stream wait for the report that will cover its window."""
    state, until = state_of(track), missing.until
    since = max(missing.since, state.next_end - WINDOW_SECONDS) if state else missing.since
    if until > since and track.rtp is not None:
        buffer_of(track.rtp).outage(missing.rule, since, until)
    elif until > since and (loss := track.loss) is not None:
        spans_of_counts(loss).book_new(missing.rule, COUNTED_OUTAGE, since, until)
        loss.expect_from(since)
        loss.keep_alive(until)
    track.hear(until)
    if state is not None and missing.is_reported:
        state.hold(until + REPORT_SECONDS if until < state.next_end else -inf)
