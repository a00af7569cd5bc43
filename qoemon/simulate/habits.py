"""How each SFU treats a viewer, and how each browser answers.

Janus, mediasoup and the browsers were measured. LiveKit's and Jitsi's habits were read from source.
"""

from dataclasses import dataclass
from math import inf
from typing import Literal


@dataclass(frozen=True)
class Habits:
    name: str
    ssrcs: Literal["random", "adjacent", "slots"] = "random"
    """`adjacent`: RTX is the media's plus 1. `slots`: a new publisher takes over a free SSRC."""
    sequences: Literal["from one", "random", "kept"] = "from one"
    timestamps: Literal["from zero", "kept"] = "from zero"
    keeps_seconds: float = 1.0
    """How long it can send a packet again."""
    most_resends: int = 10
    red: bool = False
    """Each audio packet also carries the one before."""
    strips_red: bool = False
    """Viewers get plain Opus of a publisher's RED."""
    audio_rtx: bool = False
    """Lost audio is asked for, and comes again as it was, with its SSRC and number."""
    drops_dtx: bool = False
    """A pause in speech reaches the viewer as nothing, as with mediasoup's `ignoreDtx`."""
    reports_worst_loss: bool = False
    """Its report on a publisher's audio gives the worst viewer's loss."""
    audio_level: bool = True
    audio_transport_cc: bool = False
    silence_seconds: float = inf
    """How much of a muted microphone's silence it passes on."""
    probes: Literal["own ssrc", "padding", "copies"] | None = None
    keeps_probing: bool = False
    """It also probes a viewer who lacks nothing."""
    asked_for_probes: bool = False
    """Viewers take its probes for video, and send NACKs and keyframe requests for them in vain."""
    lost_probe_ratio: float = 0.0
    """Of the probes on their own SSRC, the share that even a clean link loses."""
    lowers_layers: bool = False
    pauses: bool = False
    """It sends no video to a viewer who lacks the bandwidth for the lowest layer."""
    feedback: Literal["transport-cc", "remb"] = "transport-cc"
    reduced_size: bool = True
    """Otherwise a viewer's NACK or PLI follows a report."""
    stun_seconds: float | None = None
    """How often it checks on a browser. Infinity is once, at the start."""
    cname: str | None = None
    """In place of the publisher's."""
    gives_up_seconds: float = inf
    port: int | None = None
    """One for all transports."""
    one_transport: bool = False
    """A person sends and receives on one address pair."""


JANUS = Habits("janus", reduced_size=False, stun_seconds=inf, cname="janus")
MEDIASOUP = Habits(
    "mediasoup",
    ssrcs="adjacent",
    sequences="random",
    timestamps="kept",
    keeps_seconds=2.0,
    audio_transport_cc=True,
    silence_seconds=0.0,
    probes="own ssrc",
    lowers_layers=True,
    pauses=True,
    gives_up_seconds=30.0,
)
LIVEKIT = Habits(
    "livekit",
    sequences="kept",
    timestamps="kept",
    keeps_seconds=5.0,
    most_resends=3,
    red=True,
    audio_level=False,
    silence_seconds=1.0,
    probes="padding",
    lowers_layers=True,
    feedback="remb",
    stun_seconds=2.0,
    gives_up_seconds=15.0,
    port=7882,
)
JITSI = Habits(
    "jitsi",
    ssrcs="slots",
    sequences="kept",
    timestamps="kept",
    keeps_seconds=5.0,
    audio_transport_cc=True,
    silence_seconds=0.06,
    probes="copies",
    lowers_layers=True,
    pauses=True,
    stun_seconds=5.0,
    gives_up_seconds=60.0,
    port=10_000,
    one_transport=True,
)
SFUS = (JANUS, MEDIASOUP, LIVEKIT, JITSI)


@dataclass(frozen=True)
class Browser:
    feedback_seconds: float = 0.0625
    """Between transport-cc packets. libwebrtc takes 0.05 to 0.25, by the bit rate."""
    consent_seconds: tuple[float, float] = (2.5, 2.5)
    """The shortest and longest time between its STUN requests."""
    checks_faster: bool = True
    """When those get no answer."""
    dtls13: bool = False
    """Its closing alert is then encrypted."""


CHROMIUM = Browser()
FIREFOX = Browser(consent_seconds=(4.0, 6.0), checks_faster=False, dtls13=True)
