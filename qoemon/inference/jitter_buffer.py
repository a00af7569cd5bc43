"""A model of the receiver's jitter buffer: what it shows late, freezes on or conceals."""

from math import inf
from typing import Any

from qoemon.findings import LATE_PACKETS
from qoemon.inference.spans import CONCEALMENT, FREEZE, OUTAGE, Spans
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.transport import TransportDirection
from qoemon.ledger.window_counters import LONGEST_SPAN_SECONDS, Seen, WindowCounters, end_of_window
from qoemon.native import Int32
from qoemon.rooms.state import Placement
from qoemon.windows import WINDOW_SECONDS

FREEZE_SECONDS, FREEZE_FRAMES = 0.15, 3.0
"""A freeze outlasts a usual frame by both of these (libwebrtc, video_quality_observer2.cc)."""
KEYFRAME_WAIT_SECONDS = 3.0
"""A receiver asks for a keyframe after so long without a frame (video_receive_stream2.cc)."""
LEAST_OUTAGE_SECONDS = 1.5
"""A shorter stop is a stall. It lies above the longest stalls of the Janus calls, of 1 s."""
_LONGEST_BUFFER_SECONDS = 1.0
"""An audio buffer grows with the stalls that it meets, up to this (`stalls-down`)."""
_FLOOR_SECONDS = WINDOW_SECONDS
"""The quickest packet of the last two such periods shows the path with empty queues."""
_LEAST_BUFFER_SECONDS, _VIDEO_BUFFER_SECONDS = 0.03, 0.06
"""The buffer on a clean link, and the most that stalls add to a video's. In `clean`, Chromium's
is 0.03 s as a rule, and 0.06 s at most."""
_BUFFER_FADE, _LIP_SYNC_RATE, _AUDIO_CATCH_UP = 0.01, 0.06, 0.25
"""Seconds a second by which a buffer shrinks, a picture is held back to meet its sound, and
NetEq speeds up after a stall. Fitted to `jitterBufferDelay` in the Janus calls."""
_USUAL_FRAME_SECONDS, _MEAN_FRAMES, _LONGEST_FRAME_SECONDS = 1 / 30, 15, 2.0
"""The mean frame follows libwebrtc's, which is of the last 30 (video_quality_observer2.cc)."""
_RESTING_STEP_SECONDS = 0.5
"""No camera is slower: libwebrtc stops lowering its rate at 2 (video_stream_adapter.h)."""
_LONGEST_CATCH_UP_SECONDS = KEYFRAME_WAIT_SECONDS - 0.1
"""A longer wait ends with a keyframe, and the frames before it are dropped
(video_receive_stream2.cc)."""
_DOUBTFUL_STALL_SECONDS, _STALL_VERDICT_SECONDS, _BURST_SHARE = 1.0, 2.0, 0.7
"""A frame that is over 1 s late was held up only if, within 2 s, one comes that is at most 0.7
times as late. From the Janus calls, and phones that stop their clock on hold."""
_DOUBTFUL_AUDIO_STALL_SECONDS = 0.1
"""Sound is in doubt sooner, since some gateways leave DTX's pauses out of its timestamps
(`mediamtx-screen`)."""


