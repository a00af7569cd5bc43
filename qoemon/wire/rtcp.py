"""Compound RTCP (RFC 3550 §6) with NACK, PLI and FIR feedback (RFC 4585, RFC 5104).

header:        |V=2|P|  count  |  packet type  |   length in words, less one   |  sender's SSRC
sender info:   | NTP time, 8 bytes | RTP timestamp | packets sent | octets sent |
report block:  | SSRC | fraction | total lost, 3 bytes | highest sequence | jitter | LSR | DLSR |
feedback:      | SSRC of the media | entries
"""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from qoemon.wire.rejected import Rejected

SR, RR, SDES, BYE, TRANSPORT_FEEDBACK, PAYLOAD_FEEDBACK = 200, 201, 202, 203, 205, 206
_NACK, _PLI, _FIR = 1, 1, 4
_CNAME = 1
ENCRYPTED, TRUNCATED = "rtcp_encrypted", "rtcp_truncated"

_record = tuple.__new__  # half the cost of a NamedTuple's own constructor
_HEADER = struct.Struct(">BBHI")
_SENDER_INFO = struct.Struct(">IQIII")  # from the SSRC on
_BLOCK = struct.Struct(">6I")
# How far from its end SRTCP has its "encrypted" bit: AES-GCM, 32-bit and 80-bit tags, with MKIs.
_SRTCP_FLAG_OFFSETS = (4, 8, 14, 15, 18, 20)


class SenderReport(NamedTuple):
    ssrc: int
    ntp_time: int
    """Seconds since 1900 on the sender's clock, times 2**32."""
    rtp_timestamp: int
    packets: int
    octets: int


class ReportBlock(NamedTuple):
    reporter: int
    ssrc: int
    cumulative_lost: int
    highest_sequence: int
    jitter_ticks: int
    last_sender_report: int
    """The middle 32 bits of that report's NTP time; 0 if none has come."""
    delay_since_sender_report: int
    """In 1/65536 s."""


@dataclass(slots=True)
class Compound:
    sender_reports: list[SenderReport] = field(default_factory=list)
    blocks: list[ReportBlock] = field(default_factory=list)
    cnames: dict[int, str] = field(default_factory=dict)
    goodbyes: tuple[int, ...] = ()
    nacks: tuple[tuple[int, int, list[int]], ...] = ()
    """Reporter, media SSRC, and the sequence numbers asked for."""
    keyframe_requests: tuple[tuple[int, int], ...] = ()
    """Reporter and media SSRC."""


def signed_24(value: int) -> int:
    return ((value & 0xFFFFFF) ^ 0x800000) - 0x800000


def is_nack(packet: bytes) -> bool:
    """Whether a compound packet begins with a NACK. SRTCP leaves that much readable."""
    return packet[1] == TRANSPORT_FEEDBACK and packet[0] & 31 == _NACK


def bytes_after_report(packet: bytes, wire_size: int) -> int | None:
    """How much follows the SR or RR that a compound packet begins with, if it does."""
    return wire_size - 4 - 4 * int.from_bytes(packet[2:4]) if packet[1] in (SR, RR) else None


def parse_rtcp(data: bytes, wire_size: int) -> Compound:
    """Every whole packet of a datagram, of whose `wire_size` bytes `data` may be only the start."""
    compound = Compound([], [], {})
    position = packets = 0
    size = len(data)
    while position + 8 <= size:
        first, kind, words, ssrc = _HEADER.unpack_from(data, position)
        if first >> 6 != 2 or kind >> 5 != 6:
            break
        # An empty SDES or BYE is one word, and what was read as its SSRC is the next header.
        end = position + 4 + 4 * words
        if end > size:
            break
        body_end = end - data[end - 1] if first & 0x20 and data[end - 1] <= 4 * words else end
        if kind == SDES:
            _read_cnames(compound.cnames, data, position + 4, body_end, first & 31, ssrc)
        else:
            _read_packet(compound, data, position, body_end, kind, first & 31, ssrc)
        position = end
        packets += 1
    if not packets:
        raise Rejected(TRUNCATED if size < wire_size else "rtcp_malformed")
    if packets == 1 and wire_size - position >= 8:
        _refuse_ciphertext(data, position, wire_size)
    return compound


def _refuse_ciphertext(data: bytes, position: int, wire_size: int) -> None:
    """SRTCP is one packet that seems whole, followed by bytes that are no packet."""
    rest = data[position:]
    if rest[4:8] == data[4:8] and rest[0] >> 6 == 2:
        return  # the same sender's next packet, cut short
    if len(data) < wire_size:
        if rest[:2] != bytes((0x81, SDES)):
            raise Rejected(TRUNCATED)
    elif any(offset <= len(rest) and rest[-offset] & 0x80 for offset in _SRTCP_FLAG_OFFSETS):
        raise Rejected(ENCRYPTED)


def _read_packet(
    compound: Compound, data: bytes, start: int, end: int, kind: int, count: int, ssrc: int
) -> None:
    if kind in (SR, RR):
        position = start + 8
        if kind == SR:
            if position + 20 > end:
                raise Rejected("rtcp_malformed")
            info = _SENDER_INFO.unpack_from(data, start + 4)
            compound.sender_reports.append(_record(SenderReport, info))
            position += 20
        if (stop := position + 24 * count) > end:
            raise Rejected("rtcp_malformed")
        while position < stop:
            source, lost, highest, jitter, lsr, dlsr = _BLOCK.unpack_from(data, position)
            position += 24
            block = (ssrc, source, signed_24(lost), highest, jitter, lsr, dlsr)
            compound.blocks.append(_record(ReportBlock, block))
    elif kind == BYE:
        count = max(0, min(count, (end - start - 4) // 4))
        compound.goodbyes += struct.unpack_from(f">{count}I", data, start + 4)
    elif start + 12 <= end:
        media, entries = int.from_bytes(data[start + 8 : start + 12]), data[start + 12 : end]
        if (kind, count) == (TRANSPORT_FEEDBACK, _NACK):
            compound.nacks += ((ssrc, media, _nacked(entries)),)
        elif (kind, count) == (PAYLOAD_FEEDBACK, _PLI):
            compound.keyframe_requests += ((ssrc, media),)
        elif (kind, count) == (PAYLOAD_FEEDBACK, _FIR):
            targets = struct.iter_unpack(">I4x", entries[: len(entries) // 8 * 8])
            compound.keyframe_requests += tuple((ssrc, target) for (target,) in targets)


def _read_cnames(
    cnames: dict[int, str], data: bytes, start: int, end: int, chunks: int, ssrc: int
) -> None:
    """`ssrc` is the first chunk's."""
    position = start + 4
    while chunks:
        while position + 2 <= end and data[position]:
            item_end = position + 2 + data[position + 1]
            if data[position] == _CNAME and item_end <= end:
                cnames[ssrc] = data[position + 2 : item_end].decode("utf-8", "replace")
            position = item_end
        if chunks := chunks - 1:
            position += 8 - (position - start) % 4
            ssrc = int.from_bytes(data[position - 4 : position])


def _nacked(entries: bytes) -> list[int]:
    return [
        (first + distance) & 0xFFFF
        for first, following in struct.iter_unpack(">HH", entries[: len(entries) // 4 * 4])
        for distance in range(following.bit_length() + 1)
        if (following << 1 | 1) >> distance & 1
    ]
