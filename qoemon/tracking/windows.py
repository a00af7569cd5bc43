"""What tracking hands to scoring: one stream in one window."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from qoemon.pictures.interface import PictureReading
from qoemon.tracking.origin import Direction

WINDOW_SECONDS = 5
GRACE_SECONDS = 0.5
"""How long after its end a window still takes late packets and repairs."""
LONGEST_DAMAGE_SECONDS = 10.0
"""A broken picture is taken to be mended by then, even if no keyframe was seen."""
KEYFRAME_ON_REQUEST_SECONDS = 2.0
"""Or by then, if the receiver asks for repairs: such a one asks for a keyframe if it needs one."""

Evidence = Literal["reports", "packets"]

NO_MEDIA = "no media"
NO_RECEIVER_REPORTS = "no receiver reports"
UNSEEN_DOWNLINK = "downlink without readable feedback"
INPUT_DROPPED = "qoemon dropped input"


def window_end(time: float) -> float:
    """The end of the window that holds this time."""
    return float((math.floor(time / WINDOW_SECONDS) + 1) * WINDOW_SECONDS)


class FrameStats(NamedTuple):
    """What RTP headers show of a video's frames. Ratios count only loss that shows as a gap."""

    frame_rate: float
    loss_ratio: float
    worst_second_loss_ratio: float
    mean_bytes: float
    """Of the frames that are not keyframes."""
    broken_ratio: float
    """Share of frames from a lost one up to the next whole keyframe."""
    keyframe_interval_seconds: float


@dataclass(slots=True)
class TrackWindow:
    ssrc: int | None
    codec: str | None
    problem: str | None = None
    """Why nothing is known of the track's loss, if nothing is."""
    evidence: Evidence = "reports"
    seconds: float = 0.0
    """How much of the window the figures cover."""
    packets_expected: int | None = None
    packets_lost: int | None = None
    """After repair, with those that came too late to play."""
    bitrate: float | None = None
    """Payload bits a second, as sent."""
    jitter_seconds: float | None = None
    rtt_seconds: float | None = None
    estimated: bool = False
    """Loss at the receiver was inferred, not counted."""
    placed_lost: int = 0
    """Lost packets that showed as gaps, so that their times are known."""
    unplaced_lost: tuple[float, float] = (0.0, 0.0)
    """Lost packets known only as a count: in this window, and in the one before."""
    worst_second_loss_ratio: float = 0.0
    """Of the placed loss."""
    frames: FrameStats | None = None

    @property
    def loss_ratio(self) -> float | None:
        known = self.packets_lost is not None and self.packets_expected
        return (self.packets_lost or 0) / (self.packets_expected or 1) if known else None

    @property
    def frame_rate(self) -> float | None:
        """None also where too little of the window was seen to tell."""
        return self.frames.frame_rate if self.frames and self.seconds >= 1 else None


class Identity(NamedTuple):
    """Whose stream it is. Shown only where the operator allows."""

    sender: str | None
    receiver: str | None
    cname: str | None
    call_id: str | None
    room: str | None
    name: str | None


@dataclass(slots=True)
class StreamWindow:
    stream: str
    end: float
    source: str
    direction: Direction
    identity: Identity
    video: TrackWindow | None = None
    audio: TrackWindow | None = None
    picture: PictureReading | None = None

    @property
    def tracks(self) -> list[TrackWindow]:
        return [track for track in (self.video, self.audio) if track is not None]

    @property
    def evidence(self) -> Evidence:
        seen = any(track.evidence == "packets" for track in self.tracks)
        return "packets" if seen else "reports"

    @property
    def estimated(self) -> bool:
        return any(track.estimated for track in self.tracks)

    @property
    def rtt_seconds(self) -> float | None:
        known = [track.rtt_seconds for track in self.tracks if track.rtt_seconds is not None]
        return max(known, default=None)

    @property
    def silent(self) -> bool:
        return all(track.problem == NO_MEDIA for track in self.tracks)
