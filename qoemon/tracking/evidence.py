"""Weighs what a track's packets and its receiver's reports each say of one window."""

from qoemon.tracking.gateway import Gateway
from qoemon.tracking.origin import Direction
from qoemon.tracking.reports import Share
from qoemon.tracking.track import PacketWindow, Track
from qoemon.tracking.windows import (
    INPUT_DROPPED,
    NO_MEDIA,
    NO_RECEIVER_REPORTS,
    UNSEEN_DOWNLINK,
    WINDOW_SECONDS,
    TrackWindow,
)
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

_NO_SHARE = Share(0.0, 0, 0, 0, 0)


def awaits_report(track: Track, gateway: Gateway, end: float, now: float) -> bool:
    """Whether a report that is still to come will say more of the window."""
    log = track.receiver
    if log is None or log.time >= end or track.ended or now >= log.time + log.patience_seconds:
        return False
    seen = track.media.windows.get(end) if track.media else None
    if seen is None or seen.dropped:
        return True
    # Where gaps have been showing all that the receiver reports, waiting only delays an alarm.
    gaps_tell = seen.missing > 0 and not any(span.unexplained for span in log.spans[-1:])
    return not (gaps_tell or gateway.direction(track) == "uplink")


def track_window(track: Track, direction: Direction, end: float) -> TrackWindow:
    """The track's window. Each window is asked for once, in order."""
    seen = track.media.windows.pop(end, None) if track.media else None
    log = track.receiver
    share = log.share(end) if log else _NO_SHARE
    window = TrackWindow(track.ssrc, track.codec)
    if log is not None:
        clock_rate = VIDEO_CLOCK_RATE if track.kind == "video" else track.clock_rate
        window.jitter_seconds = log.jitter_seconds
        if clock_rate and log.jitter_ticks is not None:
            window.jitter_seconds = log.jitter_ticks / clock_rate
        # From beside the receiver, a report's round trip is no journey at all.
        if direction != "uplink" or track.origin.owner is not None:
            window.rtt_seconds = log.rtt_seconds

    unplaced = 0.0
    # A gateway's forward may start or stop in mid-window, while its statistics go on.
    forward_cut = seen and track.origin.owner and seen.seconds < share.seconds - 1
    if seen is not None and not seen.dropped and not forward_cut:
        unplaced = _from_packets(window, track, seen, share, direction)
    elif share.expected and (seen or not _was_seen_to_pause(track, end)):
        unplaced = _from_reports(window, track, share, end)
    else:
        window.problem = _problem(track, seen, end)
    window.unplaced_lost = track.unplaced_lost = (unplaced, track.unplaced_lost[0])
    return window


def _was_seen_to_pause(track: Track, end: float) -> bool:
    """Then a report's share of the window is only the spill of the packets before or after it."""
    if track.media is None or track.origin.owner is not None:
        return False
    return track.media.first_time < end < track.media.last_time + 2 * WINDOW_SECONDS


def _from_reports(window: TrackWindow, track: Track, share: Share, end: float) -> float:
    assert track.receiver is not None
    lost = _after_repair(share.lost, share.nacked, share.expected)
    window.seconds, window.packets_expected = share.seconds, share.expected
    window.packets_lost = round(lost)
    window.estimated = bool(share.nacked) or track.receiver.estimated
    if track.sender and (size := track.sender.bytes_per_packet(end)) is not None:
        window.bitrate = 8 * size * share.expected / share.seconds
    return lost


def _from_packets(
    window: TrackWindow, track: Track, seen: PacketWindow, share: Share, direction: Direction
) -> float:
    further_on = 0.0
    if share.expected:
        # A NACK mends nothing unless the packet is seen to be sent again.
        repairs = max(share.nacked, seen.retransmissions) if seen.retransmissions else 0
        further_on = _after_repair(share.unexplained, repairs, share.expected)
        further_on *= max(seen.seconds / share.seconds, 1.0) if share.seconds > 1 else 1.0
        window.estimated = bool(repairs and share.unexplained)
    elif seen.lost_further_on is not None:
        further_on, window.estimated = seen.lost_further_on, True
    elif track.origin.owner is None and (
        direction == "downlink" or _loses_further_on(track, direction)
    ):
        window.estimated = True
        if not seen.lost:
            window.problem = UNSEEN_DOWNLINK

    further_on = min(further_on, seen.expected - seen.lost)
    window.evidence, window.frames = "packets", seen.frames
    window.seconds, window.packets_expected = seen.seconds, seen.expected
    window.placed_lost, window.worst_second_loss_ratio = seen.lost, seen.worst_second_loss_ratio
    if window.problem is None:
        window.packets_lost = seen.lost + round(further_on)
    if seen.seconds > 0.2:
        window.bitrate = 8 * seen.payload_bytes / seen.seconds
    # Where packets leave, only the receiver knows the jitter that it got.
    if window.jitter_seconds is None or direction == "uplink":
        window.jitter_seconds = seen.jitter_seconds
    return further_on


def _loses_further_on(track: Track, direction: Direction) -> bool:
    """Whether the receiver has lately been missing packets that passed here, or getting none."""
    spans = track.receiver.spans[-3:] if track.receiver and direction != "uplink" else []
    return bool(spans) and (not spans[-1].expected or any(span.unexplained for span in spans))


def _after_repair(lost: int, repairs: int, expected: int) -> float:
    """Receivers count loss before repair. A repair fails if two tries at it are lost too."""
    if not repairs:
        return float(lost)
    return lost - min(lost, repairs) * (1 - min(lost / expected, 1.0) ** 2)


def _problem(track: Track, seen: PacketWindow | None, end: float) -> str:
    if seen is not None:
        return INPUT_DROPPED
    spans = track.sender.spans if track.sender and not track.receiver and not track.media else []
    sending = bool(spans) and spans[-1].end > end - WINDOW_SECONDS
    return NO_RECEIVER_REPORTS if sending else NO_MEDIA
