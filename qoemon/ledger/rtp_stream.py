"""One SSRC's packets on one leg: the only tracker of sequence numbers, and the rule for repair."""

from math import fabs, inf
from typing import TYPE_CHECKING

from qoemon.ledger.frames import Frames, Gap, lost_by_second
from qoemon.ledger.playout import FIXED_AUDIO_BUFFER_SECONDS, Playout
from qoemon.ledger.shape import Shape
from qoemon.ledger.window_counters import Seen, WindowCounters, end_of_window
from qoemon.native import Int32, signed
from qoemon.windows import GRACE_SECONDS
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

if TYPE_CHECKING:
    from qoemon.ledger.payload import Payloads
    from qoemon.ledger.transport import TransportDirection

UNKNOWN, AUDIO, VIDEO, SIDE = range(4)
"""Roles. Repairs, FEC and probes are `SIDE`."""
OLD = -(2**62)
"""In the place of a packet's position, if it brings nothing new."""
KEYFRAME_WAIT_SECONDS = 3.0
"""libwebrtc asks for a keyframe after so long without a frame (video_receive_stream2.cc)."""
GIVE_UP_SECONDS = 3.25
"""And by then it has one."""
_HOLD_SECONDS = 5.0
"""After a silence this long, missing packets are loss only if there was time to send them."""
_PAUSE_SECONDS = 1.0
_LONGEST_PLAIN_STEP, _LONGEST_LATE_STEP = 32, 3000
_COPY_SECONDS = 0.005
"""A packet that comes again sooner is the network's own copy."""
_DISORDER_SECONDS = 0.02
"""A packet that fills its gap later than this was sent again."""
_FEC_SECONDS, _FEC_KEPT_SECONDS = 2.5, 20.0
"""Opus repeats each frame in the next once a report has told it of loss, and for a while after."""
_OPUS_CLOCK_RATE = 48000
_CLEAN_SECONDS = 10.0
_LONGEST_STARVING_SECONDS = 120.0
"""By then the viewer may well have closed the tile."""
_FEWEST_REPAIRS, _FEWEST_IN_OUTAGE = 3, 10
_MOST_GAPS, _MOST_EARLY = 256, 16


class Packet:
    """The one that is being taken."""

    time: float
    sequence: int
    timestamp: int
    payload_type: int
    marker: bool
    filler: bool
    key: bool
    offset: int
    size: int
    captured: int
    blind: bool
    """qoemon itself has been missing packets, so a gap means nothing."""
    # Once it has been placed:
    position: int
    ticks: int
    is_copy: bool
    """The network's own, as on a bridge."""


