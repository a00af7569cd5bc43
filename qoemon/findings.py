"""The rules that find freezes, outages, concealment and pauses. docs/rules.md is made from them.

Each is applied in `inference/`, beside its thresholds: search there for its name in capitals.
"""

from typing import Literal, NamedTuple

FindingKind = Literal["freeze", "outage", "concealment", "pause"]
Basis = Literal["counted", "reported", "inferred"]


class Rule(NamedTuple):
    name: str
    basis: Basis
    evidence: str
    """For the operator. `{}` stands for how long it lasted."""
    test: str
    """When it fires."""
    names_leg: bool
    """What it finds happened on the stream's own leg, and was not passed on from another."""

    def sentence(self, seconds: float) -> str:
        return self.evidence.format(f"{seconds:.0f} s" if seconds >= 3 else f"{seconds:.1f} s")


class Finding(NamedTuple):
    kind: FindingKind
    start: float
    end: float
    seconds: float
    """How much of the time from `start` to `end` it took."""
    rule: str
    basis: Basis


RULES: dict[str, Rule] = {}


def _rule(name: str, basis: Basis, evidence: str, test: str, names_leg: bool = False) -> Rule:
    return RULES.setdefault(name, Rule(name, basis, evidence, test, names_leg))


# From RTP headers.
SEQUENCE_JUMP = _rule(
    "sequence_jump",
    "counted",
    "no packet came for {}, and the sequence numbers show that they were sent",
    "After a silence, the sequence numbers and timestamps jump as if sending never stopped.",
)
LOST_PACKETS = _rule(
    "lost_packets",
    "counted",
    "lost packets held up the picture or left holes in the sound for {}",
    "A gap in the sequence is not repaired before its frame is due.",
)
LATE_PACKETS = _rule(
    "late_packets",
    "counted",
    "packets came too late to be played, for {}",
    "A frame arrives later than the receiver's jitter buffer can hide.",
)
PACKETS_PAUSED = _rule(
    "packets_paused",
    "counted",
    "nothing was sent for {}, while the connection stayed up",
    "Packets stop with none missing, and the far end is still heard.",
)

# From a viewer's feedback and ICE checks, which can be told apart under SRTP.
FEEDBACK_PAUSED = _rule(
    "feedback_paused",
    "inferred",
    "pauses in the viewer's feedback show stalls, which cost {}",
    "transport-cc feedback pauses, and then tells of much of what was sent meanwhile. With no"
    " transport-cc, a steady REMB pauses, and no SRTCP was lost.",
    names_leg=True,
)
FEEDBACK_STOPPED = _rule(
    "feedback_stopped",
    "inferred",
    "the viewer's feedback stopped for {} while video was being sent",
    "Steady transport-cc feedback or REMB stops, while video goes on.",
    names_leg=True,
)
PEER_SILENT = _rule(
    "peer_silent",
    "inferred",
    "nothing was heard from the far end for {}, and it had not hung up",
    "An ICE peer sends no media, RTCP or STUN, while the other end talks on. In a gateway's"
    " statistics, every figure from a viewer stands still for far longer than it ever has.",
    names_leg=True,
)
FAST_ICE_CHECKS = _rule(
    "fast_ice_checks",
    "inferred",
    "for {}, the viewer sent ICE checks as fast as a browser does that receives nothing",
    "A viewer that sends no feedback on media sends a run of rapid STUN requests.",
    names_leg=True,
)
RETRANSMITTED = _rule(
    "retransmitted",
    "inferred",
    "the picture waited {} for packets that the viewer had asked for again",
    "The gateway answers a NACK with packets whose frame was already due.",
    names_leg=True,
)
REPEATED_NACK = _rule(
    "repeated_nack",
    "inferred",
    "the viewer kept asking for the same packets for {}",
    "On a congested link, a NACK comes again at libwebrtc's interval and gets no answer.",
    names_leg=True,
)
KEYFRAME_AWAITED = _rule(
    "keyframe_awaited",
    "inferred",
    "the picture waited {} for a keyframe",
    "After NACKs in vain or an outage, the picture stands until a keyframe is asked for and sent.",
    names_leg=True,
)
AUDIO_BESIDE_LOSS = _rule(
    "audio_beside_loss",
    "inferred",
    "the video on the same link lost packets, so about {} of sound was lost too",
    "A viewer asks for video again. Audio is taken to lose the same share.",
)
VIDEO_WITHHELD = _rule(
    "video_withheld",
    "inferred",
    "the gateway sent no video for {}, from when the viewer's link was overrun",
    "A downlink's video stops just as its link loses much, while its uplink goes on. Or else"
    " mediasoup has no layer for a consumer that is not paused, and whose producer sends.",
)

