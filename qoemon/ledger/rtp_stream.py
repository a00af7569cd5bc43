"""One SSRC's packets on one leg: its sequence numbers, gaps and repairs (RFC 3550 A.1)."""

from math import fabs, inf
from typing import Any

from qoemon.ledger.frames import Frames, Gap, lost_by_second
from qoemon.ledger.packet import AUDIO, OLD, VIDEO, Packet
from qoemon.ledger.payload import Payloads
from qoemon.ledger.shape import Shape
from qoemon.ledger.window_counters import Seen, WindowCounters, end_of_window
from qoemon.native import Int32, signed
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

PAUSE_SECONDS = 1.0
"""A longer wait between two packets is left out of the time over which rates are taken."""
_HOLD_SECONDS = 5.0
"""After a silence this long, missing packets are loss only if there was time to send them."""
_LONGEST_PLAIN_STEP, _LONGEST_LATE_STEP, _LONGEST_STEP_AFTER_HOLD = 32, 3000, 10
_COPY_SECONDS = 0.005
"""A packet that comes again sooner is the network's own copy."""
DISORDER_SECONDS = 0.02
"""A packet that fills its gap later than this was sent again."""
_FEWEST_REPAIRS, _MOST_EARLY = 3, 16


class RtpStreamState:
    number: Int32
    """Its track's."""
    role: Int32
    payload_type: Int32
    has_gaps: bool
    """Whether `gaps` has any. Asking the list would be one more visit to memory."""
    position: int
    """Of the highest packet. It neither wraps nor jumps, and nor do `frames.ticks`."""
    advanced_at: float = -inf
    clock_rate: float
    counters: WindowCounters
    frames: Frames
    inferred: Any
    """What `inference/` keeps of it."""
    shape: Shape | None
    """None once its role is known."""
    payloads: Payloads | None
    """None if they are known not to be video."""
    unread_until: float = -inf
    """The payloads look encrypted, and are not looked at again before this."""
    cut_at: float = -inf
    """When a packet was last captured only in part."""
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
    missed_at: float = -inf
    """When it last showed a gap that may be qoemon's own."""
    first_at: float
    flowing_since: float
    paused_at: float = inf
    """The start of the pause that ended at `flowing_since`."""
    redundancy: int
    """How many earlier frames of audio each packet repeats (RED)."""
    unreported: int
    """Missing packets that no receiver report has counted yet."""
    gap_at: float = -inf
    filled_at: float = -inf
    damaged_at: float = -inf
    rate: float
    """Packets a second. It follows a rise at once, and a fall slowly."""
    repair_seconds: float
    """From a gap to its repair: the quickest of late."""
    _stray: int = -1
    _resent: int = OLD
    _resent_at: float
    _repairs: int
    _early: dict[tuple[int, int, int], Packet] | None
    """Retransmissions that came after the highest packet, and are of later ones."""
    _early_after: int

    def __init__(
        self, number: int, counters: WindowCounters, first: Packet, payloads: Payloads
    ) -> None:
        self.number, self.counters, self.row = number, counters, counters.open()
        self.frames, self.shape = Frames(counters, self.row, first), Shape()
        self.gaps, self.payloads = [], payloads
        self._sequence = self.position = self._copies_above = first.sequence - 1
        self._timestamp = self._top_ticks = first.timestamp
        self.first_at = self.flowing_since = self.advanced_at = first.time
        self.payload_type = first.payload_type

    def attach(self, inferred: Any) -> None:
        self.inferred = inferred

    def cast(self, role: int, payload_type: int, clock_rate: float) -> None:
        self.role, self.payload_type, self.clock_rate = role, payload_type, clock_rate
        self.shape = None
        if role != VIDEO and self.payloads is not None:
            self.payloads.clear()
            self.payloads = None

    def read_payloads(self, codec: int, payload_type: int) -> None:
        assert self.payloads is not None
        self.payloads.adopt(codec, payload_type)
        self.frames.trust_payloads()

    def skip_payloads(self, until: float) -> None:
        self.unread_until = until

    def expect_redundancy(self, frames: int) -> None:
        self.redundancy = max(self.redundancy, frames)

    def note_cut(self, time: float) -> None:
        self.cut_at = time

    def note_missed(self, time: float) -> None:
        self.missed_at = time

    def take_unreported(self, time: float, most: float) -> float:
        """How many of the packets that a report counts as lost were missing here too."""
        count = min(self.unreported, most) if time - self.gap_at < 10 else 0.0
        self.unreported -= int(count)
        return count

    def note_closed(self, end: float) -> None:
        self.counters.note_closed(self.row, end)
        self._slot_end = -inf

    def expect_repairs(self) -> None:
        self._repairs = _FEWEST_REPAIRS

    def is_repaired(self) -> bool:
        return self._repairs >= _FEWEST_REPAIRS

    def clock(self) -> float:
        return self.clock_rate if self.clock_rate > 0 else VIDEO_CLOCK_RATE

    def extended(self, timestamp: int) -> int:
        return self.frames.ticks + signed(timestamp - self._timestamp, 32)

    def packet_rate(self) -> float:
        return max(self.rate, self._second_count, 1.0)

    def continues(self, packet: Packet) -> bool:
        """No more can be lost, or late, than the sender could have sent meanwhile."""
        step, waited = signed(packet.sequence - self._sequence, 16), packet.time - self.advanced_at
        seconds = signed(packet.timestamp - self._timestamp, 32) / self.clock()
        if waited > _HOLD_SECONDS and (step <= _LONGEST_STEP_AFTER_HOLD or seconds < waited / 2):
            return False
        if -_LONGEST_LATE_STEP < step < 0 and -_HOLD_SECONDS < seconds < 0:
            return True
        span, rate = 1 + 2 * waited, max(self.rate, self._second_count, 50.0)
        plausible = abs(step) <= 16 + rate * span and fabs(seconds) <= span + 4
        return plausible or abs(step) <= _LONGEST_PLAIN_STEP

    def place(self, packet: Packet) -> int:
        """Returns how far beyond the highest packet it is. If that is over 0, call `count` next."""
        step = signed(packet.sequence - self._sequence, 16)
        ticks: int = signed(packet.timestamp - self._timestamp, 32)
        time, waited = packet.time, packet.time - self.advanced_at
        packet.follow(self.frames.ticks + ticks, waited, False)
        if self.shape is not None:
            self.shape.add(packet, step, ticks)
        if step != 1 and not self.continues(packet):
            # One packet from far away is a stray. Two in a row are a fresh start.
            follows, self._stray = packet.sequence == self._stray, (packet.sequence + 1) & 0xFFFF
            if not follows and waited <= _HOLD_SECONDS:
                return 0
            step = 1
        if step <= 0:
            self._take_old(packet, self.position + step)
            return 0
        if self.clock_rate > 0 and not -PAUSE_SECONDS < ticks / self.clock_rate < waited + 4:
            packet.follow(self.frames.ticks + max(int(waited * self.clock_rate), 1), waited, True)
        if time >= self._slot_end:
            self._slot, self._slot_end = self.counters.slot(self.row, time), end_of_window(time)
        if time >= self._second_end:
            self.rate = max(self._second_count, 0.8 * self.rate)
            self._second_end, self._second_count = time + 1, 0
        if waited > _COPY_SECONDS:
            self._copies_above = self.position
        return step

    def count(self, packet: Packet, step: int) -> None:
        time, waited = packet.time, packet.waited
        self._sequence, self.advanced_at = packet.sequence, time
        self.position += step
        packet.locate(self.position, packet.ticks)
        self._second_count += 1
        self.counters.add_at(self._slot, Seen.PACKETS, 1)
        self.counters.add_at(self._slot, Seen.BYTES, packet.size)
        if step > 1:
            self.counters.add_time(self.row, time - waited, time, Seen.SECONDS)
        elif waited <= PAUSE_SECONDS:
            self.counters.add_at(self._slot, Seen.SECONDS, waited)
        else:
            self.paused_at, self.flowing_since = time - waited, time
        if not packet.filler:
            self._timestamp = packet.timestamp

    def finish_frame(self, keyframe_awaited: bool) -> bool:
        """Says whether the frame in progress was a keyframe."""
        is_video: bool = self.role != AUDIO and self.frames.count > 0
        return is_video and self.frames.finish(self._slot, keyframe_awaited)

    def begin_frame(self, packet: Packet, after_gap: bool) -> float:
        """Returns the seconds since the last frame on the sender's clock, or 0 if it has none."""
        frames, time, slot = self.frames, packet.time, self._slot
        waited, advance = time - frames.began_at, packet.ticks - self._top_ticks
        ticks = packet.ticks - frames.ticks
        frames.begin(time, packet.ticks, packet.size, packet.marker, after_gap)
        self.counters.add_at(slot, Seen.FRAMES, 1)
        if advance <= 0:
            return 0
        self._top_ticks, seconds = packet.ticks, advance / self.clock()
        if after_gap:
            self.counters.share(self.row, time - waited, time, Seen.TICKS, advance, True)
        elif seconds < 0.7 * PAUSE_SECONDS or self.clock_rate == 0:
            self.counters.add_at(slot, Seen.TICKS, advance if waited < 2 * PAUSE_SECONDS else 0)
            frames.note_step(advance)
        elif seconds < 2 * PAUSE_SECONDS:
            self.counters.add_at(slot, Seen.TICKS, advance)
            self.counters.add_at(slot, Seen.IDLE_FRAMES, 1)
        if self.clock_rate == 0:  # with no clock yet, a frame is taken to be shown as it comes
            self.counters.add_at(slot, Seen.DUE_FRAMES, 1)
        if self.clock_rate == 0 or packet.payload_type != self.payload_type:
            return 0  # DTMF holds its timestamp still
        if fabs(waited - ticks / self.clock_rate) < PAUSE_SECONDS:
            self.counters.add_at(slot, Seen.JITTER_SUM, fabs(waited - ticks / self.clock_rate))
            self.counters.add_at(slot, Seen.JITTER_COUNT, 1)
        return seconds

    def note_keyframe(self) -> None:
        frames = self.frames
        frames.mend(frames.began_at)
        for gap in self.gaps:
            if gap.frame < frames.count:
                gap.mend(frames.began_at)

    def open_gap(self, packet: Packet, count: int, is_spread: bool, is_forwarded: bool) -> Gap:
        """Its packets are counted as lost at once, and taken back if they come in time.

        `is_spread`: they were sent over the whole wait for this packet, and not just before it.
        """
        gap = Gap(self.position + 1, count, packet, is_spread)
        time, waited, counters = packet.time, packet.waited, self.counters
        self.frames.gap_before(gap, packet.ticks, packet.size, packet.marker)
        since = gap.since if is_spread else time
        counters.share(self.row, since, time, Seen.MISSING, count, True)
        counters.share(self.row, since, time, Seen.LOST, count, True)
        counters.share(self.row, since, time, Seen.FRAMES, gap.skipped, True)
        open_from = min(max(gap.since, counters.closed_until[self.row]), time)
        due_frames = gap.skipped * (time - open_from) / waited if is_spread else gap.skipped
        counters.share(self.row, open_from, time, Seen.DUE_FRAMES, due_frames, False)
        if is_spread and is_forwarded:  # its closed windows have had the silence, from its uplink
            gap.wait_from(open_from)
        if is_spread:
            closed = max(counters.closed_until[self.row] - since, 0.0)
            counters.add(self.row, since, Seen.CARRIED, int(count * closed / waited))
        self.unreported = count + (self.unreported if time - self.gap_at < 10 else 0)
        self.gap_at, self.has_gaps = time, True
        self.gaps.append(gap)
        if self._early is not None and self._early_after == self.position:
            early: Packet
            for early in self._early.values():
                self._fill(early.postponed(time), early.position)
        self._early = None
        return gap

    def give_up(self, gap: Gap, asks_for_repairs: bool) -> int:
        """No repair can come in time now. Returns the packets of audio that stay lost."""
        if gap.judged:
            return 0
        gap.give_up()
        if gap.lost and self.role != AUDIO:
            self.damaged_at = gap.time
            self.frames.judge(gap, asks_for_repairs)
        elif gap.lost:
            recovered = min(gap.lost, self.redundancy)
            self.counters.add(self.row, gap.time, Seen.LOST, -recovered)
            self.counters.add(self.row, gap.time, lost_by_second(gap.time), gap.lost - recovered)
            return gap.lost - recovered
        return 0

    def drop_gaps(self, count: int) -> None:
        """Forgets the oldest."""
        del self.gaps[:count]
        self.has_gaps = len(self.gaps) > 0

    def _take_old(self, packet: Packet, position: int) -> None:
        if self._fill(packet, position):
            self.unreported = max(self.unreported - 1, 0)  # a receiver takes late packets back
        else:
            age = packet.time - self.advanced_at
            is_newest = position > self._copies_above and age <= _COPY_SECONDS
            again = position == self._resent and packet.time - self._resent_at <= _COPY_SECONDS
            is_copy: bool = is_newest or again
            # Janus numbers a burst of RTX backward, so other roles have no repeats.
            packet.mark_duplicate(is_copy, not is_copy and self.role in (AUDIO, VIDEO))
        if not packet.is_copy:
            self._resent, self._resent_at = position, packet.time

    def repair(self, packet: Packet, sequence: int, is_own: bool) -> bool:
        """Takes a retransmission (RFC 4588), and says whether it fills a gap.

        Under SRTP its original `sequence` is -1, but it keeps the original's timestamp. `is_own`:
        its SSRC is known to be this track's RTX.
        """
        packet.locate(OLD, self.extended(packet.timestamp))
        known = self.position + signed(sequence - self._sequence, 16) if sequence >= 0 else OLD
        return self._fill(packet, known) or (is_own and self._keep_early(packet, known))

    def _keep_early(self, packet: Packet, position: int) -> bool:
        """A sender that probes with copies may mend a loss before the gap shows."""
        ahead = packet.ticks - self.frames.ticks
        ends_frame: bool = ahead == 0 and packet.marker and not self.frames.marked
        later: bool = position > self.position if position != OLD else ends_frame or ahead > 0
        if not later or ahead > self.clock():
            return False
        if self._early is None or self._early_after != self.position:
            self._early, self._early_after = {}, self.position
        packet.locate(position, packet.ticks)
        if len(self._early) < _MOST_EARLY:
            self._early[position, packet.ticks, packet.size] = packet.postponed(packet.time)
        return True

    def _fill(self, packet: Packet, position: int) -> bool:
        for gap in self.gaps:
            place = position - gap.first
            bit = 1 << place if 0 <= place < 63 else 0
            if not gap.missing or gap.filled & bit:
                continue
            # Frames may be sent out of order, so a known number outweighs a timestamp.
            slack = 0 if position == OLD else self.clock()
            if not gap.low_ticks - slack <= packet.ticks <= gap.high_ticks + slack:
                continue
            if position != OLD and not 0 <= place < gap.count:
                continue
            if position == OLD and self.role == VIDEO and not gap.may_hold(packet):
                continue
            gap.fill(bit)
            packet.locate(position, packet.ticks)
            self.filled_at = packet.time
            self.repair_seconds = min(packet.time - gap.time, self.repair_seconds + 0.2)
            if self.role == VIDEO:
                gap.note_filled(packet, self.frames.usual_ticks)
            self._repairs += position == OLD or packet.time - gap.time > DISORDER_SECONDS
            if not gap.judged:
                self.counters.add(self.row, gap.time, Seen.LOST, -1)
            return True
        return False
