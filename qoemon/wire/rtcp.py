"""Compound RTCP (RFC 3550 §6) with its feedback (RFC 4585, RFC 5104), as a table of items.

header:        |V=2|P|  count  |  packet type  |   length in words, less one   |  sender's SSRC
sender info:   | NTP time, 8 bytes | RTP timestamp | packets sent | octets sent |
report block:  | SSRC | fraction | total lost, 3 bytes | highest sequence | jitter | LSR | DLSR |
feedback:      | SSRC of the media | entries
"""

from enum import IntEnum

import numpy as np

from qoemon.native import ByteView, IntTable, IntView, be16, be32, signed, u8
from qoemon.wire.columns import Ints
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.demux import Content

SR, RR, SDES, BYE, TRANSPORT_FEEDBACK, PAYLOAD_FEEDBACK = 200, 201, 202, 203, 205, 206
# The formats of feedback, which stand in the place of the count.
NACK, TRANSPORT_CC, PLI, FIR = 1, 15, 1, 4
_CNAME = 1
_MOST_NAMES_MATCHED = 32


class Item(IntEnum):
    SENDER_REPORT = 0
    BLOCK = 1
    NO_BLOCKS = 2
    """A receiver report that tells of no source."""
    NAME = 3
    """A CNAME of someone who has no other item."""
    GOODBYE = 4
    NACK_ENTRY = 5
    KEYFRAME_REQUEST = 6
    ARRIVALS = 7
    """transport-cc feedback."""
    # Each of these is its datagram's only item.
    ENCRYPTED = 8
    TRUNCATED = 9
    MALFORMED = 10


class Rtcp(IntEnum):
    """The columns of the table. The last five mean what the item's kind says."""

    DATAGRAM = 0
    ITEM = 1
    OWNER = 2
    """The SSRC of whoever speaks."""
    NAME = 3
    """The owner's CNAME: its offset in the data times 256, plus its length. 0 if it has none."""
    SSRC = 4
    """Of the media that the item is about."""
    # A sender report
    NTP_TIME = 5
    TICKS = 6
    PACKETS = 7
    OCTETS = 8
    # A block
    LOST = 5
    HIGHEST = 6
    JITTER = 7
    LAST_SENDER_REPORT = 8
    DELAY_SINCE = 9
    # A NACK's entry
    FIRST = 5
    FOLLOWING = 6
    # transport-cc feedback
    LENGTH = 5


