"""Which calls are one meeting, across gateways and restarts."""

import pytest

from qoemon.history.dimensions import Dimensions
from qoemon.people import Call, Participant
from qoemon.windows import Update
from tests.support.made_up import T0, room, stream, windows


def on(start, place, name, now=T0, **options):
    return start(place, now, dimensions=Dimensions(name, by_server=False), listen=name, **options)


def room_on(gateway, people, first_row=0, tenant=None):
    """Each daemon keys its ids in its own way."""
    streams, key = room("red", people, gateway.now, first_row), gateway.history_service.id_key.hex()
    call = streams[people[0], None].call
    call.key, call.tenant = key, tenant
    for name in people:
        streams[name, None].sender.key = key + name
    return streams


def test_a_cascade_is_one_call_and_names_the_culprit_that_one_half_knows(start, place):
    west, east = on(start, place, "west"), on(start, place, "east")
    here, there = room_on(west, ["Ann", "Bob"]), room_on(east, ["Ann", "Cy"], 10)
    there = {key: there[key] for key in (("Cy", None), ("Ann", "Cy"))}
    for bad in (False, True, False):
        west.play(here, 20, [("Ann", None), ("Ann", "Bob")] * bad, blame="sender")
        east.play(there, 20, [("Ann", "Cy")] * bad, blame="unknown")
    (live,) = east.find()
    for gateway, streams in ((west, here), (east, there), (west, {})):
        gateway.end(streams)
        gateway.wait(60)
    (call,) = west.find(participant="cy")
    assert sorted(call["gateways"]) == ["east", "west"] and call["call"] == live["call"]
    assert [(it["culprit"], len(it["hurt"])) for it in call["incidents"]] == [("Ann", 2)]
    assert len(west.reader().windows(call["call"], there["Ann", "Cy"].id)) == 12
    assert west.sums("day", "calls", "participants", "poor_seconds") == {"2027-01-15": (1, 3, 40)}
    assert west.sums("gateway", "calls", "participants") == {"east": (1, 1), "west": (1, 2)}
    assert west.sql(
        "SELECT sum(unexplained_seconds), sum(own_seconds) FROM qoemon_participants"
    ) == [(0, 20)]
    for (own_id,) in west.sql("SELECT id FROM qoemon_parts"):
        assert east.reader().call(own_id)["call"] == call["call"]


def test_a_meeting_that_moves_is_one_call_with_its_gap(start, place):
    west = on(start, place, "west")
    west.play(streams := room_on(west, ["Ann", "Bob"]), 30)
    west.end(streams)
    west.wait(60)
    east = on(start, place, "east", T0 + 70)
    east.play(streams := room_on(east, ["Ann", "Bob"], 10), 30)
    east.end(streams)
    east.wait(60)
    (call,) = east.find()
    assert (call["gateways"], call["end"] - call["start"]) == (["west", "east"], 100)
    assert "gap of 40 s" in call["verdict"]
    assert east.reader().call(call["call"])["timeline"]["call"][5:15] == [4.3, *[None] * 8, 4.3]
    assert east.sums("day", "calls", "participants", "scored_seconds") == {
        "2027-01-15": (1, 2, 120)
    }


@pytest.mark.parametrize(
    ("later", "tenant", "shared_rooms", "calls"),
    [(0, None, True, 1), (0, "acme", True, 2), (0, None, False, 2), (40, None, True, 2)],
)
def test_other_people_in_a_room_of_that_name(start, tmp_path, later, tenant, shared_rooms, calls):
    west = on(start, tmp_path / "history.db", "west")
    east = on(start, tmp_path / "history.db", "east", T0 + later, shared_rooms=shared_rooms)
    west.play(streams := room_on(west, ["Ann", "Bob"]), 30)
    west.end(streams)
    east.play(room_on(east, ["Cy", "Dee"], 10, tenant), 40)
    assert len(east.find()) == calls


def test_daemons_keep_their_ids_when_they_restart_in_the_other_order(start, tmp_path):
    keys = []
    for order in (("west", "east"), ("east", "west")):
        both = {name: on(start, tmp_path / "history.db", name).history_service for name in order}
        keys.append({name: each.id_key for name, each in both.items()})
        for each in both.values():
            each.close()
    assert keys[0] == keys[1] and keys[0]["west"] != keys[0]["east"]


def test_a_new_meeting_just_after_a_restart_is_another_call(start, tmp_path):
    first = on(start, tmp_path / "history.db", "west")
    first.play(streams := room_on(first, ["Ann", "Bob"]), 30, streams, blame="gateway")
    first.history_service.close()
    second = on(start, tmp_path / "history.db", "west", T0 + 40)
    second.play(room_on(second, ["Ann", "Cy", "Dee"], 10), 60)
    assert [call["poor_seconds"] for call in second.find()] == [30, 0]


def test_a_room_that_never_empties_rewrites_only_who_is_in_it(start):
    gateway, call, present, sizes = start(), Call(0, "key", T0, None, "lobby"), [], []
    for number in range(0, 1200, 10):
        for n in range(number, number + 10):
            present.append(stream(n, call=call, sender=Participant(n, str(n), f"guest {n}")))
        gateway.now += 5
        left, present = present[:-20], present[-20:]
        gateway.apply(Update(left, windows(present, gateway.now)))
        sizes += gateway.sql("SELECT length(content) FROM qoemon_parts WHERE number = 0")[0]
    assert max(sizes[80:]) < 1.3 * max(sizes[:40])
    gateway.apply(Update(present))
    gateway.wait(150)
    (found,) = gateway.find(participant="guest 3")
    assert len(found["participants"]) == 1200
    assert len(gateway.reader().windows(found["call"], stream(3).id)) == 2
    assert gateway.sums("day", "calls", "participants") == {"2027-01-15": (1, 1200)}