class RtpStreamState:
    number: Int32
    """Its track's."""
    role: Int32
    payload_type: Int32
    has_gaps: bool
    """Since asking the list would be one more visit to memory."""
    position: int
    """Of the highest packet. It neither wraps nor jumps, and nor do `frames.ticks`."""
    advanced_at: float = -inf
    clock_rate: float
    counters: WindowCounters
    transport: "TransportDirection"
    frames: Frames
    playout: Playout
    shape: Shape | None
    """Until its role is known."""
    payloads: "Payloads | None"
    """Unless they are known to be unreadable."""
    unread_until: float = -inf
    """They look encrypted, and are not looked at again before this."""
    cut_at: float = -inf
    """When a packet was last captured only in part."""
    upstream: Int32
    """The number of the track that it carries on."""
    votes: Int32
    _sequence: Int32
    _timestamp: int
    _top_ticks: int
    _slot: Int32
    _slot_end: float = -inf
    _second_end: float
    _second_count: Int32
    _copies_above: int
    # Most packets need none of the rest.
    row: int
    gaps: list[Gap]
    outage_until: float = -inf
    """The end of an outage further on, if no keyframe has passed since."""
    original: int
    """The number of the track that it repairs."""
    candidate: int
    first_at: float
    flowing_since: float
    redundancy: int
    """How many earlier frames of audio each packet repeats."""
    unreported: int
    """Gaps that no receiver report has counted yet."""
    gap_at: float = -inf
    starved_until: float = -inf
    damaged_at: float = -inf
    gappy_at: float = -inf
    """When it last had an open gap."""
    gappy_ticks: int
    """The end of the last one."""
    _rate: float
    _stray: int = -1
    _resent: int = OLD
    _resent_at: float
    _filled_at: float = -inf
    _lossy_since: float
    _repairs: int
    _repair_seconds: float
    """The quickest of late. A keyframe takes as long to come."""
    _early: dict[tuple[int, int, int], Packet] | None
    """Retransmissions that came after the highest packet, and are of later ones."""
    _early_after: int

    def __init__(
        self, number: int, transport: "TransportDirection", book: WindowCounters, first: Packet
    ) -> None:
        self.number, self.transport, self.counters, self.row = number, transport, book, book.open()
        self.frames, self.playout, self.shape, self.gaps = Frames(), Playout(), Shape(), []
        self.frames.counters = self.playout.counters = book
        self.frames.row = self.playout.row = self.row
        self._sequence = self.position = self._copies_above = first.sequence - 1
        self._timestamp = self._top_ticks = self.frames.ticks = first.timestamp
        self.first_at = self.flowing_since = self.advanced_at = self.frames.began_at = first.time
        self.payload_type = first.payload_type

    def cast(self, role: int, payload_type: int, clock_rate: float) -> None:
        self.role, self.payload_type, self.clock_rate = role, payload_type, clock_rate
        self.shape, self.playout.video = None, role == VIDEO
        if role != VIDEO:
            self.payloads = None

    def note_closed(self, end: float) -> None:
        self.counters.note_closed(self.row, end)
        self._slot_end = -inf

    def expect_repairs(self) -> None:
        self._repairs = _FEWEST_REPAIRS

    def asks_for_repairs(self) -> bool:
        return self.transport.is_browser or self._repairs >= _FEWEST_REPAIRS

    def continues(self, packet: Packet) -> bool:
        """No more can be lost, or late, than the sender could have sent meanwhile."""
        step, waited = signed(packet.sequence - self._sequence, 16), packet.time - self.advanced_at
        seconds = signed(packet.timestamp - self._timestamp, 32) / self._clock()
        if waited > _HOLD_SECONDS and (step <= _FEWEST_IN_OUTAGE or seconds < waited / 2):
            return False
        if -_LONGEST_LATE_STEP < step < 0 and -_HOLD_SECONDS < seconds < 0:
            return True
        span, rate = 1 + 2 * waited, max(self._rate, self._second_count, 50.0)
        plausible = abs(step) <= 16 + rate * span and fabs(seconds) <= span + 4
        return plausible or abs(step) <= _LONGEST_PLAIN_STEP

    def _clock(self) -> float:
        return self.clock_rate if self.clock_rate > 0 else VIDEO_CLOCK_RATE

    def take(self, packet: Packet) -> None:
        step = signed(packet.sequence - self._sequence, 16)
        ticks: int = signed(packet.timestamp - self._timestamp, 32)
        time, waited = packet.time, packet.time - self.advanced_at
        packet.position, packet.ticks = OLD, self.frames.ticks + ticks
        packet.is_copy = False
        if self.shape is not None:
            self.shape.add(packet, step, ticks, waited)
        if self.has_gaps:
            self.settle(time)
        if step != 1 and not self.continues(packet):
            # One packet from far away is a stray. Two in a row are a fresh start.
            follows, self._stray = packet.sequence == self._stray, (packet.sequence + 1) & 0xFFFF
            if not follows and waited <= _HOLD_SECONDS:
                return
            step = 1
        if step <= 0:
            self._take_old(packet, self.position + step)
            return
        if self.clock_rate > 0 and not -_PAUSE_SECONDS < ticks / self.clock_rate < waited + 4:
            ticks = max(int(waited * self.clock_rate), 1)
            packet.ticks = self.frames.ticks + ticks
            self.playout.restart()
        if time >= self._slot_end:
            self._slot, self._slot_end = self.counters.slot(self.row, time), end_of_window(time)
        if time >= self._second_end:
            self._rate = max(self._second_count, 0.8 * self._rate)
            self._second_end, self._second_count = time + 1, 0
        if waited > _COPY_SECONDS:
            self._copies_above = self.position
        if step > 1 and not packet.blind:
            self._open_gap(packet, step - 1, waited)
        self._sequence, self.advanced_at = packet.sequence, time
        self.position = packet.position = self.position + step
        self._second_count += 1
        self.counters.table[self._slot, Seen.PACKETS] += 1
        self.counters.table[self._slot, Seen.BYTES] += packet.size
        if step > 1:
            self.counters.add_time(self.row, time - waited, time, Seen.SECONDS)
        elif waited <= _PAUSE_SECONDS:
            self.counters.table[self._slot, Seen.SECONDS] += waited
        else:
            self.flowing_since = time
        if packet.filler:
            return
        self._timestamp = packet.timestamp
        if ticks or not self.frames.count:
            self._begin_frame(packet, ticks, step > 1)
        self.frames.extend(packet.size, packet.marker, packet.key)

    def _begin_frame(self, packet: Packet, ticks: int, after_gap: bool) -> None:
        frames, time, slot = self.frames, packet.time, self._slot
        waited, advance = time - frames.began_at, packet.ticks - self._top_ticks
        awaited: bool = frames.is_large() and (
            self.playout.is_held(time) or time - self.transport.keyframe_asked_at < 1
        )
        was_key: bool = self.role != AUDIO and frames.count > 0 and frames.finish(slot, awaited)
        if was_key or (self.role == VIDEO and self.has_gaps and self._answers_request()):
            self._take_keyframe(time)
        frames.begin(time, packet.ticks, packet.size, packet.marker, after_gap)
        self.counters.table[slot, Seen.FRAMES] += 1
        if advance <= 0:
            return
        self._top_ticks, seconds = packet.ticks, advance / self._clock()
        if after_gap:
            self.counters.share(self.row, time - waited, time, Seen.TICKS, advance, True)
        elif seconds < 0.7 * _PAUSE_SECONDS or self.clock_rate == 0:
            self.counters.table[slot, Seen.TICKS] += advance if waited < 2 * _PAUSE_SECONDS else 0
            frames.usual_ticks += (advance - frames.usual_ticks) / min(max(frames.count - 1, 1), 16)
        elif seconds < 2 * _PAUSE_SECONDS:
            self.counters.table[slot, Seen.TICKS] += advance
            self.counters.table[slot, Seen.IDLE_FRAMES] += 1
        # DTMF holds its timestamp still.
        if self.clock_rate > 0 and packet.payload_type == self.payload_type:
            if fabs(waited - ticks / self.clock_rate) < _PAUSE_SECONDS:
                self.counters.table[slot, Seen.JITTER_SUM] += fabs(waited - ticks / self.clock_rate)
                self.counters.table[slot, Seen.JITTER_COUNT] += 1
            if self.role == VIDEO and (was_key or self.playout.is_unsettled()):
                self.playout.sound_buffer_seconds = self.transport.sound_buffer_seconds()
            # After a mute or a new slide, a sender takes a while to pace out the large frame.
            paced: bool = was_key and time - self.gap_at > _CLEAN_SECONDS
            self.playout.arrive(time, packet.ticks / self.clock_rate, seconds, paced)
        elif self.clock_rate == 0:  # with no playout clock yet, a frame is shown as it comes
            self.counters.table[slot, Seen.DUE_FRAMES] += 1

    def _answers_request(self) -> bool:
        """Whether the last frame was taken just after the receiver gave up on a gap and asked.

        At a low rate a keyframe does not stand out by its size.
        """
        gap: Gap = self.gaps[0]
        asked_at = self.transport.keyframe_asked_at
        after = self.playout.sent_at(self.frames.ticks / self._clock()) - asked_at
        gave_up = asked_at - gap.since > KEYFRAME_WAIT_SECONDS - 0.5 and gap.mended_at == inf
        return gave_up and 0.03 < after < 1

    def _take_keyframe(self, now: float) -> None:
        frames = self.frames
        frames.mend(frames.began_at)
        self.outage_until = -inf
        self.transport.note_keyframe(self, now)
        for gap in self.gaps:
            if gap.frame < frames.count:
                gap.mended_at = min(gap.mended_at, frames.began_at)

    def _open_gap(self, packet: Packet, count: int, waited: float) -> None:
        """Its packets are booked as lost at once, and taken back if they come in time."""
        gap, time = Gap(), packet.time
        gap.first, gap.time, gap.since = self.position + 1, time, time - waited
        gap.count = gap.missing = gap.lost = count
        self.frames.gap_before(gap, packet.ticks, packet.size, packet.marker)
        sent_seconds = (packet.ticks - self.frames.ticks) / self._clock()
        enough = count >= max(_FEWEST_IN_OUTAGE, 0.25 * self._rate * waited)
        gap.outage = enough and waited >= _PAUSE_SECONDS and sent_seconds >= waited / 2
        since = gap.since if gap.outage else time
        self.counters.share(self.row, since, time, Seen.MISSING, count, True)
        self.counters.share(self.row, since, time, Seen.LOST, count, True)
        self.counters.share(self.row, since, time, Seen.FRAMES, gap.skipped, True)
        # Windows that closed during an outage have had it, from this track or from its source.
        open_from = min(max(gap.since, self.counters.closed_until[self.row]), time)
        due_frames = gap.skipped * (time - open_from) / waited if gap.outage else gap.skipped
        self.counters.share(self.row, open_from, time, Seen.DUE_FRAMES, due_frames, False)
        gap.waits_from = open_from if gap.outage and self.upstream else gap.since
        if gap.outage:
            self.playout.outage(gap.waits_from, time)
            closed = max(self.counters.closed_until[self.row] - since, 0.0)
            self.counters.add(self.row, since, Seen.CARRIED, int(count * closed / waited))
        self.unreported = count + (self.unreported if time - self.gap_at < 10 else 0)
        if time - self.gap_at > _FEC_KEPT_SECONDS:
            self._lossy_since = time
        self.gap_at, self.gappy_ticks = time, gap.high_ticks
        if len(self.gaps) == _MOST_GAPS:
            self._judge(self.gaps.pop(0))
        self.gaps.append(gap)
        self.has_gaps = True
        self.transport.note_gap(self.number)
        if self._early is not None and self._early_after == self.position:
            early: Packet
            for early in self._early.values():
                early.time = time
                self._fill(early, early.position)
        self._early = None

    def _take_old(self, packet: Packet, position: int) -> None:
        if self._fill(packet, position):
            self.unreported = max(self.unreported - 1, 0)  # a receiver takes late packets back
            self._resent, self._resent_at = position, packet.time
            return
        new = position > self._copies_above and packet.time - self.advanced_at <= _COPY_SECONDS
        again = position == self._resent and packet.time - self._resent_at <= _COPY_SECONDS
        packet.is_copy = new or again
        if not packet.is_copy:
            self._resent, self._resent_at = position, packet.time
            if self.role in (AUDIO, VIDEO):  # Janus numbers a burst of RTX backward
                self.repeat(packet)

    def repair(self, packet: Packet, sequence: int, is_own: bool) -> bool:
        """Takes a retransmission (RFC 4588), and says whether it fills a gap.

        Under SRTP its original `sequence` is -1, but it keeps the original's timestamp. `is_own`:
        its SSRC is known to be this track's RTX.
        """
        packet.ticks = self.frames.ticks + signed(packet.timestamp - self._timestamp, 32)
        if (self.upstream or self.transport.reverse.ends_here) and sequence < 0:
            return False  # a gateway repeats only what it has sent
        if self.has_gaps:
            self.settle(packet.time)
        known = self.position + signed(sequence - self._sequence, 16) if sequence >= 0 else OLD
        return self._fill(packet, known) or (is_own and self._keep_early(packet, known))

    def began_frame_like(self, timestamp: int, size: int) -> bool:
        ticks = self.frames.ticks + signed(timestamp - self._timestamp, 32)
        return self.role == VIDEO and self.frames.had(ticks, size)

    def _keep_early(self, packet: Packet, position: int) -> bool:
        """A sender that probes with copies may mend a loss before the gap shows."""
        ahead = packet.ticks - self.frames.ticks
        ends_frame: bool = ahead == 0 and packet.marker and not self.frames.marked
        later: bool = position > self.position if position != OLD else ends_frame or ahead > 0
        if not later or ahead > self._clock():
            return False
        if self._early is None or self._early_after != self.position:
            self._early, self._early_after = {}, self.position
        early = Packet()
        early.position, early.ticks, early.marker = position, packet.ticks, packet.marker
        if len(self._early) < _MOST_EARLY:
            self._early[position, packet.ticks, packet.size] = early
        packet.position = position
        return True

    def _fill(self, packet: Packet, position: int) -> bool:
        for gap in self.gaps:
            place = position - gap.first
            bit = 1 << place if 0 <= place < 63 else 0
            if not gap.missing or gap.filled & bit:
                continue
            # Frames may be sent out of order, so a known number outweighs a timestamp.
            slack = 0 if position == OLD else self._clock()
            if not gap.low_ticks - slack <= packet.ticks <= gap.high_ticks + slack:
                continue
            if not (0 <= place < gap.count if position != OLD else self._fits(gap, packet)):
                continue
            gap.missing, gap.filled, packet.position = gap.missing - 1, gap.filled | bit, position
            self._filled_at = packet.time
            self._repair_seconds = min(packet.time - gap.time, self._repair_seconds + 0.2)
            if self.role == VIDEO:
                self._note_filled(gap, packet)
            self._repairs += position == OLD or packet.time - gap.time > _DISORDER_SECONDS
            if not gap.judged:
                gap.lost -= 1
                self.counters.add(self.row, gap.time, Seen.LOST, -1)
                self.counters.add(self.row, gap.time, Seen.LATE, 1)
            return True
        return False

    def _fits(self, gap: Gap, packet: Packet) -> bool:
        """Two gaps may border on one frame, whose marker tells which has its end."""
        if self.role != VIDEO:
            return True
        if packet.marker and packet.ticks == gap.high_ticks:
            return False
        return gap.missing > gap.lacks_tail or (packet.marker and packet.ticks == gap.low_ticks)

    def _note_filled(self, gap: Gap, packet: Packet) -> None:
        """Repairs come oldest first, so the end of the awaited frame lets it be shown."""
        gap.lacks_tail = gap.lacks_tail and not (packet.marker and packet.ticks == gap.low_ticks)
        usual = self.frames.usual_ticks
        if packet.marker and fabs(packet.ticks - gap.awaited_ticks) <= usual / 2:
            gap.awaited_ticks = min(packet.ticks + int(usual), gap.high_ticks)

    def repeat(self, packet: Packet) -> None:
        """Takes a retransmission that fills no gap here: for a loss further on, or a probe."""
        time = packet.time
        self.counters.add(self.row, time, Seen.REPEATS, 1)
        if not self.transport.was_asked(time):
            return
        if self.role == VIDEO and not self.transport.ends_here:
            ticks = self.frames.ticks + signed(packet.timestamp - self._timestamp, 32)
            self.transport.viewer().take_answer(self, time, ticks, ticks / self._clock())
        elif time - self._filled_at > _DISORDER_SECONDS:
            self.counters.add(self.row, time, Seen.RESENT, 1)

    def look_for_starving(self, source: "RtpStreamState", now: float) -> None:
        """A gateway that stops a video just as the viewer's link is overrun has not paused it."""
        stopped_at = self.advanced_at
        overrun = fabs(self.transport.congested_at - stopped_at) < 2 * _PAUSE_SECONDS
        until = min(
            now, source.advanced_at, self.transport.heard_at, stopped_at + _LONGEST_STARVING_SECONDS
        )
        if overrun and self.role == VIDEO and until - stopped_at > _PAUSE_SECONDS:
            self.starved_until = until
            self.playout.hold(stopped_at, until, False)

    def packet_rate(self) -> float:
        return max(self._rate, self._second_count, 1.0)

    def settle(self, now: float) -> None:
        """Judges the gaps whose time is up. A receiver that repairs shows nothing past one."""
        patience = FIXED_AUDIO_BUFFER_SECONDS if self.role == AUDIO else GRACE_SECONDS
        blocks: bool = self.role == VIDEO and self.asks_for_repairs()
        done, mended_at = 0, -inf
        self.gappy_at = now if self.gaps else self.gappy_at
        for index in range(len(self.gaps)):
            gap: Gap = self.gaps[index]
            if now > gap.time + patience:
                self._judge(gap)
            if mended_at > gap.time:
                gap.mended_at = min(gap.mended_at, mended_at)
            journey = max(self.playout.late_seconds, self._repair_seconds)
            over_at = min(gap.mended_at, gap.time + GIVE_UP_SECONDS + journey)
            if gap.missing and now >= over_at:
                mended_at = over_at  # by a keyframe, which needs no earlier packet
            if blocks and gap.missing:
                due = max(self.playout.due(gap.awaited_ticks / self._clock()), gap.waits_from)
                self.playout.hold(due, min(now, over_at), now < over_at)
                blocks = now >= over_at
            if index == done and (not gap.missing or (gap.judged and now >= over_at)):
                self._judge(gap)
                done += 1
            elif not gap.judged and not blocks:
                break
        if done:
            del self.gaps[:done]
            self.has_gaps = len(self.gaps) > 0

    def _judge(self, gap: Gap) -> None:
        if gap.judged:
            return
        gap.judged = True
        if gap.lost and self.role != AUDIO:
            self.damaged_at = gap.time
            self.frames.judge(gap, self.asks_for_repairs())
        elif gap.lost:
            recovered = min(gap.lost, self.redundancy)
            self.counters.add(self.row, gap.time, Seen.LOST, -recovered)
            self.counters.add(self.row, gap.time, lost_by_second(gap.time), gap.lost - recovered)
            is_opus = self.transport.is_browser and self.clock_rate == _OPUS_CLOCK_RATE
            has_fec = is_opus and gap.time - self._lossy_since > _FEC_SECONDS
            if not gap.outage:
                frame_seconds = min(self.frames.usual_ticks / self._clock(), 0.06)
                seconds = max(gap.lost - recovered - has_fec, 0) * frame_seconds
                self.counters.add(self.row, gap.time, Seen.CONCEALED_SECONDS, seconds)
