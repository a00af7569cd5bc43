"""Outages that a receiver's own counts show."""

from math import inf

from qoemon.findings import REPORTED_JUMP, REPORTS_STALLED
from qoemon.inference.spans import COUNTED_OUTAGE, spans_of_counts
from qoemon.ledger.closing import REPORT_SECONDS
from qoemon.ledger.loss_counter import LossCounter
from qoemon.ledger.track import Track
from qoemon.windows import GRACE_SECONDS, WINDOW_SECONDS

_LONGEST_PACKET_SECONDS = 0.2
"""A track is still being sent if its last packet is no older (RFC 3551 §4.2)."""
UNHEARD_SECONDS = 2.0
"""A report that is sent sooner after media began may not have seen it. It is the shortest interval
between two reports (RFC 3550 §6.3.1)."""


def take_report(track: Track) -> None:
    """A highest sequence number that stands still is an outage, if packets left all the while."""
    loss, rtp, sender = track.loss, track.rtp, track.sender
    if loss is None:
        return
    if rtp is not None:
        flows: bool = loss.time - rtp.advanced_at < _LONGEST_PACKET_SECONDS
        was_sent: bool = flows and rtp.flowing_since < loss.previous_time
    else:
        was_sent = sender is not None and sender.sending_since >= loss.silent_from
    if loss.stood_still and was_sent and loss.began_at < inf:
        spans = spans_of_counts(loss)
        spans.book_new(REPORTS_STALLED, COUNTED_OUTAGE, loss.previous_time, loss.time)
        loss.keep_alive(loss.time)
    book_backlog(loss)


def book_backlog(loss: LossCounter) -> None:
    """So is the time in which the packets were sent that are counted as lost after a silence."""
    if loss.backlog_until > loss.silent_from:
        spans = spans_of_counts(loss)
        spans.book_new(REPORTED_JUMP, COUNTED_OUTAGE, loss.silent_from, loss.backlog_until)


def reports_no_source(track: Track, sending_since: float, end: float) -> bool:
    """Whether the receiver has said twice that it hears no one, and once well after a start."""
    transport = track.sender_transport
    if transport is None or transport.no_source_until < track.transport.no_source_until:
        transport = track.transport
    since = max(transport.no_source_from + GRACE_SECONDS, sending_since + UNHEARD_SECONDS)
    return transport.no_source_until > max(since, end - WINDOW_SECONDS - REPORT_SECONDS)
