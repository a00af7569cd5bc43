"""The systems that are sent events: a webhook, and a collector of OpenTelemetry's logs."""

import base64
import contextlib
import hmac
import http.client
import json
import time
from collections.abc import Mapping
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from qoemon.export.records import Record

INCIDENT_STARTED, INCIDENT_ENDED, CALL_ENDED = "incident.started", "incident.ended", "call.ended"
_PATIENCE_SECONDS = 10
_INFO, _WARN = 9, 13
"""OpenTelemetry's numbers for severities."""
FAULTS = (OSError, http.client.HTTPException)


class Receiver(Protocol):
    name: str
    events_a_request: int

    def send(self, events: list[Record]) -> int:
        """Returns the status of the answer, or raises one of `FAULTS`."""


class Webhook:
    """Signs as standardwebhooks.com specifies, so that its libraries can verify."""

    name, events_a_request = "webhook", 1

    def __init__(self, url: str, key: bytes) -> None:
        self._url, self._key = url, key

    def send(self, events: list[Record]) -> int:
        (event,) = events
        body, now = json.dumps(event).encode(), str(int(time.time()))
        signature = hmac.digest(self._key, f"{event['id']}.{now}.".encode() + body, "sha256")
        headers = {"webhook-id": event["id"], "webhook-timestamp": now}
        headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        return _post(self._url, body, headers)


class OtlpLogs:
    """OTLP over HTTP, in JSON."""

    name, events_a_request = "otlp", 100

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url, self._headers = url, headers

    def send(self, events: list[Record]) -> int:
        resource = {"attributes": _attributes({"service.name": "qoemon"})}
        scope = {"scope": {"name": "qoemon"}, "logRecords": list(map(_log_record, events))}
        body = {"resourceLogs": [{"resource": resource, "scopeLogs": [scope]}]}
        return _post(self._url, json.dumps(body).encode(), self._headers)


def _log_record(event: Record) -> Record:
    call, incident = event["data"]["call"], event["data"]["incident"] or {}
    fields = {"log.record.uid": event["id"], "qoemon.call.id": call["call"]}
    of_call = ("room", "call_id", "start", "end", "outcome", "poor_seconds", "lowest_mos")
    fields |= {f"qoemon.call.{name}": call[name] for name in of_call}
    of_incident = ("start", "end", "blame", "culprit", "causes", "lowest_mos")
    fields |= {f"qoemon.incident.{name}": incident.get(name) for name in of_incident}
    fields |= {f"qoemon.tag.{key}": values for key, values in event["data"]["tags"].items()}
    return {
        "timeUnixNano": str(round(event["time"] * 1000) * 10**6),
        "eventName": f"qoemon.{event['type']}",
        "severityNumber": _WARN if event["type"] == INCIDENT_STARTED else _INFO,
        "body": _value(event["text"]),
        "attributes": _attributes(fields),
    }


def _attributes(fields: Record) -> list[Record]:
    return [{"key": key, "value": _value(it)} for key, it in fields.items() if it is not None]


def _value(value: Any) -> Record:
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_value, value))}}
    return {"stringValue" if isinstance(value, str) else "doubleValue": value}


def _post(url: str, body: bytes, headers: Mapping[str, str]) -> int:
    """It follows no redirect, since qoemon contacts only the addresses in its settings."""
    it, headers = urlsplit(url), {"Content-Type": "application/json", **headers}
    if it.username:
        user = unquote(f"{it.username}:{it.password or ''}")
        headers["Authorization"] = f"Basic {base64.b64encode(user.encode()).decode()}"
    kind = http.client.HTTPSConnection if it.scheme == "https" else http.client.HTTPConnection
    with contextlib.closing(
        kind(it.netloc.rpartition("@")[2], timeout=_PATIENCE_SECONDS)
    ) as connection:
        connection.request("POST", it.path + f"?{it.query}" * bool(it.query), body, headers)
        return connection.getresponse().status
