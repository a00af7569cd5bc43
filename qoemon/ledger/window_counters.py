"""The counters of the windows that are still open: a row for each track, and a ring of slots."""

from enum import IntEnum
from math import floor, inf

import numpy as np

from qoemon.native import Float32Table, FloatTable, FloatView, prefetch
from qoemon.readings import KEPT_READINGS
from qoemon.windows import WINDOW_SECONDS

SLOTS = 8
LONGEST_SPAN_SECONDS = 30.0
"""Readings further apart only start a new count. The ring holds this much, and two windows more."""


class Seen(IntEnum):
    """What packets showed in a window. Column 0 of every table says which window a slot holds.

    `inference/` writes `RESENT`, the columns from `FROZEN_SECONDS` to `OUTAGE_SECONDS`, and those
    that are marked as inferred.
    """

    PACKETS = 1
    BYTES = 2
    SECONDS = 3
    """In which packets came, pauses left out."""
    TICKS = 4
    """The same on the sender's clock."""
    JITTER_SUM = 5
    JITTER_COUNT = 6
    FRAMES = 7
    PLAIN_FRAMES = 8
    """Whole, and not keyframes."""
    PLAIN_FRAME_BYTES = 9
    DUE_FRAMES = 10
    """As `FRAMES`, but by the time at which the receiver plays them."""
    SAME_FRAMES = 11
    """As large as the one before, as black or unchanged ones are."""
    KEYFRAMES = 12
    IDLE_FRAMES = 13
    """Sent after a rest of about a second, as a still screen's are."""
    MISSING = 14
    """Before repair."""
    LOST = 15
    CARRIED = 16
    """Of `LOST`, those of an outage in windows that had closed."""
    REPEATS = 17
    """Retransmissions that filled no gap seen here."""
    RESENT = 18
    """Of those, the ones that a NACK could have asked for."""
    LOST_FRAMES = 19
    BROKEN_SECONDS = 20
    FROZEN_SECONDS = 21
    SKIPPED_SECONDS = 22
    """In which the frames that were due were not shown. Catching up on them counts against it."""
    FREEZES = 23
    CONCEALED_SECONDS = 24
    OUTAGE_SECONDS = 25
    LOST_BY_SECOND = 26
    """And four more: frames of video, or packets of audio."""
    # The rest are not booked, but looked up as the window closes.
    SSRC = 31
    CLOCK_RATE = 32
    BUFFER_SECONDS = 33
    """Inferred: the length of the receiver's jitter buffer."""
    RTT_SECONDS = 34
    REPAIRS = 35
    """1 if the receiver asks for repairs."""
    DROPPED = 36
    ANSWERED = 37
    """1 if encrypted feedback shows that the receiver is there."""
    NO_SOURCE = 38
    """Inferred: 1 if the receiver's reports tell of no source at all."""
    FORWARDED = 39
    """1 if these are a gateway's copies."""
    PAUSED = 40
    """Inferred: 1 if packets were seen before the window, and are known to have stopped."""
    # Of all video on the transport:
    ALL_PACKETS = 41
    ALL_MISSING = 42
    ALL_RESENT = 43
    CUT = 44
    """1 if payloads are captured only in part."""
    STALLS_SHOW = 45
    """Inferred: 1 if the receiver's feedback is frequent enough to pause in a stall."""
    CAPTURE_DELAY_SECONDS = 46
    """Inferred: from capture on the sender's clock to arrival on ours."""
    LIVE_SECONDS = 47
    """The part of the window after the track began, and before all input ended."""


class Counted(IntEnum):
    """What reports or readings say of a window."""

    SECONDS = 1
    """In which packets were counted."""
    EXPECTED = 2
    GAPS = 3
    """Before repair."""
    LOST = 4
    FURTHER_ON = 5
    """Of `LOST`, those that no gap seen here accounts for."""
    OUTAGE_SECONDS = 6
    """Inferred from these counts alone."""
    ASKED = 7
    """Repairs that are guessed from NACKs."""
    KEYFRAME_REQUESTS = 8
    """PLIs and FIRs in readable RTCP."""
    # Looked up as the window closes:
    SSRC = 9
    PACKET_BYTES = 10
    JITTER_SECONDS = 11
    RTT_SECONDS = 12
    REPAIRS = 13
    MISSES = 14
    """1 if the receiver has lately been missing packets that passed here, or getting none."""
    UNREPORTED = 15
    """1 if the sender reports, and no receiver does."""
    NO_SOURCE = 16
    """Inferred, as in `Seen`."""
    MAY_BE_RELAYED = 17
    """Inferred: 1 if the loss that is reported may be another leg's."""
    VANTAGE = 18
    CLOCK_RATE = 19
    # Booked, but only by a gateway or a browser:
    READ_SECONDS = 20
    # Inferred from their readings:
    LINK_OUTAGE_SECONDS = 21
    SILENCE_SECONDS = 22
    """Sound and picture stopped at once: an outage, unless another way in knows better."""
    WITHHELD_SECONDS = 23
    """Video stopped as its link was overrun: a freeze, unless its sender stopped it."""
    FROZEN_SECONDS = 24
    FREEZES = 25
    CONCEALED_SAMPLES = 26
    RESTS = 27
    """Times that the picture stood still for about a second by its sender's will."""
    HEARD_SECONDS = 28
    """In which a gateway's figures from its viewer can be trusted."""
    READINGS = 29
    """And a column for each kept `Reading`: its rise, or its last value. NaN if it is unknown."""


