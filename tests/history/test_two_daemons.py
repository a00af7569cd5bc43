"""Two real browsers in one room, each posting to a daemon of its own, which share a store."""

import contextlib
import json
import sqlite3
import time

import jwt

from lab.browser import ORIGIN
from lab.janus import ROOM
from lab.link import Trouble
from lab.media import Media
from lab.meeting import meeting
from tests.dialects.test_real_browsers import LOAD
from tests.history.test_events import SECRET, Listener
from tests.support import needs
from tests.support.daemon import running, wait_for

TOKEN_SECRET = "s" * 32


def test_they_make_one_meeting_and_a_receiver_that_was_down_gets_every_event(tmp_path):
    needs.root()
    for program in ("janus", "chromium"):
        needs.program(program)
    store = tmp_path / "history.db"
    with (
        meeting(Media("vp8", 180)) as room,
        room.gateway.entered(),
        contextlib.ExitStack() as stack,
    ):
        receiver, daemons, people = stack.enter_context(Listener()), {}, {}
        settings = {"client_stats_secret": TOKEN_SECRET, "client_stats_origins": ORIGIN}
        settings |= {"history": store, "show_identities": True, "tags": "tenant"}
        settings |= {"webhook": receiver.url, "webhook_secret": SECRET, "picture_budget_cores": 0}
        for name, gateway, port in (("Bob", "west", 9978), ("Alice", "east", 9979)):
            listen = f"{room.gateway.address}:{port}"
            daemon = running("--client-stats", listen, gateway_name=gateway, **settings)
            daemons[gateway], people[name] = stack.enter_context(daemon), room.join(name)
            claims = {"room": ROOM, "participant": name, "exp": time.time() + 600}
            token = jwt.encode(claims | {"tags": {"tenant": "acme"}}, TOKEN_SECRET)
            people[name].run(LOAD % f"http://{listen}/qoemon.js")
            people[name].run(
                f'hooks.push((pc) => qoemon.watch(pc, {{token: "{token}", seconds: 1}}))'
            )
        feeds = [browser.call("publish") for browser in people.values()]
        for browser, feed in zip(people.values(), reversed(feeds), strict=True):
            browser.call("watch", [feed])

        def calls(daemon):
            return json.loads(daemon.get("/api/calls?where=tenant=acme")[1])["calls"]

        def is_one_meeting():
            found = calls(daemons["west"])
            return [(sorted(it["gateways"]), len(it["participants"])) for it in found] == [
                (["east", "west"], 2)
            ]

        wait_for(lambda: all(it.api()["scored"] >= 2 for it in daemons.values()), 60, "scores")
        room.switch.set(Alice_down=Trouble(loss=1))
        wait_for(lambda: any(it["incidents"] for it in calls(daemons["west"])), 60, "an incident")
        room.switch.set()
        wait_for(is_one_meeting, 60, "one meeting")
        wait_for(lambda: any("not reaching" in it.log for it in daemons.values()), 180, "an event")
        with contextlib.closing(sqlite3.connect(store)) as connection:
            raised = {each for (each,) in connection.execute("SELECT id FROM qoemon_events")}
        receiver.start()
        stack.callback(receiver.shutdown)
        wait_for(lambda: raised <= {it["id"] for it in receiver.events()}, 60, "every event")
        first = receiver.events()[0]
        assert (first["type"], first["data"]["tags"]) == ("incident.started", {"tenant": ["acme"]})
        assert first["data"]["call"]["call"] == calls(daemons["east"])[0]["call"]
