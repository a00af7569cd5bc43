"""RTP and RTCP as 32-bit words (RFC 3550, RFC 4585). Any number may be a column of them."""

import numpy as np

from qoemon.wire.columns import Flags, Floats, Ints

Word = Ints | int
Words = tuple[Word, ...]
EXTENDED, PADDED = 0x10, 0x20
NACK_ENTRY_PACKETS = 17
_NTP_AT_UNIX_ZERO = (2_208_988_800 << 32) - 2**64


def rtp(
    ssrc: int, sequence: Word, ticks: Word, payload_type: int, marker: Flags | bool, flags: Word = 0
) -> Words:
    return (0x80 | flags) << 24 | marker << 23 | payload_type << 16 | sequence & 0xFFFF, ticks, ssrc


def rtcp(kind: int, count: Word, length_words: Word) -> Word:
    return (0x80 | count) << 24 | kind << 16 | length_words - 1


def ntp(time: Floats | float) -> Ints:
    """Of a Unix time."""
    return np.asarray(time * 2**32).astype(np.uint64).view(np.int64) + _NTP_AT_UNIX_ZERO


def sender_report(
    ssrc: int, time: Floats | float, ticks: Word, packets: Word, octets: Word, blocks: int = 0
) -> Words:
    clock = ntp(time)
    return rtcp(200, blocks, 7 + 6 * blocks), ssrc, clock >> 32, clock, ticks, packets, octets


def receiver_report(reporter: int, blocks: Word) -> Words:
    return rtcp(201, blocks, 2 + 6 * blocks), reporter


def block(
    ssrc: int,
    highest: Word,
    lost: Word = 0,
    jitter: Word = 0,
    lsr: Word = 0,
    dlsr: Word = 0,
    fraction: Word = 0,
) -> Words:
    return ssrc, fraction << 24 | lost & 0xFFFFFF, highest, jitter, lsr, dlsr


def sdes(ssrc: int, cname: str) -> Words:
    item = bytes([1, len(cname.encode())]) + cname.encode()
    item += bytes(4 - len(item) % 4)
    return rtcp(202, 1, 2 + len(item) // 4), ssrc, *np.frombuffer(item, ">u4").tolist()


def bye(ssrc: int) -> Words:
    return rtcp(203, 1, 2), ssrc


def nack(reporter: int, ssrc: int, entries: Word) -> Words:
    return rtcp(205, 1, 3 + entries), reporter, ssrc


def nack_entry(sequence: Word, mask: Word) -> Word:
    return (sequence & 0xFFFF) << 16 | mask


def pli(reporter: int, ssrc: int) -> Words:
    return rtcp(206, 1, 3), reporter, ssrc
