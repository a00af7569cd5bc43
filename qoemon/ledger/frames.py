"""Frames, and the damage that loss does to them, from RTP headers alone."""

from math import fabs, floor, inf
from typing import Annotated

from qoemon.ledger.packet import Packet
from qoemon.ledger.window_counters import Seen, WindowCounters
from qoemon.native import Int32, signed
from qoemon.windows import WINDOW_SECONDS

LONGEST_DAMAGE_SECONDS = 10.0
"""A broken picture is taken to be mended after this long, even if no keyframe was seen."""
KEYFRAME_ON_REQUEST_SECONDS = 2.0
"""The same for a receiver that asks for repairs, since it also asks for a keyframe."""
REMEMBERED_FRAMES = 16
_KEYFRAME_SIZE_FACTOR, _SMALLEST_KEYFRAME_BYTES = 3.0, 2000.0
_LARGE_FACTOR = 2.0
_SAME_BYTES = 2
_MOST_DELIMITER_BYTES = 20  # two or three, and SRTP's tag


class Gap:
    """Packets that are missing between two that came."""

    first: int
    count: int
    missing: int
    lost: int
    """Those that did not come in time."""
    filled: int
    """A bit for each of the first 64 that is known to have come."""
    time: float
    since: float
    """When the packet before it came."""
    low_ticks: int
    high_ticks: int
    """The bounds of the missing packets' timestamps."""
    waits_from: float
    awaited_ticks: int
    """Of the first frame that cannot be shown for it."""
    frame: int
    """The number of the frame that the packet before it is in."""
    inside: bool
    cuts_tail: bool
    """The gap took the end of the frame before it."""
    lacks_tail: bool
    """That end has not been repaired yet."""
    skipped: int
    """Frames missing whole."""
    before_delimiter: bool
    is_spread: bool
    """Its packets were sent over the whole time from `since`."""
    judged: bool
    mended_at: float = inf
    """When a keyframe came that has no need of it."""

    def __init__(self, first: int, count: int, packet: Packet, is_spread: bool) -> None:
        self.first, self.time, self.is_spread = first, packet.time, is_spread
        self.since = self.waits_from = packet.time - packet.waited
        self.count = self.missing = self.lost = count

    def wait_from(self, time: float) -> None:
        self.waits_from = time

    def mend(self, time: float) -> None:
        self.mended_at = min(self.mended_at, time)

    def give_up(self) -> None:
        self.judged = True

    def fill(self, bit: int) -> None:
        self.missing, self.filled = self.missing - 1, self.filled | bit
        self.lost -= not self.judged

    def may_hold(self, packet: Packet) -> bool:
        """Two gaps may border on one frame, whose marker tells which has its end."""
        if packet.marker and packet.ticks == self.high_ticks:
            return False
        return self.missing > self.lacks_tail or (packet.marker and packet.ticks == self.low_ticks)

    def note_filled(self, packet: Packet, usual_ticks: float) -> None:
        """Repairs come oldest first, so the end of the awaited frame lets it be shown."""
        self.lacks_tail = self.lacks_tail and not (packet.marker and packet.ticks == self.low_ticks)
        if packet.marker and fabs(packet.ticks - self.awaited_ticks) <= usual_ticks / 2:
            self.awaited_ticks = min(packet.ticks + int(usual_ticks), self.high_ticks)


