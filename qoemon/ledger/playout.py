"""A receiver's playout clock: what it shows late, freezes on or conceals.

Freezes follow libwebrtc's definition (video_quality_observer2.cc), so a browser can check them.
"""

from math import inf

from qoemon.ledger.spans import Spans
from qoemon.ledger.window_counters import LONGEST_SPAN_SECONDS, Seen, WindowCounters, end_of_window

_FLOOR_SECONDS = 5.0
"""The quickest packet of the last two such periods shows the path with empty queues."""
_LEAST_BUFFER_SECONDS = 0.03
_BUFFER_FADE = 0.01
"""Seconds a second. NetEq keeps the 95th percentile of about the last half minute."""
_JITTER_BUFFER_SECONDS = 0.06
"""libwebrtc clips outliers, so stalls hardly lengthen the buffer of a video alone."""
_LIP_SYNC_RATE = 0.06
"""Seconds a second by which the picture is held back to meet the sound's buffer."""
_ADAPTIVE_AUDIO_BUFFER_SECONDS, FIXED_AUDIO_BUFFER_SECONDS = 1.0, 0.25
_AUDIO_CATCH_UP = 0.25
_FREEZE_SECONDS, _FREEZE_FRAMES = 0.15, 3.0
_LONGEST_CATCH_UP_SECONDS = 2.9
"""A longer wait for a packet ends with a keyframe, and the frames before it are dropped."""
_DOUBTFUL_STALL_SECONDS = 1.0
_STALL_VERDICT_SECONDS = 2.0


