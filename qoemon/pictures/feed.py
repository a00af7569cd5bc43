"""Finds the codec of video that is not encrypted, and passes its packets on to be decoded."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qoemon.ledger import BY_PACKETS, CODEC_NUMBERS, VIDEO, Closed, Seen, Track, shows_keyframe
from qoemon.pictures.interface import PictureReading, Pictures
from qoemon.rooms.state import state_of
from qoemon.windows import INPUT_DROPPED, Windows
from qoemon.wire.columns import Ints
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.rtp import Rtp, packets_of
from qoemon.wire.sdp import Format
from qoemon.wire.video_payload import sniff_codec

NO_PACKETS = "no RTP is seen"
UNREADABLE = "payload is encrypted or of an unknown codec"
HEADERS_ONLY = "the capture holds headers only"
TURNED_OFF = "picture scores are off"
_FIELDS = {
    "frame_mos": "frame_mos",
    "picture_loss": "picture_loss",
    "video.width": "width",
    "video.height": "height",
}


class Watched(NamedTuple):
    """How a video fared whose sender can be asked for a keyframe."""

    picture: PictureReading
    damaged_at: float


class PictureFeed:
    def __init__(
        self, pictures: Pictures | None, describe: Callable[[Track, int], Format | None]
    ) -> None:
        self.watched: dict[str, Watched] = {}
        """By the key of a told stream or by a viewer's name: how its video last fared."""
        self._pictures, self._describe = pictures, describe
        self._formats: dict[Track, tuple[str, str]] = {}
        self._decoding: set[Track] = set()
        self._keys: dict[Track, str] = {}

    def sniff(self, track: Track) -> None:
        """Looks at a sample of packets of a payload type that is new to the track."""
        assert track.rtp is not None and track.rtp.payloads is not None
        payloads = track.rtp.payloads
        times, pieces, rows = zip(*payloads.sample, strict=True)
        headers, data = np.array(rows), np.frombuffer(b"".join(pieces), np.uint8)
        headers[:, Rtp.OFFSET] = np.cumsum(headers[:, Rtp.CAPTURED]) - headers[:, Rtp.CAPTURED]
        sample = packets_of(data, np.array(times), headers, np.zeros(len(rows), np.bool_))
        payload_type = int(np.bincount(sample.payload_type).argmax())
        declared, codec = self._describe(track, payload_type), None
        # Most audio has no marker, and video has one in each frame or else splits its frames.
        framed = sample.marker[1:].any() or (np.diff(sample.timestamp) == 0).any()
        if framed and (declared is None or declared.codec in CODEC_NUMBERS):
            own = sample.select(sample.payload_type == payload_type)
            codec = sniff_codec(own, declared and declared.codec)
        if codec is None:
            payloads.fail(times[-1], False)
            return
        track.read_payloads(codec, payload_type)
        self._formats[track] = codec, declared.fmtp if declared else ""
        self._decoding.discard(track)
        if self._pictures is not None and track.rtp.cut_at < times[0]:
            sample.payload_captured *= sample.payload_type == payload_type
            sample.keyframe[:] = [
                shows_keyframe(payloads.codec, piece, 0, captured)
                for piece, captured in zip(pieces, sample.payload_captured.tolist(), strict=True)
            ]
            self._pictures.feed(sample, np.full(len(sample), self._start(track)))

    def _start(self, track: Track) -> int:
        if self._pictures is not None and track not in self._decoding:
            self._decoding.add(track)
            self._pictures.watch(track.serial, *self._formats[track])
        return track.serial

    def feed(
        self, datagrams: Datagrams, headers: Ints, decoded: list[int], tracks: list[Track | None]
    ) -> None:
        """Takes what `Intake` has numbered and repaired."""
        if self._pictures is None or not decoded:
            return
        rows, numbers = np.array(decoded).reshape(-1, 2).T
        distinct, places = np.unique(numbers, return_inverse=True)
        found = [tracks[number] for number in distinct.tolist()]
        serials = np.array([self._start(t) if t in self._formats else 0 for t in found])[places]
        rows, serials = rows[serials > 0], serials[serials > 0]
        own = headers[rows]
        packets = packets_of(datagrams.data, datagrams.time[rows], own, own[:, Rtp.FILLER] == 1)
        self._pictures.feed(packets, serials)

    def read(self, windows: Windows, closed: Closed) -> dict[int, PictureReading]:
        """By place. It comes before `experience/`, which tells a starved encoder by its QP."""
        quantisers = windows.columns["video.quantiser"] = np.full(len(windows), np.nan)
        if self._pictures is None or (seen := closed.tables.get((VIDEO, BY_PACKETS))) is None:
            return {}
        readings = {}
        for place, track in closed.videos.items():
            if seen[place, Seen.CUT] or seen[place, Seen.DROPPED]:
                # Decoding starts afresh, so that packets missed by qoemon do not show as damage.
                self._stop(track)
                reading = PictureReading(HEADERS_ONLY if seen[place, Seen.CUT] else INPUT_DROPPED)
            else:
                reading = self._pictures.reading(self._start(track), windows["end"][place])
            readings[place], quantisers[place] = reading, reading.quantiser
            state = state_of(track)
            assert state is not None and track.rtp is not None
            told = (each.described.stream for each in state.tracks if each.described)
            if key := track.origin.viewer or next(told, None):
                self._keys[track] = key
                self.watched[key] = Watched(reading, track.rtp.damaged_at)
        return readings

    def add(self, windows: Windows, closed: Closed, readings: dict[int, PictureReading]) -> None:
        columns, count = windows.columns, len(windows)
        status = columns["picture_status"] = np.full(count, None)
        columns["frame_mos"], columns["picture_loss"] = np.full((2, count), np.nan)
        status[windows["video.present"]] = NO_PACKETS if self._pictures else TURNED_OFF
        if self._pictures and (seen := closed.tables.get((VIDEO, BY_PACKETS))) is not None:
            status[seen[:, 0] > 0] = UNREADABLE
            status[seen[:, Seen.CUT] > 0] = HEADERS_ONLY
        for place, reading in readings.items():
            status[place] = reading.status
            for column, name in _FIELDS.items():
                if (value := getattr(reading, name)) is not None:
                    columns[column][place] = value
            if reading.frozen_seconds is not None and windows["evidence"][place] != "client":
                frozen = columns["video.frozen_seconds"]
                frozen[place] = np.fmax(frozen[place], reading.frozen_seconds)

    def _stop(self, track: Track) -> None:
        if self._pictures is not None and track in self._decoding:
            self._decoding.remove(track)
            self._pictures.forget(track.serial)

    def forget(self, track: Track) -> None:
        if self._formats.pop(track, None):
            self._stop(track)
            self.watched.pop(self._keys.pop(track, ""), None)

    def tidy(self) -> None:
        """Lets go of the tracks that the registry has dropped."""
        for track in [track for track in self._formats if not track.number]:
            self.forget(track)