class Frames:
    counters: WindowCounters
    count: int
    ticks: int
    """The timestamp of the frame in progress."""
    began_at: float
    usual_ticks: float
    mean_bytes: float
    _bytes: int
    _last_bytes: int
    _delimiters: int
    marked: bool
    """The latest packet had the marker."""
    readable: bool
    _key: bool
    _holed: bool
    _recent: Annotated[list[Int32], 2 * REMEMBERED_FRAMES]
    """A ring of each frame's timestamp, and the size of its first packet."""
    row: int
    _damaged: int = -1
    _broken_from: float = -inf
    _broken_until: float = -inf

    def __init__(self, counters: WindowCounters, row: int, first: Packet) -> None:
        self.counters, self.row = counters, row
        self.ticks, self.began_at = first.timestamp, first.time

    def trust_payloads(self) -> None:
        self.readable = True

    def note_step(self, ticks: int) -> None:
        self.usual_ticks += (ticks - self.usual_ticks) / min(max(self.count - 1, 1), 16)

    def gap_before(self, gap: Gap, ticks: int, size: int, marker: bool) -> None:
        """A gap between two frames takes the tail of the first, then whole frames, then a head."""
        gap.frame, gap.inside = self.count, ticks == self.ticks
        gap.cuts_tail = gap.lacks_tail = not gap.inside and not self.marked
        gap.before_delimiter = size <= _MOST_DELIMITER_BYTES and not marker
        gap.high_ticks = max(ticks, self.ticks)
        # A marker ends its frame, so what is missing after one belongs to a later frame.
        gap.low_ticks = min(self.ticks + self.marked, ticks)
        gap.awaited_ticks = min(self.ticks + int(self.marked * self.usual_ticks), gap.high_ticks)
        if self.usual_ticks > 0:
            steps = int(floor((ticks - self.ticks) / self.usual_ticks + 0.5))
            gap.skipped = min(max(steps - 1, 0), gap.count)
        self._holed = self._holed or gap.inside or gap.cuts_tail

    def is_large(self) -> bool:
        return self._bytes > max(_LARGE_FACTOR * self.mean_bytes, _SMALLEST_KEYFRAME_BYTES)

    def finish(self, slot: int, awaited: bool) -> bool:
        """Books the frame in progress, and says whether it was a keyframe.

        `awaited`: it is large, just when the receiver needs one.
        """
        least = max(_KEYFRAME_SIZE_FACTOR * self.mean_bytes, _SMALLEST_KEYFRAME_BYTES)
        key: bool = self._key if self.readable else awaited or self._bytes > least
        self.mean_bytes += (self._bytes - self.mean_bytes) / min(self.count, 64)
        if abs(self._bytes - self._last_bytes) <= _SAME_BYTES:
            self.counters.add_at(slot, Seen.SAME_FRAMES, 1)
        self._last_bytes = self._bytes
        if key:
            self.counters.add_at(slot, Seen.KEYFRAMES, 1)
        elif not self._holed:
            self.counters.add_at(slot, Seen.PLAIN_FRAMES, 1)
            self.counters.add_at(slot, Seen.PLAIN_FRAME_BYTES, self._bytes)
        return key

    def begin(self, time: float, ticks: int, size: int, marker: bool, after_gap: bool) -> None:
        self._delimiters += size <= _MOST_DELIMITER_BYTES and not marker
        place = 2 * (self.count & (REMEMBERED_FRAMES - 1))
        self._recent[place], self._recent[place + 1] = ticks, size
        self.count += 1
        self.ticks, self.began_at = ticks, time
        self._bytes, self._key, self._holed = 0, False, after_gap

    def extend(self, size: int, marker: bool, key: bool) -> None:
        self._bytes += size
        self.marked, self._key = marker, self._key or key

    def ticks_of(self, frame: int) -> int:
        """The low 32 bits, for one of the `REMEMBERED_FRAMES`. Frames are numbered from 0."""
        return self._recent[2 * (frame & (REMEMBERED_FRAMES - 1))]

    def head_bytes_of(self, frame: int) -> int:
        """The size of its first packet."""
        return self._recent[2 * (frame & (REMEMBERED_FRAMES - 1)) + 1]

    def recent(self) -> list[int]:
        """The latest frames' timestamps, the newest first."""
        reverse = range(1, min(self.count, REMEMBERED_FRAMES) + 1)
        return [self.ticks_of(self.count - each) for each in reverse]

    def had(self, ticks: int, size: int) -> bool:
        """Whether that was a recent frame, whose packets were of about that size."""
        for place in range(REMEMBERED_FRAMES):
            if self.ticks_of(place) == signed(ticks, 32):
                return abs(self.head_bytes_of(place) - size) <= _SAME_BYTES
        return False

    def judge(self, gap: Gap, repairs: bool) -> None:
        """Books what the gap did to the frames, once no repair can come in time."""
        lost, frames = gap.lost, 0
        # Some senders begin each frame with a packet that holds only an access unit delimiter.
        # Losing that does no harm.
        delimited = 2 * self._delimiters > self.count
        if delimited and not (gap.inside or gap.before_delimiter) and lost == gap.count:
            lost -= 1
        if lost <= 0:
            return
        if gap.inside or gap.cuts_tail:
            frames += self._damaged != gap.frame
            self._damaged = gap.frame
        if not gap.inside:
            frames += min(gap.skipped, lost)
            # Where whole frames are missing, a surplus of packets more likely was theirs too.
            whole_head = gap.skipped or (delimited and gap.before_delimiter)
            if lost > gap.cuts_tail and not whole_head:
                frames, self._damaged = frames + 1, gap.frame + 1
        since = gap.since if gap.is_spread else gap.time
        self.counters.share(self.row, since, gap.time, Seen.LOST_FRAMES, frames, True)
        self.counters.add(self.row, gap.time, lost_by_second(gap.time), frames)
        since = max(gap.since, gap.time - gap.skipped * 0.04) if not gap.is_spread else since
        self.book_damage(since)
        longest = KEYFRAME_ON_REQUEST_SECONDS if repairs else LONGEST_DAMAGE_SECONDS
        self._broken_until = max(self._broken_until, min(gap.time + longest, gap.mended_at))

    def mend(self, time: float) -> None:
        self._broken_until = min(self._broken_until, time)

    def book_damage(self, now: float) -> None:
        until = min(now, self._broken_until)
        self.counters.add_time(self.row, self._broken_from, until, Seen.BROKEN_SECONDS)
        self._broken_from = max(self._broken_from, now)


def lost_by_second(time: float) -> int:
    return Seen.LOST_BY_SECOND + int(time) % WINDOW_SECONDS
