"""The manual's recipes in real Chromium, with the real SDKs where npm has them.

One page makes all the calls at once, since a browser is slow to start.
"""

import contextlib
import json
import os
import subprocess
import time
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest

from lab.browser import ORIGIN
from lab.media import Media
from lab.meeting import meeting
from lab.netns import INTERFACE
from tests.gateways.watching import streams_of
from tests.support import needs
from tests.support.daemon import wait_for
from tests.web import livekit_server
from tests.web.recipes import block, daemon_of, nginx, scripts

LOAD = """new Promise((onload, onerror) => document.head.append(
    Object.assign(document.createElement("script"), {src: "%s", onload, onerror}))).then(() => 0)"""
PATIENCE_SECONDS = 90
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def bundled(modules):
    folder = "@jitsi/js-utils/browser-detection"  # its package does not export it by that name
    alias = f"--alias:{folder}={folder}/index.js"
    command = [modules / ".bin/esbuild", "--bundle", alias, Path(__file__).with_name("calls.js")]
    environment = os.environ | {"NODE_PATH": str(modules)}
    return subprocess.check_output(command, env=environment, text=True)


def start_calls(browser, token):
    def run(code):
        return browser.run(f"(async () => {{ {code} }})()")

    for page in ("browsers.md", "livekit.md", "jitsi.md"):
        browser.run(LOAD % scripts(page)[0])
    run(f"""const room = window.room = new calls.livekit.Room(); {scripts("livekit.md")[1]}
        await calls.joinLiveKit(room, "{token}")""")
    config = block("jitsi.md", "js").replace("wss://meet.example.com", "ws://127.0.0.1:8443")
    run(f"const config = {{}}; {config} window.traced = calls.jitsiRtcstats(config)")
    run("await traced(false)")
    run(f"""const peerConnection = await calls.connect(new RTCPeerConnection());
        {scripts("browsers.md")[1]} {scripts("browsers.md")[1].replace("const watcher =", "")}
        Object.assign(window, {{peerConnection, watcher}})""")
    run(f"""const roomName = "mediasoup", userName = "Ann"; {block("browsers.md", "js", "device")}
        await watch([await publish()])""")
    run(f"""const conference = window.conference = calls.jitsiConference();
        {scripts("jitsi.md")[1]} await conference.start(false)""")
    watched = "[peerConnection, device, room, conference]"
    run(f"for (const it of {watched}) qoemon.watch(it, {{seconds: 2}})")
    return run


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    needs.root()
    needs.program("chromium")
    bundle, token = bundled(needs.node_modules()), livekit_server.access_token("livekit", "Ann")
    site = f"server {{ listen 127.0.0.1:8443; {block('jitsi.md', 'nginx')} }}"
    with contextlib.ExitStack() as stack:
        room = stack.enter_context(meeting(Media(height=90, frame_rate=10, kbps=80), "mediasoup"))
        browser = room.join("Ann")
        with room.gateway.entered():
            own = {"$LIVEKIT_API_SECRET": livekit_server.SECRET, "eth0": INTERFACE}
            beside_gateway = stack.enter_context(daemon_of("livekit.md", own))
        with browser.host.entered():
            origin = {"https://meet.example.com": ORIGIN}
            daemon = stack.enter_context(daemon_of("jitsi.md", origin))
            stack.enter_context(nginx(tmp_path_factory.mktemp("nginx"), site, 8443))
        browser.run(bundle)
        it = SimpleNamespace(browser=browser, run=start_calls(browser, token), token=token)
        it.here = lambda: entered(browser.host, daemon)
        it.at_gateway = lambda: entered(room.gateway, beside_gateway)
        yield it


@contextlib.contextmanager
def entered(host, daemon):
    with host.entered():
        yield daemon


def scored(place, room, *names, kinds=("audio", "video"), **wanted):
    """Waits until the room has a stream of each name, scored and with those kinds of track."""

    def found():
        time.sleep(0.4)
        streams = [it for it in streams_of(daemon, **wanted) if it["identity"]["room"] == room]
        have = {it["identity"]["name"] for it in streams if it["mos"] and all(map(it.get, kinds))}
        return have >= set(names) and streams

    with place() as daemon:
        try:
            return wait_for(found, PATIENCE_SECONDS, f"{names} in {room}")
        except AssertionError:
            print([(it["identity"], it["direction"], it["mos"]) for it in streams_of(daemon)])
            raise


def posts_of(page, room):
    """The latest, as soon as there is a new one."""
    return page.run(f"return calls.nextPosts('{room}')")


