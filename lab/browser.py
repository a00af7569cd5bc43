"""A headless browser on a host, whose page runs the JavaScript that it is given.

The page asks for its orders over HTTP, which works alike in both browsers and needs no driver.
"""

import contextlib
import json
import os
import queue
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab.netns import Host
from lab.web import serving

_PORT = 8000
ORIGIN = f"http://127.0.0.1:{_PORT}"
"""Of every browser's page. Loopback counts as secure, which a camera needs."""
PAGE = Path(__file__).with_name("page")
_CHROMIUM_FLAGS = """--headless --no-sandbox --disable-gpu --no-first-run --no-proxy-server
    --disable-dev-shm-usage --disable-background-networking --disable-component-update
    --disable-extensions --disable-sync --disable-breakpad --disable-renderer-backgrounding
    --disable-features=WebRtcHideLocalIpsWithMdns --autoplay-policy=no-user-gesture-required
    --auto-accept-camera-and-microphone-capture --auto-accept-this-tab-capture
    --window-size=960,680"""
_FIREFOX_PREFERENCES = {
    "browser.newtabpage.enabled": False,
    "browser.preonboarding.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "media.autoplay.default": 0,
    "media.autoplay.block-webaudio": False,
    "media.peerconnection.ice.obfuscate_host_addresses": False,
    "network.proxy.type": 0,
}

Files = dict[str, Path]
"""What the page may load beside its own, by name."""


class Browser:
    def __init__(self, host: Host, files: Files) -> None:
        self.host = host
        self._files = {each.name: each for each in PAGE.iterdir()} | files
        self._orders: queue.Queue[str] = queue.Queue()
        self._results: queue.Queue[dict[str, Any]] = queue.Queue()

    def run(self, script: str, seconds: float = 90) -> Any:
        """The value of the script's last expression, once it has settled, by way of JSON."""
        self._orders.put(script)
        try:
            result = self._results.get(timeout=seconds)
        except queue.Empty:
            raise TimeoutError(f"the browser did not finish: {script}") from None
        if "error" in result:
            raise RuntimeError(f"{script}: {result['error']}")
        return result.get("value")

    def call(self, function: str, *arguments: object) -> Any:
        return self.run(f"{function}(...{json.dumps(arguments)})")

    def answer(self, path: str, body: bytes) -> bytes:
        if path != "/next":
            return file.read_bytes() if (file := self._files.get(path[1:])) else b""
        if body:
            self._results.put(json.loads(body))
        try:
            # Firefox drops a connection that is idle for long when it thinks the network changed.
            return self._orders.get(timeout=1).encode()
        except queue.Empty:
            return b""


def _chromium(profile: Path, files: Files) -> list[str]:
    return [
        "chromium",
        *_CHROMIUM_FLAGS.split(),
        f"--user-data-dir={profile}",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={files['camera.y4m']}",
        f"--use-file-for-fake-audio-capture={files['speech.wav']}",
    ]


def _firefox(profile: Path, _: Files) -> list[str]:
    lines = (f'user_pref("{k}", {json.dumps(v)});\n' for k, v in _FIREFOX_PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    return ["firefox-esr", "--headless", "--no-remote", "--profile", str(profile)]


@contextlib.contextmanager
def opened(host: Host, kind: str, files: Files) -> Iterator[Browser]:
    """`kind` is `chromium` or `firefox`."""
    browser = Browser(host, files)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        command = {"chromium": _chromium, "firefox": _firefox}[kind](Path(home), files)
        with (
            serving(host, _PORT, browser.answer),
            host.started(*command, f"{ORIGIN}/index.html", env=os.environ | {"HOME": home}),
        ):
            yield browser
