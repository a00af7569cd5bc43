"""One turn at one track: what a viewer would see, scored once a window."""

import math
from collections.abc import Callable, Iterable
from statistics import fmean

import av

from qoemon.pictures.assembly import Assembler, Frame, TooLargeError
from qoemon.pictures.decoder import Decoder
from qoemon.pictures.depacketise import depacketise, essentials
from qoemon.pictures.encryption import EncryptionTest
from qoemon.pictures.freezes import Freezes
from qoemon.pictures.headers import Headers
from qoemon.pictures.messages import Packet, Report, Sample, Start, Status, window_of
from qoemon.pictures.meter import SECONDS_PER_PIXEL, Meter
from qoemon.pictures.model import Verdict
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.video_payload import NAL_FORMATS

_OPENING_SECONDS = 5.0  # A turn that has shown nothing by then is given up.
_MAX_SECONDS_AT_ONCE = 2.0  # Tiny packets can code huge frames; other turns must not wait on them.
_LEAST_CORES, _LEAST_FRAME_RATE = 0.004, 5
_GOLDEN_RATIO = (5**0.5 - 1) / 2


Judge = Callable[[av.VideoFrame, int, float | None], Verdict | None]


def sample_time(window: int) -> float:
    """It moves from window to window, so that no keyframe interval stays in step with it."""
    return WINDOW_SECONDS * (window + 0.1 + 0.7 * (window * _GOLDEN_RATIO % 1))


