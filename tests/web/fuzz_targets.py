"""Fuzz targets for what the client listener reads, beyond posts. Only `Rejected` may be raised."""

import contextlib
import gzip
import hashlib
import hmac
import json
from ipaddress import ip_network
from pathlib import Path

from jwt.utils import base64url_encode

from qoemon.counters import Counters
from qoemon.dialects import livekit
from qoemon.dialects.browser.follower import Follower
from qoemon.dialects.browser.rtcstats import Rtcstats
from qoemon.engine import Options
from qoemon.engine.tracker import Tracker
from qoemon.sources.client.gate import Gate
from qoemon.sources.client.tokens import Tokens
from qoemon.wire.rejected import Rejected

_KEYS = (b"a" * 32, b"b" * 32)
_PERSON = {"sid": "PA_1", "identity": "u", "name": "Ann", "attributes": {"tenant": "acme"}}
_EVENT = {"room": {"name": "daily"}, "participant": _PERSON, "createdAt": "1800000000"}
EVENTS = [
    _EVENT | {"event": "participant_joined", "id": "EV_1"},
    _EVENT | {"event": "track_published", "track": {"codecs": [{"layers": [{"ssrc": 7}]}]}},
    _EVENT | {"event": "participant_connection_aborted"},
    {"event": "room_finished", "room": {"name": "daily"}},
]
CLAIMS = {
    **{"exp": 4e9, "nbf": 1, "sub": 7, "name": "Ann", "room": "daily", "tags": {"tenant": "acme"}},
    **{"video": {"room": "daily", "roomJoin": True}, "attributes": {"a": "b"}, "sha256": "x"},
    **{"rtcstats": {"user": "u", "conference": "daily"}, "any_room": False, "iat": 1, "jti": "j"},
}


def jitsi_messages():
    saved = (Path(__file__).parent / "jitsi_messages.jsonl.gz").read_bytes()
    return gzip.decompress(saved).decode().splitlines()


def rtcstats_socket(data):
    """A message on each line."""
    tracker = Tracker(Options(), counters := Counters(), None)
    follower, reader = Follower(counters, 100, trusted=False), Rtcstats(data.startswith(b"{"))
    for now, message in enumerate(data.splitlines()):
        with contextlib.suppress(Rejected):
            for each in follower.take(reader.samples_of_message(message), now):
                tracker.take(each)


def livekit_webhooks(data):
    """A body on each line."""
    tracker = Tracker(Options(), counters := Counters(), None)
    follower = livekit.Follower(counters, 2)
    for now, body in enumerate(data.splitlines()):
        with contextlib.suppress(Rejected):
            for each in follower.take(body, now):
                tracker.take(each)


def token(data):
    """As a token's claims under each secret, as a token, and as X-Forwarded-For."""
    tokens, text = Tokens(*(key.decode() for key in _KEYS)), data.decode(errors="surrogateescape")
    signed = base64url_encode(b'{"alg":"HS256"}') + b"." + base64url_encode(data)
    marks = (base64url_encode(hmac.digest(key, signed, hashlib.sha256)) for key in _KEYS)
    for each in (text, *((signed + b"." + mark).decode() for mark in marks)):
        for check in (tokens.claims, tokens.webhook_digest):
            with contextlib.suppress(Rejected):
                check(each)
    Gate((), [ip_network("127.0.0.1")]).client_address("127.0.0.1", text)


def _socket_runs():
    messages = jitsi_messages()
    first = next(place for place, each in enumerate(messages) if "inbound-rtp" in each)
    dump = gzip.decompress(
        (Path(__file__).parents[1] / "dialects/chromium_rtcstats.gz").read_bytes()
    )
    return ["\n".join(messages[: first + 1]).encode(), b"\n".join(dump.splitlines()[2:54])]


TARGETS = {
    "rtcstats_socket": (rtcstats_socket, _socket_runs()),
    "livekit": (livekit_webhooks, ["\n".join(map(json.dumps, EVENTS)).encode()]),
    "token": (token, [json.dumps(CLAIMS).encode(), b"[::1]:80, 192.0.2.1:5, 127.0.0.1"]),
}
