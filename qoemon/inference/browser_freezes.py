"""When a browser's picture stood still against its sender's will.

A browser counts a freeze only once it has ended, and counts a mute or a still screen as one too.
Here a stop counts as it goes, and only with a sign that the sender did not mean it.
"""

from math import inf, sqrt

from qoemon.inference.candidate_pair import BROWSER_OUTAGE_SECONDS
from qoemon.inference.inbound_track import InboundTrack
from qoemon.inference.jitter_buffer import (
    FREEZE_FRAMES,
    FREEZE_SECONDS,
    KEYFRAME_WAIT_SECONDS,
    LEAST_OUTAGE_SECONDS,
)
from qoemon.ledger.stats_deltas import StatsDeltas
from qoemon.readings import Reading

FLOWING_RATE = 4.0
"""Packets or frames a second. DTX sends 2.5 (RFC 6716 §2.1.9), and a still screen about 1."""
STOPPED_SECONDS = 0.8
"""Just under the second that a still screen rests (libwebrtc, frame_cadence_adapter.h)."""
_LONGEST_WITHHELD_BY_BROWSER = 30.0
"""A browser cannot see whether the camera is still on. mediasoup's stops took 8 s (`down250`)."""
_BLANK_FRAME_BYTES = 100
"""A muted camera's black frames are smaller (`mute`)."""


class BrowserFreezes:
    # Of the last interval:
    seconds: float
    is_withheld: bool
    """The freeze is known only from video that stopped as its link was overrun."""
    freezes: int
    rests: int
    _booked: float
    """Of a freeze that still goes on."""
    _still_seconds: float
    _undecoded_seconds: float
    _frame_rate: float
    _blank_ago: float = inf
    _was_resting: bool
    """In the last interval that had frames."""

    def take(
        self, video: InboundTrack | None, audio: InboundTrack | None, is_cut: bool, seconds: float
    ) -> None:
        self.seconds = self.freezes = self.rests = 0
        self.is_withheld = False
        if video is None or video.is_muted or not video.stats.last(Reading.FRAMES) >= 0:
            return
        if frames := video.stats.rise(Reading.FRAMES):
            hurt_ago = min(video.hurt_ago, inf if audio is None else audio.hurt_ago)
            self._take_moving(video, frames, is_cut, hurt_ago, seconds)
            return
        self._still_seconds += seconds
        link_is_bad: bool = is_cut or (audio is not None and audio.is_starved())
        is_unwanted: bool = self._is_unwanted(video, link_is_bad, seconds)
        was_overrun: bool = video.overrun_ago < video.quiet_seconds + KEYFRAME_WAIT_SECONDS
        is_recent: bool = STOPPED_SECONDS < video.quiet_seconds < _LONGEST_WITHHELD_BY_BROWSER
        self.is_withheld = not is_unwanted and was_overrun and is_recent
        if is_unwanted or self.is_withheld:
            owed = self._still_seconds - self._booked
            self.seconds = min(owed, seconds + BROWSER_OUTAGE_SECONDS)
            self.freezes, self._booked = not self._booked, self._booked + self.seconds
        else:
            self.rests = 1

    def _take_moving(
        self, video: InboundTrack, frames: float, is_cut: bool, hurt_ago: float, seconds: float
    ) -> None:
        stats = video.stats
        if stats.last(Reading.FREEZE_SECONDS) >= 0:
            paused = stats.rise(Reading.PAUSE_SECONDS)
            count = stats.rise(Reading.FREEZE_COUNT) + (paused > 0)
            frozen = stats.rise(Reading.FREEZE_SECONDS) + paused
        else:
            frozen = _longest_freeze(stats, frames)
            count = 1.0 if frozen else 0.0
        frozen = min(frozen, self._still_seconds + 2 * seconds)
        if is_cut or self._was_unwanted(video, frozen / max(count, 1.0), hurt_ago, seconds):
            self._was_resting, self.seconds = False, max(frozen - self._booked, 0.0)
            self.freezes = max(int(min(count, frames)) - (self._booked > 0), 0)
        else:
            self._was_resting = frozen > STOPPED_SECONDS * max(count, 1.0)
            self.rests = self._was_resting
        is_blank: bool = stats.rise(Reading.PAYLOAD_BYTES) < _BLANK_FRAME_BYTES * frames
        self._blank_ago = 0.0 if is_blank else self._blank_ago + seconds
        self._frame_rate = max(frames / seconds, self._frame_rate / 2)
        self._still_seconds = video.quiet_seconds
        self._booked = self._undecoded_seconds = 0.0

    def _is_unwanted(self, video: InboundTrack, link_is_bad: bool, seconds: float) -> bool:
        """Of a picture that stands still now."""
        if video.stats.rise(Reading.PAYLOAD_BYTES):
            self._undecoded_seconds += seconds
            is_stuck: bool = self._undecoded_seconds > BROWSER_OUTAGE_SECONDS + seconds
            is_stuck = is_stuck or _cannot_decode(video, seconds)
            if is_stuck or self._booked or video.hurt_ago <= self._still_seconds:
                return True
        # A camera that was off before the trouble began is still off.
        was_on = self._booked > 0 or video.quiet_seconds < 2 * seconds + BROWSER_OUTAGE_SECONDS
        return video.is_missed() or (link_is_bad and was_on)

    def _was_unwanted(
        self, video: InboundTrack, gap: float, hurt_ago: float, seconds: float
    ) -> bool:
        """Of the freezes that a browser has just counted, which lasted `gap` on average."""
        if self._booked or _cannot_decode(video, seconds):
            return True
        if gap <= LEAST_OUTAGE_SECONDS:
            rate = video.stats.rise(Reading.FRAMES) / seconds
            steady: bool = rate >= max(FLOWING_RATE, self._frame_rate / 2)
            steady = steady and not self._was_resting  # or else this gap is its last rest
            # After a mute's black frames, an encoder takes a moment over the first real one.
            steady = steady and self._blank_ago > BROWSER_OUTAGE_SECONDS
            return steady or hurt_ago < self._still_seconds + 2 * seconds
        # A camera comes back with next to no packets lost.
        is_short: bool = self._still_seconds < 2 * BROWSER_OUTAGE_SECONDS
        return video.lost > video.packets / 2 or (is_short and hurt_ago == 0)


def _cannot_decode(video: InboundTrack, seconds: float) -> bool:
    """Whether it asks for a keyframe while more frames come than it decodes."""
    stats = video.stats
    undecoded = stats.rise(Reading.FRAMES_RECEIVED) - stats.rise(Reading.FRAMES)
    return stats.rise(Reading.KEYFRAME_REQUESTS) > 0 and undecoded >= FLOWING_RATE * seconds


def _longest_freeze(stats: StatsDeltas, frames: float) -> float:
    """For a browser that counts none: the longest gap that the variance of gaps allows."""
    total, frames = stats.rise(Reading.INTER_FRAME_SECONDS), max(frames, 1.0)
    mean = total / frames
    spread = max(stats.rise(Reading.SQUARED_INTER_FRAME_SECONDS) - total * mean, 0.0)
    longest = mean + sqrt(spread * (frames - 1) / frames)
    return longest if longest >= max(FREEZE_FRAMES * mean, mean + FREEZE_SECONDS) else 0.0