class Viewer:
    def __init__(self, start: Start, judge: Judge, meter: Meter) -> None:
        self._start, self._judge, self._meter = start, judge, meter
        self._headers = Headers(start.codec)
        self._encryption = EncryptionTest(start.codec, start.encrypted)
        self._tested_window: int | None = None
        self._intact = False  # Whether nothing was lost since the last keyframe began.
        self._quantisers: list[float] = []
        self._assembler = Assembler()
        self._decoder = Decoder(start.codec)
        self._freezes = Freezes()
        self._report = Report()
        self._keyed = False  # Whether the decoder has taken a keyframe.
        self._opened_at = math.inf
        self._opening_seconds = self._metered = 0.0
        self._unscored: tuple[float, av.VideoFrame] | None = None
        self._pixels = self._frames_taken = 0
        self._next_sample = -math.inf
        self._window = window_of(start.time)

    def play(self, packets: Iterable[Packet], now: float) -> Report:
        self._metered = self._meter.seconds()
        limit = self._metered + _MAX_SECONDS_AT_ONCE
        try:
            for frame in self._frames(packets, now):
                self._advance(frame.time)
                self._show(frame)
                self._sample(frame.time)
                self._meter.beat()
                self._report.finished |= self._meter.seconds() > limit
                if self._report.finished:
                    break
            else:
                self._advance(now)
        except TooLargeError:
            self._report.samples.append(Sample(now, Status.TOO_LARGE))
            self._report.finished = True
        if self._opened_at == math.inf:
            self._opening_seconds += self._spent()
            if now > self._start.time + _OPENING_SECONDS:
                self._report.finished = True
                if self._keyed and not self._encryption.encrypted:
                    self._report.samples.append(Sample(now, Status.UNDECODABLE))
        else:
            self._report.running_seconds = self._spent()
        self._report_quantiser()
        least_cores = self._pixels * _LEAST_FRAME_RATE * SECONDS_PER_PIXEL
        self._report.least_cores = max(least_cores, _LEAST_CORES)
        report, self._report = self._report, Report()
        return report

    def _frames(self, packets: Iterable[Packet], now: float) -> Iterable[Frame]:
        for packet in packets:
            self._meter.count(packets=1, coded_bytes=len(packet.payload))
            yield from self._assembler.push(packet)
        yield from self._assembler.release(now)

    def _spent(self) -> float:
        before, self._metered = self._metered, self._meter.seconds()
        return self._metered - before

    def _show(self, frame: Frame) -> None:
        if not (self._keyed or frame.key):
            return
        chunks, has_start = depacketise(self._start.codec, frame.payloads)
        whole = None not in frame.payloads[1:]
        if not self._keyed:
            self._report.finished = self._start.whole_only and not whole
            if self._report.finished or not has_start:
                return
        if frame.key and chunks:
            chunks[0] = self._start.parameter_sets + chunks[0]
        if frame.key:
            picture = self._decoder.decode_keyframe(chunks, flush=self._start.keyframe_only)
        else:
            picture = self._decoder.decode(chunks)
        shown = picture is not None
        self._frames_taken += 1
        if picture is not None:
            self._unscored, self._pixels = (frame.time, picture), picture.width * picture.height
        self._meter.count(pixels=self._pixels)
        lacking = self._start.codec in NAL_FORMATS and not self._start.parameter_sets
        # With B-frames, a sound keyframe comes out of the decoder only some frames later.
        self._keyed |= shown or not (self._decoder.failed or lacking or self._start.keyframe_only)
        if not lacking or self._keyed:
            self._inspect(frame, chunks if has_start else [], picture)
        if self._encryption.encrypted:
            self._unscored = None
            self._report.samples.append(Sample(frame.time, Status.ENCRYPTED))
            self._report.finished = self._encryption.settled or self._start.keyframe_only
        elif self._keyed:
            self._freezes.note(frame, has_start, self._decoder.failed, shown)
        else:
            status = Status.NO_PARAMETER_SETS if lacking else Status.UNDECODABLE
            self._report.samples.append(Sample(frame.time, status))
            self._report.finished = self._start.keyframe_only

    def _inspect(self, frame: Frame, chunks: list[bytes], picture: av.VideoFrame | None) -> None:
        whole = None not in frame.payloads
        self._intact = whole and (frame.key or self._intact)
        if not chunks:
            return
        chunks = essentials(self._start.codec, chunks)
        header = self._headers.read(chunks)
        if header.quantiser is not None:
            self._quantisers.append(header.quantiser)
        if not frame.key:
            # Only H.264 marks what it could not read, and reads as well after a loss.
            if self._start.codec == "h264":
                judged, senseless = whole, picture.is_corrupt if picture else header.invalid
            else:
                judged, senseless = self._intact, header.invalid and picture is None
            if judged or header.random:
                self._encryption.note_frame(chunks, senseless or header.random)
        elif header.random or (whole and self._tested_window != self._window):
            first = picture if self._frames_taken == 1 else None
            self._encryption.note_keyframe(chunks, first, header.random)
            self._tested_window = self._window
            self._meter.count(pixels=self._pixels)

    def _advance(self, now: float) -> None:
        self._sample(now)
        if window_of(now) <= self._window:
            return
        start = self._window * WINDOW_SECONDS
        frozen_seconds, nothing_shown = self._freezes.end_window()
        if self._opened_at <= start:
            self._report.frozen_seconds[self._window] = frozen_seconds
        self._report_quantiser()
        self._quantisers = []
        if nothing_shown:
            self._report.samples.append(Sample(start, Status.UNDECODABLE))
        self._window = window_of(now)

    def _report_quantiser(self) -> None:
        if self._quantisers and not self._start.keyframe_only:  # A keyframe's is not typical.
            self._report.quantisers[self._window] = fmean(self._quantisers)

    def _sample(self, now: float) -> None:
        """Scores what is on the screen at the sample time, or else the first picture after it."""
        if self._unscored is None or now < self._next_sample:
            return
        (shown_at, picture), self._unscored = self._unscored, None
        time = max(shown_at, self._next_sample)
        window = window_of(time)
        qp = self._headers.recent_qp if self._intact else None
        mos, loss = self._judge(picture, window, qp) or (None, None)
        self._meter.count(scores=1)
        scored = Status.SCORED_KEYFRAME if self._start.keyframe_only else Status.SCORED
        status = Status.FEATURELESS if mos is None else scored
        self._report.samples.append(Sample(time, status, mos, picture.width, picture.height, loss))
        self._next_sample = sample_time(window + (time >= sample_time(window)))
        if self._opened_at == math.inf:
            self._opened_at = time
            self._report.opening_seconds = self._opening_seconds + self._spent()
            self._report.finished = self._start.keyframe_only
