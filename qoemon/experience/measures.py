"""What one kind of evidence says of one track's window, under the same names for all."""

from math import nan

from qoemon.native import known_or


class Measures:
    """NaN is unknown."""

    known: bool
    """Whether this evidence covers the window."""
    estimated: bool
    repairs: bool
    ssrc: float = nan
    clock_rate: float = nan
    seconds: float = nan
    """How much of the window the figures cover."""
    expected: float = nan
    gaps: float = nan
    """Before repair."""
    placed_lost: float = nan
    """Lost packets that showed as gaps, so that their times are known."""
    unplaced_lost: float = nan
    carried_lost: float = nan
    """Of the lost, those of an outage that earlier windows have been scored for."""
    bitrate: float = nan
    jitter_seconds: float = nan
    rtt_seconds: float = nan
    buffer_seconds: float = nan
    outage_seconds: float = nan
    worst_second_ratio: float = nan
    concealed_ratio: float = nan
    frame_rate: float = nan
    shown_frame_rate: float = nan
    frozen_seconds: float = nan
    freezes: float = nan
    frame_loss_ratio: float = nan
    broken_ratio: float = nan
    frame_bytes: float = nan
    keyframes: float = nan
    idle_frames: float = nan
    same_frame_ratio: float = nan

    def lost(self) -> float:
        """After repair, and in this window."""
        return self.placed_lost + self.unplaced_lost - self.carried_lost

    def if_known(self, figure: float) -> float:
        return figure if self.known else nan

    def over(self, other: "Measures") -> "Measures":
        """Itself, with the other's figures where it has none, or the other if it knows nothing."""
        if not self.known:
            return other
        self._fill_from(other)
        return self

    def copy(self) -> "Measures":
        new = Measures()
        new.known, new.estimated, new.repairs = self.known, self.estimated, self.repairs
        new._fill_from(self)
        return new

    def _fill_from(self, other: "Measures") -> None:
        self.ssrc = known_or(self.ssrc, other.ssrc)
        self.clock_rate = known_or(self.clock_rate, other.clock_rate)
        self.seconds = known_or(self.seconds, other.seconds)
        self.expected = known_or(self.expected, other.expected)
        self.gaps = known_or(self.gaps, other.gaps)
        self.placed_lost = known_or(self.placed_lost, other.placed_lost)
        self.unplaced_lost = known_or(self.unplaced_lost, other.unplaced_lost)
        self.carried_lost = known_or(self.carried_lost, other.carried_lost)
        self.bitrate = known_or(self.bitrate, other.bitrate)
        self.jitter_seconds = known_or(self.jitter_seconds, other.jitter_seconds)
        self.rtt_seconds = known_or(self.rtt_seconds, other.rtt_seconds)
        self.buffer_seconds = known_or(self.buffer_seconds, other.buffer_seconds)
        self.outage_seconds = known_or(self.outage_seconds, other.outage_seconds)
        self.worst_second_ratio = known_or(self.worst_second_ratio, other.worst_second_ratio)
        self.concealed_ratio = known_or(self.concealed_ratio, other.concealed_ratio)
        self.frame_rate = known_or(self.frame_rate, other.frame_rate)
        self.shown_frame_rate = known_or(self.shown_frame_rate, other.shown_frame_rate)
        self.frozen_seconds = known_or(self.frozen_seconds, other.frozen_seconds)
        self.freezes = known_or(self.freezes, other.freezes)
        self.frame_loss_ratio = known_or(self.frame_loss_ratio, other.frame_loss_ratio)
        self.broken_ratio = known_or(self.broken_ratio, other.broken_ratio)
        self.frame_bytes = known_or(self.frame_bytes, other.frame_bytes)
        self.keyframes = known_or(self.keyframes, other.keyframes)
        self.idle_frames = known_or(self.idle_frames, other.idle_frames)
        self.same_frame_ratio = known_or(self.same_frame_ratio, other.same_frame_ratio)


def zeroed(figure: float) -> float:
    return known_or(figure, 0.0)