class JitterBuffer:
    """Of one RTP stream's receiver."""

    transport: TransportDirection
    counters: WindowCounters
    row: Int32
    next_match: Int32
    """What `ForwardingMatcher` last returned."""
    is_video: bool
    _frames: Int32
    offered_in: float = -inf
    """The second in which `rooms/` was last asked to find its role."""
    seconds: float = _LEAST_BUFFER_SECONDS
    audio_seconds: float
    """The buffer of the audio that this video is kept in step with."""
    late_seconds: float
    """Of the last frame."""
    _floor: float = inf
    _floor_now: float = inf
    _floor_since: float = -inf
    _last_at: float = -inf
    _frame_seconds: float = _USUAL_FRAME_SECONDS
    _last_step: float = _USUAL_FRAME_SECONDS
    _audio_level: float
    _stall_at: float = inf
    _peak_late: float
    _frozen_until: float = -inf
    gap_open_at: float = -inf
    """When the stream last had an open gap at the gateway."""
    settled_until: float = -inf
    """Until then, nothing can become of its open gaps."""
    # Most packets need none of the rest.
    placement: Placement
    spans: Spans | None
    gap_ticks: int
    """The timestamp at the end of the last one."""
    skipped_at: float = -inf
    lossy_since: float
    uplink: TransportDirection | None
    """The first leg of its way, as far as that was known at its last gap."""
    keyframe_needed_since: float = -inf
    """The end of an outage further on, if no keyframe has passed since."""
    withheld_until: float = -inf
    """Its receiver still waited for it then, though the gateway had stopped sending it."""
    # For `RtxMatcher`:
    original: int
    """The number of the track whose retransmissions these are."""
    candidate: int
    votes: int
    """Matches in a row with `candidate`."""
    _stall_late: float
    _awaited: float = -inf
    """When the frame that the picture last waited for was due."""
    _shown_last: float = -inf
    _held_until: float = -inf
    _owed_at: float
    _owed_seconds: float
    """Of frames that were due before that window's end, and were shown after it or never."""
    _dropped_until: float = -inf

    def __init__(
        self, rtp: RtpStreamState, transport: TransportDirection, placement: Placement
    ) -> None:
        self.placement = placement
        self.transport, self.counters, self.row = transport, rtp.counters, rtp.row

    def own_spans(self) -> Spans:
        if self.spans is None:
            self.spans = Spans(self.counters, self.row, True)
        return self.spans

    def restart(self) -> None:
        """Forgets how the sender's clock stands to ours."""
        self._floor = self._floor_now = self._stall_at = inf
        self.late_seconds = 0

    def due(self, media_seconds: float) -> float:
        """When the frame of that time on the sender's clock is to be played."""
        return media_seconds + self._floor + self.seconds

    def sent_at(self, media_seconds: float) -> float:
        """When that frame would have come with no queue on its way."""
        return media_seconds + self._floor

    def is_unsettled(self) -> bool:
        return self._peak_late > _VIDEO_BUFFER_SECONDS

    def is_resting(self, step_seconds: float) -> bool:
        """As a screen does, whose few frames are large and are stamped when it last changed."""
        return max(step_seconds, self._last_step, self._frame_seconds) > _RESTING_STEP_SECONDS

    def is_held(self, time: float) -> bool:
        return time - self._frozen_until < 2 * FREEZE_SECONDS

    def follow_audio(self) -> None:
        """A browser holds its pictures back for as long as their sound."""
        self.audio_seconds = 0.0
        for rtp in self.transport.media:
            if rtp.role == AUDIO:
                self.audio_seconds = max(self.audio_seconds, buffer_of(rtp).seconds)

    def arrive(self, time: float, media_seconds: float, step_seconds: float, paced: bool) -> None:
        """Takes the first packet of each frame. `paced`: it may have waited behind a large one."""
        transit = time - media_seconds
        if time - self._floor_since > _FLOOR_SECONDS:
            self._floor, self._floor_now, self._floor_since = self._floor_now, inf, time
        self._floor, self._floor_now = min(self._floor, transit), min(self._floor_now, transit)
        late, waited = transit - self._floor, min(time - self._last_at, 2 * LONGEST_SPAN_SECONDS)
        self._peak_late = max(self._peak_late - _BUFFER_FADE * waited, _LEAST_BUFFER_SECONDS)
        if self.is_video:
            wanted = min(self._peak_late, max(self.audio_seconds, _VIDEO_BUFFER_SECONDS))
            self.seconds = min(self.seconds + _LIP_SYNC_RATE * waited, wanted)
        else:
            self.seconds = self._peak_late
        self._audio_level = max(self._audio_level - _AUDIO_CATCH_UP * waited, self.seconds)
        step = min(step_seconds, _LONGEST_FRAME_SECONDS)
        self._frames = min(self._frames + 1, _MEAN_FRAMES)
        self._frame_seconds += (step - self._frame_seconds) / self._frames
        self._last_step = step_seconds
        doubtful = _DOUBTFUL_STALL_SECONDS if self.is_video else _DOUBTFUL_AUDIO_STALL_SECONDS
        if self._stall_at < inf:
            self._judge_stall(time, late)
        elif paced and self.audio_seconds < FREEZE_SECONDS:
            pass  # the sound was on time, so no link is at fault
        elif late - self.late_seconds > doubtful:
            self._stall_at, self._stall_late = time, late
        elif late > self.seconds:
            self._delay(LATE_PACKETS, time, late, waited - step_seconds)
        if late > FREEZE_SECONDS and (self.is_video or self._stall_at == inf):
            self.transport.note_late(time)
        self._last_at, self.late_seconds = time, late
        if self.is_video:
            self.counters.add(self.row, max(time, self.due(media_seconds)), Seen.DUE_FRAMES, 1)

    def _judge_stall(self, time: float, late: float) -> None:
        """Held packets come in a burst. With none, the sender's clock had stood still."""
        if late < _BURST_SHARE * self._stall_late:
            self._delay(LATE_PACKETS, self._stall_at, self._stall_late, self._stall_late)
            if self._stall_late > 2 * _DOUBTFUL_STALL_SECONDS:
                self.outage(LATE_PACKETS, self._stall_at - self._stall_late, self._stall_at)
            self._stall_at = inf
        elif time - self._stall_at > _STALL_VERDICT_SECONDS:
            self.restart()

    def _delay(self, rule: Any, time: float, late: float, idle_seconds: float) -> None:
        """A frame came that late, after the receiver had had nothing new for that long."""
        if self.is_video:
            self._freeze(rule, time - min(late - self.seconds, idle_seconds), time)
        elif late > self._audio_level:
            self.own_spans().book_new(rule, CONCEALMENT, time - (late - self._audio_level), time)
            self._audio_level = late
        self._peak_late = max(self._peak_late, min(late, _LONGEST_BUFFER_SECONDS))

    def stall(self, rule: Any, since: float, until: float) -> None:
        """What passed here in that time reached the receiver all at its end."""
        if self.is_video:
            self.hold(rule, since + self.seconds, until, True)
        self._delay(rule, until, until - since, 0)

    def outage(self, rule: Any, since: float, until: float) -> None:
        """Media was sent all that time, and none of it got through."""
        if self.is_video:
            self.hold(rule, since, until, False)
        else:
            self.own_spans().book_new(rule, CONCEALMENT, since, until)
        self.own_spans().book_new(rule, OUTAGE, since, until)

    def hold(self, rule: Any, due: float, until: float, repairable: bool) -> None:
        """The receiver lacked part of the frame that was due then, so showed none that followed.

        It catches up on them after a repair, and drops them if it goes on from a keyframe.
        """
        froze: bool = self._freeze(rule, due, until)
        # A keyframe is known only once it has passed, and so after the wait that it ended.
        if not froze and (repairable or not due < until < self._frozen_until):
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

    def _freeze(self, rule: Any, due: float, until: float) -> bool:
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
        if until - since < max(FREEZE_FRAMES * frame, frame + FREEZE_SECONDS):
            return False
        self.counters.add(self.row, since, Seen.FREEZES, since >= self._frozen_until)
        self.own_spans().book_new(rule, FREEZE, since, until)
        self._frozen_until = until
        return True


def buffer_of(rtp: RtpStreamState) -> JitterBuffer:
    buffer: JitterBuffer = rtp.inferred
    buffer.is_video = rtp.role == VIDEO  # the role is learnt after the first packets
    return buffer
