"""Calls that began before qoemon, of which Janus posts only statistics."""

import gzip
import json
from collections import Counter

import pytest
from aiohttp import web

from qoemon.sources.janus.admin import AdminApi
from tests.gateways import events
from tests.gateways.servers import answering, inlet_of, listening, until
from tests.support.daemon import analyze
from tests.support.needs import ROOT

RECORDING = ROOT / "tests/lab/recordings/bursts-down"


def test_beside_a_capture_each_stream_is_listed_once(tmp_path):
    lines = gzip.decompress((RECORDING / "janus-events.jsonl.gz").read_bytes()).splitlines()
    posts = [json.loads(line) for line in lines]
    late = tmp_path / "late.jsonl"
    late.write_text(
        "".join(f"{json.dumps(p)}\n" for p in posts if p["time"] > posts[0]["time"] + 8)
    )

    def streams(*files):
        return Counter(
            {w["stream"]: (w["source"], w["direction"]) for w in analyze(*files)}.values()
        )

    assert streams(late) == {("janus", "uplink"): 1, ("janus", "downlink"): 1}
    both = streams(late, RECORDING / "gateway.pcap.gz")
    assert both == {("file", "uplink"): 1, ("file", "downlink"): 1}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"janus": "error", "error": {"code": 403}}, "it wants another janus_admin_secret"),
        ({"janus": "success", "handles": "all"}, "its answer is not that of Janus 1"),
        ({"janus": "success", "handles": [1], "info": 7}, "its answer is not that of Janus 1"),
    ],
)
async def test_an_admin_api_that_does_not_help_is_a_notice(answer, cause):
    async def handler(_):
        return web.json_response(answer)

    monitor = events.Monitor().post(events.on_time(events.medium(3)))
    inlet = inlet_of(monitor.replay)
    async with answering(handler) as url, listening(AdminApi(url, "s3", monitor.follower, inlet)):
        await until(lambda: inlet.notices.current)
    assert inlet.notices.current["janus_admin"].endswith(f": {cause}.")


async def test_another_januss_handles_are_asked_for_once(monkeypatch):
    monkeypatch.setattr("qoemon.sources.janus.admin._TICK_SECONDS", 0)
    asked = []

    async def handler(request):
        asked.append((request.path, await request.json()))
        return web.json_response({"janus": "error", "error": {"code": 458}})

    monitor = events.Monitor().post(events.on_time(events.medium(3)))
    inlet = inlet_of(monitor.replay)
    async with answering(handler) as url, listening(AdminApi(url, "s3", monitor.follower, inlet)):
        await until(lambda: asked)
        monitor.post(events.on_time(events.medium(6, handle=2, start=3)))
        await until(lambda: len(asked) > 1)
    assert [path for path, _ in asked] == ["/101", "/102"]
    assert all(body["admin_secret"] == "s3" for _, body in asked)
    assert not inlet.notices.current
