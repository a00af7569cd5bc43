"""The demo's calls through real Prometheus and Alertmanager, set up as deploy/ does it."""

import contextlib
import http.server
import json
import math
import re
import socket
import subprocess
import threading
import urllib.parse
from dataclasses import dataclass

import pytest

from qoemon.export import whois
from tests.support import needs
from tests.support.daemon import Daemon, fetch, free_port, running, wait_for

DEPLOY = needs.ROOT / "deploy"


@dataclass
class Stack:
    daemon: Daemon
    prometheus: str
    notified: list

    def ask(self, path, **parameters):
        _, body = fetch(f"{self.prometheus}/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        answer = json.loads(body)
        assert answer["status"] == "success", (parameters, answer)
        return answer["data"]

    def notice(self, status):
        def found():
            wanted = (status, "QoemonStreamMosLow")
            return [a for a in self.notified if (a["status"], a["labels"]["alertname"]) == wanted]

        return wait_for(found, 120, f"a {status} alert")[0]


@contextlib.contextmanager
def webhook(notified):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            notified.extend(message["alerts"])
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@contextlib.contextmanager
def server(program, folder, config, *options):
    """Prometheus or Alertmanager. Gives its address."""
    address = f"127.0.0.1:{free_port()}"
    (file := folder / f"{free_port()}.yml").write_text(json.dumps(config))
    line = [program, f"--config.file={file}", f"--web.listen-address={address}", *options]
    with subprocess.Popen([*line, "--log.level=warn"]) as process:
        try:
            wait_for(lambda: fetch(f"http://{address}/-/ready")[0] == 200, 60, program)
            yield address
        finally:
            process.kill()


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    programs = [needs.program(name) for name in ("prometheus", "prometheus-alertmanager")]
    yaml = needs.module("yaml")
    from deploy.generate.rules import rule_groups
    from deploy.generate.thresholds import Thresholds

    folder, notified, hep_port = tmp_path_factory.mktemp("stack"), [], free_port()
    hurried = Thresholds(stream_span_seconds=10, stream_for_seconds=2)
    (folder / "rules.yml").write_text(json.dumps({"groups": rule_groups(hurried)}))
    with contextlib.ExitStack() as started:
        config = yaml.safe_load((DEPLOY / "prometheus/alertmanager.yml").read_text())
        url = started.enter_context(webhook(notified))
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": url}]
        config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
        options = (f"--storage.path={folder}/alerts", "--cluster.listen-address=")
        alertmanager = started.enter_context(server(programs[1], folder, config, *options))

        demo = running("--bad-seconds", 25, command="demo", hep=f"127.0.0.1:{hep_port}")
        daemon = started.enter_context(demo)
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.sendto(b"a reject, for its panel", ("127.0.0.1", hep_port))

        config = yaml.safe_load((DEPLOY / "compose/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "2s", "evaluation_interval": "1s"}
        config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager]}]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{daemon.port}"]}]
        storage = f"--storage.tsdb.path={folder}/series"
        prometheus = started.enter_context(server(programs[0], folder, config, storage))
        yield Stack(daemon, f"http://{prometheus}", notified)


def test_a_call_goes_bad_and_recovers(stack):
    fired = stack.notice("firing")
    stream = fired["labels"]["stream"]
    assert "Main cause: video loss" in fired["annotations"]["description"]
    owner = whois.ask(stream, stack.daemon.port)
    assert owner["cname"] == "flaky call"

    assert stack.notice("resolved")["labels"] == fired["labels"]
    # It resolved because the call is better, and not because the call is gone.
    wait_for(lambda: stack.daemon.total("qoemon_stream_mos", stream=stream) > 3.8)
    assert {alert["labels"].get("stream") for alert in stack.notified} == {stream}
    rules = [rule for group in stack.ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}


@pytest.mark.parametrize(
    ("name", "chosen"), [("fleet", "all"), ("fleet", "one"), ("stream", "one")]
)
def test_every_query_of_a_dashboard_returns_data(stack, name, chosen):
    dashboard = json.loads((DEPLOY / f"grafana/dashboards/{name}.json").read_text())
    labels = stack.notice("firing")["labels"]
    values = {"__rate_interval": "20s"}

    def filled(query):
        for variable, value in values.items():
            query = query.replace(f"${variable}", value)
        assert "$" not in query
        return query

    for variable in dashboard["templating"]["list"][1:]:
        selector, label = variable["query"].removeprefix("label_values(")[:-1].rsplit(", ", 1)
        assert labels[label] in stack.ask(f"label/{label}/values", **{"match[]": filled(selector)})
        values[variable["name"]] = variable["allValue"] if chosen == "all" else labels[label]

    now = float(stack.ask("query", query="time()")["result"][1])
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", [])]
    assert len(targets) > 10
    for target in targets:
        query = filled(target["expr"])
        if target.get("instant"):
            result = stack.ask("query", query=query)["result"]
            points = [each["value"] for each in result]
        else:
            result = stack.ask("query_range", query=query, start=now - 300, end=now, step=2)[
                "result"
            ]
            points = [point for each in result for point in each["values"]]
        assert points, query
        assert all(math.isfinite(float(value)) for _, value in points), query
        for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
            assert any(label in each["metric"] for each in result), (label, query)
