"""Hands each item of a compound RTCP packet to its track."""

from math import inf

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
    untimed_until: float = -inf
    """Reports that arrive before this were held up, so that their spacing means nothing."""
    transport_cc_lengths: list[int]
    unreceived: list[Track]
    """Of the last compound packet: its transport-cc feedback, and the tracks that got nothing."""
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
        self._registry, self.transport_cc_lengths, self.unreceived = registry, [], []
        self._authors, self._earlier_authors = {}, {}

    def take(self, transport: TransportDirection, ends: Ends, start: int, stop: int) -> None:
        """`transport` is the packet's own, so its receiver reports are about the reverse."""
        blocks = empty = False
        self._start, self._stop = start, stop
        self.transport_cc_lengths.clear()
        self.unreceived.clear()
        self._is_copy = self.by_agent and self.time < transport.reported_at + IDLE_SECONDS
        if not self.by_agent:
            transport.reported_at = self.time
        # A NACK may follow the report that counts its gap, and must be known first.
        for row in range(start, start if self._is_copy else stop):
            item = self.items[row, Rtcp.ITEM]
            if item in (Item.NACK_ENTRY, Item.KEYFRAME_REQUEST):
                self._take_request(transport.reverse, row)
            elif item == Item.ARRIVALS and transport.addressed:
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
            ends.address[2], ends.address[5] = ends.address[2] - 1, ends.address[5] - 1
            heard = self._registry.transport(ends.key(True)) or heard
        heard.no_source_from = inf if hears else min(heard.no_source_from, self.time)
        heard.no_source_until = -inf if hears else self.time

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
        if self._is_copy:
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

    def _name_call(self, track: Track) -> None:
        if track.call_id is None and self.call_id is not None:
            track.call_id = self.call_id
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
            track.loss.is_relayed, name = True, None
        track.reporter, track.reporter_cname = reporter, name or track.reporter_cname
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
        loss = self._reported(transport, row).loss
        assert loss is not None
        if self.items[row, Rtcp.ITEM] == Item.KEYFRAME_REQUEST:
            loss.note_keyframe_request()
            transport.keyframe_request_at = self.time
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
        if self._is_copy:
            return
        loss, sender, rtp = track.loss, track.sender, track.rtp
        assert loss is not None
        # A report is read against the packets that were seen since the last one.
        unseen: bool = rtp is not None and rtp.missed_at > loss.time
        if self.time < self.untimed_until or loss.is_relayed or unseen:
            loss.forget_last()
        if rtp is not None:
            sending = rtp.flowing_since < loss.time and self.time - rtp.advanced_at < 0.2
        else:
            since = loss.time - loss.silent_seconds
            sending = sender is not None and sender.sending_since >= since
        highest, lost = self.items[row, Rtcp.HIGHEST], self.items[row, Rtcp.LOST]
        known_until = loss.unreceived_until
        loss.report(self.time, highest, lost, sending, rtp)
        if loss.unreceived_until != known_until:
            self.unreceived.append(track)
        if loss.is_relayed:
            return
        loss.jitter = self.items[row, Rtcp.JITTER]
        mark = self.items[row, Rtcp.LAST_SENDER_REPORT]
        if sender is not None:
            delay = self.items[row, Rtcp.DELAY_SINCE]
            loss.rtt_seconds = sender.round_trip(self._stamp_for(track), mark, delay)
        self._heard(track)
        track.lacks_sender_reports = False
        if sender is None and track.state is None:
            for other in range(start, min(stop, start + _MOST_COMPARED_BLOCKS)):
                if other != row and self._outranks(transport, other, mark):
                    track.lacks_sender_reports = True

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
            track.heard_at = max(track.heard_at, self.time)
        unknown = track.rtp is None or track.rtp.shape is not None
        if (track.state is None and unknown) or track.role_is_guess:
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
                track.ended, track.heard_at = True, self.time
            elif name is not None and name != track.cname:
                track.cname = name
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
