"""Begins, describes and ends the tracks of handles, and passes their counters on."""

from collections import Counter
from collections.abc import Iterable
from math import nan

from qoemon.counters import Counters
from qoemon.dialects.janus.follower.handles import SOURCE, Directory, Handle, HandleTrack
from qoemon.dialects.janus.schema import MOST_MIDS, Medium
from qoemon.dialects.rows import Outbox, Rows
from qoemon.dialects.timeline import Timeline
from qoemon.inputs import Direction
from qoemon.native import signed
from qoemon.readings import Reading, Vantage
from qoemon.wire.sdp import Kind

STALE_SECONDS = 30.0
_JUMP_SECONDS = 0.5
_SETTLED_READINGS = 4
"""By then the events that name other handles have come, however late."""
_RTP_HEADER_BYTES, _LOSS_BITS = 12, 24
_LONGEST_MS = 10_000
"""A time that came out below zero has wrapped to hours."""
_KINDS: dict[str, Kind] = dict.fromkeys(("video", "video-sim1", "video-sim2"), "video")
_KINDS["audio"] = "audio"
_BOTH = (Reading.PACKETS, Reading.PAYLOAD_BYTES, Reading.LOST, Reading.NACKS)
_BOTH_WAYS = (*_BOTH, Reading.JITTER_SECONDS, Reading.RTT_SECONDS)
_OUT = (Reading.MUTED, Reading.RECEIVER_LOST, Reading.LINK_QUALITY, Reading.LAST_REPORT)