# From receiver reports, and from counters like theirs.
REPORTS_STALLED = _rule(
    "reports_stalled",
    "reported",
    "the receiver reported no new packet for {}, while packets were being sent",
    "The highest sequence number in the reports stands still, or they name no source at all.",
)
SENT_NOT_RECEIVED = _rule(
    "sent_not_received",
    "reported",
    "packets were sent for {}, and the receiver says that it got none of them",
    "Packets leave the gateway, or sender reports count them, while a browser's own count, a"
    " phone's reports or Janus's link quality show that nothing arrives.",
    names_leg=True,
)
REPORTED_JUMP = _rule(
    "reported_jump",
    "reported",
    "after a silence, the receiver counted {} of packets as lost",
    "Counts that stood still resume with a second's worth of lost packets, or more.",
)
REPORTED_LOSS = _rule(
    "reported_loss",
    "reported",
    "the receiver reported {} of sound as lost",
    "The receiver's count of lost audio packets rises.",
)

# From a gateway's or a browser's statistics.
TRACKS_STOPPED = _rule(
    "tracks_stopped",
    "inferred",
    "sound and picture stopped at the same moment, for {}",
    "Both tracks stop together, and a gateway hears no more of their sender, or a browser counts"
    " many packets as lost when they come back.",
)
ICE_UNANSWERED = _rule(
    "ice_unanswered",
    "reported",
    "the browser heard nothing from the gateway for {}",
    "A browser's ICE checks go unanswered, or nothing at all comes on its candidate pair.",
    names_leg=True,
)
BROWSER_FREEZE = _rule(
    "browser_freeze",
    "reported",
    "the browser showed no new frame for {}",
    "A browser counts a freeze or decodes nothing, with a sign that the sender did not mean it.",
)
BROWSER_CONCEALMENT = _rule(
    "browser_concealment",
    "reported",
    "the browser had to conceal {} of sound",
    "A browser counts concealed samples that are not the sender's own silence.",
)
MUTED = _rule(
    "muted",
    "reported",
    "the track was muted or paused on purpose for {}",
    "A browser or a gateway says so.",
)

# From what SIP's SDP promises.
NEVER_CAME = _rule(
    "never_came",
    "counted",
    "the call was answered, and for {} none of the promised audio came",
    "Both sides' SDP agree to send audio, and no packet of one side's comes.",
)
STOPPED_UNANNOUNCED = _rule(
    "stopped_unannounced",
    "counted",
    "the audio stopped for {}, with no hold and no BYE",
    "One side's audio stops while the other's goes on, and its reports show no mute.",
)
PHONE_SILENT = _rule(
    "phone_silent",
    "inferred",
    "for {}, one phone sent no reports, and the other's showed that it received no audio",
    "With no packets to count, a phone that takes part in RTCP is silent, and is not heard.",
)

# From another stream, or from the decoded picture.
UPLINK_OUTAGE = _rule(
    "uplink_outage",
    "inferred",
    "nothing whole reached the gateway from the sender for {}",
    "A downlink has nothing to carry, while its uplink has an outage or a freeze.",
)
DECODER_STALLED = _rule(
    "decoder_stalled",
    "counted",
    "qoemon's own decoder had no new picture for {}",
    "The decoded picture stands still, for longer than the packets show.",
)
