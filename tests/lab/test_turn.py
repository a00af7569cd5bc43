"""Real browsers behind a real coturn, watched by capture on the relay's host."""

from lab.media import Media
from lab.meeting import meeting
from lab.netns import INTERFACE
from tests.support import needs
from tests.support.daemon import running, wait_for


def test_calls_through_coturn_by_udp_and_by_tcp_are_scored(tmp_path):
    needs.root()
    for program in ("chromium", "janus", "turnserver"):
        needs.program(program)
    with meeting(Media("vp8")) as room:
        relay = room.switch.host("relay")
        options = f"""-n --listening-ip={relay.address} --no-tls --no-dtls --no-cli --lt-cred-mech
            --user=me:pw --realm=test --log-file=stdout --pidfile={tmp_path}/pid
            --db={tmp_path}/db"""
        with (
            relay.started("turnserver", *options.split()),
            relay.entered(),
            running("--capture", INTERFACE, "--show-identities") as daemon,
        ):
            browsers = {}
            for transport in ("udp", "tcp"):
                url = f"turn:{relay.address}?transport={transport}"
                server = {"urls": url, "username": "me", "credential": "pw"}
                browser = room.join(transport, iceServers=[server], iceTransportPolicy="relay")
                browser.call("publish")
                browsers[transport] = browser

            def whole_window_from(browser):
                for stream in daemon.api()["streams"]:
                    is_theirs = f"{browser.host.address}:" in str(stream["identity"])
                    if is_theirs and stream["mos"] and stream["video"] and stream["audio"]:
                        return stream if stream["audio"]["packets_expected"] > 200 else None
                return None

            for browser in browsers.values():
                window = wait_for(lambda browser=browser: whole_window_from(browser), 60)
                assert window["direction"] == "uplink"
                assert window["video"]["packets_expected"] > 20
                assert window["video"]["packets_lost"] == window["audio"]["packets_lost"] == 0