class Tracks:
    outbox: Outbox
    _directory: Directory
    _drops: Counter[str]
    _room: int
    _in: list[object]
    _out: list[object]

    def __init__(self, directory: Directory, counters: Counters, most: int) -> None:
        self._directory, self._drops, self._room = directory, counters.drops, most
        received = Rows(Vantage.GATEWAY_IN, *_BOTH_WAYS, Reading.REPAIRS)
        sent = Rows(Vantage.GATEWAY_OUT, *_BOTH_WAYS, *_OUT)
        self.outbox, self._in, self._out = (
            Outbox(SOURCE, received, sent),
            received.cells,
            sent.cells,
        )

    def read(
        self, handle: Handle, it: Medium, stamp: float, line: Timeline, now: float, is_shed: bool
    ) -> None:
        """A shed room has no readings. Its loss is followed, or it would come all at once later."""
        track: HandleTrack | None
        packets: int = it.packets_received or 0
        if packets and (track := self._next(handle, it, "uplink", packets, stamp, line, now)):
            if packets != track.packets:
                track.packets, track.flowed_at = packets, now
            lost = signed(it.lost, _LOSS_BITS)
            if (unrepaired := lost - it.retransmissions_received) != track.unrepaired.count:
                track.unrepaired.note(unrepaired, stamp)
            if not is_shed:
                self._in += track.number, stamp + track.offset, packets
                self._in += it.bytes_received - _RTP_HEADER_BYTES * packets, lost, it.nacks_sent
                self._in += it.jitter_local / 1000, _rtt(it), it.retransmissions_received
        packets = it.packets_sent or 0
        if packets and (track := self._next(handle, it, "downlink", packets, stamp, line, now)):
            # Until the viewer's first report, its figures are 0 whatever happens.
            reported = it.out_link_quality or it.lost_by_remote or it.rtt
            if (
                reported
                and (lost := max(signed(it.lost_by_remote, _LOSS_BITS), 0)) != track.reported.count
            ):
                track.reported.note(lost, self._directory.unrepaired_above(handle, track), stamp)
            track.packets = packets
            if not is_shed:
                self._out += track.number, stamp + track.offset, packets
                self._out += (
                    it.bytes_sent - _RTP_HEADER_BYTES * packets,
                    track.reported.own if reported else nan,
                    it.nacks_received,
                    _seconds(it.jitter_remote) if reported else nan,
                    _rtt(it),
                    track.muted,
                    it.lost_by_remote if reported else nan,
                    it.out_media_link_quality,
                    it.rtt_values.ntp if it.rtt_values else 0,
                )

    def describe(self, handle: Handle, tracks: Iterable[HandleTrack], now: float) -> None:
        for track in tracks:
            described = self._directory.describe(handle, track, now)
            if track.described is None or described[1:] != track.described[1:]:
                track.described = described
                self.outbox.facts.append(described)

    def follow_feeds(self, handle: Handle, stamp: float, now: float) -> None:
        """Ends the downlinks that now carry another publisher, or none."""
        for key, track in list(handle.downlinks.items()):
            feed = handle.feeds.get(track.mid)
            if (
                track.feed is None and feed is not None
            ):  # its statistics overtook the subscription's event
                track.feed = feed.feed_id
                _place(handle, handle.downlinks, track)
            elif track.feed != (feed and feed.feed_id):
                handle.remapped_stamp = max(handle.remapped_stamp, stamp)
                self._end(handle.downlinks.pop(key))
        self.describe(handle, handle.tracks, now)

    def end_all(self, handle: Handle) -> None:
        for tracks in (handle.uplinks, handle.downlinks):
            while tracks:
                self._end(tracks.popitem()[1])

    def _end(self, track: HandleTrack) -> None:
        self._room += 1
        self.outbox.ended.append(track.number)

    def _next(
        self,
        handle: Handle,
        it: Medium,
        direction: Direction,
        packets: int,
        stamp: float,
        line: Timeline,
        now: float,
    ) -> HandleTrack | None:
        """The track of which this is the next reading. None if it is stale or a repeat."""
        tracks = handle.uplinks if direction == "uplink" else handle.downlinks
        track: HandleTrack | None = tracks.get((it.mid, it.media))
        if track is None and not (track := self._begin(handle, it, direction, stamp, line.offset)):
            return None
        if stamp < track.stamp and packets > track.packets:  # Janus's clock was set back
            line.restart(stamp, now)
        offset: float = line.offset
        if stamp + offset < now - STALE_SECONDS:
            self._drops["janus_stale_events"] += 1
            return None
        if not -_JUMP_SECONDS < offset - track.offset < _JUMP_SECONDS:
            # After a step of the clock, or while a backlog drains, no rate spans the jump.
            self.outbox.ended.append(track.number)
            track.number, track.readings = next(self.outbox.numbers), 0
            if stamp < track.stamp:
                handle.began_stamp = handle.subscription_stamp = handle.remapped_stamp = stamp
        elif stamp <= track.stamp or stamp + offset <= track.stamp + track.offset:
            return None
        track.stamp, track.offset = stamp, offset
        track.readings += 1
        if track.readings in (1, _SETTLED_READINGS) or it.codec != track.codec:
            track.codec = it.codec
            self.describe(handle, [track], now)
        return track

    def _begin(
        self, handle: Handle, it: Medium, direction: Direction, stamp: float, offset: float
    ) -> HandleTrack | None:
        tracks = handle.uplinks if direction == "uplink" else handle.downlinks
        kind, mid = _KINDS.get(it.media), it.mid or it.media[:5]
        feed = handle.feeds.get(mid) if direction == "downlink" else None
        # Janus goes on reporting the counts of a mid whose publisher has gone.
        vacant = direction == "downlink" and mid in handle.vacant_mids
        if kind is None or stamp <= handle.remapped_stamp or vacant:
            return None
        if self._room <= 0 or len(tracks) >= MOST_MIDS:
            self._drops["janus_too_many_media"] += 1
            return None
        self._room -= 1
        handle.began_stamp = min(handle.began_stamp, stamp)
        track = HandleTrack(next(self.outbox.numbers), mid, kind, direction)
        track.codec, track.feed, track.offset = it.codec, feed.feed_id if feed else None, offset
        _place(handle, tracks, track)
        tracks[it.mid, it.media] = track
        return track


def _place(handle: Handle, tracks: dict[tuple[str, str], HandleTrack], new: HandleTrack) -> None:
    """A downlink is named by its first mid, which is all that a restarted qoemon learns."""
    kin = [each for each in tracks.values() if each.feed == new.feed and each is not new]
    taken = {each.mid: each.place for each in kin if each.kind == new.kind}
    new.place = taken.get(new.mid, min(set(range(len(taken) + 1)) - set(taken.values())))
    first = handle.first_feeds.get(new.mid)
    reused = new.feed is not None and (first is None or first.feed_id != new.feed)
    names = [each.stream for each in kin if each.place == new.place]
    # Either of a publisher's mids may be the first that is heard of.
    name = new.place if new.direction == "uplink" else (new.mid, new.feed if reused else None)
    new.stream = names[0] if names else repr(name)


def _rtt(it: Medium) -> float:
    return _seconds(it.rtt or _LONGEST_MS)


def _seconds(milliseconds: int) -> float:
    return milliseconds / 1000 if milliseconds < _LONGEST_MS else nan
