"""A room of three browsers on real mediasoup, by the recipe in docs/gateways.md.

A busy host freezes browsers too, so only what the network did is judged.
"""

import json
import time

import pytest

from lab.link import Trouble
from lab.media import Media
from lab.meeting import meeting
from tests.gateways.recipes import blocks, following
from tests.gateways.watching import streams_of, wait_for_stream
from tests.support import needs
from tests.support.daemon import qoemon, running, wait_for

MEDIA = Media("vp8", frame_rate=15, kbps=250, dtx=True, ignore_dtx=True)
NAMES = ("Ann", "Ben", "Cy")
CYS_DOWNLINK = {"Ann to Cy": "receiver", "Ben to Cy": "receiver"}
OTHER = "127.0.0.1:9981"


@pytest.fixture(autouse=True)
def programs():
    needs.root()
    needs.node_modules()
    needs.program("chromium")


def named(daemon, since=0.0):
    return {stream["identity"]["name"]: stream for stream in streams_of(daemon, since)}


def test_the_module_alone_names_the_bad_link_and_joins_a_capture(tmp_path):
    (tmp_path / "qoemon.cjs").write_text(qoemon("mediasoup-module").stdout)
    setup = f"""
        require = require("node:module").createRequire({json.dumps(f"{tmp_path}/")});
        {{ {blocks("mediasoup", "js")[0]} }}
        require("./qoemon.cjs").watch(mediasoup, {{url: "http://{OTHER}"}});"""
    alone = {"show_identities": True, "picture_budget_cores": 0, "history": "off"}
    with (
        meeting(MEDIA, "mediasoup", setup) as room,
        room.gateway.entered(),
        following("mediasoup", room.gateway, tmp_path, **alone) as module,
        running(mediasoup=OTHER, capture="any", show_identities=True, history="off") as joined,
    ):
        people = {name: room.join(name) for name in NAMES}
        for browser in people.values():
            browser.call("publish")
        for name, browser in people.items():
            browser.call("watch", [other for other in NAMES if other != name])
        pictured = wait_for_stream(joined, lambda stream: stream["frame_mos"])
        people["Ann"].run("receive('video', false)")
        room.switch.set(Cy_down=Trouble(loss=0.2))
        since = time.time() + 1

        def verdicts():
            time.sleep(0.3)
            found = named(module, since)
            blamed = {name: it["blame"] for name, it in found.items() if it["blame"]}
            print(blamed)
            return len(found) == 9 and blamed == CYS_DOWNLINK and found

        by_module = wait_for(verdicts, 45, "a window that names Cy's link and no other")
        by_both = wait_for(lambda: len(found := named(joined, since)) == 9 and found)
        assert len(streams_of(joined)) == 9
        assert not module.total("qoemon_rejects_total") and module.api()["notices"] == []

    everyone = {*NAMES, *(f"{one} to {other}" for one in NAMES for other in NAMES if one != other)}
    assert by_module.keys() == by_both.keys() == everyone
    assert len({stream["call"] for stream in by_module.values()}) == 1
    assert pictured["identity"]["name"] in NAMES and pictured["video"]["height"] <= MEDIA.height
    for name in ("Ben to Ann", "Cy to Ann"):
        paused = by_both[name]
        assert not paused["outage_seconds"] and not (paused["video"] or {}).get("frozen_seconds")
