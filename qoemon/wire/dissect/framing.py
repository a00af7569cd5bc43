"""How messages are framed in a TCP stream.

TURN (RFC 8656):     STUN as it is, and | channel | length | data, padded to four bytes
ICE-TCP (RFC 4571):  | length | RTP, RTCP, STUN or DTLS
RTSP (RFC 2326):     | "$" | channel | length | RTP or RTCP
HEP:                 | "HEP3" | total length | chunks
"""

from qoemon.wire.dissect.packet import Packet

UNKNOWN, TURN, COUNTED, INTERLEAVED, HEP = range(5)
HEADER_BYTES = 6
"""Enough to tell any message's size. No message that matters is shorter."""
STUN_COOKIE = 0x2112A442
_HEP3 = 0x48455033
_LARGEST_GUESS = 2048
"""A stream is not taken for media by a larger message, unless that has a magic number."""


def message_size(framing: int, packet: Packet, at: int) -> int:
    """With its framing and padding; or 0 if no such message begins here."""
    first, length = packet.byte(at), packet.half(at + 2)
    if framing == TURN:
        if first >> 6 == 1 or first == 0xFF:
            return 4 + (length + 3 & ~3) if length else 0
        return 20 + length if first <= 3 and packet.half(at + 4) == STUN_COOKIE >> 16 else 0
    if framing == COUNTED:
        return 2 + packet.half(at) if packet.half(at) >= 4 and _is_media(length >> 8) else 0
    if framing == INTERLEAVED:
        return 4 + length if first == 0x24 and length >= 4 and packet.byte(at + 4) >> 6 == 2 else 0
    total = packet.half(at + 4)
    return total if packet.word(at) == _HEP3 and total >= HEADER_BYTES else 0


def prefix_size(framing: int) -> int:
    """Bytes before the datagram. TURN's and HEP's are the same as over UDP, and so stay."""
    return 2 if framing == COUNTED else 4 if framing == INTERLEAVED else 0


def guess_framing(packet: Packet, at: int) -> int:
    """Of a message that would begin here."""
    if packet.word(at) == _HEP3:
        return HEP
    if packet.word(at + 4) == STUN_COOKIE and packet.byte(at) <= 3:
        return TURN
    if packet.word(at + 6) == STUN_COOKIE and packet.half(at) == 20 + packet.half(at + 4):
        return COUNTED
    first = packet.byte(at)
    framing = TURN if first >> 6 == 1 else INTERLEAVED if first == 0x24 else COUNTED
    start = _media_start(framing, at)
    if packet.byte(start) >> 6 != 2 and packet.word(start + 4) != STUN_COOKIE:
        return UNKNOWN
    return framing if 16 <= message_size(framing, packet, at) <= _LARGEST_GUESS else UNKNOWN


def ssrc_of(framing: int, packet: Packet, at: int) -> int:
    """Of the message's RTP; or 0."""
    start = _media_start(framing, at)
    is_rtp: bool = packet.byte(start) >> 6 == 2 and packet.byte(start + 1) >> 5 != 6
    return packet.word(start + 8) if is_rtp else 0


def shows_webrtc(framing: int, packet: Packet, at: int) -> bool:
    """DTLS does, and so do ICE's checks, which go on for a capture that began later."""
    head = packet.half(start := _media_start(framing, at))
    if head in (1, 0x101):  # a Binding with no attributes is only a keepalive
        return packet.half(start + 2) > 0 and packet.word(start + 4) == STUN_COOKIE
    return head in (0x16FE, 0x17FE)


def is_sure(framing: int, packet: Packet, at: int, known_ssrc: int) -> bool:
    """Whether so much agrees that a message begins here, that chance cannot explain it."""
    if framing == HEP or packet.word(at + prefix_size(framing) + 4) == STUN_COOKIE:
        return True
    ssrc, after = ssrc_of(framing, packet, at), at + message_size(framing, packet, at)
    if ssrc and ssrc == known_ssrc:
        return True
    return (
        ssrc != 0
        and guess_framing(packet, after) == framing
        and (ssrc_of(framing, packet, after) == ssrc)
    )


def _media_start(framing: int, at: int) -> int:
    return at + 2 if framing == COUNTED else at + 4


def _is_media(first: int) -> bool:
    """RTP, RTCP, STUN or DTLS, by the first byte (RFC 7983)."""
    return first >> 6 == 2 or first <= 3 or 20 <= first < 64
