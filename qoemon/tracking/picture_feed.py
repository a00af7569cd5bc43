"""Finds the tracks whose payload is plain video, and passes their packets on to be decoded."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from qoemon.pictures import PictureReading, Pictures
from qoemon.tracking.descriptions import Descriptions
from qoemon.tracking.track import Track
from qoemon.tracking.windows import INPUT_DROPPED
from qoemon.wire.columns import Flags, Ints, group, read
from qoemon.wire.rtp import RtpPackets
from qoemon.wire.video_payload import VIDEO_CODECS, keyframe_packets, sniff_codec

NO_PACKETS = "no RTP is seen"
UNREADABLE = "payload is encrypted or of an unknown codec"
HEADERS_ONLY = "the capture holds headers only"
TURNED_OFF = "picture scores are off"

_SAMPLE_PACKETS = 12
_LARGEST_SAMPLE = 64
_LONGEST_RETRY_SECONDS = 120.0
_MOST_OPEN_GAPS = 8192
_LONGEST_GAP = 128
_NOT_DECIDED = -1


@dataclass(slots=True)
class _Watch:
    payload_type: int = _NOT_DECIDED
    whole: bool = True
    decoding: bool = False
    fmtp: str = ""
    sample: list[RtpPackets] = field(default_factory=list)
    retry_at: float = -math.inf
    retry_seconds: float = 1.0
    last_sequence: int | None = None
    last_timestamp: int = 0


class PictureFeed:
    def __init__(self, pictures: Pictures | None, descriptions: Descriptions) -> None:
        self._pictures = pictures
        self._descriptions = descriptions
        self._watches: dict[int, _Watch] = {}
        # Missing sequence number -> its track, and a timestamp from just before it.
        self._gaps: dict[int, tuple[int, int]] = {}

    def add(self, packets: RtpPackets, groups: Ints, tracks: list[Track | None]) -> Flags:
        """Returns which packets show a keyframe. `groups` gives each packet's place in `tracks`."""
        keyframes = np.zeros(len(packets), np.bool_)
        watches = {
            index: (track, self._watches.get(track.number) or self._new_watch(track))
            for index, track in enumerate(tracks)
            if track and track.kind != "audio" and track.media and track.media.repairs is None
        }
        known_type = np.full(len(tracks), _NOT_DECIDED)
        known_type[list(watches)] = [watch.payload_type for _, watch in watches.values()]
        now = float(packets.time[-1])
        curious = np.zeros(len(tracks), np.bool_)
        curious[list(watches)] = [now >= watch.retry_at for _, watch in watches.values()]

        rows = np.flatnonzero(curious[groups] & (packets.payload_type != known_type[groups]))
        order, starts = group(groups[rows] << 24)
        for own in np.split(rows[order], starts[1:]) if len(rows) else ():
            track, watch = watches[groups.item(own[0])]
            self._sniff(track, watch, packets.select(own), now)
            known_type[groups[own[0]]] = watch.payload_type

        plain = packets.payload_type == known_type[groups]
        if (known_type == _NOT_DECIDED).all() and not self._gaps:
            return keyframes
        codec_index, numbers = np.full(len(tracks), -1), np.zeros(len(tracks), np.int64)
        for index, (track, watch) in watches.items():
            if track.media and track.media.readable_codec:
                codec_index[index] = VIDEO_CODECS.index(track.media.readable_codec)
                numbers[index] = track.number if watch.decoding else 0
        for index in set(codec_index.tolist()) - {-1}:
            rows = np.flatnonzero(plain & (codec_index[groups] == index))
            keyframes[rows] = keyframe_packets(VIDEO_CODECS[index], packets.select(rows))
        if self._pictures is not None:
            # Packets of other payload types go too, but empty, lest they pass for loss.
            emptied = replace(packets, payload_captured=packets.payload_captured * plain)
            decoded = numbers[groups] > 0
            self._feed(emptied.select(decoded), numbers[groups[decoded]])
            self._feed_repairs(packets.select(~plain))
        return keyframes

    def reading(self, track: Track, end: float) -> PictureReading:
        watch = self._watches.get(track.number)
        if self._pictures is None:
            return PictureReading(TURNED_OFF)
        if watch is None:
            return PictureReading(NO_PACKETS)
        if not watch.decoding:
            return PictureReading(UNREADABLE if watch.whole else HEADERS_ONLY)
        seen = track.media.windows.get(end) if track.media else None
        if seen is not None and seen.dropped:
            return PictureReading(INPUT_DROPPED)
        return self._pictures.reading(track.number, end)

    def restart(self, track: Track) -> None:
        """Starts decoding afresh, so that packets missed by qoemon do not show as damage."""
        watch = self._watches.get(track.number)
        codec = track.media and track.media.readable_codec
        if self._pictures is not None and watch and watch.decoding and codec:
            self._pictures.watch(track.number, codec, watch.fmtp)

    def forget(self, track: Track) -> None:
        watch = self._watches.pop(track.number, None)
        if self._pictures is not None and watch and watch.decoding:
            self._pictures.forget(track.number)

    def _new_watch(self, track: Track) -> _Watch:
        watch = self._watches[track.number] = _Watch()
        return watch

    def _sniff(self, track: Track, watch: _Watch, fresh: RtpPackets, now: float) -> None:
        """Looks at packets of a payload type that is new to the track."""
        assert track.media is not None
        if len(fresh) + sum(map(len, watch.sample)) < _SAMPLE_PACKETS:
            watch.sample.append(fresh.copy())
            return
        earlier, watch.sample = watch.sample, []
        sample = RtpPackets.join(
            [*earlier, fresh.select(slice(_LARGEST_SAMPLE)).copy()], "payload_offset"
        )
        payload_type = int(np.bincount(sample.payload_type).argmax())
        sample = sample.select(sample.payload_type == payload_type)
        declared = self._descriptions.describe(track, payload_type)
        watch.whole = bool((sample.payload_captured == sample.payload_size).all())
        codec = None
        if declared is None or declared.codec in VIDEO_CODECS:
            codec = sniff_codec(sample, declared and declared.codec)
        if codec is None:
            watch.retry_at = now + watch.retry_seconds
            watch.retry_seconds = min(2 * watch.retry_seconds, _LONGEST_RETRY_SECONDS)
            return

        track.codec = track.media.readable_codec = codec
        watch.payload_type, watch.fmtp = payload_type, declared.fmtp if declared else ""
        if self._pictures is not None and (watch.whole or watch.decoding):
            watch.decoding = True
            self.restart(track)
            for packets in earlier:
                packets = packets.select(packets.payload_type == payload_type)
                self._feed(packets, np.full(len(packets), track.number))

    def _feed(self, packets: RtpPackets, numbers: Ints) -> None:
        if self._pictures is None or not len(packets):
            return
        self._pictures.feed(packets, numbers)
        order, starts = group(numbers << 24)
        sequence, timestamp, numbers = (
            packets.sequence[order],
            packets.timestamp[order],
            numbers[order],
        )
        before, stamp_before = np.roll(sequence, 1), np.roll(timestamp, 1)
        ends = np.append(starts[1:], len(order)) - 1
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            watch = self._watches[numbers.item(start)]
            last = watch.last_sequence
            before[start] = sequence[start] if last is None else last
            stamp_before[start] = watch.last_timestamp
            watch.last_sequence, watch.last_timestamp = sequence.item(end), timestamp.item(end)
        steps = (sequence - before) & 0xFFFF
        for row in np.flatnonzero((steps > 1) & (steps <= _LONGEST_GAP)).tolist():
            if len(self._gaps) > _MOST_OPEN_GAPS:
                self._gaps.clear()
            for missing in range(before.item(row) + 1, before.item(row) + steps.item(row)):
                self._gaps[missing & 0xFFFF] = (numbers.item(row), stamp_before.item(row))

    def _feed_repairs(self, others: RtpPackets) -> None:
        """A retransmission shows itself at once: it names a gap, and has a timestamp to match."""
        if self._pictures is None or not self._gaps or not len(others):
            return
        named = read(others.data, others.payload_offset, 2)
        rows, numbers = [], []
        for row in np.flatnonzero(np.isin(named, list(self._gaps))).tolist():
            number, timestamp = self._gaps.get(named.item(row), (0, 0))
            soon_after = (others.timestamp.item(row) - timestamp) & 0xFFFFFFFF < 90_000
            if soon_after and number in self._watches and others.payload_captured[row] > 2:
                del self._gaps[named.item(row)]
                rows.append(row)
                numbers.append(number)
        if rows:
            repairs = others.select(np.array(rows))
            repairs.sequence = named[rows]
            repairs.payload_type = np.array([self._watches[n].payload_type for n in numbers])
            repairs.payload_offset += 2
            repairs.payload_size -= 2
            repairs.payload_captured -= 2
            self._pictures.feed(repairs, np.array(numbers))
