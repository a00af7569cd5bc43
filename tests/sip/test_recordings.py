"""Real calls between baresip phones, through Kamailio and rtpengine."""

import pytest

from tests.sip.outcomes import run
from tests.support.calls import captured
from tests.support.needs import shared

UNKNOWN = ("unknown", None)
# The people, the outcome, and who is blamed by capture and by HEP.
TRUTHS = {
    "g711-clean": ("Phone 3 (1003)", "1004", "connected", None, None),
    "g711-hold": ("Phone 7 (1007)", "1008", "connected", None, None),
    "g711-up10c": ("Phone 3 (1003)", "1004", "connected", "sender", "unknown"),
    "g711-down10b": ("Phone 1 (1001)", "1002", "connected", "receiver", "unknown"),
    "h264-down5": ("Phone 5 (1005)", "1006", "connected", "receiver", "unknown"),
    "h264-tbf400": ("Phone 5 (1005)", "1006", "connected", "sender", "unknown"),
    "g711-oneway": ("Phone 9 (1009)", "1010", "one way", "sender", "sender"),
    "g711-deaf": ("Phone 5 (1005)", "1006", "one way", "receiver", "receiver"),
    "g711-nomedia": ("Phone 7 (1007)", "1008", "no media", "unknown", None),
    "fail-404": ("Phone 1 (1001)", "1999", "failed", None, None),
    # Its caller sends a quarter of a second of packets at a time, which reports do not show.
    "desk-opaque-cname": ("Reception (2001)", "1008", "connected", "sender", None),
}


def calls_in(name):
    with shared(f"sip/{name}.pcap.gz").open("rb") as file:
        return run([rows.copy() for rows, _ in captured(file)])


@pytest.mark.parametrize("way", ["wire", "hep"])
@pytest.mark.parametrize("name", TRUTHS)
def test_each_call_has_its_people_outcome_and_culprit(name, way):
    caller, callee, outcome, *blames = TRUTHS[name]
    (found,) = calls_in(f"{name}.{way}")
    assert (found.people, found.outcomes) == ({caller, callee}, [outcome])
    blame = blames[way == "hep"]
    culprit = {"sender": caller, "receiver": callee}.get(blame)
    assert found.blamed == ({(blame, culprit)} if blame else set())
    assert len(found.calls) <= 1


def test_transcoded_calls_keep_their_own_people_and_loss():
    clean, bad_uplink, bad_downlink = calls_in("xcode-three-calls.wire")
    assert (clean.people, clean.blamed) == ({"Phone 1 (1001)", "1002"}, set())
    assert bad_uplink.people == {"Phone 3 (1003)", "1004"}
    assert bad_uplink.blamed == {("sender", "Phone 3 (1003)")}
    assert bad_downlink.blamed == {("receiver", "1006")}
    uplinks = [s for s in bad_uplink.scores + bad_downlink.scores if s.direction == "uplink"]
    assert {s.sender.name for s in uplinks if s.audio.packets_lost} == {"Phone 3 (1003)"}
    heard = [s.audio.packets_lost or 0 for s in bad_uplink.scores if s.direction == "downlink"]
    assert sum(heard) == pytest.approx(185, abs=10)


@pytest.mark.parametrize("name", ["g711-down10b", "g711-up10c", "h264-down5", "h264-tbf400"])
def test_hep_and_capture_agree(name):
    def lowest(way):
        (found,) = calls_in(f"{name}.{way}")
        return min(s.mos for s in found.scores if s.mos and s.direction == "downlink")

    assert lowest("hep") == pytest.approx(lowest("wire"), abs=0.5)
