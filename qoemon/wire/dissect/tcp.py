"""Media, HEP and SIP over TCP.

A message has the time at which its receiver could read it: one behind a lost segment waits for the
retransmission. State is kept only for streams that look like media, and those that have proved to
be are never pushed out by new ones.
"""

from collections import Counter

import numpy as np

from qoemon.wire.demux import SIP_STARTS
from qoemon.wire.dissect.framing import UNKNOWN, guess_framing, is_sure
from qoemon.wire.dissect.packet import TOO_MUCH_TCP, Packet
from qoemon.wire.dissect.stream import PROOF, Budget, Early, Stream
from qoemon.wire.dissect.tls import Tls

_MOST_NEW, _MOST_PROVEN, _RECENT = 4096, 32768, 1 << 15
_MOST_HELD_BYTES = 32 << 20
_MOST_EARLY_SEGMENTS, _SEGMENT_OVERHEAD_BYTES = 256, 200
_FURTHEST_AHEAD = 4 << 20
_HOLE_SECONDS, _IDLE_SECONDS, _SWEEP_SECONDS = 3.0, 60.0, 10.0
_SEARCH_COST, _MOST_SEARCH_CREDIT = 128, 8 << 20
"""One byte in so many is searched for the start of a message, after the first."""
_SYN, _ACK = 2, 16
_SIP_STARTS = frozenset(SIP_STARTS)


