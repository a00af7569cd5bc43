"""Starts real mediasoup, under the small application in mediasoup_app.cjs."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from lab.build_mediasoup import MODULES, WORKER
from lab.janus import ROOM
from lab.media import Media
from lab.netns import Host, Program

API_PORT = 4443
_APPLICATION = Path(__file__).with_name("mediasoup_app.cjs")


@contextlib.contextmanager
def mediasoup(host: Host, media: Media, setup: str = "") -> Iterator[Program]:
    """`setup` is JavaScript that the application runs first, with `mediasoup` and `require`."""
    settings = {"ip": host.address, "port": API_PORT, "room": str(ROOM), "setup": setup}
    environment = os.environ | {"NODE_PATH": str(MODULES), "MEDIASOUP_WORKER_BIN": str(WORKER)}
    argument = json.dumps(settings | {"media": asdict(media)})
    with host.started("node", _APPLICATION, argument, env=environment) as server:
        server.wait_until(lambda: "listening" in server.log)
        yield server
