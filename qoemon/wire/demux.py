"""Tells apart what shares a UDP port (RFC 7983), after taking off TURN's wrapping (RFC 8656).

ChannelData:  |01| channel | length | data
Indication:   | 0x0016 or 0x0017 | length | magic cookie | transaction, 12 bytes | attributes
"""

import struct
from dataclasses import replace
from enum import IntEnum

import numpy as np

from qoemon.wire.columns import Ints, read
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.hep import MAGIC

_STUN_COOKIE = 0x2112A442
_SEND, _DATA = 0x0016, 0x0017
_DATA_ATTRIBUTE = 0x0013
HEP_START = int.from_bytes(MAGIC)
SIP_STARTS = [int.from_bytes(start) for start in (b"INVI", b"SIP/", b"ACK ", b"UPDA", b"PRAC")]


class Content(IntEnum):
    OTHER = 0
    RTP = 1
    RTCP = 2
    HEP = 3
    SIP = 4
    HANDSHAKE = 5
    """STUN, ZRTP or DTLS: expected beside media, and of no use here."""


def demultiplex(datagrams: Datagrams) -> tuple[Datagrams, Ints]:
    """The datagrams as their senders wrote them, and each one's `Content`."""
    content = np.zeros(len(datagrams), np.int64)
    word = read(datagrams.data, datagrams.offset, 4)
    if len(rows := np.flatnonzero(word >> 30 != 2)):
        content[rows] = _signalling(datagrams, rows, word[rows])
        datagrams = _without_turn(datagrams, rows[content[rows] != Content.HEP], word)
        word[rows] = read(datagrams.data, datagrams.offset[rows], 4)
    media = word >> 30 == 2
    content[media] = Content.RTP
    # RTCP's packet types 192 to 223 are payload types that RTP must not use (RFC 5761 §4).
    content[media & (word >> 21 & 7 == 6)] = Content.RTCP
    content[datagrams.captured < 4] = Content.OTHER
    return datagrams, content


def _signalling(datagrams: Datagrams, rows: Ints, word: Ints) -> Ints:
    first = word >> 24
    stun = (first <= 3) & (read(datagrams.data, datagrams.offset[rows] + 4, 4) == _STUN_COOKIE)
    zrtp, dtls = word >> 16 == 0x1000, (first >= 20) & (first < 26) & (word >> 16 & 255 == 0xFE)
    return np.select(
        [word == HEP_START, np.isin(word, SIP_STARTS), stun | zrtp | dtls],
        [Content.HEP, Content.SIP, Content.HANDSHAKE],
        Content.OTHER,
    )


def _without_turn(datagrams: Datagrams, rows: Ints, words: Ints) -> Datagrams:
    kind, length = words[rows] >> 16, words[rows] & 0xFFFF
    spare = datagrams.size[rows] - 4 - length
    channel = (kind >> 14 == 1) & (spare >= 0) & (spare < 4)
    indication = ((kind == _SEND) | (kind == _DATA)) & (spare == 16)
    if not (channel | indication).any():
        return datagrams
    skipped, size = np.zeros(len(datagrams), np.int64), datagrams.size.copy()
    skipped[rows[channel]], size[rows[channel]] = 4, length[channel]
    rows = rows[indication]
    for row, message in zip(rows, datagrams.select(rows).payloads(), strict=True):
        skipped[row], size[row] = _data_attribute(message)
    captured = np.clip(datagrams.captured - skipped, 0, size)
    return replace(datagrams, offset=datagrams.offset + skipped, size=size, captured=captured)


def _data_attribute(message: bytes) -> tuple[int, int]:
    position = 20
    while position + 4 <= len(message):
        kind, length = struct.unpack_from(">HH", message, position)
        if kind == _DATA_ATTRIBUTE:
            return position + 4, length
        position += 4 + (length + 3) // 4 * 4
    return 0, 0
