"""Blame through the whole engine: in real rooms, and in a simulated one with two faults."""

import pytest

from lab.estimates import estimates, of_stream
from lab.truth import Recording
from lab.verdicts import right_side_is_blamed, unhurt_blames_nobody
from qoemon.simulate import T0, Camera, Meeting, Person, Room, Trouble
from tests.support import needs
from tests.support.daemon import analyze


@pytest.mark.parametrize("way", ["capture", "events", "joined"])
@pytest.mark.parametrize("name", ["room-ben-uplink", "room-cy-downlink"])
def test_a_real_room(name, way):
    paths = estimates(Recording(needs.shared(f"rooms/{name}")), way)
    right = [each for path in paths for each in right_side_is_blamed(path)]
    assert len(right) >= 6
    assert sum(right) >= 0.9 * len(right)
    assert [unhurt_blames_nobody(path) for path in paths].count(True) == 4


def test_a_bad_sender_and_then_a_bad_viewer(tmp_path):
    camera = Camera(bitrate=300_000, height=180)
    people = [
        Person("Ann", camera),
        Person("Ben", camera, uplink=[Trouble(10, 20, loss_ratio=0.3)]),
        Person("Cy", camera, downlink=[Trouble(25, 35, bitrate=150_000)]),
    ]
    meeting = Meeting(Room(people, seconds=40))
    meeting.capture().write_pcap(tmp_path / "room.pcap", 128)
    windows = analyze(tmp_path / "room.pcap")

    def blamed(sender, receiver):
        own = of_stream(windows, meeting.stream(sender, receiver).ssrcs)
        return [window["blame"] for window in own if window["time"] - T0 in (10, 20, 35)]

    assert blamed("Ben", "Ann")[:2] == [None, "sender"]
    assert blamed("Ben", "Cy") == [None, "sender", "receiver"]
    assert blamed("Ann", "Cy") == [None, None, "receiver"]
    assert blamed("Cy", "Ann") == [None, None, None]
