"""One direction of a transport: what is sent on it, and when its receiver was last heard."""

from math import inf, isnan, nan
from typing import Annotated, Any

from qoemon.ledger.ends import Ends
from qoemon.ledger.feedback import NACK_ENTRY_PACKETS, Feedback, ReportSizes
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.native import ByteView, be16, be32, mixed, u8
from qoemon.wire.datagrams import Flow, host_of_halves

RECENT_GAP_TRACKS = 8
_MOST_KEYS, _MOST_MEDIA = 4, 4096
VIDEO_REST_SECONDS = 0.3
"""A longer wait between two packets of video is a rest in sending."""
_ANSWER_SECONDS, _BURST_SECONDS = 0.06, 0.003
_LEAST_PRESENCE_SECONDS, _LONGEST_FEEDBACK_SECONDS = 6.0, 8.0
_ON_THE_SPOT_SECONDS = 0.01
"""A busy mediasoup took up to 4 ms to answer STUN in the lab."""
_SETTLED_CHECK_SECONDS, _LONGEST_CONSENT_SECONDS = 1.8, 6.5
_BINDING_REQUEST, _USERNAME = 1, 6


class Host:
    """What is heard from one address, over all its transports."""

    key: int
    number: Any
    """As `host_number` gives it."""
    users: int
    is_gateway: bool
    hurt_at: float = -inf
    """When media that it sent was last lost or late."""

    def __init__(self, key: int, high: int, low: int) -> None:
        self.key, self.number = key, host_of_halves(high, low)

    def become_gateway(self) -> None:
        self.is_gateway = True


