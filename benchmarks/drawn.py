"""`qoemon analyze` beside tshark, on captures whose shapes are drawn at random."""

import itertools
import os
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import loads
from benchmarks.meter import all_scored, cost, released, scored_streams, tshark_cost
from benchmarks.rows import ROOT, Row
from qoemon.simulate import SFUS, T0, Camera, Capture, Meeting, Microphone, Person, Room, Trouble
from qoemon.simulate.capture import CLIENTS, HEAD_BYTES
from qoemon.sources.file import Captures
from qoemon.sources.input_file import InputFile
from qoemon.wire.datagrams import Datagrams
from tests.support.daemon import QOEMON

_PACKETS, _DRAWS = 2_000_000, 8
_LEAST_LEAD = 6
_RECORDINGS = ("mute", "bursts-down", "stalls-down", "blackout-up")


def drawn_rooms(rng, packets):
    """Rooms of one size and habit. Gives a description, the capture and its count of streams."""
    size, seconds = rng.choice([2, 3, 6, 12]), rng.choice([12, 20, 40])
    sfu, layers, silent_share = rng.choice(SFUS), rng.choice([1, 3]), rng.choice([0, 0.5, 0.85])
    together, cameras, loss = rng.random() < 0.5, rng.random() < 0.8, rng.choice([0, 0, 0.02])
    camera = Camera(rng.uniform(200_000, 1_500_000), rng.choice([15, 30]), layers=layers)
    silent = Microphone(muted=[(0, seconds)], dtx=rng.random() < 0.5)
    # A person with no camera who never speaks may be sent to nobody.
    silent_share *= cameras

    def room(number):
        people = [
            Person(
                f"{number}.{place}",
                camera if cameras else None,
                silent if place and rng.random() < silent_share else Microphone(),
                downlink=[Trouble(loss_ratio=loss)] if loss else [],
                joins=0 if together else rng.uniform(0, 2),
            )
            for place in range(size)
        ]
        return Room(people, seconds, str(number), sfu=sfu)

    captures, streams = [], 0
    for meeting in map(Meeting, map(room, itertools.count())):
        captures.append(meeting.capture())
        streams += len(meeting.streams)
        if sum(map(len, captures)) >= packets:
            break
    traits = {
        "audio alone": not cameras,
        "simulcast": cameras and layers > 1,
        f"{silent_share:.0%} silent": silent_share,
        "starting together": together,
        f"{loss:.0%} loss": loss,
    }
    name = ", ".join([f"{sfu.name}'s rooms of {size}", *(k for k, v in traits.items() if v)])
    return name, Capture.join(captures), streams


def equal_streams(rng, packets):
    """As a load generator sends them: the same plain packets, with one SSRC, on many ports."""
    seconds, count = 30, max(packets // 10_000, 2)
    room = Room([Person("a", Camera(2_500_000), watches=False)], seconds, encrypted=False)
    one = Meeting(room).capture()
    one = one.select(one.rows["head_bytes"] > 0)  # its RTP alone
    copies = [
        replace(one, flows=one.flows % [2**32, 20_000, 2**32, 20_000] + [0, 2 * n, 0, 2 * n])
        for n in range(count)
    ]
    return f"{count} equal streams with one SSRC", Capture.join(copies), count


def real_calls(rng, packets):
    """The lab's recordings, each many times over between other clients and at other times."""
    captures = [_recorded(ROOT / f"tests/lab/recordings/{n}/gateway.pcap.gz") for n in _RECORDINGS]
    copies = []
    for number in range(max(packets * len(captures) // sum(map(len, captures)), 1)):
        copy = captures[number % len(captures)].moved(256 * number)
        data = copy.data.copy()
        heads = data.reshape(-1, HEAD_BYTES)
        is_rtcp = heads[:, 1] >> 5 == 6
        ssrcs = heads.view(">u4")[np.arange(len(heads)), 2 - is_rtcp]
        renamed = (heads[:, 0] >> 6 == 2) & (ssrcs > 1)
        heads.view(">u4")[renamed, 2 - is_rtcp[renamed]] ^= np.uint32(number)
        copies.append(replace(copy, rows=copy.rows.copy(), data=data))
        copies[-1].rows["time"] += 0.1 * number + rng.uniform(0, 0.05)
    return f"{len(copies)} copies of real calls", Capture.join(copies), 2 * len(copies)


def _recorded(path):
    with path.open("rb") as file:
        batches = [each.datagrams for each in Captures([InputFile(file, path.name)])]
    rows = Datagrams.join(batches, "offset")
    ends = np.stack(
        [rows.source_low, rows.source_port, rows.destination_low, rows.destination_port]
    )
    # The lab's gateway is host 1 of its network.
    ends[::2] = np.where(ends[::2] & 0xFF == 1, ends[::2], CLIENTS + (ends[::2] & 0xFF))
    flows, numbers = np.unique(ends.T & 0xFFFFFFFF, axis=0, return_inverse=True)
    heads = rows.data.take(rows.offset[:, None] + np.arange(HEAD_BYTES), mode="clip")
    capture = Capture.of(rows.flow(0), rows.time - rows.time[0] + T0, rows.size, heads)
    capture.rows["flow"], capture.flows = numbers, flows
    return capture


def rows(scale):
    rng = np.random.default_rng(int(os.environ.get("SEED", 0)))
    packets, leads = loads.scaled(_PACKETS, scale), []
    with tempfile.TemporaryDirectory() as folder:
        for make in (*[drawn_rooms] * _DRAWS, equal_streams, real_calls):
            name, capture, streams = make(rng, packets)
            path = capture.write_pcap(Path(folder, "calls.pcap"))
            ours, tshark = cost(*QOEMON, "analyze", path, runs=2), tshark_cost(path)
            old, scored = cost(*released(), *QOEMON, "analyze", path), scored_streams(ours)
            leads.append(tshark.seconds / ours.seconds)
            yield Row(
                f"`analyze`, {len(capture) / 1e6:.1f} million packets: {name}",
                f"{ours}, {scored:,} scored",
                f"0.2.0: {old.seconds:.2f} s; tshark: {leads[-1]:.1f} times the CPU",
                "all scored",
                all_scored(scored, streams),
            )
    for name, lead in ("worst", min(leads)), ("median", statistics.median(leads)):
        beside, target = f"tshark: {lead:.1f} times the CPU", f"{_LEAST_LEAD} times"
        yield Row(f"The {name} of those shapes", "", beside, target, lead >= _LEAST_LEAD)
