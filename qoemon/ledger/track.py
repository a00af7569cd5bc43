"""One SSRC on one leg, as one way in knows it."""

from typing import Any

from qoemon.inputs import Described, Origin
from qoemon.ledger.loss_counter import LossCounter, Sender
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.ledger.payload import CODEC_NUMBERS
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.stats_deltas import StatsDeltas
from qoemon.ledger.transport import TransportDirection
from qoemon.native import Float32, Int32

IDLE_SECONDS = 15.0
ROLES = {"audio": AUDIO, "video": VIDEO}


class Track:
    rtp: RtpStreamState | None
    number: Int32
    """Its place in the registry, which a later track may have. 0 once it has been removed."""
    role: Int32
    serial: int
    """Never used again."""
    origin: Origin
    ssrc: int
    reporter: int
    codec: str | None
    cname: str | None
    call_id: str | None
    reporter_cname: str | None
    transport: TransportDirection
    """Of its RTP, else of its reports; always from sender to receiver."""
    sender_transport: TransportDirection | None
    receiver_transport: TransportDirection | None
    sender: Sender | None
    loss: LossCounter | None
    stats: StatsDeltas | None
    described: Described | None
    placement: Any
    inferred: Any
    """What `rooms/` and `inference/` keep of it. The ledger never looks inside."""
    heard_at: float
    clock_rate: Float32
    role_is_guess: bool
    lacks_sender_reports: bool
    """While a video that is reported with it has them. So it is with retransmissions."""
    has_stream: bool
    is_shed: bool
    """qoemon is overloaded, and only notes that it is still there."""
    ended: bool

    def __init__(self, number: int, serial: int, origin: Origin, ssrc: int, now: float) -> None:
        self.number, self.serial, self.origin = number, serial, origin
        self.ssrc, self.heard_at = ssrc, now

    def attach_placement(self, placement: Any) -> None:
        self.placement = placement

    def attach(self, inferred: Any) -> None:
        self.inferred = inferred

    # What the other stages tell it.

    def hear(self, time: float) -> None:
        self.heard_at = max(self.heard_at, time)

    def leave(self, time: float) -> None:
        """Its sender or its gateway says that it ended then."""
        self.ended, self.heard_at = True, time

    def note_stream(self, has_stream: bool) -> None:
        """The reports of a track with no stream are brought to the notice of `rooms/`."""
        self.has_stream = has_stream

    def classify(self, role: int, clock_rate: float, is_guess: bool) -> None:
        self.role, self.clock_rate, self.role_is_guess = role, clock_rate, is_guess

    def name_codec(self, codec: str) -> None:
        self.codec = codec

    def read_payloads(self, codec: str, payload_type: int) -> None:
        """A sample of its packets has shown this codec."""
        assert self.rtp is not None
        self.rtp.read_payloads(CODEC_NUMBERS[codec], payload_type)
        self.codec = codec

    def name_call(self, call_id: str | None) -> None:
        self.call_id = call_id or self.call_id

    def share_names(self, other: "Track") -> None:
        """Equal names become one object, which counts at a hundred thousand streams."""
        if self.cname == other.cname:
            self.cname = other.cname
        if self.reporter_cname == other.reporter_cname:
            self.reporter_cname = other.reporter_cname
        if self.call_id == other.call_id:
            self.call_id = other.call_id

    def expect_repairs(self) -> None:
        """Both ends have agreed on NACK."""
        if self.rtp is not None:
            self.rtp.expect_repairs()
        if self.loss is not None:
            self.loss.expect_repairs()

    def describe(self, fact: Described) -> None:
        assert self.stats is not None
        self.described, self.role, self.codec = fact, ROLES[fact.kind], fact.codec
        self.ssrc = -1 if fact.ssrc is None else fact.ssrc
        self.stats.expect_rtx(fact.kind == "video" if fact.has_rtx is None else fact.has_rtx)

    # What its packets, reports and readings bring.

    def move(self, transport: TransportDirection) -> None:
        self.transport = transport

    def count_packets(self, rtp: RtpStreamState, origin: Origin) -> None:
        self.rtp, self.origin = rtp, origin

    def count_readings(self, stats: StatsDeltas) -> None:
        self.stats, self.loss = stats, stats.loss

    def count_sender_reports(
        self, sender: Sender | None, transport: TransportDirection | None
    ) -> None:
        """With no transport, they are those of another leg of the same SSRC."""
        self.sender, self.sender_transport = sender, transport

    def count_receiver_reports(
        self, loss: LossCounter | None, transport: TransportDirection | None
    ) -> None:
        self.loss, self.receiver_transport = loss, transport

    def name_sender(self, cname: str | None) -> None:
        self.cname = cname

    def name_reporter(self, ssrc: int, cname: str | None) -> None:
        self.reporter, self.reporter_cname = ssrc, cname or self.reporter_cname

    def note_block(self, lacks_sender_reports: bool) -> None:
        self.lacks_sender_reports = lacks_sender_reports

    def note_shed(self, is_shed: bool) -> None:
        self.is_shed = is_shed

    def retire(self) -> None:
        self.number, self.placement, self.inferred = 0, None, None
