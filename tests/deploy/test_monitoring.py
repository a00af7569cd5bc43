"""The demo's meeting through real Prometheus and Alertmanager, and the dashboards' queries."""

import json
import math
import re
import socket

import pytest

from tests.deploy.stack import DEPLOY, watching
from tests.support.daemon import free_port, running, wait_for

HURT = "QoemonCallHurt"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    hep = ("127.0.0.1", free_port())
    hurried = {"stream_span_seconds": 10, "stream_for_seconds": 2}
    with running("--bad-seconds", 20, command="demo", hep=f"{hep[0]}:{hep[1]}") as daemon:
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.sendto(b"a reject, for its panel", hep)
        with watching(daemon, tmp_path_factory.mktemp("stack"), **hurried) as stack:
            yield stack


def test_a_bad_sender_and_a_bad_viewer_are_one_alert_each_and_recover(stack):
    def alerts(status):
        return {a["fingerprint"]: a for a in stack.notified if a["status"] == status}

    wait_for(lambda: len(alerts("resolved")) >= 2, 120, "both alerts to resolve")
    assert alerts("resolved").keys() == alerts("firing").keys()
    fired = list(alerts("firing").values())
    assert [(a["labels"]["alertname"], a["labels"]["blame"], a["receiver"]) for a in fired] == [
        (HURT, "sender", "notify"),
        (HURT, "receiver", "notify"),
    ]
    for alert in fired:
        assert "Main cause: " in alert["annotations"]["description"]
        page, call = alert["annotations"]["link"].split("/#call=")
        assert page == stack.daemon.url
        incidents = json.loads(stack.daemon.get(f"/api/calls/{call}")[1])["incidents"]
        assert alert["labels"]["culprit"] in [incident["culprit_id"] for incident in incidents]
    rules = [rule for group in stack.ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}


@pytest.mark.parametrize(
    ("name", "chosen"), [("fleet", "all"), ("fleet", "one"), ("stream", "one")]
)
def test_every_query_of_a_dashboard_returns_data(stack, name, chosen):
    dashboard = json.loads((DEPLOY / f"grafana/dashboards/{name}.json").read_text())
    fired = stack.notice("firing", HURT)["startsAt"]
    seen = stack.ask("series", **{"match[]": 'qoemon_stream_info{blame="sender"}'})
    labels = min(seen, key=lambda each: each["direction"] != "downlink")
    values = {"__rate_interval": "20s", "__range": "5m"}

    def filled(query):
        for variable, value in values.items():
            query = query.replace(f"${variable}", value)
        assert not re.search(r"\$\D", query)
        return query

    for variable in dashboard["templating"]["list"][1:]:
        selector, label = variable["query"].removeprefix("label_values(")[:-1].rsplit(", ", 1)
        assert labels[label] in stack.ask(f"label/{label}/values", **{"match[]": filled(selector)})
        values[variable["name"]] = variable["allValue"] if chosen == "all" else labels[label]

    now = float(stack.ask("query", query="time()")["result"][1])
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", [])]
    assert len(targets) > 10
    empty = []
    for target in targets:
        query = filled(target["expr"])
        if target.get("instant"):
            result = stack.ask("query", query=query, time=fired)["result"]
            points = [each["value"] for each in result]
        else:
            result = stack.ask("query_range", query=query, start=now - 300, end=now, step=2)[
                "result"
            ]
            points = [point for each in result for point in each["values"]]
        if not points:
            empty.append(query)
            continue
        assert all(math.isfinite(float(value)) for _, value in points), query
        for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
            assert any(label in each["metric"] for each in result), (label, query)
    assert empty == []
