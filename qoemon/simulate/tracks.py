"""One track over one link: what is sent, what is asked for again, and what comes in the end."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qoemon.simulate.links import NEVER, Link
from qoemon.simulate.media import Encoder, Packets
from qoemon.wire.columns import Flags, Floats, Ints
from qoemon.wire.sdp import VIDEO_CLOCK_RATE, Kind

AUDIO_CLOCK_RATE = 48_000
_MOST_NACKS, _MOST_MISSING, _NACK_TIMER_SECONDS = 10, 1000, 0.02
_LEAST_NACK_SECONDS = 0.1
_JITTER_PACKETS = 16


class Trips(NamedTuple):
    """Messages about a track's packets."""

    row: Ints = np.zeros(0, np.int64)
    sent: Floats = np.zeros(0)
    arrival: Floats = np.zeros(0)

    def select(self, rows: Ints | Flags) -> "Trips":
        return Trips(self.row[rows], self.sent[rows], self.arrival[rows])

    @classmethod
    def join(cls, parts: "list[Trips]") -> "Trips":
        return cls(*map(np.concatenate, zip(cls(), *parts, strict=True)))


class Counts(NamedTuple):
    """As a receiver has them at some times, before repair."""

    received: Ints
    highest_row: Ints
    lost: Ints
    jitter_seconds: Floats


class Script(NamedTuple):
    """Packets that a rated set or a test gives one by one, in place of an encoder and a link."""

    time: Floats
    size: Ints
    marker: Flags
    lost: Flags


@dataclass(eq=False)
class SentTrack:
    kind: Kind
    packets: Packets
    ssrc: int
    payload_type: int
    first_sequence: int = 0
    timestamp_offset: int = 0
    rtx_ssrc: int | None = None
    clock_rate: int = 0
    layer: int | None = None
    """Of an uplink's simulcast."""
    content: Encoder | None = None
    """Set if its payloads are real."""
    arrival: Floats = field(init=False)
    """Of each packet's first sending."""
    got: Floats = field(init=False)
    """When the receiver has it, by any way."""
    nacks: Trips = field(default_factory=Trips)
    resent: Trips = field(default_factory=Trips)
    keyframe_requests: Trips = field(default_factory=Trips)
    copies: "list[SentTrack]" = field(default_factory=list)
    """The viewers' tracks whose loss the gateway reports as this one's, if it is worse."""

    def __post_init__(self) -> None:
        usual = VIDEO_CLOCK_RATE if self.kind == "video" else AUDIO_CLOCK_RATE
        self.clock_rate = self.clock_rate or usual

    @classmethod
    def given(
        cls, kind: Kind, script: Script, ssrc: int, payload_type: int, clock_rate: int = 0
    ) -> Self:
        """What the script does not lose arrives at once, and nothing is repaired."""
        time, size, marker, lost = script
        none = np.zeros_like(size)
        packets = Packets(time, time, size, none, none, marker, none > 0, none)
        track = cls(kind, packets, ssrc, payload_type, clock_rate=clock_rate)
        track.arrival = track.got = np.where(lost, NEVER, time)
        return track

    def ticks(self, seconds: Floats) -> Ints:
        return np.rint(seconds * self.clock_rate).astype(np.int64) + self.timestamp_offset

    def deliver(self, link: Link) -> None:
        self.arrival = link.cross(self.packets.time, self.packets.ids + (self.ssrc << 31))
        self.got = self.arrival.copy()

    def repair(self, link: Link, back: Link, keeps_seconds: float, most_resends: int) -> None:
        """The receiver asks when a gap shows, and again each round trip, as libwebrtc does."""
        noticed = np.minimum.accumulate(self.arrival[::-1])[::-1]
        rows = np.flatnonzero(noticed < self.arrival)
        asked, nacks, resent = noticed[rows], [], []
        keep = np.searchsorted(asked, asked, "right") - np.searchsorted(asked, asked)
        rows, asked = rows[keep <= _MOST_MISSING], asked[keep <= _MOST_MISSING]
        for attempt in range(_MOST_NACKS):
            missing = self.got[rows] > asked
            rows, asked = rows[missing], asked[missing]
            if not len(rows):
                break
            heard = back.cross(asked)
            nacks.append(Trips(rows, asked, heard))
            age = heard - self.packets.time[rows]
            kept = (heard < NEVER) & (age >= 0) & (age < keeps_seconds) & (attempt < most_resends)
            again, sent = rows[kept], heard[kept] + 0.0002
            ids = self.packets.ids[again] + (self.ssrc + attempt + 1 << 31)
            resent.append(Trips(again, sent, link.cross(sent, ids)))
            self.got[again] = np.minimum(self.got[again], resent[-1].arrival)
            round_trip = link.usual_delay(asked) + back.usual_delay(asked)
            later = asked + np.maximum(round_trip, _LEAST_NACK_SECONDS)
            asked = np.ceil(later / _NACK_TIMER_SECONDS) * _NACK_TIMER_SECONDS
        self.nacks, self.resent = Trips.join(nacks), Trips.join(resent)

    @cached_property
    def span(self) -> tuple[float, float]:
        return float(self.packets.taken[0]), float(self.packets.taken[-1])

    def sent_by(self, times: Floats) -> tuple[Ints, Ints]:
        """Packets and payload bytes, without those sent again."""
        sent = self.packets.time
        return happened_by(sent, times), total_by(sent, self.packets.size, times)

    def counts(self, times: Floats) -> Counts:
        order = np.argsort(self.arrival, kind="stable")
        arrival = self.arrival[order]
        count = np.searchsorted(arrival, np.minimum(times, NEVER - 1), "right")
        last = np.maximum(count - 1, 0)
        highest = np.maximum.accumulate(order)[last]
        swing = np.append(0, np.cumsum(np.abs(np.diff(arrival - self.packets.taken[order]))))
        jitter = (swing[last] - swing[np.maximum(last - _JITTER_PACKETS, 0)]) / _JITTER_PACKETS
        lost = np.where(count > 0, highest - order[0] + 1 - count, 0)
        return Counts(count, highest, lost, jitter)


def total_by(events: Floats, amounts: NDArray[Any], times: Floats) -> NDArray[Any]:
    order = np.argsort(events, kind="stable")
    return np.append(0, np.cumsum(amounts[order]))[np.searchsorted(events[order], times, "right")]


def happened_by(events: Floats, times: Floats) -> Ints:
    return np.searchsorted(np.sort(events), times, "right")