class Playout:
    counters: WindowCounters
    row: int
    video: bool
    buffer_seconds: float = _LEAST_BUFFER_SECONDS
    sound_buffer_seconds: float
    """Of the audio that this video is kept in step with."""
    late_seconds: float
    """Of the last frame."""
    _floor: float = inf
    _floor_now: float = inf
    _floor_since: float = -inf
    _last_at: float = -inf
    _frame_seconds: float = 1 / 30
    _last_step: float = 1 / 30
    _audio_level: float
    _stall_at: float = inf
    _peak_late: float
    _frozen_until: float = -inf
    # Most packets need none of the rest.
    adaptive: bool
    """The receiver is a browser, whose audio buffer grows far."""
    _stall_late: float
    _awaited: float = -inf
    """When the frame that the picture last waited for was due."""
    _shown_last: float = -inf
    _held_until: float = -inf
    _frozen: Spans | None
    _owed_at: float
    _owed_seconds: float
    """Of frames that were due before that window's end, and were shown after it or never."""
    _dropped_until: float = -inf
    _concealed_until: float = -inf
    _outage_until: float = -inf

    def restart(self) -> None:
        """Forgets how the sender's clock stands to ours."""
        self._floor = self._floor_now = self._stall_at = inf
        self.late_seconds = 0

    def due(self, media_seconds: float) -> float:
        """When the frame of that time on the sender's clock is to be played."""
        return media_seconds + self._floor + self.buffer_seconds

    def sent_at(self, media_seconds: float) -> float:
        """When that frame would have come with no queue on its way."""
        return media_seconds + self._floor

    def is_unsettled(self) -> bool:
        return self._peak_late > _JITTER_BUFFER_SECONDS

    def arrive(self, time: float, media_seconds: float, step_seconds: float, paced: bool) -> None:
        """Takes the first packet of each frame. `paced`: it may have waited behind a large one."""
        transit = time - media_seconds
        if time - self._floor_since > _FLOOR_SECONDS:
            self._floor, self._floor_now, self._floor_since = self._floor_now, inf, time
        self._floor, self._floor_now = min(self._floor, transit), min(self._floor_now, transit)
        late, waited = transit - self._floor, min(time - self._last_at, 60.0)
        self._peak_late = max(self._peak_late - _BUFFER_FADE * waited, _LEAST_BUFFER_SECONDS)
        if self.video:
            wanted = min(self._peak_late, max(self.sound_buffer_seconds, _JITTER_BUFFER_SECONDS))
            self.buffer_seconds = min(self.buffer_seconds + _LIP_SYNC_RATE * waited, wanted)
        else:
            self.buffer_seconds = self._peak_late
        self._audio_level = max(self._audio_level - _AUDIO_CATCH_UP * waited, self.buffer_seconds)
        self._frame_seconds += (min(step_seconds, 2.0) - self._frame_seconds) / 15
        self._last_step = step_seconds
        if self._stall_at < inf:
            self._judge_stall(time, late)
        elif paced and self.sound_buffer_seconds < _FREEZE_SECONDS:
            pass  # the sound was on time, so no link is at fault
        elif late - self.late_seconds > _DOUBTFUL_STALL_SECONDS:
            self._stall_at, self._stall_late = time, late
        elif late > self.buffer_seconds:
            self.delay(time, late, waited - step_seconds)
        self._last_at, self.late_seconds = time, late
        if self.video:
            self.counters.add(self.row, max(time, self.due(media_seconds)), Seen.DUE_FRAMES, 1)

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
            self._freeze(time - min(late - self.buffer_seconds, idle_seconds), time)
        elif late > self._audio_level:
            self.conceal(time - (late - self._audio_level), time)
            self._audio_level = late
        longest = _ADAPTIVE_AUDIO_BUFFER_SECONDS if self.adaptive else FIXED_AUDIO_BUFFER_SECONDS
        self._peak_late = max(self._peak_late, min(late, longest))

    def stall(self, since: float, until: float) -> None:
        """What passed here in that time reached the receiver all at its end."""
        if self.video:
            self.hold(since + self.buffer_seconds, until, True)
        self.delay(until, until - since, 0)

    def hold(self, due: float, until: float, repairable: bool) -> None:
        """The receiver lacked part of the frame that was due then, so showed none that followed.

        It catches up on them after a repair, and drops them if it goes on from a keyframe.
        """
        # A keyframe is known only once it has passed, and so after the wait that it ended.
        if not self._freeze(due, until) and (repairable or not due < until < self._frozen_until):
            return
        # Frames that a closed window has counted as shown stay so.
        closed = self.counters.closed_until[self.row]
        closed -= self._owed_seconds if self._owed_at == closed else 0
        since = max(due, self._dropped_until, closed, until - LONGEST_SPAN_SECONDS)
        end = end_of_window(since)
        while end <= until:
            owed = end - since - (self._owed_seconds if end == self._owed_at else 0)
            if owed > 0:
                self.counters.add(self.row, end - 1, Seen.SKIPPED_SECONDS, owed)
                self.counters.add(self.row, end, Seen.SKIPPED_SECONDS, -owed)
                self._owed_at, self._owed_seconds = end, end - since
            end = end_of_window(end)
        if until > since and not (repairable and until - due < _LONGEST_CATCH_UP_SECONDS):
            self.counters.add(self.row, self._held_until, Seen.SKIPPED_SECONDS, until - since)
            self._dropped_until = until

    def is_held(self, time: float) -> bool:
        return time - self._frozen_until < 2 * _FREEZE_SECONDS

    def _freeze(self, due: float, until: float) -> bool:
        """Books a wait for a frame, if it is long enough. It may lengthen the last either way."""
        frame = self._frame_seconds
        if until <= due or until < self._held_until:
            return False
        # After a rest the mean step stays long, and would join the waits for several frames.
        if due > self._awaited + min(frame, 2 * self._last_step) / 2:
            self._shown_last = max(due - frame, self._held_until)
        elif due < self._awaited:
            self._shown_last = min(due - frame, self._shown_last)
        self._awaited, self._held_until, since = due, until, self._shown_last
        if until - since < max(_FREEZE_FRAMES * frame, frame + _FREEZE_SECONDS):
            return False
        if self._frozen is None:
            self._frozen = Spans()
        self.counters.add(self.row, since, Seen.FREEZES, since >= self._frozen_until)
        self._frozen.book(self.counters, self.row, since, until)
        self._frozen_until = until
        return True

    def conceal(self, since: float, until: float) -> None:
        since = max(since, self._concealed_until)
        self.counters.add_time(self.row, since, until, Seen.CONCEALED_SECONDS)
        self._concealed_until = max(since, until)

    def conceal_share(self, since: float, until: float, share: float) -> None:
        since = max(since, self._concealed_until)
        if until > since:
            seconds = (until - since) * share
            self.counters.share(self.row, since, until, Seen.CONCEALED_SECONDS, seconds, False)

    def outage(self, since: float, until: float) -> None:
        """Media was sent all that time, and none of it got through."""
        if self.video:
            self.hold(since, until, False)
        else:
            self.conceal(since, until)
        since = max(since, self._outage_until)
        self.counters.add_time(self.row, since, until, Seen.OUTAGE_SECONDS)
        self._outage_until = max(since, until)
