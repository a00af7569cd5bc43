"""What passes between the sampler and its decoder process.

A turn is one run of decoding, from a keyframe on. Its number is never used again.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Ints
from qoemon.wire.rtp import RtpPackets


def window_of(time: float) -> int:
    return math.floor(time / WINDOW_SECONDS)


class Status(StrEnum):
    SCORED = "scored"
    SCORED_KEYFRAME = "scored from a keyframe"
    NO_KEYFRAME = "waiting for a keyframe"
    NO_TURN = "waiting for its turn"
    NO_FRAMES = "no recent frames"
    NO_PARAMETER_SETS = "no parameter sets"
    UNDECODABLE = "cannot be decoded"
    ENCRYPTED = "end-to-end encrypted"
    FEATURELESS = "too small or blank to judge"
    TOO_LARGE = "frames too large"
    DECODER_FAILED = "decoder failed"


class Packet(NamedTuple):
    time: float
    sequence: int
    timestamp: int
    marker: bool
    key: bool
    payload: bytes

    @property
    def memory_bytes(self) -> int:
        return len(self.payload) + 250


class Start(NamedTuple):
    codec: str
    parameter_sets: bytes
    time: float
    keyframe_only: bool
    whole_only: bool
    """Whether to give up on a keyframe that lost a packet."""
    encrypted: bool
    """Whether it was so when last decoded. Only a whole keyframe can show otherwise."""


@dataclass(slots=True)
class Work:
    now: float = -math.inf
    starts: dict[int, Start] = field(default_factory=dict)
    packets: dict[int, list[Packet]] = field(default_factory=dict)
    stops: list[int] = field(default_factory=list)

    def add(self, packets: RtpPackets, turns: Ints) -> None:
        columns = (
            packets.time,
            packets.sequence,
            packets.timestamp,
            packets.marker,
            packets.keyframe,
        )
        starts, data = packets.payload_offset, packets.data.data
        spans = zip(starts.tolist(), (starts + packets.payload_captured).tolist(), strict=True)
        payloads = (bytes(data[start:end]) for start, end in spans)
        rows = map(Packet, *(column.tolist() for column in columns), payloads)
        for turn, packet in zip(turns.tolist(), rows, strict=True):
            self.packets.setdefault(turn, []).append(packet)

    def extend(self, later: "Work") -> None:
        self.now = max(self.now, later.now)
        self.starts |= later.starts
        self.stops += later.stops
        for turn, packets in later.packets.items():
            self.packets.setdefault(turn, []).extend(packets)


class Sample(NamedTuple):
    time: float
    status: Status
    frame_mos: float | None = None
    width: int | None = None
    height: int | None = None
    picture_loss: float | None = None


@dataclass(slots=True)
class Report:
    """What a turn has come to since its last report."""

    samples: list[Sample] = field(default_factory=list)
    frozen_seconds: dict[int, float] = field(default_factory=dict)
    """By window, for each that was decoded from its start to its end."""
    quantisers: dict[int, float] = field(default_factory=dict)
    """By window: the mean so far, as a share of the codec's range."""
    opening_seconds: float | None = None
    """The cost up to the first score, given once."""
    running_seconds: float = 0.0
    """The cost of all that came after the first score."""
    least_cores: float = 0.0
    """What the turn counts for however few frames come, since its decoder holds memory."""
    finished: bool = False


@dataclass(slots=True)
class Reply:
    now: float
    reports: dict[int, Report] = field(default_factory=dict)
    cost_seconds: float = 0.0
    """What the budget is charged."""


@dataclass(frozen=True, slots=True)
class Failure:
    """The process crashed or hung, and every turn is lost."""

    turn: int
    """The turn that it was decoding, or 0."""
    cost_seconds: float
    packets_lost: int
