"""A room on a real gateway, on a switch, and browsers that join it.

    with meeting(Media("vp9"), "mediasoup") as room:
        bob, alice = room.join("Bob"), room.join("Alice", "firefox")
        alice.call("watch", [bob.call("publish")])
        room.switch.set(Alice_down=Trouble(loss=0.05))

What a page can be told to do is in page/call.js, and in the gateway's script beside it.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from lab import janus, mediamtx, mediasoup
from lab.browser import PAGE, Browser, opened
from lab.build_mediasoup import CLIENT
from lab.media import Media, write_camera, write_speech
from lab.switch import Switch, switched

SFUS = ("janus", "mediasoup", "mediamtx")


class Meeting:
    def __init__(self, cleanup: contextlib.ExitStack, media: Media, sfu: str, setup: str) -> None:
        self._cleanup, self._media = cleanup, media
        self._folder = folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self._files = {"gateway.js": PAGE / f"{sfu}.js", "camera.y4m": folder / "camera.y4m"}
        write_camera(media, self._files["camera.y4m"])
        self.switch: Switch = cleanup.enter_context(switched())
        self.gateway = host = self.switch.host("gateway")
        if sfu == "janus":
            server = janus.janus(host, folder, media.codec, media.kbps * 1000)
            self._url = f"http://{host.address}:{janus.API_PORT}/janus"
        elif sfu == "mediasoup":
            server = mediasoup.mediasoup(host, media, setup)
            self._url = f"http://{host.address}:{mediasoup.API_PORT}"
            self._files["library.js"] = CLIENT
        else:
            server = mediamtx.mediamtx(host, folder)
            self._url = f"http://{host.address}:{mediamtx.API_PORT}"
        self.server = cleanup.enter_context(server)

    def join(self, name: str, kind: str = "chromium", **configuration: object) -> Browser:
        """A person who is in the room, and as yet neither sends nor watches.

        `configuration` is that of their `RTCPeerConnection`s.
        """
        files = self._files | {"speech.wav": self._folder / f"{name}.wav"}
        write_speech(name, files["speech.wav"])
        browser = self._cleanup.enter_context(opened(self.switch.host(name), kind, files))
        settings = {
            "url": self._url,
            "secret": janus.API_SECRET,
            "room": janus.ROOM,
            "name": name,
            "media": asdict(self._media) | {"width": self._media.width},
            "configuration": configuration,
        }
        browser.call("join", settings)
        return browser


@contextlib.contextmanager
def meeting(media: Media, sfu: str = "janus", setup: str = "") -> Iterator[Meeting]:
    """mediasoup's application runs the JavaScript in `setup` before it makes its worker."""
    with contextlib.ExitStack() as cleanup:
        yield Meeting(cleanup, media, sfu, setup)