SEEN_COLUMNS = Seen.SSRC + 1
"""One more than are booked, so that each slot begins a cache line."""
COUNTED_COLUMNS = Counted.READINGS + KEPT_READINGS


class WindowCounters:
    _table: Float32Table
    _address: int
    closed_until: FloatView
    """For each row, the end of the last window that was read."""
    _free: list[int]
    _rows: int
    _latest_closed: float = -inf

    def __init__(self, columns: int) -> None:
        self._table = np.zeros((64 * SLOTS, columns), np.float32)
        self.closed_until, self._free = np.zeros(64), []

    def open(self) -> int:
        if self._free:
            row = self._free.pop()
        else:
            row, self._rows = self._rows, self._rows + 1
            if row == len(self.closed_until):
                self._table, self.closed_until = doubled(self._table), doubled(self.closed_until)
            if row & (row - 1) == 0:
                self._address = np.asarray(self._table).ctypes.data
        self.closed_until[row] = -inf
        for slot in range(row * SLOTS, (row + 1) * SLOTS):
            self._table[slot, 0] = 0
        return row

    def release(self, row: int) -> None:
        self._free.append(row)

    def note_closed(self, row: int, end: float) -> None:
        self.closed_until[row], self._latest_closed = end, max(self._latest_closed, end)

    def fetch(self, row: int, time: float) -> None:
        """Has the CPU fetch the counters that every packet changes."""
        slot = row * SLOTS + (int(time * (1 / WINDOW_SECONDS)) & (SLOTS - 1))
        prefetch(self._address + slot * self._table.strides[0])
        prefetch(self._address + slot * self._table.strides[0] + 4 * Seen.SAME_FRAMES)

    def slot(self, row: int, time: float) -> int:
        """Where that time is booked: in its window, or else in the oldest that is open."""
        if time < self._latest_closed:
            time = max(time, self.closed_until[row])
        window = int(time / WINDOW_SECONDS)
        slot, mark = row * SLOTS + (window & (SLOTS - 1)), 1 + (window & 0xFFFFF)
        if self._table[slot, 0] != mark:
            for column in range(self._table.shape[1]):
                self._table[slot, column] = 0
            self._table[slot, 0] = mark
        return slot

    def add(self, row: int, time: float, column: int, amount: float) -> None:
        self.add_at(self.slot(row, time), column, amount)

    def add_at(self, slot: int, column: int, amount: float) -> None:
        self._table[slot, column] += amount

    def put_at(self, slot: int, column: int, value: float) -> None:
        self._table[slot, column] = value

    def share(
        self, row: int, since: float, until: float, column: int, amount: float, whole: bool
    ) -> None:
        """Shares an amount out by time. A `whole` one is rounded so that its parts add up."""
        if amount == 0:
            return
        given = 0.0
        start = max(since, until - LONGEST_SPAN_SECONDS)
        while (end := end_of_window(start)) < until:
            part = amount * (end - since) / (until - since)
            part = floor(part + 0.5) if whole else part
            self.add(row, start, column, part - given)
            start, given = end, part
        self.add(row, start, column, amount - given)

    def add_time(self, row: int, since: float, until: float, column: int) -> None:
        if until > since:
            self.share(row, since, until, column, until - since, False)

    def copy(self, row: int, end: float, out: FloatTable, place: int) -> None:
        """Adds the counters of the window that ends then to a row of `out`."""
        slot = self.slot(row, end - 1)
        for column in range(1, self._table.shape[1]):
            out[place, column] += self._table[slot, column]

    def value(self, row: int, end: float, column: int) -> float:
        """Of a window that may have closed."""
        window = int(end / WINDOW_SECONDS) - 1
        slot = row * SLOTS + (window & (SLOTS - 1))
        return self._table[slot, column] if self._table[slot, 0] == 1 + (window & 0xFFFFF) else 0


def end_of_window(time: float) -> float:
    return (floor(time / WINDOW_SECONDS) + 1) * WINDOW_SECONDS


def doubled(rows: "np.ndarray") -> "np.ndarray":
    # Fresh zeros cost no memory until they are written.
    old = np.asarray(rows)
    new = np.zeros((2 * len(old), *old.shape[1:]), old.dtype)
    new[: len(old)] = old
    return new
