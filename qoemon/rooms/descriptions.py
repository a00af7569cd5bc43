"""Remembers SDP, to give a track its codec, clock rate and Call-ID."""

from collections import deque
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from qoemon.counters import Counters
from qoemon.ledger import Track
from qoemon.wire.sdp import STATIC_FORMATS, VIDEO_CLOCK_RATE, Format, Media

MOST_BYTES = 8 << 20
KEPT_SECONDS = 600.0
_BYTES_OF_AN_ENTRY = 200
_MOST_OF_A_CALL = 64


class _Entry(NamedTuple):
    media: Media
    call_id: str | None
    time: float
    keys: list[Hashable]


class Descriptions:
    def __init__(self, declared: Mapping[int, Format], counters: Counters) -> None:
        """`declared` gives payload types for the tracks that no SDP on the wire describes."""
        self._defaults = {**STATIC_FORMATS, **declared}
        self._counters = counters
        self._entries: deque[_Entry] = deque()
        self._of_calls: dict[str | None, list[_Entry]] = {}
        self._found: dict[Hashable, _Entry] = {}
        self._bytes = 0

    def add(self, sections: list[Media], call_id: str | None, time: float, live: bool) -> None:
        """The latest SDP of a `live` call is kept until its release, and any other for a while."""
        own = self._of_calls.setdefault(call_id, []) if live else []
        for media in sections:
            # RTCP is on the same port or the next.
            keys: list[Hashable] = [(media.host, media.port + step, media.kind) for step in (0, 1)]
            entry = _Entry(media, call_id, time, [*keys, *media.ssrcs])
            (own if live else self._entries).append(entry)
            self._found.update(dict.fromkeys(entry.keys, entry))
            self._bytes += 0 if live else _size(entry)
        while len(own) > _MOST_OF_A_CALL:
            self._unlist(own.pop(0))
        while self._bytes > MOST_BYTES:
            self._drop_oldest()
            self._counters.drops["too_much_sdp"] += 1

    def release(self, call_id: str) -> None:
        for entry in self._of_calls.pop(call_id, ()):
            self._unlist(entry)

    def expire(self, now: float) -> None:
        while self._entries and abs(now - self._entries[0].time) > KEPT_SECONDS:
            self._drop_oldest()

    def describe(self, track: Track, payload_type: int | None) -> Format | None:
        """The track's format, or its likeliest if no payload type was seen. Sets its Call-ID."""
        entries = self._entries_of(track) if self._found else []
        for media, call_id, _, _ in entries:
            if track.ssrc in media.repair_ssrcs:
                return Format(media.kind, "rtx", VIDEO_CLOCK_RATE)
            if payload_type is not None:
                found = media.formats.get(payload_type)
            elif track.ssrc in media.ssrcs or len({entry.media.kind for entry in entries}) == 1:
                found = next((f for f in media.formats.values() if f.is_codec), None)
            else:
                found = None  # bundled, so that the port says nothing
            if found is not None:
                track.name_call(track.call_id or call_id)
                if all(each.media.has_nack for each in entries if each.media.kind == media.kind):
                    track.expect_repairs()
                return found
        return None if payload_type is None else self._defaults.get(payload_type)

    def _entries_of(self, track: Track) -> list[_Entry]:
        """The best first. The later of an offer and its answer names the codec that was chosen."""
        transports = (
            [track.transport, track.sender_transport or track.transport]
            if track.origin.addressed
            else []
        )
        legs = [transport.flow() for transport in transports]
        ends = [end for leg in legs for end in (leg[2:], leg[:2])]
        keys = [(*end, kind) for end in ends for kind in ("audio", "video")]
        by_address = [self._found[key] for key in keys if key in self._found]
        if track.rtp is None:
            by_address.sort(key=lambda entry: -entry.time)
        named = self._found.get(track.ssrc)
        return [named, *by_address] if named else by_address

    def _drop_oldest(self) -> None:
        entry = self._entries.popleft()
        self._bytes -= _size(entry)
        self._unlist(entry)

    def _unlist(self, entry: _Entry) -> None:
        for key in entry.keys:
            if self._found.get(key) is entry:
                del self._found[key]


def _size(entry: _Entry) -> int:
    formats = entry.media.formats.values()
    parts = 4 + len(entry.keys) + len(formats) + len(entry.media.repair_ssrcs)
    return _BYTES_OF_AN_ENTRY * parts + sum(len(format_.fmtp) for format_ in formats)
