"""Clean and hurt rooms under each SFU's habits, through `qoemon analyze`, against the truth."""

import json
import statistics
from dataclasses import replace

import pytest

from qoemon.scoring.grades import GOOD_FROM, POOR_BELOW
from qoemon.simulate import (
    JANUS,
    JITSI,
    SFUS,
    T0,
    Camera,
    Meeting,
    Microphone,
    Person,
    Room,
    Trouble,
    client_statistics,
    janus_events,
)
from tests.support.daemon import analyze

ONSET, END, SECONDS = 15, 30, 55
WAYS = [pytest.param(sfu, ["capture"], id=sfu.name) for sfu in SFUS]
WAYS += [pytest.param(JANUS, ["capture", "events", "browsers"], id="joined")]
ANN, BEN, CY = Person("Ann"), Person("Ben", Camera(layers=3)), Person("Cy", rtt_seconds=0.06)


def seen(meeting, ways, folder):
    """The windows of each true stream. No stream may be split, merged or made up."""
    paths = []
    for way in ways:
        paths.append(folder / way)
        if way == "capture":
            meeting.capture().write_pcap(paths[-1])
        else:
            lines = janus_events(meeting) if way == "events" else client_statistics(meeting)
            paths[-1].write_text("".join(json.dumps(line) + "\n" for line in lines))
    found = {stream: [] for stream in meeting.streams}
    for window in analyze(*paths):
        ssrcs = {window[kind]["ssrc"] for kind in ("audio", "video") if window[kind]} - {None}
        owners = [each for each in found if ssrcs <= each.ssrcs]
        assert owners, f"no stream has {ssrcs}"
        window["end"] = window["time"] - T0
        begun = [each for each in owners if each.span[0] < window["end"]]
        found[begun[-1] if begun else owners[0]].append(window)
    ids = [{window["stream"] for window in windows} for windows in found.values()]
    assert [len(each) for each in ids] == [1] * len(found)
    assert len(set().union(*ids)) == len(found)
    return found


def alarms(stream, windows):
    names = stream.sender.name, stream.receiver and stream.receiver.name
    return [
        (*names, each["end"], each["mos"], each["reason"], each["blame"])
        for each in windows
        if each["blame"] or (each["mos"] or 5) < GOOD_FROM
    ]


@pytest.mark.parametrize(("sfu", "ways"), WAYS)
def test_a_clean_room_is_one_good_call(sfu, ways, tmp_path):
    found = seen(Meeting(Room([ANN, BEN, CY, Person("Di")], 30, sfu=sfu)), ways, tmp_path)
    assert len({windows[-1]["call"] for windows in found.values()}) == 1
    for stream, windows in found.items():
        whole = [each for each in windows if 10 <= each["end"] <= 30]
        assert len(whole) == 5
        assert all(each["mos"] and each["audio"] and each["video"] for each in whole)
        assert not alarms(stream, windows)


@pytest.mark.parametrize(("sfu", "ways"), WAYS)
def test_what_people_mean_to_do_is_no_fault(sfu, ways, tmp_path):
    people = [
        replace(ANN, camera=Camera(off=[(12, 24)])),
        replace(BEN, microphone=Microphone(muted=[(8, 27)], dtx=True), leaves=38),
        replace(CY, hides=[(17, 31)], best_layer=0),
        Person("Di", Camera(layers=3), Microphone(muted=[(21, 33)]), joins=6),
    ]
    found = seen(Meeting(Room(people, 50, sfu=sfu)), ways, tmp_path)
    assert not [alarm for each in found.items() for alarm in alarms(*each)]


def test_an_ssrc_that_changes_owner_is_a_new_stream(tmp_path):
    people = [ANN, replace(BEN, leaves=18), replace(CY, joins=21)]
    found = seen(Meeting(Room(people, 40, sfu=JITSI)), ["capture"], tmp_path)
    assert not [alarm for each in found.items() for alarm in alarms(*each)]


BAD_WIFI = [Trouble(ONSET, END, loss_ratio=0.3, stall_seconds=(0.4, 1))]
DEAD = [Trouble(ONSET, ONSET + 10, loss_ratio=1)]
HURT = {
    "uplink": ([ANN, replace(BEN, uplink=BAD_WIFI), CY], ()),
    "downlink": ([ANN, BEN, replace(CY, downlink=BAD_WIFI)], ()),
    "dead link": ([replace(ANN, uplink=DEAD, downlink=DEAD), BEN, CY], ()),
    "dead downlink": ([ANN, BEN, replace(CY, downlink=DEAD)], ()),
    "thin downlink": ([ANN, BEN, replace(CY, downlink=[Trouble(ONSET, END, bitrate=200e3)])], ()),
    "gateway": ([ANN, BEN, CY, Person("Di")], BAD_WIFI),
}


@pytest.mark.parametrize("name", HURT)
@pytest.mark.parametrize(("sfu", "ways"), WAYS)
def test_hurt_is_found_and_blamed_on_its_side(sfu, ways, name, tmp_path):
    people, gateway = HURT[name]
    meeting, hurt = Meeting(Room(people, SECONDS, sfu=sfu, gateway=gateway)), []
    for stream, windows in seen(meeting, ways, tmp_path).items():
        if not (sides := stream.at_fault(ONSET, END)):
            assert not alarms(stream, windows)
        elif stream.receiver:
            frozen = [w for w in windows if stream.frozen_seconds(w["end"] - 5, w["end"]) > 2]
            hurt += [(each["mos"] or 5, each["blame"] in sides) for each in frozen]
    assert len(hurt) >= 2
    # The first window can be only fair, most of all where a viewer sends no transport-cc.
    assert sum(mos < GOOD_FROM and is_right for mos, is_right in hurt) >= 0.8 * len(hurt), hurt
    assert statistics.median(mos for mos, _ in hurt) < POOR_BELOW, hurt
