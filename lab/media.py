"""What the browsers send, and the files that stand in for a camera and a microphone."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

_SPEECH = (
    "Good morning. Can everybody hear me? The figures for the last quarter are on the second "
    "page. We sold more in the north than we had planned, and a little less along the coast."
)
_PAUSE_SECONDS = 2
"""Of silence after the speech, for DTX to act on."""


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

    @property
    def width(self) -> int:
        return self.height * 16 // 9


def write_sources(media: Media, folder: Path) -> None:
    """Both are played in a loop. The noise makes an encoder use the rate that it is given."""
    picture = f"testsrc2=size={media.width}x{media.height}:rate={media.frame_rate}:duration=4"
    speech = f"flite=voice=slt:text='{_SPEECH}'"
    sources = {
        "camera.y4m": f"{picture},noise=c0_strength=6:c0_flags=t,format=yuv420p",
        "speech.wav": f"{speech},aresample=48000,apad=pad_dur={_PAUSE_SECONDS}",
    }
    for name, graph in sources.items():
        command = ["ffmpeg", "-nostdin", "-v", "error", "-f", "lavfi", "-i", graph]
        subprocess.run([*command, folder / name], check=True, timeout=120)