class _Items:
    data: ByteView
    table: IntTable
    count: int
    datagram: int
    first: int
    """The datagram's first item."""
    names: int

    def add(self, item: int, owner: int, ssrc: int) -> int:
        row = self.count
        if row == len(self.table):
            self.table = np.concatenate([self.table, self.table])
        self.table[row, Rtcp.DATAGRAM], self.table[row, Rtcp.ITEM] = self.datagram, item
        self.table[row, Rtcp.OWNER], self.table[row, Rtcp.SSRC] = owner, ssrc
        self.table[row, Rtcp.NAME] = 0
        self.count += 1
        return row

    def compound(self, start: int, captured: int, size: int) -> int:
        """Reads every whole packet. Returns the item that stands for all if it cannot, else -1."""
        at, stop, packets = start, start + captured, 0
        while at + 8 <= stop:
            first, kind = u8(self.data, at), u8(self.data, at + 1)
            end = at + 4 + 4 * be16(self.data, at + 2)
            if first >> 6 != 2 or kind >> 5 != 6 or end > stop:
                break
            padding = u8(self.data, end - 1) if first & 0x20 else 0
            if not self.packet(at, end - padding if padding <= end - at - 4 else end, kind, first):
                return Item.MALFORMED
            at, packets = end, packets + 1
        if not packets:
            return Item.TRUNCATED if captured < size else Item.MALFORMED
        # SRTCP is one packet that seems whole, followed by bytes that are no packet.
        if packets > 1 or start + size - at < 8:
            return -1
        same_sender = at + 8 <= stop and be32(self.data, at + 4) == be32(self.data, start + 4)
        if same_sender and u8(self.data, at) >> 6 == 2:
            return -1  # its next packet, cut short
        if captured < size:
            names = at + 2 <= stop and be16(self.data, at) == 0x8100 | SDES
            return -1 if names else Item.TRUNCATED
        # Where SRTCP has its "encrypted" bit: AES-GCM, 32-bit and 80-bit tags, with MKIs.
        back: int
        for back in (4, 8, 14, 15, 18, 20):
            if back <= stop - at and u8(self.data, stop - back) & 0x80:
                return Item.ENCRYPTED
        return -1

    def packet(self, start: int, end: int, kind: int, first: int) -> bool:
        count, owner = first & 31, be32(self.data, start + 4)
        if kind in (SR, RR):
            return self.report(start, end, kind, count, owner)
        if kind == SDES:
            self.cnames(start + 4, end, count)
        elif kind == BYE:
            for at in range(start + 4, min(start + 4 + 4 * count, end - 3), 4):
                self.add(Item.GOODBYE, be32(self.data, at), be32(self.data, at))
        elif start + 12 <= end:
            self.feedback(start + 12, end, kind, count, owner)
        return True

    def report(self, start: int, end: int, kind: int, count: int, owner: int) -> bool:
        blocks = start + (28 if kind == SR else 8)
        if blocks + 24 * count > end:
            return False
        if kind == SR:
            row = self.add(Item.SENDER_REPORT, owner, owner)
            ntp_time = be32(self.data, start + 8) << 32 | be32(self.data, start + 12)
            self.table[row, Rtcp.NTP_TIME] = ntp_time
            for word in range(3):
                self.table[row, Rtcp.TICKS + word] = be32(self.data, start + 16 + 4 * word)
        if not count and kind == RR:
            self.add(Item.NO_BLOCKS, owner, 0)
        for at in range(blocks, blocks + 24 * count, 24):
            row = self.add(Item.BLOCK, owner, be32(self.data, at))
            self.table[row, Rtcp.LOST] = signed(be32(self.data, at + 4), 24)
            for word in range(4):
                self.table[row, Rtcp.HIGHEST + word] = be32(self.data, at + 8 + 4 * word)
        return True

    def feedback(self, start: int, end: int, kind: int, form: int, owner: int) -> None:
        media = be32(self.data, start - 4)
        if kind == TRANSPORT_FEEDBACK and form == NACK:
            for at in range(start, end - 3, 4):
                row = self.add(Item.NACK_ENTRY, owner, media)
                self.table[row, Rtcp.FIRST] = be16(self.data, at)
                self.table[row, Rtcp.FOLLOWING] = be16(self.data, at + 2)
        elif kind == TRANSPORT_FEEDBACK and form == TRANSPORT_CC:
            row = self.add(Item.ARRIVALS, owner, media)
            self.table[row, Rtcp.LENGTH] = end - start + 12
        elif kind == PAYLOAD_FEEDBACK and form == PLI:
            self.add(Item.KEYFRAME_REQUEST, owner, media)
        elif kind == PAYLOAD_FEEDBACK and form == FIR:
            for at in range(start, end - 7, 8):
                self.add(Item.KEYFRAME_REQUEST, owner, be32(self.data, at))

    def cnames(self, start: int, end: int, chunks: int) -> None:
        at = start
        while chunks and at + 4 <= end:
            ssrc, at, chunks = be32(self.data, at), at + 4, chunks - 1
            while at + 2 <= end and u8(self.data, at):
                length = u8(self.data, at + 1)
                if u8(self.data, at) == _CNAME and at + 2 + length <= end:
                    self.name(ssrc, (at + 2) << 8 | length)
                at += 2 + length
            at += 4 - (at - start) % 4

    def name(self, ssrc: int, name: int) -> None:
        self.names += 1
        matched = False
        for row in range(self.first, self.count if self.names <= _MOST_NAMES_MATCHED else 0):
            if self.table[row, Rtcp.OWNER] == ssrc:
                self.table[row, Rtcp.NAME] = name
                matched = matched or self.table[row, Rtcp.ITEM] <= Item.BLOCK
        if not matched:
            row = self.add(Item.NAME, ssrc, ssrc)
            self.table[row, Rtcp.NAME] = name


def parse_rtcp(datagrams: Datagrams, content: IntView) -> Ints:
    """The items of the datagrams whose `content` is RTCP, in order."""
    items = _Items()
    items.data, items.table = datagrams.data, np.empty((256, Rtcp.DELAY_SINCE + 1), np.int64)
    offset: IntView = datagrams.offset
    size: IntView = datagrams.size
    captured: IntView = datagrams.captured
    for row in range(len(content)):
        if content[row] == Content.RTCP:
            items.datagram, items.first, items.names = row, items.count, 0
            refusal = items.compound(offset[row], captured[row], size[row])
            if refusal >= 0:
                items.count = items.first
                items.add(refusal, 0, 0)
    return np.asarray(items.table)[: items.count]