def received(page, room, condition, other_than=None):
    """Waits for a sample whose received tracks meet the condition, and gives them."""

    def found():
        for post in posts_of(page, room)[::-1]:
            for sample in json.loads(post["body"])[::-1]:
                tracks = [it for it in sample["stats"] if it["type"] == "inbound-rtp"]
                if tracks and sample["connection"] != other_than and condition(tracks):
                    return sample["connection"], tracks
        return None

    return wait_for(found, PATIENCE_SECONDS, f"a post in {room}")


def test_a_plain_connection_that_is_watched_twice_counts_once(page):
    streams = scored(page.here, "standup", "Ann", direction="downlink")
    assert len(streams) == 1
    page.run("peerConnection.getReceivers()[0].track.enabled = false")
    _, tracks = received(page, "standup", lambda tracks: any(it.get("muted") for it in tracks))
    assert {(it["kind"], it.get("muted"), it.get("shownWidth")) for it in tracks} == {
        ("audio", True, None),
        ("video", None, 320),
    }
    page.run("peerConnection.close(); peerConnection.far.close()")


def test_jitsis_rtcstats_reaches_the_daemon_through_nginx(page):
    streams = scored(page.here, "jitsi", "Ann", "b0000002 to Ann")
    assert len({it["call"] for it in streams}) == 1


def test_livekits_room_is_followed_through_a_mute_and_a_reconnect(page):
    scored(page.here, "livekit", "Ben to Ann", "Cy to Ann")
    scored(page.here, "livekit", "Ann", kinds=["audio"])
    page.run("calls.LiveKitServer.last.mute('Cy')")
    first, tracks = received(page, "livekit", lambda its: sum(it["muted"] for it in its) == 2)
    assert {(it["sender"], it["kind"], it["muted"], it.get("shownWidth")) for it in tracks} == {
        ("user-Ben", "audio", False, None),
        ("user-Ben", "video", False, 160),
        ("user-Cy", "audio", True, None),
        ("user-Cy", "video", True, 160),
    }
    page.run("await room.simulateScenario('full-reconnect')")
    received(page, "livekit", lambda tracks: len(tracks) == 4, other_than=first)


def test_a_daemon_with_livekits_secret_takes_what_the_script_posts(page):
    post = posts_of(page, "livekit")[-1]
    page.run("room.disconnect()")
    assert post["headers"] == {"Authorization": f"Bearer {page.token}"}
    with page.at_gateway():
        request = urllib.request.Request(post["url"], post["body"].encode(), post["headers"])
        assert DIRECT.open(request, timeout=30).status == 200


def test_a_webhook_names_a_capture_of_real_media(page):
    """mediasoup stands in for LiveKit's media, since only the SSRC matters."""
    ssrc = page.run("return producers.video.rtpParameters.encodings[0].ssrc")
    url = block("livekit.md", "yaml").split("- ")[1].strip()
    with page.at_gateway():
        for event in livekit_server.joins_and_publishes("hooked", "Ann", ssrc):
            assert DIRECT.open(urllib.request.Request(url, *event), timeout=30).status == 200
    (stream,) = scored(page.at_gateway, "hooked", "Ann", direction="uplink")
    assert stream["video"]["ssrc"] == ssrc


def test_jitsis_conference_is_followed_from_the_bridge_to_peer_to_peer(page):
    scored(page.here, "conference", "Ann", "Ben to Ann")
    page.run("await conference.start(true)")
    bridge, _ = received(page, "conference", lambda tracks: all(it["muted"] for it in tracks))
    _, tracks = received(page, "conference", lambda its: not any(it["muted"] for it in its), bridge)
    assert {(it["sender"], it["senderName"]) for it in tracks} == {("b0000002", "Ben")}


def test_mediasoups_device_gives_its_senders_and_their_pauses(page):
    assert len(scored(page.here, "mediasoup", "Ann to Ann", direction="downlink")) == 1
    page.run("for (const it of consumers.values()) if (it.kind === 'audio') it.pause()")
    received(
        page, "mediasoup", lambda its: not any(i["kind"] == "audio" and not i["muted"] for i in its)
    )


def test_a_rating_and_a_failed_join_are_taken_after_the_call(page):
    for line in block("browsers.md", "js", "rate").splitlines():
        wait_for(lambda code=f"return {line}\n": page.run(code) is True, PATIENCE_SECONDS, line)
    with page.here() as daemon:
        for reason in ("client_bad_json", "client_bad_sample"):
            assert daemon.total("qoemon_rejects_total", reason=reason) == 0
