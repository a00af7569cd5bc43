"""What the decoder has reported of one track, by window."""

from dataclasses import dataclass, field

from qoemon.pictures.interface import PictureReading
from qoemon.pictures.messages import Report, Sample, Status, window_of
from qoemon.windows import WINDOW_SECONDS

_WINDOWS_A_SCORE_LASTS = 3
_WINDOWS_KEPT = 8  # A reading may be asked 15 s late, and look 15 s further back.


@dataclass(slots=True)
class Results:
    samples: dict[int, Sample] = field(default_factory=dict)
    """The last of each window."""
    frozen_seconds: dict[int, float] = field(default_factory=dict)
    quantisers: dict[int, float] = field(default_factory=dict)

    @property
    def encrypted(self) -> bool:
        return bool(self.samples) and self.samples[max(self.samples)].status is Status.ENCRYPTED

    def add(self, report: Report) -> None:
        self.samples |= {window_of(sample.time): sample for sample in report.samples}
        self.frozen_seconds |= report.frozen_seconds
        self.quantisers |= report.quantisers
        for by_window in (self.samples, self.frozen_seconds, self.quantisers):
            while len(by_window) > _WINDOWS_KEPT:
                del by_window[min(by_window)]

    def reading(self, window_end: float, otherwise: Status) -> PictureReading:
        """`otherwise` is the status if there is no recent sample."""
        window = window_of(window_end - WINDOW_SECONDS / 2)
        latest = max((each for each in self.samples if each <= window), default=None)
        sample = Sample(window_end, otherwise) if latest is None else self.samples[latest]
        if sample.status is Status.ENCRYPTED:  # It stays so, however seldom keyframes come.
            return PictureReading(sample.status.value)
        if latest is not None and window - latest >= _WINDOWS_A_SCORE_LASTS:
            sample = Sample(window_end, otherwise)
        # A size with no quantiser is judged by bit rate alone, so one lasts as long as the other.
        recent = range(window - _WINDOWS_A_SCORE_LASTS, window) if sample.width else ()
        finest = min((self.quantisers[n] for n in recent if n in self.quantisers), default=None)
        return PictureReading(
            sample.status.value,
            sample.frame_mos,
            sample.width,
            sample.height,
            self.frozen_seconds.get(window),
            sample.picture_loss,
            self.quantisers.get(window, finest),
        )
