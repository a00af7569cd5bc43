"""Finds the tracks whose payload is plain video, and passes their packets on to be decoded."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from qoemon.pictures.interface import PictureReading, Pictures
from qoemon.tracking.descriptions import Descriptions
from qoemon.tracking.plain_repairs import PlainRepairs
from qoemon.tracking.track import Track
from qoemon.tracking.windows import INPUT_DROPPED
from qoemon.wire.columns import Flags, Ints, group
from qoemon.wire.rtp import RtpPackets
from qoemon.wire.video_payload import VIDEO_CODECS, keyframe_packets, sniff_codec

NO_PACKETS = "no RTP is seen"
UNREADABLE = "payload is encrypted or of an unknown codec"
HEADERS_ONLY = "the capture holds headers only"
TURNED_OFF = "picture scores are off"

_NO_PACKETS_READING, _TURNED_OFF_READING = PictureReading(NO_PACKETS), PictureReading(TURNED_OFF)
_SAMPLE_PACKETS, _LARGEST_SAMPLE = 12, 64
_QUICK_TRIES = 3
_SNIFFS_A_BATCH, _SNIFFS_A_SECOND = 20, 400
_LONGEST_RETRY_SECONDS = 120.0
_WHOLE_AGAIN_SECONDS = 10.0
_NOT_DECIDED = -1


@dataclass(slots=True)
class _Watch:
    codec: str | None = None
    payload_type: int = _NOT_DECIDED
    fmtp: str = ""
    decoding: bool = False
    headers_only_until: float = -math.inf
    sample: list[RtpPackets] = field(default_factory=list)
    tries: int = 0
    retry_at: float = -math.inf


class PictureFeed:
    def __init__(self, pictures: Pictures | None, descriptions: Descriptions) -> None:
        self._pictures = pictures
        self._descriptions = descriptions
        self._watches: defaultdict[int, _Watch] = defaultdict(_Watch)
        self._repairs = PlainRepairs()

    def add(self, packets: RtpPackets, groups: Ints, tracks: list[Track | None]) -> Flags:
        """Returns which packets show a keyframe. `groups` gives each packet's place in `tracks`."""
        now = packets.time.item(-1)
        videos = {
            index: track
            for index, track in enumerate(tracks)
            if track and track.kind != "audio" and track.media and track.media.repairs is None
        }
        cut = np.zeros(len(tracks), np.bool_)
        cut[groups[packets.payload_captured < packets.payload_size]] = True
        known_type, curious = np.full(len(tracks), _NOT_DECIDED), np.zeros(len(tracks), np.bool_)
        for index, track in videos.items():
            watch = self._watches[track.number]
            known_type[index], curious[index] = watch.payload_type, now >= watch.retry_at
            if cut[index]:
                watch.headers_only_until = now + _WHOLE_AGAIN_SECONDS

        rows = np.flatnonzero(curious[groups] & (packets.payload_type != known_type[groups]))
        order, starts = group(groups[rows] << 24)
        # When very many tracks begin at once, the rest wait, or the source would fall behind.
        most = _SNIFFS_A_BATCH + round(_SNIFFS_A_SECOND * abs(now - packets.time.item(0)))
        for own in np.split(rows[order], starts[1 : most + 1])[:most] if len(rows) else ():
            track = videos[groups.item(own[0])]
            self._sniff(track, packets.select(own[:_LARGEST_SAMPLE]), now)
            known_type[groups[own[0]]] = self._watches[track.number].payload_type

        codecs, decoded = np.full(len(tracks), -1), np.zeros(len(tracks), np.int64)
        for index, track in videos.items():
            if (watch := self._watches[track.number]).codec is not None:
                self._follow_snap_length(track, now)
                codecs[index] = VIDEO_CODECS.index(watch.codec)
                decoded[index] = track.number if watch.decoding else 0
        plain = packets.payload_type == known_type[groups]
        keyframes = np.zeros(len(packets), np.bool_)
        for index in set(codecs.tolist()) - {-1}:
            rows = np.flatnonzero(plain & (codecs[groups] == index))
            keyframes[rows] = keyframe_packets(VIDEO_CODECS[index], packets.select(rows))

        if decoded.any():
            # Packets of other payload types go too, but empty, lest they pass for loss.
            emptied = replace(packets, payload_captured=packets.payload_captured * plain)
            wanted = decoded[groups] > 0
            self._feed(emptied.select(wanted), decoded[groups[wanted]])
        if self._pictures is not None and self._repairs:
            restored, numbers = self._repairs.restore(packets.select(~plain))
            if len(restored):
                self._pictures.feed(restored, numbers)
        return keyframes

    def reading(self, track: Track, end: float) -> PictureReading:
        watch = self._watches.get(track.number)
        if self._pictures is None:
            return _TURNED_OFF_READING
        if watch is None or track.media is None:
            return _NO_PACKETS_READING
        if not watch.decoding:
            return PictureReading(HEADERS_ONLY if watch.headers_only_until > end else UNREADABLE)
        if (seen := track.media.windows.get(end)) is not None and seen.dropped:
            return PictureReading(INPUT_DROPPED)
        return self._pictures.reading(track.number, end)

    def restart(self, track: Track) -> None:
        """Starts decoding afresh, so that packets missed by qoemon do not show as damage."""
        watch = self._watches.get(track.number)
        if self._pictures is not None and watch and watch.decoding and watch.codec:
            self._pictures.watch(track.number, watch.codec, watch.fmtp)

    def forget(self, track: Track) -> None:
        if track.number in self._watches:
            self._stop(track)
            del self._watches[track.number]

    def _stop(self, track: Track) -> None:
        watch = self._watches[track.number]
        if self._pictures is not None and watch.decoding:
            self._pictures.forget(track.number)
            self._repairs.forget(track.number)
        watch.decoding = False

    def _follow_snap_length(self, track: Track, now: float) -> None:
        watch = self._watches[track.number]
        if now < watch.headers_only_until:
            self._stop(track)
        elif self._pictures is not None and not watch.decoding:
            watch.decoding = True
            self.restart(track)

    def _sniff(self, track: Track, fresh: RtpPackets, now: float) -> None:
        """Looks at packets of a payload type that is new to the track."""
        assert track.media is not None
        watch = self._watches[track.number]
        earlier = watch.sample
        watch.sample = [*earlier, fresh.copy()]
        if sum(map(len, watch.sample)) < _SAMPLE_PACKETS << min(watch.tries, _QUICK_TRIES - 1):
            return
        sample = RtpPackets.join(watch.sample, "payload_offset")
        payload_type = int(np.bincount(sample.payload_type).argmax())
        declared, codec = self._descriptions.describe(track, payload_type), None
        if declared is None or declared.codec in VIDEO_CODECS:
            sample = sample.select(sample.payload_type == payload_type)
            codec = sniff_codec(sample, declared and declared.codec)
        if codec is None:
            # The first tries keep their packets, since a keyframe may be long in coming again.
            watch.tries += 1
            if watch.tries >= _QUICK_TRIES or len(fresh) == _LARGEST_SAMPLE:
                watch.sample = []
                watch.retry_at = now + min(3.0 ** min(watch.tries, 8), _LONGEST_RETRY_SECONDS)
            return

        track.codec = track.media.readable_codec = watch.codec = codec
        watch.payload_type, watch.fmtp = payload_type, declared.fmtp if declared else ""
        watch.sample, watch.tries = [], 0
        self.restart(track)
        self._follow_snap_length(track, now)
        for packets in earlier if watch.decoding else ():
            self._feed(packets, np.full(len(packets), track.number))

    def _feed(self, packets: RtpPackets, numbers: Ints) -> None:
        if self._pictures is not None:
            self._pictures.feed(packets, numbers)
            self._repairs.note_gaps(packets, numbers)
