"""A real call through Janus, whose network is then cut."""

from lab.janus import EVENTS_PORT, EVENTS_SECRET
from lab.link import Trouble
from lab.media import Media
from lab.meeting import meeting
from lab.netns import INTERFACE
from tests.deploy.stack import watching
from tests.page.browser import Page, chromium
from tests.support import needs
from tests.support.daemon import running, wait_for

HURRIED = {"gateway_poor_seconds": 10}


def test_it_pages_and_the_link_opens_the_call(tmp_path):
    needs.root()
    for program in ("janus", "chromium"):
        needs.program(program)
    settings = {"janus_events": f"127.0.0.1:{EVENTS_PORT}", "janus_events_secret": EVENTS_SECRET}
    with (
        meeting(Media("vp8", 180, 15, 200)) as room,
        room.gateway.entered(),
        running("--capture", INTERFACE, "--show-identities", **settings) as daemon,
        watching(daemon, tmp_path, **HURRIED) as stack,
    ):
        ann, ben = room.join("Ann"), room.join("Ben")
        feeds = [ann.call("publish"), ben.call("publish")]
        ann.call("watch", feeds[1:])
        ben.call("watch", feeds[:1])
        wait_for(lambda: daemon.api()["scored"] == 4, 60, "two uplinks and two downlinks")
        assert stack.notified == []

        room.switch.set(gateway_up=Trouble(loss=1), gateway_down=Trouble(loss=1))
        alert = stack.notice("firing", "QoemonGatewayFault")
        assert (alert["labels"]["severity"], alert["receiver"]) == ("critical", "page")
        assert "Main cause: outage" in alert["annotations"]["description"]
        with chromium() as driver:
            (page := Page(driver)).open(alert["annotations"]["link"])
            page.shows("#verdict", "The gateway or its network was at fault")
            assert page.texts("#lane-names b") == ["Ann", "Ben"]
