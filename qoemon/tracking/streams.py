"""Streams: their beginning, their pairing and their end."""

import hashlib
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from qoemon.counters import Counters
from qoemon.tracking.pairing import contradict, find_larger_layers, find_pairs
from qoemon.tracking.track import Track
from qoemon.tracking.windows import Identity, window_end
from qoemon.wire.datagrams import endpoint_text

_PARTNER_WAIT_SECONDS = 3.0


@dataclass(slots=True, eq=False)
class Stream:
    id: str
    next_end: float
    """The end of the window to be scored next."""
    held_until: float
    tracks: list[Track] = field(default_factory=list)
    _identity: Identity | None = None

    @property
    def identity(self) -> Identity:
        if self._identity is None:
            track = self.tracks[0]
            owner, leg = track.origin.owner, track.leg
            # By HEP, sender and receiver are each seen talking to the relay between them.
            sent = leg if track.media else track.sender_leg or leg
            addressed = track.origin.addressed and owner is None
            self._identity = Identity(
                sender=endpoint_text(sent.source, sent.source_port) if addressed else None,
                receiver=endpoint_text(leg.destination, leg.destination_port)
                if addressed
                else None,
                cname=next((t.cname for t in self.tracks if t.cname), None),
                call_id=next((t.call_id for t in self.tracks if t.call_id), None),
                room=owner and owner.room,
                name=owner and owner.name,
            )
        return self._identity

    def refresh(self) -> None:
        """Call when its tracks have changed, or what is known of them."""
        self._identity = None


class Streams:
    def __init__(self, most_streams: int, id_key: bytes, counters: Counters) -> None:
        self.live: dict[str, Stream] = {}
        self.ended: list[str] = []
        """Ids that the caller has yet to hear of."""
        self._of_track: dict[int, Stream] = {}
        self._alone: dict[int, Track] = {}
        self._unsettled = False
        self._most_streams = most_streams
        self._id_key = id_key
        self._counters = counters

    def update(self, changed: Iterable[Track], now: float) -> None:
        """Takes tracks that have become fit for a stream, or of which more is now known."""
        new = []
        for track in changed:
            self._unsettled = True
            if (stream := self._of_track.get(track.number)) is None:
                new.append(track)
                continue
            stream.refresh()
            if len(stream.tracks) == 2 and contradict(*stream.tracks):
                new.append(stream.tracks[1])
                self.remove(stream.tracks[1])
        if not self._unsettled:
            return
        self._unsettled = False
        self._alone.update((track.number, track) for track in new)
        for pair in list(find_pairs(list(self._alone.values()))):
            self._gather(list(pair), now)
        for track in new:
            if not track.in_stream and track.number in self._alone:
                self._gather([track], now)
        lone = [track for track in new if track.number in self._alone]
        for pair in list(find_larger_layers(lone, (each.tracks for each in self.live.values()))):
            self._gather(list(pair), now)

    def remove(self, track: Track) -> None:
        self._alone.pop(track.number, None)
        if (stream := self._of_track.pop(track.number, None)) is None:
            return
        track.in_stream = False
        stream.tracks.remove(track)
        stream.refresh()
        if stream.tracks:
            self._alone[stream.tracks[0].number] = stream.tracks[0]
            self._unsettled = True
        else:
            del self.live[stream.id]
            self.ended.append(stream.id)

    def owes_window(self, track: Track) -> bool:
        stream = self._of_track.get(track.number)
        return stream is not None and stream.next_end <= window_end(track.last_heard)

    def _gather(self, tracks: list[Track], now: float) -> None:
        """Makes one stream of the tracks. One that has a stream already keeps its id."""
        stream = next((self._of_track[t.number] for t in tracks if t.in_stream), None)
        if stream is None and len(self.live) < self._most_streams:
            stream = Stream(self._new_id(tracks[0]), math.inf, now + _PARTNER_WAIT_SECONDS)
            stream.next_end = min(map(_first_window_end, tracks))
            self.live[stream.id] = stream
        if stream is None:
            self._counters.drops["too_many_streams"] += 1
        for track in tracks:
            if stream is None or track not in stream.tracks:
                self.remove(track)
                if stream is not None:
                    stream.tracks.append(track)
                    self._of_track[track.number], track.in_stream = stream, True
            self._alone.pop(track.number, None)
        if stream is None:
            return
        stream.refresh()
        if len(tracks) == 1:
            self._alone[tracks[0].number] = tracks[0]
        # Reports of a call's audio and video come seconds apart; packets come together.
        if len(tracks) == 2 or tracks[0].media is not None:
            stream.held_until = -math.inf

    def _new_id(self, track: Track) -> str:
        leg = track.leg if track.origin.addressed else track.receiver_cname
        ids = (
            hashlib.blake2b(
                repr((track.origin.scope, leg, track.ssrc, n)).encode(),
                digest_size=5,
                key=self._id_key,
            )
            for n in itertools.count()
        )
        return next(text for digest in ids if (text := digest.hexdigest()) not in self.live)


def _first_window_end(track: Track) -> float:
    ends = list(track.media.windows) if track.media else []
    if not ends and track.receiver:
        ends = [window_end(span.start) for span in track.receiver.spans if span.expected]
    return min(ends, default=window_end(track.last_heard))