class TransportDirection:
    number: int
    addressed: bool
    ends_here: bool
    """It is an uplink."""
    heard_at: float = -inf
    video_at: float = -inf
    unacked_since: float = inf
    """When video was first sent after the last transport-cc feedback."""
    video_packets: int
    """Sent so far, retransmissions included."""
    source: Host
    destination: Host
    keyframe_request_at: float = -inf
    is_browser: bool
    place: int
    """In the registry."""
    scope: int
    address: Annotated[list[int], 6]
    """The source's two halves and port, then the destination's."""
    reverse: "TransportDirection"
    inferred: Any
    """What `inference/` keeps of it."""
    keys: list[int]
    """Those by which the registry finds it."""
    users: int
    media: list[RtpStreamState]
    shed_media: int
    """How many of `media` are shed."""
    ended_videos: int
    gap_at: float = -inf
    gap_tracks: Annotated[list[int], RECENT_GAP_TRACKS]
    """The numbers of the tracks that last had gaps."""
    encrypted: bool
    closed: bool
    """A DTLS alert has ended the connection."""
    reported_at: float = -inf
    """When plain RTCP was last captured on it."""
    ice_users: list[str] | None
    video_since: float
    """When video last began after a rest."""
    rtt_seconds: float = nan
    no_source_from: float = inf
    no_source_until: float = -inf
    """In this time, each report of the receiver had no block for any source."""
    srtcp_at: float = -inf
    keyframe_requests_from: float = inf
    """The first of a run of encrypted ones, each within a second of the last."""
    nack_at: float = -inf
    transport_cc_at: float
    """When the receiver last sent each of those."""
    ice_check_seconds: float
    """The usual interval between two of its sender's ICE checks, once they have settled."""
    acked_packets: int
    """`video_packets` at the last transport-cc feedback."""
    _gap_track_count: int
    _srtcp_interval: float
    _last_srtcp: int
    _report_sizes: ReportSizes | None
    _most_owed: int
    _least_owed: int
    """The bounds of how many retransmissions the last NACKs still ask for."""
    _resent_at: float = -inf
    _ice_check_at: float = -inf
    _transaction: int
    _transaction_at: float

    def __init__(self, number: int, place: int, ends: Ends, reverse: Any) -> None:
        """With no `reverse`, it is its own until one is made."""
        self.number, self.place, self.keys, self.media = number, place, [], []
        self.scope, self.addressed, self.reverse = ends.scope, ends.addressed, reverse or self
        self.reverse.reverse = self

    def attach(self, inferred: Any) -> None:
        self.inferred = inferred

    def move(self, ends: Ends, source: Host, destination: Host) -> None:
        reverse = self.reverse
        if self.source is not None:
            self._leave_hosts()
        for part in range(6 if ends.addressed else 0):
            self.address[part] = reverse.address[(part + 3) % 6] = ends.address[part]
        self.source = reverse.destination = source
        self.destination = reverse.source = destination
        self.source.users += 1
        self.destination.users += 1
        self.orient()
        reverse.orient()

    def _leave_hosts(self) -> None:
        self.source.users -= 1
        self.destination.users -= 1

    def dissolve(self) -> None:
        self._leave_hosts()
        self.reverse.reverse = self.reverse = None  # type: ignore[assignment]

    def add_key(self, key: int) -> int:
        """Returns the key that it pushes out, or 0."""
        if key not in self.keys:
            self.keys.append(key)
        return self.keys.pop(0) if len(self.keys) > _MOST_KEYS else 0

    def add_users(self, count: int) -> None:
        self.users += count

    def shares_end(self, ends: Ends, first: int) -> bool:
        """`first` is 0 for the source, and 3 for the destination."""
        same_port = self.address[first + 2] == ends.address[first + 2]
        same_low = self.address[first + 1] == ends.address[first + 1]
        return same_port and same_low and self.address[first] == ends.address[first]

    def flow(self) -> Flow:
        return Flow(self.source.number, self.address[2], self.destination.number, self.address[5])

    def orient(self) -> None:
        self.ends_here = self.destination.is_gateway and not self.source.is_gateway

    def asks_for_repairs(self, rtp: RtpStreamState) -> bool:
        return self.is_browser or rtp.is_repaired()

    def round_trip_seconds(self) -> float:
        """By STUN. A request that comes in is answered on the spot, and times no journey."""
        there, back = self.rtt_seconds, self.reverse.rtt_seconds
        longer = back if isnan(there) or back > there else there
        from_gateway = there if self.source.is_gateway else back if self.ends_here else nan
        return longer if longer > _ON_THE_SPOT_SECONDS else from_gateway

    def is_answered(self, end: float) -> bool:
        """Whether SRTCP shows that the receiver is there."""
        return self.srtcp_at > end - max(2.5 * self._srtcp_interval, _LEAST_PRESENCE_SECONDS)

    def note_packet(self, role: int, time: float, capture_dropped: bool) -> None:
        self.heard_at = time
        self.video_packets += role != AUDIO
        if role == VIDEO:
            if capture_dropped or time - self.video_at > VIDEO_REST_SECONDS:
                self.video_since = time
            self.video_at = time
            self.unacked_since = inf if capture_dropped else min(self.unacked_since, time)

    def note_signal(self, time: float, is_plain_rtcp: bool) -> None:
        self.heard_at = time
        if is_plain_rtcp:
            self.reported_at = time

    def note_alert(self) -> None:
        self.closed = self.reverse.closed = True

    def note_report(self, time: float, has_blocks: bool) -> None:
        self.no_source_from = inf if has_blocks else min(self.no_source_from, time)
        self.no_source_until = -inf if has_blocks else time

    def note_keyframe_request(self, time: float) -> None:
        self.keyframe_request_at = time

    def note_late(self, time: float) -> None:
        self.source.hurt_at = time

    def add_media(self, rtp: RtpStreamState) -> None:
        if self.addressed and len(self.media) < _MOST_MEDIA:
            self.media.append(rtp)

    def note_shed(self, rtp: RtpStreamState) -> None:
        self.shed_media += rtp in self.media

    def is_shed(self) -> bool:
        """Whether all the media is, both ways."""
        reverse = self.reverse
        shed = self.shed_media + reverse.shed_media
        return shed > 0 and shed == len(self.media) + len(reverse.media)

    def remove_media(self, rtp: RtpStreamState, was_shed: bool) -> None:
        if rtp in self.media:
            self.media.remove(rtp)
            self.shed_media -= was_shed
        self.ended_videos += rtp.role == VIDEO

    def note_gap(self, track: int, time: float) -> None:
        self.gap_at = self.source.hurt_at = time
        for place in range(RECENT_GAP_TRACKS):
            if self.gap_tracks[place] == track:
                return
        self.gap_tracks[self._gap_track_count % RECENT_GAP_TRACKS] = track
        self._gap_track_count += 1

    def note_nack(self, time: float, least_packets: int, most_packets: int) -> None:
        if time - self.nack_at > _ANSWER_SECONDS:
            self._most_owed = self._least_owed = 0
        self._most_owed += most_packets
        self._least_owed = max(self._least_owed, 0) + least_packets
        self.nack_at, self.is_browser = time, self.addressed

    def take_retransmission(self, time: float) -> bool:
        """Says whether it could answer a NACK. Senders also send packets again to probe."""
        in_burst = time - self._resent_at < _BURST_SECONDS and self._most_owed > 0
        if time - self.nack_at > _ANSWER_SECONDS or not (self._least_owed > 0 or in_burst):
            return False
        self._most_owed, self._least_owed = self._most_owed - 1, self._least_owed - 1
        self._resent_at = time
        return True

    def note_transport_cc(self, feedback: Feedback) -> None:
        """Adds to the feedback what was sent since the last."""
        sent = self.video_packets - self.acked_packets
        feedback.note_sent(sent, self.unacked_since, self.transport_cc_at)
        self.unacked_since = inf
        self.acked_packets, self.transport_cc_at = self.video_packets, feedback.time
        self.is_browser = self.addressed

    def take_srtcp(
        self, feedback: Feedback, time: float, data: ByteView, at: int, captured: int, size: int
    ) -> bool:
        """Reads the receiver's SRTCP into `feedback`. False if the network delivered it twice."""
        mark = mixed(be32(data, at + 8), be16(data, at) << 16 | size)
        if mark == self._last_srtcp and time - self.srtcp_at < _BURST_SECONDS:
            return False
        if self.srtcp_at > -inf:
            waited = time - self.srtcp_at
            is_usual: bool = waited < _LONGEST_FEEDBACK_SECONDS
            self._srtcp_interval = max(waited, 0.95 * self._srtcp_interval) if is_usual else 0
        self._last_srtcp, self.srtcp_at = mark, time
        self.encrypted = self.reverse.encrypted = True
        if self._report_sizes is None:
            self._report_sizes = ReportSizes()
        feedback.read_srtcp(time, data, at, captured, size, self._report_sizes)
        if feedback.acked_packets:
            self.note_transport_cc(feedback)
        if feedback.wants_keyframe:
            if time - self.keyframe_request_at > 1:
                self.keyframe_requests_from = time
            self.keyframe_request_at = time
        if feedback.nack_entries > 0:
            self.note_nack(time, feedback.nack_entries, NACK_ENTRY_PACKETS * feedback.nack_entries)
        return True

    def take_stun(self, time: float, data: ByteView, at: int, captured: int) -> bool:
        """Takes a Binding message (RFC 8489 §5), and says whether it is a new request."""
        reverse = self.reverse
        self.is_browser = reverse.is_browser = True
        transaction = mixed(be32(data, at + 8), be32(data, at + 12) << 32 | be32(data, at + 16))
        if be16(data, at) != _BINDING_REQUEST:
            if transaction == reverse._transaction and reverse._transaction_at > 0:
                reverse.rtt_seconds, reverse._transaction_at = time - reverse._transaction_at, 0
            return False
        is_new: bool = transaction != self._transaction
        if is_new:
            waited, usual = time - self._ice_check_at, self.ice_check_seconds
            # The first checks come fast, and a lost one doubles the interval.
            if _SETTLED_CHECK_SECONDS < waited < _LONGEST_CONSENT_SECONDS:
                self.ice_check_seconds = min(waited, usual) if usual else waited
            self._ice_check_at = time
            self._transaction, self._transaction_at = transaction, time
        elif time - self._transaction_at > _BURST_SECONDS:
            self._transaction_at = 0  # an answer could be to either
        end, at = at + captured, at + 20
        while self.ice_users is None and at + 4 <= end:
            length = be16(data, at + 2)
            if be16(data, at) == _USERNAME and at + 4 + length <= end:
                name = bytes([u8(data, at + 4 + each) for each in range(length)])
                self.ice_users = reverse.ice_users = name.decode("ascii", "replace").split(":")
            at += 4 + (length + 3) // 4 * 4
        return is_new
