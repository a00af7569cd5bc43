"""Gives a daemon what a capture at a meeting's gateway, and that gateway's events, would."""

import asyncio
import json
from collections import deque

from qoemon.dialects.janus.follower import Follower
from qoemon.inputs import Origin, Traffic
from qoemon.simulate import Meeting, janus_events
from qoemon.sources.base import Inlet

_ORIGIN = Origin("demo")
_STEP_SECONDS, _MOST_STREAMS = 0.05, 100


async def play(meeting: Meeting, inlet: Inlet) -> None:
    capture, logged = await asyncio.to_thread(lambda: (meeting.capture(), janus_events(meeting)))
    events, janus = deque(logged), Follower(inlet.counters, _MOST_STREAMS)
    played = 0.0
    while events or played <= capture.time[-1]:
        now = inlet.clock.now()
        while events and events[0]["timestamp"] / 1e6 <= now:
            for each in janus.take(json.dumps(events.popleft()).encode(), now):
                inlet.take(each)
        datagrams, played = capture.between(played, now).datagrams(), now
        inlet.counters.inputs[_ORIGIN.source] += len(datagrams)
        inlet.take(Traffic(_ORIGIN, datagrams))
        await asyncio.sleep(_STEP_SECONDS)
