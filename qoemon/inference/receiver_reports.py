"""Outages that a receiver's own counts show."""

from qoemon.findings import REPORTED_JUMP, REPORTS_STALLED
from qoemon.inference.spans import COUNTED_OUTAGE, spans_of_counts
from qoemon.ledger.closing import REPORT_SECONDS
from qoemon.ledger.loss_counter import LossCounter
from qoemon.ledger.track import Track
from qoemon.windows import GRACE_SECONDS, WINDOW_SECONDS

_FIRST_PACKETS_SECONDS = 2.0
"""A report that is sent this soon after media starts may not have seen it. From GStreamer."""


def book_unreceived(loss: LossCounter) -> None:
    if loss.unreceived_until > loss.unreceived_from:
        rule = REPORTED_JUMP if loss.unreceived_is_lost else REPORTS_STALLED
        since, until = loss.unreceived_from, loss.unreceived_until
        spans_of_counts(loss).book_new(rule, COUNTED_OUTAGE, since, until)


def reports_no_source(track: Track, sending_since: float, end: float) -> bool:
    """Whether the receiver has said twice that it hears no one, and once well after a start."""
    transport = track.sender_transport
    if transport is None or transport.no_source_until < track.transport.no_source_until:
        transport = track.transport
    since = max(transport.no_source_from + GRACE_SECONDS, sending_since + _FIRST_PACKETS_SECONDS)
    return transport.no_source_until > max(since, end - WINDOW_SECONDS - REPORT_SECONDS)
