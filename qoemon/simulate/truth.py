"""Who sent what to whom, and what became of it. Times count from the room's start."""

from dataclasses import dataclass, field
from functools import cached_property
from math import inf

import numpy as np

from qoemon.simulate import playout
from qoemon.simulate.links import NEVER, Link
from qoemon.simulate.scenario import Person, Room, Span
from qoemon.simulate.tracks import SentTrack
from qoemon.wire.columns import Floats
from qoemon.wire.datagrams import Flow


@dataclass(eq=False)
class Stream:
    """An uplink if it has no receiver. Only a downlink is shown and heard."""

    room: Room
    sender: Person
    receiver: Person | None
    span: Span
    videos: list[SentTrack]
    """An uplink's layers, lowest first; or a downlink's one track."""
    audio: SentTrack | None

    @property
    def tracks(self) -> list[SentTrack]:
        return [*filter(None, [self.audio]), *self.videos]

    @property
    def ssrcs(self) -> set[int]:
        return {track.ssrc for track in self.tracks}

    @property
    def unwatched(self) -> list[Span]:
        """When no picture is meant to come."""
        assert self.sender.camera and self.receiver
        return [*self.sender.camera.off, *self.receiver.hides]

    @cached_property
    def shown(self) -> playout.Shown:
        return playout.show(self.videos[0], self.span[1], self.unwatched)

    @cached_property
    def heard(self) -> playout.Heard:
        assert self.audio
        return playout.hear(self.audio, self.room.sfu.red and not self.room.sfu.strips_red)

    def frozen_seconds(self, start: float = 0, end: float = inf) -> float:
        return float(np.diff(np.clip(self.shown.frozen, start, end)).sum()) if self.videos else 0.0

    def lost(self, kind: str) -> int:
        """Packets that never came, by any way."""
        return sum(int((each.got >= NEVER).sum()) for each in self.tracks if each.kind == kind)

    def at_fault(self, start: float, end: float) -> set[str]:
        """The sides whose link had trouble on this stream's way, in the words of `blame`."""
        sides = {"sender": self.sender.uplink}
        if self.receiver:
            sides |= {"receiver": self.receiver.downlink, "gateway": self.room.gateway}
        return {
            side
            for side, troubles in sides.items()
            if any(each.start < end and start < each.end for each in troubles)
        }


@dataclass(eq=False)
class Leg:
    """All the media that goes one way between a person and the gateway."""

    room: Room
    person: Person
    is_uplink: bool
    span: Span
    flow: Flow
    link: Link
    back: Link
    seed: int
    streams: list[Stream] = field(default_factory=list)
    probes: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def tracks(self) -> list[SentTrack]:
        return [track for stream in self.streams for track in stream.tracks]

    @property
    def ice_users(self) -> tuple[str, str]:
        """The gateway's fragment and the browser's."""
        number = hash((*sorted(self.flow),))
        return f"{number & 0xFFFFFFFF:08x}", f"{number >> 32 & 0xFFFFFFFF:08x}"

    @cached_property
    def mids(self) -> dict[tuple[Stream, str], int]:
        media = dict.fromkeys((each, track.kind) for each in self.streams for track in each.tracks)
        return {medium: number for number, medium in enumerate(media)}

    def round_trip(self, times: Floats) -> Floats:
        """As measured at these times, or as usual where that measurement is lost."""
        measured = self.back.cross(self.link.cross(times - 0.5)) - (times - 0.5)
        usual = self.link.usual_delay(times) + self.back.usual_delay(times)
        return np.where(measured < NEVER / 2, measured, usual)

    def seen(self, sent: Floats, arrival: Floats, forward: bool = True) -> Floats:
        """When a capture at the gateway has what goes with the media, or against it."""
        return arrival if forward == self.is_uplink else sent
