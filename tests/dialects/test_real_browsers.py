"""Chromium and Firefox in one call, posting to the daemon with the script that it serves."""

import time

import jwt

from lab.browser import ORIGIN
from lab.janus import EVENTS_PORT, ROOM
from lab.link import Trouble
from lab.media import Media
from lab.meeting import meeting
from tests.gateways.watching import streams_of
from tests.support import needs
from tests.support.daemon import running, wait_for

SECRET, PORT = "s" * 32, 9979
LOAD = """new Promise((onload, onerror) => document.head.append(
    Object.assign(document.createElement("script"), {src: "%s", onload, onerror}))).then(() => 0)"""


def test_both_browsers_post_and_an_outage_at_one_is_named():
    needs.root()
    for program in ("janus", "chromium", "firefox-esr"):
        needs.program(program)
    with meeting(Media("vp8")) as room, room.gateway.entered():
        listener = f"{room.gateway.address}:{PORT}"
        settings = {"client_stats_secret": SECRET, "client_stats_origins": ORIGIN}
        settings |= {"janus_events": f"127.0.0.1:{EVENTS_PORT}", "show_identities": True}
        with running("--client-stats", listener, **settings) as daemon:
            people = {"Bob": room.join("Bob"), "Alice": room.join("Alice", "firefox")}
            for name, browser in people.items():
                claims = {"room": ROOM, "participant": name, "exp": time.time() + 600}
                options = f'{{token: async () => "{jwt.encode(claims, SECRET)}", seconds: 2}}'
                browser.run(LOAD % f"http://{listener}/qoemon.js")
                browser.run(f"qoemon.watch(null); hooks.push((pc) => qoemon.watch(pc, {options}))")
            feeds = [browser.call("publish") for browser in people.values()]
            for browser, feed in zip(people.values(), reversed(feeds), strict=True):
                browser.call("watch", [feed])

            def seen(**wanted):
                found = streams_of(daemon, evidence="client", direction="downlink", **wanted)
                return {it["identity"]["name"]: it for it in found if it["video"] and it["mos"]}

            views = wait_for(lambda: len(both := seen()) == 2 and both, 60, "both viewers")
            assert views.keys() == {"Alice to Bob", "Bob to Alice"}
            assert all(each["video"]["width"] for each in views.values())

            room.switch.set(Alice_down=Trouble(loss=1))
            dead = wait_for(lambda: seen(cause="outage").get("Bob to Alice"), 40, "the outage")
            assert dead["mos"] < 2.5
            assert dead["video"]["frozen_seconds"] > 0
            assert len(streams_of(daemon)) == 4
            assert daemon.total("qoemon_rejects_total") == 0
