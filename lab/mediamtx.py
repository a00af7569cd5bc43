"""Starts real MediaMTX, to which browsers publish by WHIP and from which they read by WHEP."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from lab.netns import Host, Program

API_PORT = 8889


@contextlib.contextmanager
def mediamtx(host: Host, folder: Path) -> Iterator[Program]:
    settings = dict.fromkeys(("rtsp", "rtmp", "hls", "srt"), False) | {
        "webrtcAddress": f"{host.address}:{API_PORT}",
        "webrtcLocalUDPAddress": f"{host.address}:8189",
        "paths": {"all_others": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    with host.started("mediamtx", "mediamtx.yml", cwd=folder) as server:
        server.wait_until(lambda: "[WebRTC]" in server.log)
        yield server
