"""Turns plain retransmissions (RFC 4588) back into the packets that they repeat.

A decoder cannot wait for a window to close and tie the two SSRCs together. It need not: a
retransmission names the missing sequence number, and has a timestamp to match.
"""

import numpy as np

from qoemon.wire.columns import Ints, group, read
from qoemon.wire.rtp import RtpPackets
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

_MOST_OPEN_GAPS = 8192
_LONGEST_GAP = 128


class PlainRepairs:
    def __init__(self) -> None:
        self._last: dict[int, tuple[int, int]] = {}
        # Missing sequence number -> its track, and a timestamp from just before it.
        self._gaps: dict[int, tuple[int, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._gaps)

    def note_gaps(self, packets: RtpPackets, tracks: Ints) -> None:
        order, starts = group(tracks << 24)
        seen = np.column_stack([packets.sequence[order], packets.timestamp[order]])
        before, tracks = np.roll(seen, 1, axis=0), tracks[order]
        for start, last in zip(
            starts.tolist(), seen[np.roll(starts, -1) - 1].tolist(), strict=True
        ):
            before[start] = self._last.get(tracks.item(start), seen[start])
            self._last[tracks.item(start)] = (last[0], last[1])
        steps = (seen[:, 0] - before[:, 0]) & 0xFFFF
        for row in np.flatnonzero((steps > 1) & (steps <= _LONGEST_GAP)).tolist():
            sequence, timestamp = before[row].tolist()
            for missing in range(sequence + 1, sequence + steps.item(row)):
                self._gaps.pop(missing & 0xFFFF, None)
                self._gaps[missing & 0xFFFF] = (tracks.item(row), timestamp)
        if len(self._gaps) > _MOST_OPEN_GAPS:
            self._gaps = dict(list(self._gaps.items())[-_MOST_OPEN_GAPS // 2 :])

    def restore(self, others: RtpPackets) -> tuple[RtpPackets, Ints]:
        """The packets that some of these repeat, and their tracks."""
        named = read(others.data, others.payload_offset, 2)
        rows, tracks = [], []
        suspects = np.isin(named, list(self._gaps)) & (others.payload_captured > 2)
        for row in np.flatnonzero(suspects).tolist():
            track, timestamp = self._gaps.get(named.item(row), (0, 0))
            ticks_after = (others.timestamp.item(row) - timestamp) & 0xFFFFFFFF
            if track in self._last and ticks_after < VIDEO_CLOCK_RATE:
                del self._gaps[named.item(row)]
                rows.append(row)
                tracks.append(track)
        restored = others.select(np.array(rows, np.int64))
        restored.sequence = named[rows]
        restored.payload_offset += 2
        restored.payload_size -= 2
        restored.payload_captured -= 2
        return restored, np.array(tracks, np.int64)

    def forget(self, track: int) -> None:
        self._last.pop(track, None)
