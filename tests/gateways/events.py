"""Janus events, recorded or made up, and an engine to post them to on a clock of the test's."""

import gzip
import json
from collections import Counter
from pathlib import Path

from qoemon.dialects.janus.follower import Follower
from tests.support.calls import T0, Replay

LOSS_BEGINS, LOSS_ENDS, CAROL_LEAVES = 1798745469.7, 1798745483.7, 1798745486.8


def meeting():
    """Janus 1.1.2 with combine_media_stats: bob watches alice and carol on one connection.

    Alice's uplink loses 5% for a while, and later carol leaves. Each line is one request's body.
    """
    lines = gzip.decompress((Path(__file__).parent / "janus_meeting.jsonl.gz").read_bytes())
    return [event for line in lines.splitlines() for event in json.loads(line)]


def stamp_of(event):
    return event["timestamp"] / 1e6


def on_time(events):
    return [(stamp_of(event) + 0.002, [event]) for event in events]


def event(second, kind, content, handle=1):
    ids = {"session_id": 100 + handle, "handle_id": handle} if handle else {}
    return {"type": kind, "timestamp": round((T0 + second) * 1e6), "event": content} | ids


def of_the_room(second, what, handle=1, **data):
    content = {"plugin": "janus.plugin.videoroom", "data": {"event": what, "room": 7} | data}
    return event(second, 64, content, handle)


def medium(seconds, changes=None, sent=False, media="video", mid="1", handle=1, start=0, **fixed):
    """Statistics each second. `changes` adds to the counters, by second, beyond the usual flow."""
    totals, events = Counter(), []
    way, rate = "sent" if sent else "received", 50 if media == "audio" else 100
    for second in range(start, seconds):
        change = dict((changes or {}).get(second, {}))
        packets = rate + change.pop("packets", 0)
        totals.update({f"packets-{way}": packets, f"bytes-{way}": packets * 10 * rate} | change)
        content = {"mid": mid, "media": media, "packets-received": 0, "lost": 0, **totals}
        content |= {"out-link-quality": 100, "jitter-remote": second % 2} | fixed
        events.append(event(second + 0.3, 32, content, handle))
    return events


class Monitor:
    def __init__(self, most_streams=100, pictures=None):
        self.replay = Replay.start(pictures)
        self.counters = self.replay.counters
        self.follower = Follower(self.counters, most_streams)
        self.ended_at = {}

    def advance(self, now):
        self.replay.take(self.replay.engine.advance(now))
        self.ended_at = dict.fromkeys(self.replay.ended, now) | self.ended_at
        return self

    def post(self, requests):
        """Each request is a time of arrival and its events."""
        for now, events in sorted(requests, key=lambda request: request[0]):
            self.advance(now)
            self.take(json.dumps(events).encode(), now)
            assert not self.counters.rejects
        return self

    def take(self, body, now):
        for each in self.follower.take(body, now):
            self.replay.engine.take(each)

    def finish(self):
        return self.replay.finish()


def scored(events):
    return Monitor().post(on_time(events)).finish()


def by_name(replay):
    named = {scores[-1].identity.name: scores for scores in replay.streams}
    assert len(named) == len(replay.streams)
    return named


def total(scores, kind, field="packets_lost"):
    tracks = (getattr(score, kind) for score in scores)
    return sum(getattr(track, field) or 0 for track in tracks if track)
