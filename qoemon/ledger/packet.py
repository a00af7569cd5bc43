"""The RTP packet that is being taken, and the roles that its SSRC can have."""

from qoemon.native import IntTable
from qoemon.wire.rtp import Rtp

UNKNOWN, AUDIO, VIDEO, SIDE = range(4)
"""Roles. Retransmissions, FEC and probes are `SIDE`."""
OLD = -(2**62)
"""In the place of a packet's position, if it brings nothing new."""


class Packet:
    """One object is filled again for each packet."""

    time: float
    sequence: int
    timestamp: int
    payload_type: int
    marker: bool
    filler: bool
    key: bool
    offset: int
    size: int
    captured: int
    capture_dropped: bool
    """qoemon itself has been missing packets, so a gap means nothing."""
    # The rest is by the stream that it is of.
    position: int
    """The extended sequence number."""
    ticks: int
    """The extended timestamp."""
    waited: float
    """Seconds since the highest packet before it."""
    restarts_clock: bool
    is_copy: bool
    """The network delivered it twice, as a bridge does."""
    is_repeat: bool
    """The sender sent it again, and it fills no gap here."""
    _headers: IntTable

    def attach(self, headers: IntTable) -> None:
        self._headers = headers

    def read(self, row: int, time: float, capture_dropped: bool) -> None:
        second = self._headers[row, Rtp.MARKER_AND_TYPE]
        self.time, self.marker, self.payload_type = time, second > 127, second & 127
        self.sequence, self.timestamp = (
            self._headers[row, Rtp.SEQUENCE],
            self._headers[row, Rtp.TIMESTAMP],
        )
        self.offset, self.size = self._headers[row, Rtp.OFFSET], self._headers[row, Rtp.SIZE]
        self.captured, self.filler = (
            self._headers[row, Rtp.CAPTURED],
            self._headers[row, Rtp.FILLER] == 1,
        )
        self.position, self.capture_dropped = OLD, capture_dropped
        self.key = self.is_copy = self.is_repeat = self.restarts_clock = False

    def follow(self, ticks: int, waited: float, restarts_clock: bool) -> None:
        """Sets it beside the highest packet of its stream."""
        self.ticks, self.waited, self.restarts_clock = ticks, waited, restarts_clock

    def locate(self, position: int, ticks: int) -> None:
        self.position, self.ticks = position, ticks

    def mark_key(self, key: bool) -> None:
        self.key = key

    def mark_duplicate(self, is_copy: bool, is_repeat: bool) -> None:
        self.is_copy, self.is_repeat = is_copy, is_repeat

    def unwrap_rtx(self, payload_type: int) -> None:
        """Leaves the original's payload (RFC 4588 §4)."""
        self.offset, self.size, self.captured = self.offset + 2, self.size - 2, self.captured - 2
        self.payload_type = payload_type

    def postponed(self, time: float) -> "Packet":
        """A new object, with what a gap needs of a repair that comes at that time."""
        later = Packet()
        later.position, later.ticks, later.marker = self.position, self.ticks, self.marker
        later.time = time
        return later
