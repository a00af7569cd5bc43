"""Real Prometheus and Alertmanager, set up as deploy/ does it, but in a hurry."""

import contextlib
import http.server
import json
import subprocess
import threading
import urllib.parse
from dataclasses import dataclass

from tests.support import needs
from tests.support.daemon import Daemon, fetch, free_port, wait_for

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

    def notice(self, status, name, seconds=120):
        def found():
            wanted = (status, name)
            return [a for a in self.notified if (a["status"], a["labels"]["alertname"]) == wanted]

        return wait_for(found, seconds, f"a {status} {name}")[0]


@contextlib.contextmanager
def webhook(notified):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            notified.extend(a | {"receiver": message["receiver"]} for a in message["alerts"])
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


@contextlib.contextmanager
def watching(daemon, folder, **thresholds):
    programs = [needs.program(name) for name in ("prometheus", "prometheus-alertmanager")]
    yaml = needs.module("yaml")
    from deploy.generate.rules import rule_groups
    from deploy.generate.thresholds import Thresholds

    notified = []
    (folder / "rules.yml").write_text(json.dumps({"groups": rule_groups(Thresholds(**thresholds))}))
    with contextlib.ExitStack() as started:
        config = yaml.safe_load((DEPLOY / "prometheus/alertmanager.yml").read_text())
        url = started.enter_context(webhook(notified))
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": url}]
        config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
        options = (f"--storage.path={folder}/alerts", "--cluster.listen-address=")
        alertmanager = started.enter_context(server(programs[1], folder, config, *options))

        config = yaml.safe_load((DEPLOY / "compose/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "2s", "evaluation_interval": "1s"}
        config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager]}]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{daemon.port}"]}]
        storage = f"--storage.tsdb.path={folder}/series"
        prometheus = started.enter_context(server(programs[0], folder, config, storage))
        yield Stack(daemon, f"http://{prometheus}", notified)
