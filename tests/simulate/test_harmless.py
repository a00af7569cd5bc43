"""Harmless changes to a seeded room make no finding and move no blame."""

import functools
import itertools
import json
import random
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from lab.estimates import analyze
from qoemon.scoring.grades import GOOD_FROM
from qoemon.simulate import (
    FIREFOX,
    JANUS,
    LIVEKIT,
    MEDIASOUP,
    Browser,
    Camera,
    Capture,
    Meeting,
    Microphone,
    Person,
    Room,
    Trouble,
    client_statistics,
    janus_events,
)

SEEDS = range(2)
SITUATIONS = {"calm": None, "uplink": "Ben", "downlink": "Cy"}
"""Who is at fault in each."""


def drawn(situation, seed):
    draw = random.Random(seed)
    start = draw.uniform(11, 14)
    stalls = Trouble(start, start + 12, draw.uniform(0.2, 0.3), stall_seconds=(0.4, 1))
    bad = [draw.choice([stalls, Trouble(start, start + 9, loss_ratio=1)]) if seed else stalls]
    people = [
        Person(
            name,
            Camera(draw.uniform(250e3, 450e3), draw.choice([20, 24, 30]), 180),
            rtt_seconds=draw.uniform(0.02, 0.08),
            **({situation: bad} if name == SITUATIONS[situation] else {}),
        )
        for name in ("Ann", "Ben", "Cy")
    ]
    return Room(people, 35, sfu=MEDIASOUP, seed=seed)


def sfu(**habits):
    return lambda room: replace(room, sfu=replace(room.sfu, **habits))


def everyone(**fields):
    return lambda room: replace(room, people=[replace(each, **fields) for each in room.people])


def both(first, second):
    return lambda room: second(first(room))


PAUSES = everyone(microphone=Microphone(dtx=True, pauses=True))
PROBED = {"keeps_probing": True, "asked_for_probes": True}
CHANGES = {
    "probes by padding": sfu(probes="padding", keeps_probing=True),
    "probes by copies": sfu(probes="copies", keeps_probing=True),
    "keyframe requests for probes": sfu(**PROBED),
    "NACKs for probes": sfu(**PROBED, lost_probe_ratio=0.05),
    "slower feedback": everyone(browser=Browser(feedback_seconds=0.25)),
    "REMB": sfu(feedback="remb"),
    "REMB on one connection": sfu(feedback="remb", one_transport=True),
    "Firefox": everyone(browser=FIREFOX),
    "Firefox with audio alone": both(everyone(browser=FIREFOX, camera=None), sfu(**vars(JANUS))),
    "DTX": PAUSES,
    "DTX dropped": both(PAUSES, sfu(drops_dtx=True)),
    "audio RTX": sfu(audio_rtx=True),
    "worst loss reported": sfu(reports_worst_loss=True),
    "half the frames": everyone(frame_step=2),
    "a quarter of the frames": everyone(frame_step=4),
    "RED stripped": sfu(**vars(replace(LIVEKIT, strips_red=True))),
}


def windows_of(meeting, ways, beside=None):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, way) for way in ways]
        for path in paths:
            if path.name == "capture":
                meetings = filter(None, (meeting, beside))
                Capture.join(each.capture() for each in meetings).write_pcap(path)
            else:
                lines = {"events": janus_events, "client": client_statistics}[path.name](meeting)
                path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return analyze(paths)


def blamed(meeting, ways, beside=None):
    """The names. It fails if a stream that nothing hurt has any finding, or is not good."""
    streams = {ssrc: stream for stream in meeting.streams for ssrc in stream.ssrcs}
    names, scored = set(), set()
    for window in windows_of(meeting, ways, beside):
        ssrcs = [(window[kind] or {}).get("ssrc") for kind in ("video", "audio")]
        if not (stream := streams.get(ssrcs[0]) or streams.get(ssrcs[1])):
            assert not window["blame"], window
            continue
        sender, receiver = stream.sender.name, stream.receiver and stream.receiver.name
        scored |= {stream} if window["mos"] else set()
        ends = {"sender": sender, "receiver": receiver, "gateway": "gateway"}
        names |= {ends[window["blame"]]} if window["blame"] in ends else set()
        if not stream.at_fault(0, window["time"] - meeting.room.start):
            harm = [each for each in window.get("findings") or () if each["kind"] != "pause"]
            frozen = (window["video"] or {}).get("frozen_seconds")
            where = ways, sender, receiver, window["time"] - meeting.room.start, window["reason"]
            assert not (harm or frozen or window["blame"]), (*where, harm, frozen, window["blame"])
            assert (window["mos"] or 5) >= GOOD_FROM, (*where, window["mos"])
    assert scored
    return names


@functools.cache
def usual(situation, seed):
    return Meeting(drawn(situation, seed))


def culprits(situation):
    return {SITUATIONS[situation]} - {None}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize("situation", SITUATIONS)
def test_another_habit(name, situation):
    for seed in SEEDS:
        meeting = Meeting(CHANGES[name](drawn(situation, seed)))
        names = blamed(meeting, ["capture"])
        # With audio alone, an encrypted capture may show nothing of a bad downlink.
        is_hidden = situation == "downlink" and not meeting.room.people[0].camera
        assert names == culprits(situation) or (is_hidden and not names), seed
    assert blamed(meeting, ["capture", "client"]) == culprits(situation)
    assert blamed(meeting, ["client"]) <= culprits(situation)


@pytest.mark.parametrize("situation", SITUATIONS)
def test_another_room(situation):
    for seed in SEEDS:
        silent = [Person(each, None, Microphone(muted=[(0, 99)])) for each in ("Di", "Ed", "Flo")]
        beside = Meeting(Room(silent, 35, "other", sfu=replace(JANUS, port=5000), seed=seed))
        assert blamed(usual(situation, seed), ["capture"], beside) == culprits(situation)


@pytest.mark.parametrize("situation", SITUATIONS)
def test_more_evidence(situation):
    meeting = Meeting(replace(drawn(situation, 0), sfu=JANUS))
    ways = ("capture", "events", "client")
    choices = [each for count in (1, 2, 3) for each in itertools.combinations(ways, count)]
    found = {frozenset(each): blamed(meeting, each) for each in choices}
    assert found[frozenset(ways)] == culprits(situation)
    for fewer, more in itertools.permutations(found, 2):
        assert not fewer < more or found[fewer] <= found[more], (fewer, more)
