"""Live calls between real browsers. A busy host freezes them too, so only an outage is judged."""

import time

import pytest

from lab import verdicts
from lab.estimates import estimates
from lab.link import Trouble
from lab.media import Media
from lab.meeting import meeting
from lab.netns import INTERFACE
from lab.record import record
from lab.scenarios import PUBLISHER, SUBSCRIBER, Scenario, Step
from lab.truth import Recording
from tests.gateways.watching import streams_of, wait_for_stream
from tests.support import needs
from tests.support.daemon import running, wait_for

DEAD = Trouble(loss=1)


@pytest.fixture(autouse=True)
def programs():
    needs.root()
    for name in ("ip", "janus", "chromium", "firefox-esr", "ffmpeg", "tcpdump"):
        needs.program(name)


def test_a_sidecar_with_no_key_names_a_dead_viewer_while_it_is_dead():
    with (
        meeting(Media("vp9", frame_rate=15, dtx=True)) as room,
        room.gateway.entered(),
        running(capture=INTERFACE) as daemon,
    ):
        bob, alice = room.join("Bob"), room.join("Alice", "firefox")
        alice.call("watch", [bob.call("publish")])
        wait_for_stream(daemon, lambda stream: not stream["outage_seconds"], direction="downlink")
        room.switch.set(Alice_down=DEAD)
        cut_at = time.time()
        (viewer,) = wait_for(lambda: streams_of(daemon, cut_at, direction="downlink"))
        (sender,) = streams_of(daemon, direction="uplink")
    assert viewer["mos"] < verdicts.POOR and "outage" in viewer["reason"]
    assert viewer["blame"] == "receiver"
    assert sender["outage_seconds"] == 0


def test_a_fresh_recording_shows_a_dead_uplink_by_every_way_in(tmp_path):
    steps = Step(6, "network", {"Bob_up": DEAD}), Step(13, "network", {})
    browsers = {PUBLISHER: "firefox", SUBSCRIBER: "chromium"}
    record(Scenario("blackout", steps, Media("av1", frame_rate=15), browsers, 19), tmp_path)
    recording = Recording(tmp_path)
    found = [each for way in recording.files for each in estimates(recording, way)]
    named = {each.way: verdicts.outage_is_named(each) for each in found}
    assert named == dict.fromkeys(("capture", "uplink", "events", "client", "joined"), True)
