"""Real phones call through Kamailio and rtpengine, set up by the manual's recipe as printed."""

import contextlib
import json
import shlex
from functools import partial

from lab.link import Trouble
from lab.phones import Hep, exchange
from tests.deploy.stack import watching
from tests.gateways.recipes import blocks, following
from tests.support import needs
from tests.support.daemon import qoemon, wait_for

RECIPE, PAGE = "Kamailio with rtpengine", "sip.md"


def test_a_call_is_found_by_its_number_and_one_way_audio_alerts(tmp_path):
    needs.root()
    for name in ("kamailio", "rtpengine", "baresip", "ffmpeg"):
        needs.program(name)
    (kamailio,), (rtpengine,), (searches,) = (
        blocks(RECIPE, language, PAGE) for language in ("cfg", "ini", "console")
    )
    by_number, by_outcome = (shlex.split(line)[2:] for line in searches.splitlines())
    history = tmp_path / "history.db"

    def calls(*arguments):
        done = qoemon(*arguments, "--json", "--history", history)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def listed(query):
        return json.loads(daemon.get(f"/api/calls?{query}")[1])["calls"]

    def frames():
        return daemon.total("qoemon_input_total", source="hep")

    def alerted(blame):
        """The ids of the calls."""
        hurt = {"alertname": "QoemonCallHurt", "blame": blame}.items()
        alerts = [each for each in monitoring.notified if hurt <= each["labels"].items()]
        return {each["annotations"]["link"].partition("#call=")[2] for each in alerts}

    with contextlib.ExitStack() as stack:
        pbx = stack.enter_context(exchange(hep=Hep(kamailio, rtpengine)))
        stack.enter_context(pbx.gateway.entered())
        daemon = stack.enter_context(
            following(RECIPE, pbx.gateway, tmp_path, PAGE, history=history)
        )
        hurried = {"stream_span_seconds": 10, "stream_for_seconds": 2}
        monitoring = stack.enter_context(watching(daemon, tmp_path, **hurried))
        phones = [pbx.phone(str(number)) for number in range(1001, 1005)]
        phones[0].run("dial", f"sip:+49301234567@{pbx.gateway.address}")
        wait_for(lambda: "404" in phones[0].program.log, what="the refusal")
        wait_for(frames, what="Kamailio's HEP")
        phones[0].dial(phones[1])
        phones[2].dial(phones[3])
        wait_for(lambda: daemon.total("qoemon_joins_total", outcome="connected") == 2, 60, "calls")
        frames_of_set_up = frames()

        pbx.switch.set(**{"1001_up": Trouble(loss=1), "1004_down": Trouble(loss=0.3)})
        one_way, lossy = (
            wait_for(partial(alerted, blame), 90, f"an alert on the {blame}")
            for blame in ("sender", "receiver")
        )
        assert frames() > frames_of_set_up  # rtpengine's, since no SIP was sent meanwhile
        assert daemon.total("qoemon_joins_total", outcome="one way") == 1
        wait_for(lambda: listed("outcome=one+way") and listed("outcome=failed"), 60, "history")

    (call,), (same,) = calls(*by_number), calls(*by_outcome)
    assert call["call"] == same["call"] in one_way
    assert len(call["participants"]) == 2 and "1001" not in call["verdict"]
    (call,) = calls("calls", "--participant", f"sip:1004@{pbx.gateway.address}")
    assert call["call"] in lossy and call["outcome"] == "connected"
    (refused,) = calls("calls", "--participant", "030 1234567")
    assert refused["outcome"] == "failed" and "404" in refused["verdict"]
