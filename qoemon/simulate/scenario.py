"""What to simulate. Times count in seconds from the room's start."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from qoemon.simulate.habits import CHROMIUM, JANUS, Browser, Habits

T0 = 1_800_000_000.0
"""The start of a window, as Unix time."""
Span = tuple[float, float]


@dataclass(frozen=True)
class Trouble:
    """What a link does to packets for a while. A `loss_ratio` of 1 is an outage."""

    start: float = 0.0
    end: float = inf
    loss_ratio: float = 0.0
    burst_seconds: float = 0.0
    """If set, the loss comes in blackouts of about this length."""
    stall_seconds: Span | None = None
    """The shortest and longest time for which all is held, as on a bad Wi-Fi."""
    bitrate: float = inf


@dataclass(frozen=True)
class Camera:
    bitrate: float = 800_000
    """Of the best layer. Each lower one has half the height."""
    frame_rate: float = 30
    height: int = 360
    layers: int = 1
    off: Sequence[Span] = ()
    clip: Sequence[Sequence[bytes]] | None = None
    """Real H.264 in place of noise: the payloads of each frame of a loop, a keyframe first."""


@dataclass(frozen=True)
class Microphone:
    bitrate: float = 32_000
    muted: Sequence[Span] = ()
    dtx: bool = False
    pauses: bool = False
    """Speech stops for up to a few seconds at a time, and leaves the noise of the room."""


@dataclass(frozen=True)
class Person:
    name: str
    camera: Camera | None = Camera()
    microphone: Microphone | None = Microphone()
    uplink: Sequence[Trouble] = ()
    downlink: Sequence[Trouble] = ()
    rtt_seconds: float = 0.02
    joins: float = 0.0
    leaves: float = inf
    watches: bool = True
    best_layer: int = 2
    """The highest simulcast layer that this person's tiles ask for."""
    hides: Sequence[Span] = ()
    """While the tiles are out of sight, the SFU sends no video."""
    host: str | None = None
    frame_step: int = 1
    """2 or 4 if the SFU drops temporal layers for this person, and sends every such frame."""
    browser: Browser = CHROMIUM


@dataclass(frozen=True)
class Room:
    people: Sequence[Person]
    seconds: float = 45.0
    name: str = "1234"
    start: float = T0
    sfu: Habits = JANUS
    gateway: Sequence[Trouble] = ()
    """On the gateway's own network, toward every viewer."""
    host: str = "10.0.0.1"
    encrypted: bool = True
    """WebRTC. Otherwise plain RTP and RTCP, with no STUN and no transport-cc."""
    report_seconds: float | None = None
    """How often everyone sends RTCP reports, if not as Chromium and the SFU would."""
    seed: int = 0
