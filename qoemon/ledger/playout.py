"""A receiver's playout clock: what it shows late, freezes on or conceals.

Freezes follow libwebrtc's definition (video_quality_observer2.cc), so a browser can check them.
"""

from math import inf

from qoemon.ledger.book import Book, Seen

_FLOOR_SECONDS = 5.0
"""The quickest packet of the last two such periods shows the path with empty queues."""
_LEAST_BUFFER_SECONDS = 0.03
_LONGEST_VIDEO_BUFFER_SECONDS = 0.5
_BUFFER_GAIN = 0.15
_BUFFER_FADE = 0.01
"""Seconds a second."""
_ADAPTIVE_AUDIO_BUFFER_SECONDS, FIXED_AUDIO_BUFFER_SECONDS = 1.0, 0.25
_AUDIO_CATCH_UP = 0.25
_FREEZE_SECONDS, _FREEZE_FRAMES = 0.15, 3.0
_LONGEST_CATCH_UP_SECONDS = 1.0
_DOUBTFUL_STALL_SECONDS = 1.0
_STALL_VERDICT_SECONDS = 2.0


class Playout:
    book: Book
    row: int
    video: bool
    adaptive: bool
    """The receiver is a browser, whose audio buffer grows far."""
    buffer_seconds: float = _LEAST_BUFFER_SECONDS
    _floor: float = inf
    _floor_now: float = inf
    _floor_since: float = -inf
    _last_at: float = -inf
    _last_late: float
    _frame_seconds: float = 1 / 30
    _audio_level: float
    _stall_at: float = inf
    _stall_late: float
    _held_from: float = -inf
    _held_until: float = -inf
    _frozen_until: float = -inf
    _skipped_until: float = -inf
    _concealed_until: float = -inf
    _outage_until: float = -inf

    def restart(self) -> None:
        """Forgets how the sender's clock stands to ours."""
        self._floor = self._floor_now = self._stall_at = inf
        self._last_late = 0

    def due(self, media_seconds: float) -> float:
        """When the frame of that time on the sender's clock is to be played."""
        return media_seconds + self._floor + self.buffer_seconds

    def arrive(self, time: float, media_seconds: float, step_seconds: float) -> None:
        """Takes the first packet of each frame."""
        transit = time - media_seconds
        if time - self._floor_since > _FLOOR_SECONDS:
            self._floor, self._floor_now, self._floor_since = self._floor_now, inf, time
        self._floor, self._floor_now = min(self._floor, transit), min(self._floor_now, transit)
        late, waited = transit - self._floor, min(time - self._last_at, 60.0)
        self.buffer_seconds = max(
            self.buffer_seconds - _BUFFER_FADE * waited, _LEAST_BUFFER_SECONDS
        )
        self._audio_level = max(self._audio_level - _AUDIO_CATCH_UP * waited, self.buffer_seconds)
        self._frame_seconds += (min(step_seconds, 2.0) - self._frame_seconds) / 15
        if self._stall_at < inf:
            self._judge_stall(time, late)
        elif late - self._last_late > _DOUBTFUL_STALL_SECONDS:
            self._stall_at, self._stall_late = time, late
        elif late > self.buffer_seconds:
            self.delay(time, late, waited - step_seconds)
        self._last_at, self._last_late = time, late

    def _judge_stall(self, time: float, late: float) -> None:
        """Held packets come in a burst. With none, the sender's clock had stood still."""
        if late < 0.7 * self._stall_late:
            self.delay(self._stall_at, self._stall_late, self._stall_late)
            if self._stall_late > 2 * _DOUBTFUL_STALL_SECONDS:
                self.outage(self._stall_at - self._stall_late, self._stall_at)
            self._stall_at = inf
        elif time - self._stall_at > _STALL_VERDICT_SECONDS:
            self.restart()

    def delay(self, time: float, late: float, idle_seconds: float) -> None:
        """A frame came that late, after the receiver had had nothing new for that long."""
        if self.video:
            self.hold(time - min(late - self.buffer_seconds, idle_seconds), time)
            wanted = min(1.5 * late, _LONGEST_VIDEO_BUFFER_SECONDS)
            gain = _BUFFER_GAIN * min(max(idle_seconds, 0.0) / _FREEZE_SECONDS, 1.0)
            self.buffer_seconds += gain * max(wanted - self.buffer_seconds, 0.0)
            return
        if late > self._audio_level:
            self.conceal(time - (late - self._audio_level), time)
            self._audio_level = late
        longest = _ADAPTIVE_AUDIO_BUFFER_SECONDS if self.adaptive else FIXED_AUDIO_BUFFER_SECONDS
        self.buffer_seconds = max(self.buffer_seconds, min(late, longest))

    def hold(self, due: float, until: float) -> None:
        """The picture could not go on from `due` until then. Holds that touch are one."""
        if until <= due or until <= self._held_until:
            return
        if due > self._held_until:
            self._held_from = due
        self._held_until = until
        frame = self._frame_seconds
        shown_last = self._held_from - frame
        if until - shown_last < max(_FREEZE_FRAMES * frame, frame + _FREEZE_SECONDS):
            return
        if self._frozen_until < self._held_from:
            self.book.add(self.row, self._held_from, Seen.FREEZES, 1)
        self.book.add_time(
            self.row, max(shown_last, self._frozen_until), until, Seen.FROZEN_SECONDS
        )
        self._frozen_until = until
        if until - shown_last > _LONGEST_CATCH_UP_SECONDS:
            since = max(self._held_from, self._skipped_until)
            self.book.add_time(self.row, since, until, Seen.SKIPPED_SECONDS)
            self._skipped_until = until

    def conceal(self, since: float, until: float) -> None:
        since = max(since, self._concealed_until)
        self.book.add_time(self.row, since, until, Seen.CONCEALED_SECONDS)
        self._concealed_until = max(since, until)

    def outage(self, since: float, until: float) -> None:
        """Media was sent all that time, and none of it got through."""
        if self.video:
            self.hold(since, until)
        else:
            self.conceal(since, until)
        since = max(since, self._outage_until)
        self.book.add_time(self.row, since, until, Seen.OUTAGE_SECONDS)
        self._outage_until = max(since, until)
