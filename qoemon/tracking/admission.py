"""Holds packets of unknown tracks until several agree. Much other UDP begins like RTP."""

import math

import numpy as np

from qoemon.counters import Counters
from qoemon.wire.columns import Flags, Ints, changes, group
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.rtp import RtpPackets
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

AGREEING_PAIRS = 4
MOST_HELD_PACKETS = 20_000
MOST_HELD_BYTES = 16 << 20
HELD_SECONDS = 10.0
_REVIEW_SECONDS = 0.25
_LONGEST_SEQUENCE_STEP = 64
_LONGEST_TIMESTAMP_STEP = 10 * VIDEO_CLOCK_RATE


class WaitingRoom:
    """The packets of one origin that belong to no track yet, the oldest first."""

    def __init__(self, counters: Counters) -> None:
        self._batches: list[Datagrams] = []
        self._reviewed_at = -math.inf
        self._counters = counters

    def __bool__(self) -> bool:
        return bool(self._batches)

    def hold(self, datagrams: Datagrams) -> None:
        self._batches.append(datagrams.copy())

    def is_due(self, now: float) -> bool:
        crowded = sum(map(len, self._batches)) > 2 * MOST_HELD_PACKETS
        return crowded or abs(now - self._reviewed_at) >= _REVIEW_SECONDS

    def held(self) -> Datagrams:
        self._batches = [Datagrams.join(self._batches, "offset")]
        return self._batches[0]

    def release(self, admitted: Flags, now: float) -> Datagrams:
        """Returns the admitted rows of `held`, and forgets those too old or too many."""
        held = self.held()
        newer_bytes = np.cumsum(np.where(admitted, 0, held.captured)[::-1])[::-1]
        newer_packets = np.cumsum(~admitted[::-1])[::-1]
        fits = (newer_bytes <= MOST_HELD_BYTES) & (newer_packets <= MOST_HELD_PACKETS)
        kept = ~admitted & fits & (held.time > now - HELD_SECONDS)
        if forgotten := int(np.count_nonzero(~admitted & ~kept)):
            self._counters.rejects["rtp_unconfirmed"] += forgotten
        if not kept.all():
            self._batches = [held.select(kept).copy()] if kept.any() else []
        self._reviewed_at = now
        return held.select(admitted)


def convincing(packets: RtpPackets, keys: Ints) -> Ints:
    """The first row of each key whose packets follow one another as a track's do."""
    order, starts = group(keys)
    sequence_step = np.diff(packets.sequence[order], prepend=0).astype(np.int16)
    timestamp_step = np.diff(packets.timestamp[order], prepend=0).astype(np.int32).astype(np.int64)
    agrees = (
        (sequence_step > 0)
        & (sequence_step <= _LONGEST_SEQUENCE_STEP)
        & (np.abs(timestamp_step) <= _LONGEST_TIMESTAMP_STEP)
        & ~changes(packets.payload_type[order])
    )
    agrees[starts] = False
    pairs = np.add.reduceat(agrees, starts, dtype=np.int64)
    sizes = np.diff(starts, append=len(order))
    # Among enough random packets some pairs agree by chance, so a share of them must.
    return np.sort(order[starts[(pairs >= AGREEING_PAIRS) & (8 * pairs >= sizes)]])
