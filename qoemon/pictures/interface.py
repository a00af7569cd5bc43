"""What the engine asks of whoever decodes and scores pictures."""

from dataclasses import dataclass
from typing import Protocol

from qoemon.wire.columns import Ints
from qoemon.wire.rtp import RtpPackets


@dataclass(frozen=True, slots=True)
class PictureReading:
    status: str
    """A fixed phrase for the operator: "scored", or why there is no score."""
    frame_mos: float | None = None
    width: int | None = None
    height: int | None = None
    frozen_seconds: float | None = None
    """How long the picture stood still in the window; None unless all of it was decoded."""
    picture_loss: float | None = None
    """What coding, scaling and loss took from `frame_mos`. The rest is the camera's."""
    quantiser: float | None = None
    """The mean QP of the window's decoded frames, as a share of the codec's range."""


class Pictures(Protocol):
    """Decodes plain video tracks. A track's id is never used again."""

    def watch(self, track: int, codec: str, fmtp: str) -> None:
        """Starts on a track, or restarts it with another codec. `fmtp` is SDP's, or empty."""

    def feed(self, packets: RtpPackets, tracks: Ints) -> None:
        """Takes whole packets of watched tracks, in order of arrival, with each one's track.

        `packets.data` is valid only during the call. Sequence numbers and timestamps never wrap
        or jump, and retransmissions come as the packets that they repair.
        """

    def reading(self, track: int, window_end: float) -> PictureReading:
        """The picture in the 5 s up to `window_end`; asked 0.5 to 15 s after that time."""

    def forget(self, track: int) -> None: ...