class Tcp:
    _streams: dict[int, Stream]
    _recent: list[Stream | None]
    """By a part of the key, since a dictionary's key is a Python object."""
    _new: dict[int, bool]
    """Keys of the streams that are not proved yet, oldest first."""
    _budget: Budget
    _tls: Tls
    _swept_at: float
    _hole_at: float
    _search_credit: int

    def __init__(self) -> None:
        self._streams, self._new, self._budget, self._tls = {}, {}, Budget(), Tls()
        self._recent = [None] * _RECENT
        self._budget.left, self._search_credit = _MOST_HELD_BYTES, _MOST_SEARCH_CREDIT

    def media_ports(self) -> list[int]:
        """Those with the longest streams first, since a flood has many short ones."""
        longest: dict[int, int] = {}
        stream: Stream
        for stream in self._streams.values():
            if stream.trust > longest.get(stream.port, 0):
                longest[stream.port] = stream.trust
        return [port for port, _ in Counter(longest).most_common()]

    def read(self, packet: Packet, at: int, ip_end: int) -> None:
        start, flags = at + 4 * (packet.byte(at + 12) >> 4), packet.byte(at + 13)
        if start < at + 20 or start > ip_end:
            return
        packet.source_port, packet.destination_port = packet.half(at), packet.half(at + 2)
        if abs(packet.time - self._swept_at) > _SWEEP_SECONDS:
            self._sweep(packet.time)
        if flags & _ACK and packet.time - self._hole_at < _HOLE_SECONDS:
            self._acknowledged(packet, packet.word(at + 8))
        sequence, size = packet.word(at + 4), ip_end - start
        if not size and not flags & _SYN:
            return
        # Each side of a router or bridge is a stream of its own, as its copies are over UDP.
        key = packet.key(True, packet.outgoing)
        if flags & _SYN:
            self._forget(key)
            return
        stream: Stream | None = self._recent[place := key >> 32 & _RECENT - 1]
        if stream is None or stream.key != key:
            stream = self._streams.get(key) or self._begin(packet, key, start, size, sequence)
            if stream is None:
                return
            self._recent[place] = stream
        stream.heard_at, trust = packet.time, stream.trust
        self._segment(packet, stream, start, size, sequence)
        if stream.trust >= PROOF:
            if trust < PROOF:
                self._prove(packet, key, size)
        elif not stream.in_step:
            self._forget(key)

    def _begin(self, packet: Packet, key: int, at: int, size: int, sequence: int) -> Stream | None:
        if packet.word(at) in _SIP_STARTS:
            packet.emit(at, size)
            return None
        if self._tls.counts(packet, key, at, size):
            return None
        start = at if guess_framing(packet, at) != UNKNOWN else self._search(packet, at)
        if start < 0:
            return None
        if len(self._new) == _MOST_NEW:
            self._forget(next(iter(self._new)))
        stream = self._streams[key] = Stream(self._budget)
        self._new[key], stream.key = True, key
        stream.expected = sequence + start - at & 0xFFFFFFFF
        stream.port = min(packet.source_port, packet.destination_port)
        return stream

    def _search(self, packet: Packet, at: int) -> int:
        """A capture may begin in a stream whose messages never start a segment."""
        self._search_credit = min(self._search_credit + packet.end - at, _MOST_SEARCH_CREDIT)
        if self._search_credit < _SEARCH_COST * (packet.end - at):
            return -1
        self._search_credit -= _SEARCH_COST * (packet.end - at)
        for start in range(at, packet.end):
            framing = guess_framing(packet, start)
            if framing != UNKNOWN and is_sure(framing, packet, start, 0):
                return start
        return -1

    def _segment(self, packet: Packet, stream: Stream, at: int, size: int, sequence: int) -> None:
        ahead = _distance(stream.expected, sequence)
        if abs(ahead) > _FURTHEST_AHEAD:
            self._drain(packet, stream, _FURTHEST_AHEAD)
            stream.lose_step()
            stream.expected, ahead = sequence, 0
        if ahead <= 0:
            if size + ahead > 0:
                stream.take(packet, at - ahead, size + ahead)
            if stream.early:
                self._drain(packet, stream, 0)
            return
        if not stream.early:
            stream.early_since = packet.time
        early = Early()
        early.sequence, early.size = sequence, size
        early.captured = np.asarray(packet.data)[at : packet.end].tobytes()
        place: int = len(stream.early)
        while place and _distance(stream.early[place - 1].sequence, sequence) < 0:
            place -= 1
        stream.early.insert(place, early)
        self._charge(stream, len(early.captured) + _SEGMENT_OVERHEAD_BYTES)
        self._hole_at = packet.time
        full = len(stream.early) >= _MOST_EARLY_SEGMENTS or self._budget.left < 0
        if full or stream.trust < PROOF or packet.time - stream.early_since > _HOLE_SECONDS:
            self._drain(packet, stream, _FURTHEST_AHEAD)

    def _acknowledged(self, packet: Packet, sequence: int) -> None:
        """What the receiver has, and the capture lacks, will not be sent again."""
        outgoing = packet.outgoing
        answered = outgoing if outgoing < 0 else 1 - outgoing
        stream: Stream | None = self._streams.get(packet.key(False, answered))
        if stream is not None and stream.early:
            packet.turn_round(answered)
            self._drain(packet, stream, _distance(stream.expected, sequence))
            packet.turn_round(outgoing)

    def _drain(self, packet: Packet, stream: Stream, given_up: int) -> None:
        """Reads the early segments whose turn has come, if the next bytes are given up."""
        data, end, borrowed = packet.data, packet.end, packet.borrowed
        base = stream.expected
        while stream.early:
            early: Early = stream.early[0]
            if (ahead := _distance(stream.expected, early.sequence)) > 0:
                if _distance(base, early.sequence) > given_up:
                    break
                stream.lose_step()
                stream.expected, ahead = early.sequence, 0
            del stream.early[0]
            self._charge(stream, -len(early.captured) - _SEGMENT_OVERHEAD_BYTES)
            stream.early_since = packet.time
            if early.size + ahead > 0:
                packet.borrow(early.captured, len(early.captured))
                stream.take(packet, -ahead, early.size + ahead)
        packet.data, packet.end, packet.borrowed = data, end, borrowed

    def _charge(self, stream: Stream, size: int) -> None:
        stream.early_bytes += size
        self._budget.left -= size

    def _prove(self, packet: Packet, key: int, size: int) -> None:
        if len(self._streams) - len(self._new) < _MOST_PROVEN:
            del self._new[key]
        else:
            packet.unread(TOO_MUCH_TCP, 1, size)
            self._forget(key)

    def _forget(self, key: int) -> None:
        stream: Stream | None = self._streams.pop(key, None)
        if stream is not None:
            stream.release()
            self._recent[key >> 32 & _RECENT - 1] = None
            self._new.pop(key, None)

    def _sweep(self, now: float) -> None:
        self._swept_at = now
        stream: Stream
        for key, stream in list(self._streams.items()):
            if abs(now - stream.heard_at) > _IDLE_SECONDS:
                self._forget(key)


def _distance(start: int, sequence: int) -> int:
    return (sequence - start + 0x80000000 & 0xFFFFFFFF) - 0x80000000
