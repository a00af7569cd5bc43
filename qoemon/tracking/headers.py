"""The few bytes that are kept of each RTP packet until its window closes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qoemon.wire.columns import NO_BYTES, Columns, Flags, Ints, read
from qoemon.wire.rtp import RtpPackets


@dataclass(slots=True)
class Headers(Columns):
    track: Ints
    """The track's number; 0 for a packet of no known track."""
    hosts: NDArray[np.uint32]
    """A hash of the two hosts."""
    sequence: NDArray[np.uint16]
    timestamp: NDArray[np.uint32]
    payload_type: NDArray[np.uint8]
    size: NDArray[np.uint16]
    lead: NDArray[np.uint16]
    """The payload's first two bytes: in a plain retransmission, the original sequence number."""
    marker: Flags
    filler: Flags
    keyframe: Flags

    @classmethod
    def of(cls, packets: RtpPackets, track: Ints, hosts: Ints, keyframe: Flags) -> Self:
        return cls(
            NO_BYTES,
            packets.time.copy(),
            track,
            (hosts >> 32).astype(np.uint32),
            packets.sequence.astype(np.uint16),
            packets.timestamp.astype(np.uint32),
            packets.payload_type.astype(np.uint8),
            packets.payload_size.astype(np.uint16),
            read(packets.data, packets.payload_offset, 2).astype(np.uint16),
            packets.marker,
            packets.filler,
            keyframe,
        )
