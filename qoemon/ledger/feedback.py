"""What a receiver's SRTCP shows with no key: its first packet's type and length (RFC 3711 §3.4)."""

from typing import Annotated

from qoemon.native import ByteView, be16, be32
from qoemon.wire.rtcp import NACK, PAYLOAD_FEEDBACK, PLI, RR, SR, TRANSPORT_CC, TRANSPORT_FEEDBACK

NACK_ENTRY_PACKETS = 17
_NACK_HEADER_BYTES, _SHORTEST_NACK_BYTES, _PLI_BYTES = 12, 16, 12
_TRANSPORT_CC_HEADER_BYTES, _MEAN_PADDING_BYTES, _PADDED = 22, 2, 0x2000
_REMB_HEAD = 0x8F << 8 | PAYLOAD_FEEDBACK
_LEAST_REMB_BYTES = 38
"""After a report, with SRTCP's index and tag."""
_REPORTERS = 4


class ReportSizes:
    """Without reduced-size RTCP, feedback follows a report and shows only in the size."""

    _reporters: Annotated[list[int], _REPORTERS]
    _shortest: Annotated[list[int], _REPORTERS]

    def beyond_shortest(self, reporter: int, size: int) -> int:
        for place in range(_REPORTERS):
            if self._reporters[place] in (0, reporter + 1):
                if not self._reporters[place] or size < self._shortest[place]:
                    self._reporters[place], self._shortest[place] = reporter + 1, size
                return size - self._shortest[place]
        return 0


class Feedback:
    """One RTCP packet from a receiver. One object is filled again for each."""

    time: float
    sender: int
    index: int
    """SRTCP's count of that sender's packets, or -2 if it was not captured whole."""
    is_reduced_size: bool
    nack_entries: int
    wants_keyframe: bool
    may_be_remb: bool
    acked_packets: int
    """About how many packets a transport-cc feedback tells of; 0 for any other packet."""
    # Since the transport-cc feedback before it:
    sent_packets: int
    unacked_since: float
    rest_seconds: float

    def read_transport_cc(self, time: float, length: int, padded: bool) -> None:
        """It has a byte for each packet that arrived."""
        deltas = length - _TRANSPORT_CC_HEADER_BYTES - _MEAN_PADDING_BYTES * padded
        self.time, self.acked_packets = time, max(deltas, 1)

    def note_sent(self, packets: int, since: float, last_feedback_at: float) -> None:
        self.sent_packets, self.unacked_since = packets, since
        self.rest_seconds = since - last_feedback_at

    def read_srtcp(
        self, time: float, data: ByteView, at: int, captured: int, size: int, sizes: ReportSizes
    ) -> None:
        head, length = be16(data, at), 4 + 4 * be16(data, at + 2)
        kind, form = head & 255, head >> 8 & 31
        self.time, self.sender = time, be32(data, at + 4)
        self.index = _srtcp_index(data, at + size) if captured >= size >= 24 else -2
        self.acked_packets = self.nack_entries = 0
        self.is_reduced_size, self.may_be_remb = kind == TRANSPORT_FEEDBACK, head == _REMB_HEAD
        self.wants_keyframe = kind == PAYLOAD_FEEDBACK and form == PLI
        if kind == TRANSPORT_FEEDBACK and form == TRANSPORT_CC:
            self.read_transport_cc(time, length, head & _PADDED > 0)
        elif kind == TRANSPORT_FEEDBACK and form == NACK:
            self.nack_entries = (length - _NACK_HEADER_BYTES) // 4
        elif kind in (SR, RR):
            extra = sizes.beyond_shortest(self.sender, size - length)
            if extra >= _SHORTEST_NACK_BYTES:
                self.nack_entries = (extra - _NACK_HEADER_BYTES) // 4
            self.wants_keyframe = extra == _PLI_BYTES
            # A sender's reports leave on a timer, with or without packets coming in.
            self.may_be_remb = kind == RR and size - length >= _LEAST_REMB_BYTES


def _srtcp_index(data: ByteView, end: int) -> int:
    """It comes last under GCM, and else before the tag (RFC 7714 §9, RFC 3711 §3.4)."""
    last = be32(data, end - 4)
    return last if last >> 24 == 0x80 else be32(data, end - 14)
