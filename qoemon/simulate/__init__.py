"""One model of browsers, their links and an SFU, for tests, training, benchmarks and the demo.

    bad = Trouble(15, 30, loss_ratio=0.3, stall_seconds=(0.4, 1))
    meeting = Meeting(Room([Person("Ann"), Person("Ben", uplink=[bad]), Person("Cy")], sfu=LIVEKIT))
    meeting.capture().write_pcap(path)
    meeting.stream("Ben", "Ann").frozen_seconds(15, 20)

It is no browser: a sender's bit rate follows its link by a fixed rule, and repairs add nothing to
a queue. Use it to test qoemon's logic, and real calls to measure accuracy.
"""

from qoemon.simulate.browsers import client_statistics
from qoemon.simulate.capture import Capture
from qoemon.simulate.crowds import busy_rooms, capture_of
from qoemon.simulate.habits import FIREFOX, JANUS, JITSI, LIVEKIT, MEDIASOUP, SFUS, Browser, Habits
from qoemon.simulate.janus import janus_events
from qoemon.simulate.meeting import Meeting
from qoemon.simulate.scenario import T0, Camera, Microphone, Person, Room, Trouble

__all__ = [
    "FIREFOX",
    "JANUS",
    "JITSI",
    "LIVEKIT",
    "MEDIASOUP",
    "SFUS",
    "T0",
    "Browser",
    "Camera",
    "Capture",
    "Habits",
    "Meeting",
    "Microphone",
    "Person",
    "Room",
    "Trouble",
    "busy_rooms",
    "capture_of",
    "client_statistics",
    "janus_events",
]
