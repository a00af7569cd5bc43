"""Tells apart what shares a UDP port (RFC 7983), after taking off TURN's wrapping (RFC 8656).

ChannelData:  | channel | length | data
  of Teams:   | 0xFF10  | length | session, 8 bytes | data
Indication:   | type | length | magic cookie | transaction, 12 bytes | attributes
"""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from qoemon.native import ByteView, IntView, address_of, be16, be32, prefetch, u8
from qoemon.wire.columns import FETCH_AHEAD, Ints
from qoemon.wire.datagrams import Datagrams

_OTHER, _RTP, _RTCP, _HEP, _SIP, _HANDSHAKE, _STUN, _DTLS_ALERT = range(8)
_STUN_COOKIE, _MS_TURN_COOKIE = 0x2112A442, 0x72C64BC6
_BINDING, _CLASS_BITS = 0x0001, 0x0110
_SEND, _DATA, _MS_SEND, _MS_DATA = 0x0016, 0x0017, 0x0004, 0x0115
_DATA_ATTRIBUTE = 0x0013
_ENCRYPTED_ALERT_BYTES = 5 + 2 + 1 + 16
"""Header, alert, type and tag (RFC 9147 §4). No SCTP packet is as short."""
_HEP3, _ZRTP = 0x48455033, 0x1000
_INVI, _SIP_2, _ACK, _UPDA, _PRAC = 0x494E5649, 0x5349502F, 0x41434B20, 0x55504441, 0x50524143
_BYE, _REFE = 0x42594520, 0x52454645
SIP_STARTS = (_INVI, _SIP_2, _ACK, _UPDA, _PRAC, _BYE, _REFE)
"""The first four bytes of the messages that set up, change and end a call."""


class Content(IntEnum):
    OTHER = _OTHER
    RTP = _RTP
    RTCP = _RTCP
    HEP = _HEP
    SIP = _SIP
    HANDSHAKE = _HANDSHAKE
    """ZRTP, DTLS or TURN's own messages: expected beside media, and of no use here."""
    STUN = _STUN
    """A Binding request, response or indication."""
    DTLS_ALERT = _DTLS_ALERT
    """As a rule close_notify, when a client hangs up."""


def demultiplex(datagrams: Datagrams) -> tuple[Datagrams, Ints]:
    """The datagrams as their senders wrote them, and each one's `Content`."""
    content, turn = np.empty(len(datagrams), np.int64), None
    data: ByteView = np.ascontiguousarray(datagrams.data)
    kinds: IntView = content
    offsets: IntView = datagrams.offset
    sizes: IntView = datagrams.size
    captured: IntView = datagrams.captured
    address: int = address_of(datagrams.data)
    for row in range(len(kinds)):
        prefetch(address + offsets[min(row + FETCH_AHEAD, len(kinds) - 1)])
        at, held = offsets[row], captured[row]
        kinds[row] = _content(data, at, held, sizes[row])
        if kinds[row] not in (_OTHER, _HANDSHAKE) or held < 8:
            continue
        if not (skipped := _turn_header(data, at, held, sizes[row])):
            continue
        if turn is None:
            turn = np.array([offsets, sizes, captured])
            offsets, sizes, captured = turn
        in_channel = u8(data, at) >= 0x40
        size = be16(data, at + 2) + 4 - skipped if in_channel else be16(data, at + skipped - 2)
        offsets[row], sizes[row], captured[row] = at + skipped, size, min(size, held - skipped)
        kinds[row] = _content(data, at + skipped, captured[row], size)
    if turn is not None:
        datagrams = replace(datagrams, offset=turn[0], size=turn[1], captured=turn[2])
    return datagrams, content


def _content(data: ByteView, at: int, captured: int, size: int) -> int:
    if captured < 4:
        return _OTHER
    first, second = u8(data, at), u8(data, at + 1)
    if first >> 6 == 2:
        # RTCP's packet types 192 to 223 are payload types that RTP must not use (RFC 5761 §4).
        return _RTCP if second >> 5 == 6 else _RTP
    word = be32(data, at)
    if word == _HEP3:
        return _HEP
    if word in (_INVI, _SIP_2, _ACK, _UPDA, _PRAC, _BYE, _REFE):
        return _SIP
    if first <= 3 and captured >= 8 and be32(data, at + 4) == _STUN_COOKIE:
        return _STUN if word >> 16 & ~_CLASS_BITS == _BINDING else _HANDSHAKE
    # DTLS 1.3 hides a record's type. It is known by its header, which gives its length.
    if first & 0xFC == 0x2C and captured >= 5 and 0 < be16(data, at + 3) <= size - 5:
        return _DTLS_ALERT if size == _ENCRYPTED_ALERT_BYTES else _HANDSHAKE
    ms_turn = first <= 3 and captured >= 28 and be32(data, at + 24) == _MS_TURN_COOKIE
    dtls = 20 <= first < 26 and second == 0xFE
    if dtls and first == 21:
        return _DTLS_ALERT
    return _HANDSHAKE if ms_turn or dtls or word >> 16 == _ZRTP else _OTHER


def _turn_header(data: ByteView, at: int, captured: int, size: int) -> int:
    """How many bytes come before what TURN carries, or 0 if this is not TURN."""
    kind, spare = be16(data, at), size - 4 - be16(data, at + 2)
    if kind >= 0x4000 and 0 <= spare < 4:
        return 12 if kind >= 0xFF00 and captured >= 12 and size - spare >= 12 else 4
    if kind in (_SEND, _DATA, _MS_SEND, _MS_DATA) and spare == 16:
        position = 20
        while position + 4 <= captured:
            if be16(data, at + position) == _DATA_ATTRIBUTE:
                return position + 4 if position + 4 + be16(data, at + position + 2) <= size else 0
            position += 4 + (be16(data, at + position + 2) + 3 & ~3)
    return 0
