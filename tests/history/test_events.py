"""Webhooks and OTLP, read by the libraries of their own standards."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from qoemon.config.history import webhook_key
from qoemon.history import delivery
from qoemon.history.receivers import OtlpLogs, Webhook
from tests.support import needs
from tests.support.made_up import T0, room

SECRET = "whsec_" + base64.b64encode(b"the key that signs events").decode()
TYPES = [*["incident.started", "incident.ended"] * 2, "call.ended"]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.server.taken += [(dict(self.headers), body)] * (status == 200)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


class Listener(HTTPServer):
    """It refuses connections until it is started."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver, bind_and_activate=False)
        self.server_bind()
        self.statuses, self.taken, self.url = [], [], f"http://127.0.0.1:{self.server_port}/in"
        self.thread = threading.Thread(target=self.serve_forever, args=[0.02], daemon=True)

    def start(self):
        self.server_activate()
        self.thread.start()

    def events(self):
        verifier = needs.module("standardwebhooks").Webhook(SECRET)
        return [verifier.verify(body, headers) for headers, body in self.taken]


@pytest.fixture
def listener():
    with Listener() as server:
        yield server
        if server.thread.is_alive():
            server.shutdown()


def deliver(gateway, times=1):
    (each,) = gateway.worker.deliveries
    for _ in range(times):
        each.step(gateway.worker.database(), gateway.now)
    gateway.wait(5)


def hook(listener, named=True):
    return {"receivers": (Webhook(listener.url, webhook_key(SECRET)),), "names_in_events": named}


def test_a_receiver_that_is_down_gets_every_event_from_a_later_daemon(start, place, listener):
    first = start(place, **hook(listener))
    first.meeting()
    first.wait(60)
    deliver(first)
    assert "refused" in first.status.notices.current["webhook"]
    assert first.status.events_waiting == {"webhook": 5}
    first.history_service.close()
    listener.statuses = [503, 200, 302]
    listener.start()
    second = start(place, first.now, **hook(listener))
    deliver(second, 5)
    events = listener.events()
    assert [it["type"] for it in events] == TYPES and len({it["id"] for it in events}) == 5
    assert [it["data"]["incident"]["culprit"] for it in events[:4]] == ["Ann Lee"] * 2 + ["Bob"] * 2
    assert (second.status.notices.current, second.status.events_waiting) == ({}, {"webhook": 0})


def test_an_incident_is_sent_while_it_lasts_and_with_no_names(start, listener):
    listener.start()
    gateway = start(**hook(listener, named=False))
    gateway.play(
        streams := room("Red Room", ["Ann", "Bob"]), 35, [("Ann", "Bob")], blame="receiver"
    )
    deliver(gateway)
    (event,) = listener.events()
    assert (event["type"], event["data"]["incident"]["blame"]) == ("incident.started", "receiver")
    assert not any(name in json.dumps(event) for name in ("Ann", "Bob", "Red", "192.0.2"))
    gateway.play(streams, 60)
    deliver(gateway)
    assert [it["type"] for it in listener.events()] == TYPES[:2]


def test_the_backlog_is_bounded_and_a_refused_event_holds_up_no_other(start, listener, monkeypatch):
    monkeypatch.setattr(delivery, "MOST_WAITING", 3)
    gateway = start(**hook(listener))
    gateway.meeting()
    gateway.wait(60)
    listener.statuses = [400]
    listener.start()
    deliver(gateway)
    assert [it["type"] for it in listener.events()] == TYPES[3:]
    assert gateway.status.counters.drops["webhook_backlog_full"] == 2


def test_otlp_logs_are_what_its_schema_says(start, listener):
    service = needs.module("opentelemetry.proto.collector.logs.v1.logs_service_pb2")
    gateway = start(receivers=(OtlpLogs(listener.url, {"X-Key": "1"}),), names_in_events=True)
    gateway.tell("Bob", "Red Room")
    gateway.meeting()
    gateway.wait(60)
    listener.start()
    deliver(gateway)
    ((headers, body),) = listener.taken
    parse = needs.module("google.protobuf.json_format").Parse
    records = (
        parse(body, service.ExportLogsServiceRequest()).resource_logs[0].scope_logs[0].log_records
    )
    assert [it.event_name for it in records] == [f"qoemon.{each}" for each in TYPES]
    attributes = {it.key: it.value.string_value for it in records[0].attributes}
    assert (attributes["qoemon.incident.culprit"], headers["X-Key"]) == ("Ann Lee", "1")
    assert records[0].time_unix_nano == int(T0 + 60) * 10**9
