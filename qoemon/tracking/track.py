"""One SSRC on one leg, and all that is known of it."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field

from qoemon.tracking.origin import Origin
from qoemon.tracking.reports import ReceiverLog, SenderLog
from qoemon.tracking.windows import FrameStats
from qoemon.wire.datagrams import Flow
from qoemon.wire.sdp import Kind

IDLE_SECONDS = 15.0


@dataclass(slots=True)
class PacketWindow:
    """What a track's RTP showed in one window."""

    expected: int
    missing: int
    """Before repair."""
    late: int
    """Out of order, but in time."""
    lost: int
    retransmissions: int
    """Those that filled no gap seen here, so were meant for a loss further on."""
    seconds: float
    payload_bytes: float
    """As sent: with a mean packet's worth for each one missing."""
    worst_second_loss_ratio: float
    jitter_seconds: float | None = None
    frames: FrameStats | None = None
    lost_further_on: float | None = None
    """An estimate from encrypted feedback, where there is any."""
    dropped: bool = False
    """qoemon itself missed packets in this window, so gaps mean nothing."""


@dataclass(slots=True, eq=False)
class Media:
    """The state of a track whose RTP is seen."""

    source: str
    leg: Flow
    reply_key: int
    """The key of the flow that runs the other way."""
    first_time: float
    last_time: float = -math.inf
    highest_sequence: int = -1
    gaps_seen: int = 0
    """Gaps that no receiver report has counted yet."""
    last_gap_time: float = -math.inf
    payload_type: int | None = None
    """That of its codec; None until the track is told to be audio or video."""
    repairs: "Track | None" = None
    """The track whose retransmissions this one carries."""
    measured_until: float = -math.inf
    packet_rate: float = 0.0
    """In the last window that had packets."""
    damaged_at: float = -math.inf
    """When the picture last lost a frame, if no whole keyframe has come since."""
    gets_repairs: bool = False
    keyframes_before: int = 0
    readable_codec: str | None = None
    """The video codec that the payload was seen to follow, so that it is not encrypted."""
    windows: dict[float, PacketWindow] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Track:
    number: int
    origin: Origin
    ssrc: int | None
    last_heard: float
    kind: Kind | None = None
    kind_is_guess: bool = False
    codec: str | None = None
    clock_rate: int | None = None
    cname: str | None = None
    call_id: str | None = None
    media: Media | None = None
    sender: SenderLog | None = None
    sender_leg: Flow | None = None
    receiver: ReceiverLog | None = None
    receiver_leg: Flow | None = None
    """From sender to receiver, like the other legs: the reverse of the reports' own flow."""
    receiver_ssrc: int | None = None
    receiver_cname: str | None = None
    lacks_sender_reports: bool = False
    """While a video that is reported with it has them. So it is with retransmissions."""
    routes: list[Hashable] = field(default_factory=list)
    """Its keys in the registry."""
    in_stream: bool = False
    ended: bool = False
    unplaced_lost: tuple[float, float] = (0.0, 0.0)

    @property
    def leg(self) -> Flow:
        return self.media.leg if self.media else self.receiver_leg or self.sender_leg or Flow()

    @property
    def expires_at(self) -> float:
        if self.ended:
            return self.last_heard
        slow_reports = self.receiver.patience_seconds + IDLE_SECONDS / 2 if self.receiver else 0
        return self.last_heard + max(IDLE_SECONDS, slow_reports)

    def unexplained(self, reported_lost: int) -> int:
        """Sets newly reported loss against the gaps seen here, and returns what is left."""
        if self.media is None:
            return reported_lost
        explained = min(self.media.gaps_seen, reported_lost)
        self.media.gaps_seen -= explained
        return reported_lost - explained

    @property
    def packet_rate(self) -> float:
        """Lately, and roughly: enough to tell the main video from a thumbnail."""
        if self.media and self.media.packet_rate:
            return self.media.packet_rate
        return max(self.receiver.packet_rates(), default=0.0) if self.receiver else 0.0
