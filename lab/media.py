"""What the browsers send, and the files that stand in for a camera and a microphone."""

import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

_SENTENCES = (
    "Good morning. Can everybody hear me?",
    "The figures for the last quarter are on the second page.",
    "We sold more in the north than we had planned, and a little less along the coast.",
    "Yes.",
    "I am not sure that I follow. Could you go back to the table?",
    "That sounds right to me. Let us ask them on Monday, before the order goes out.",
)
_PAUSES_SECONDS = (0.4, 0.6, 1, 1.5, 2.5, 4)
_ROOM_NOISE = 0.0003
"""Of full scale. DTX takes it for silence."""


@dataclass(frozen=True)
class Media:
    codec: str = "vp8"
    """Or `vp9`, `h264` or `av1`."""
    height: int = 180
    frame_rate: int = 25
    kbps: int = 400
    simulcast: bool = False
    dtx: bool = False
    red: bool = False
    """Only through Janus."""
    temporal_layers: bool = False
    video: bool = True
    ignore_dtx: bool = False
    """mediasoup does not pass on DTX packets."""
    audio_rtx: bool = False
    """mediasoup and the browsers ask again for lost audio."""
    one_port: bool = True
    """mediasoup serves all its transports on one port."""

    @property
    def width(self) -> int:
        return self.height * 16 // 9

    def __str__(self) -> str:
        options = (name for name, value in vars(self).items() if value is True)
        return f"{self.codec} {self.height}p{self.frame_rate} {self.kbps} kb/s {' '.join(options)}"


def _render(graph: str, path: Path) -> None:
    command = ["ffmpeg", "-nostdin", "-v", "error", "-f", "lavfi", "-i", graph, "-bitexact"]
    subprocess.run([*command, path], check=True, timeout=120)


def write_camera(media: Media, path: Path) -> None:
    """It is played in a loop. The noise makes an encoder use the rate that it is given."""
    picture = f"testsrc2=size={media.width}x{media.height}:rate={media.frame_rate}:duration=4"
    _render(f"{picture},noise=c0_strength=6:c0_flags=t,format=yuv420p", path)


def write_speech(speaker: str, path: Path, seconds: int = 30) -> None:
    """Sentences and pauses over a quiet room, at 16 kHz. Each speaker has their own order."""
    draw, count = random.Random(speaker), len(_SENTENCES)
    parts = zip(draw.sample(_SENTENCES, count), draw.sample(_PAUSES_SECONDS, count), strict=True)
    graph = "".join(
        f"flite=voice=kal16:text='{text}',apad=pad_dur={pause}[s{number}];"
        for number, (text, pause) in enumerate(parts)
    )
    graph += "".join(f"[s{number}]" for number in range(count))
    graph += f"concat=n={count}:v=0:a=1,aloop=-1:size=2e6[speech];"
    graph += f"anoisesrc=r=16000:a={_ROOM_NOISE}:c=pink:d={seconds}[room];"
    _render(graph + "[room][speech]amix=duration=first:normalize=0", path)
