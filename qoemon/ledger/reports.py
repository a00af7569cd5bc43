"""Hands each item of a compound RTCP packet to its track."""

from math import inf
from typing import Any

from qoemon.inputs import Origin
from qoemon.ledger.ends import Ends
from qoemon.ledger.packet import AUDIO
from qoemon.ledger.registry import FOR_RECEIVER, FOR_SENDER, Registry, nearness
from qoemon.ledger.track import IDLE_SECONDS, Track
from qoemon.ledger.transport import TransportDirection
from qoemon.native import ByteView, IntTable, mixed, u8
from qoemon.wire.rtcp import Item, Rtcp

_MOST_COMPARED_BLOCKS = 31  # as many as one report holds
_AUTHORS_SECONDS = 0.25
"""A relay passes a report on at once: rtpengine within a millisecond."""


class Reports:
    origin: Origin
    data: ByteView
    items: IntTable
    time: float
    stamp: float
    """When it was seen on the clock nearest the wire, for round trips."""
    call_id: str | None
    by_agent: bool
    _notes: Any
    untimed_until: float = -inf
    """Reports that arrive before this were held up, so that their spacing means nothing."""
    transport_cc_lengths: list[int]
    silent: list[Track]
    """Of the last compound packet: its transport-cc feedback, and the tracks whose counts stood
    still, or caught up after that."""
    _registry: Registry
    _authors: dict[int, tuple[int, float]]
    """New reporters, by author and the host reported to: from which host, and when."""
    _earlier_authors: dict[int, tuple[int, float]]
    _authors_since: float = -inf
    _start: int
    _stop: int
    """The rows of the compound packet that is being taken."""
    _is_copy: bool
    """An agent's, of a report that is captured too. It adds only its Call-ID."""

    def __init__(self, registry: Registry) -> None:
        self._registry, self.transport_cc_lengths, self.silent = registry, [], []
        self._authors, self._earlier_authors = {}, {}

    def begin(self, origin: Origin, data: ByteView, items: IntTable, notes: Any) -> None:
        """`notes` is None, or has each datagram's Call-ID and its time on an agent's clock."""
        self.origin, self.data, self.items = origin, data, items
        self._notes, self.by_agent = notes, notes is not None

    def finish(self) -> None:
        self.data = b""

    def note_stall(self, until: float) -> None:
        self.untimed_until = until

    def take(
        self, transport: TransportDirection, ends: Ends, time: float, start: int, stop: int
    ) -> None:
        """`transport` is the packet's own, so its receiver reports are about the reverse."""
        blocks = empty = False
        self.time, self._start, self._stop = time, start, stop
        self.call_id, self.stamp = None, time
        if self.by_agent:
            self.call_id, self.stamp = self._notes[self.items[start, Rtcp.DATAGRAM]]
        self.transport_cc_lengths.clear()
        self.silent.clear()
        self._is_copy = self.by_agent and time < transport.reported_at + IDLE_SECONDS
        transport.note_signal(time, not self.by_agent)
        # A NACK may follow the report that counts its gap, and must be known first.
        for row in range(start, start if self._is_copy else stop):
            item = self.items[row, Rtcp.ITEM]
            if item in (Item.NACK_ENTRY, Item.KEYFRAME_REQUEST):
                self._take_request(transport.reverse, row)
            elif item == Item.ARRIVALS and transport.addressed and not transport.is_shed():
                self.transport_cc_lengths.append(self.items[row, Rtcp.LENGTH])
            blocks, empty = blocks or item == Item.BLOCK, empty or item == Item.NO_BLOCKS
        for row in range(start, stop):
            item, ssrc = self.items[row, Rtcp.ITEM], self.items[row, Rtcp.SSRC]
            if item == Item.SENDER_REPORT and ssrc:
                self._take_sender_report(transport, row)
            elif item == Item.BLOCK and ssrc and ssrc != self.items[row, Rtcp.OWNER]:
                self._take_block(transport.reverse, row, start, stop)
            elif item in (Item.NAME, Item.GOODBYE):
                self._take_word(transport, row)
        if transport.addressed and (blocks or empty):
            self._note_hearing(transport, ends, blocks)

    def _note_hearing(self, transport: TransportDirection, ends: Ends, hears: bool) -> None:
        heard = transport.reverse
        if not heard.users and not hears:  # RTP may be on the ports below
            ends.aim_at_ports_below()
            heard = self._registry.transport(ends.key(True)) or heard
        heard.note_report(self.time, hears)

    def _name_mark(self, row: int) -> int:
        name, mark = self.items[row, Rtcp.NAME], 0
        for at in range(name >> 8, (name >> 8) + (name & 255)):
            mark = mark * 131 + u8(self.data, at)
        return mark

    def _name(self, row: int) -> str | None:
        name = self.items[row, Rtcp.NAME]
        text = bytes(self.data[name >> 8 : (name >> 8) + (name & 255)])
        return text.decode("utf-8", "replace") if name & 255 else None

    def _take_sender_report(self, transport: TransportDirection, row: int) -> None:
        registry, ssrc = self._registry, self.items[row, Rtcp.SSRC]
        key = mixed(mixed(transport.number << 32, ssrc), self._name_mark(row)) | 1
        track: Track | None = registry.tracks[registry.routes.get(key)]
        if track is None:
            for other in registry.legs(transport, ssrc):
                track = other if other.sender_transport is transport and track is None else track
            if track is None:
                track = registry.nearest(transport, ssrc, self.call_id, FOR_SENDER)
                track = track or registry.create(self.origin, transport, ssrc, self.time)
                registry.give_sender(track, transport)
            registry.route(key, track)
            self._take_word(transport, row)
        self._name_call(track)
        if self._is_skipped(track):
            return
        assert track.sender is not None
        track.sender.add(
            self.time,
            self._stamp_for(track),
            self.items[row, Rtcp.NTP_TIME],
            self.items[row, Rtcp.TICKS],
            self.items[row, Rtcp.PACKETS],
            self.items[row, Rtcp.OCTETS],
        )
        self._heard(track)

    def _is_skipped(self, track: Track) -> bool:
        if track.is_shed:
            self._heard(track)
        return track.is_shed or self._is_copy

    def _name_call(self, track: Track) -> None:
        if track.call_id is None and self.call_id is not None:
            track.name_call(self.call_id)
            self._registry.touch(track)

    def _stamp_for(self, track: Track) -> float:
        """Where there are packets, the other half of a round trip may be on the capture's clock."""
        return self.stamp if track.rtp is None else self.time

    def _reported(self, transport: TransportDirection, row: int) -> Track:
        registry, ssrc = self._registry, self.items[row, Rtcp.SSRC]
        reporter = self.items[row, Rtcp.OWNER]
        key = mixed(mixed(-transport.number << 32, ssrc), reporter << 32 ^ self._name_mark(row)) | 1
        track: Track | None = registry.tracks[registry.routes.get(key)]
        if track is not None:
            return track
        name = self._name(row)
        for other in registry.legs(transport, ssrc):
            if track is None and _hears_from(other, transport, reporter, name):
                track = other
        if track is None:
            track = registry.nearest(transport, ssrc, self.call_id, FOR_RECEIVER)
            track = track or registry.create(self.origin, transport, ssrc, self.time)
            registry.give_loss_counter(track, transport)
        assert track.loss is not None
        if transport.addressed and self._is_passed_on(transport, row):
            track.loss.note_relayed()
            name = None
        track.name_reporter(reporter, name)
        registry.route(key, track)
        registry.touch(track)
        return track

    def _is_passed_on(self, transport: TransportDirection, row: int) -> bool:
        """Whether a reporter that is new on this leg has just reported to its receiver elsewhere.

        A relay keeps the reporter's SSRC, or where it transcodes, at least the CNAME.
        """
        author = mixed(self.items[row, Rtcp.OWNER], self.items[row, Rtcp.SSRC] << 32)
        # rtpengine rewrites the reporter's SSRC, but not the one that its CNAME is given for.
        for other in range(self._start, min(self._stop, self._start + _MOST_COMPARED_BLOCKS)):
            author = self._name_mark(other) or author
        if self.time > self._authors_since + _AUTHORS_SECONDS:
            self._earlier_authors, self._authors, self._authors_since = self._authors, {}, self.time
        self._authors[mixed(author, transport.source.key)] = transport.destination.key, self.time
        key = mixed(author, transport.destination.key)
        host, time = self._authors.get(key) or self._earlier_authors.get(key) or (0, -inf)
        return host != transport.source.key and self.time - time < _AUTHORS_SECONDS

    def _take_request(self, transport: TransportDirection, row: int) -> None:
        if not self.items[row, Rtcp.SSRC]:
            return
        track = self._reported(transport, row)
        if self._is_skipped(track):
            return
        loss = track.loss
        assert loss is not None
        if self.items[row, Rtcp.ITEM] == Item.KEYFRAME_REQUEST:
            loss.note_keyframe_request()
            transport.note_keyframe_request(self.time)
            return
        wanted, count = self.items[row, Rtcp.FOLLOWING] << 1 | 1, 0
        for distance in range(17):
            if wanted >> distance & 1:
                loss.note_nack((self.items[row, Rtcp.FIRST] + distance) & 0xFFFF)
                count += 1
        transport.note_nack(self.time, count, count)

    def _take_block(self, transport: TransportDirection, row: int, start: int, stop: int) -> None:
        track = self._reported(transport, row)
        self._name_call(track)
        if self._is_skipped(track):
            return
        loss, sender, rtp = track.loss, track.sender, track.rtp
        assert loss is not None
        # A report is read against the packets that were seen since the last one.
        unseen: bool = rtp is not None and rtp.missed_at > loss.time
        if self.time < self.untimed_until or loss.is_relayed or unseen:
            loss.forget_last()
        highest, lost = self.items[row, Rtcp.HIGHEST], self.items[row, Rtcp.LOST]
        loss.report(self.time, highest, lost, rtp)
        if loss.stood_still or loss.backlog_until > loss.silent_from:
            self.silent.append(track)
        if loss.is_relayed:
            return
        mark, rtt_seconds = self.items[row, Rtcp.LAST_SENDER_REPORT], loss.rtt_seconds
        if sender is not None:
            delay = self.items[row, Rtcp.DELAY_SINCE]
            rtt_seconds = sender.round_trip(self._stamp_for(track), mark, delay)
        loss.note_delays(self.items[row, Rtcp.JITTER], rtt_seconds)
        self._heard(track)
        is_outranked: bool = False
        if sender is None and not track.has_stream:
            for other in range(start, min(stop, start + _MOST_COMPARED_BLOCKS)):
                if other != row and self._outranks(transport, other, mark):
                    is_outranked = True
        track.note_block(is_outranked)

    def _outranks(self, transport: TransportDirection, row: int, mark: int) -> bool:
        """By the receiver's word. aiortc gives an RTX SSRC no LSR, and libwebrtc its video's."""
        is_block = self.items[row, Rtcp.ITEM] == Item.BLOCK and self.items[row, Rtcp.SSRC] != 0
        if not is_block or not self.items[row, Rtcp.LAST_SENDER_REPORT]:
            return False
        for other in self._registry.legs(transport, self.items[row, Rtcp.SSRC]):
            shared = other.sender is not None and mark == self.items[row, Rtcp.LAST_SENDER_REPORT]
            if other.role != AUDIO and (shared or not mark):
                return True
        return False

    def _heard(self, track: Track) -> None:
        if not track.ended:
            track.hear(self.time)
        unknown = track.rtp is None or track.rtp.shape is not None
        if (not track.has_stream and unknown) or track.role_is_guess:
            self._registry.touch(track)

    def _take_word(self, transport: TransportDirection, row: int) -> None:
        """A sender's CNAME or BYE, which holds for all the tracks that share its reports."""
        legs = self._registry.legs(transport, self.items[row, Rtcp.SSRC])
        nearest: Track | None = None
        most = 0
        for track in legs:
            if (near := nearness(track, transport, self.call_id)) > most:
                nearest, most = track, near
        name = self._name(row)
        for track in legs if nearest is not None else []:
            assert nearest is not None
            shares = track.sender is not None and track.sender is nearest.sender
            if track is not nearest and transport.addressed and not shares:
                continue
            if self.items[row, Rtcp.ITEM] == Item.GOODBYE:
                track.leave(self.time)
            elif name is not None and name != track.cname:
                track.name_sender(name)
                self._registry.touch(track)


def _hears_from(
    track: Track, transport: TransportDirection, reporter: int, name: str | None
) -> bool:
    """Whether the track already has this receiver's reports, perhaps under another of its SSRCs."""
    if track.receiver_transport is not transport:
        return False
    if name is not None and track.reporter_cname is not None:
        return name == track.reporter_cname
    return transport.addressed or reporter == track.reporter
