"""A Janus room on a switch, and browsers that join it.

    with meeting(Media("vp9")) as room:
        bob, alice = room.join("Bob"), room.join("Alice", "firefox")
        alice.call("watch", [bob.call("publish")])
        room.switch.set(Alice_down=Trouble(loss=0.05))

What a page can be told to do is in page/call.js.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from lab.browser import Browser, opened
from lab.janus import API_PORT, API_SECRET, ROOM, janus
from lab.media import Media, write_sources
from lab.switch import Switch, switched


class Meeting:
    def __init__(self, cleanup: contextlib.ExitStack, media: Media) -> None:
        self._cleanup, self._media = cleanup, media
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        write_sources(media, folder)
        self._folder = folder
        self.switch: Switch = cleanup.enter_context(switched())
        self.gateway = self.switch.host("gateway")
        cleanup.enter_context(janus(self.gateway, folder, media.codec, media.kbps * 1000))

    def join(self, name: str, kind: str = "chromium", **configuration: object) -> Browser:
        """A person who is in the room, and as yet neither sends nor watches.

        `configuration` is that of their `RTCPeerConnection`s.
        """
        browser = self._cleanup.enter_context(opened(self.switch.host(name), kind, self._folder))
        settings = {
            "url": f"http://{self.gateway.address}:{API_PORT}/janus",
            "secret": API_SECRET,
            "room": ROOM,
            "name": name,
            "media": asdict(self._media) | {"width": self._media.width},
            "configuration": configuration,
        }
        browser.call("join", settings)
        return browser


@contextlib.contextmanager
def meeting(media: Media) -> Iterator[Meeting]:
    with contextlib.ExitStack() as cleanup:
        yield Meeting(cleanup, media)
