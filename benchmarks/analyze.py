"""`qoemon analyze` of an SFU's capture, beside tshark."""

import tempfile
from pathlib import Path

from benchmarks import loads
from benchmarks.meter import cost, released, scored_streams, tshark_cost
from benchmarks.rows import Row
from qoemon.simulate import Meeting, Person, Room
from tests.support.daemon import QOEMON

_ROOMS, _SECONDS = 100, 22
_TARGETS = {2_000_000: 6, 10_000_000: 20}
_LEAST_SCORED_SECONDS = 3


def rows(scale):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "calls.pcap")
        Meeting(Room([Person("Ann"), Person("Ben")], 50)).capture().write_pcap(path)
        ours, old = (cost(*each, *QOEMON, "analyze", path, runs=3) for each in ((), released()))
        assert scored_streams(ours) == 4, ours.output
        held = ours.seconds <= 1.5 * old.seconds
        yield Row("`analyze`, a call of 50 s", str(ours), f"0.2.0: {old}", "1.5 times that", held)

        rooms = loads.scaled(_ROOMS, scale)
        whole, starts = loads.captured(loads.meetings(rooms, _SECONDS))
        for packets, target in _TARGETS.items():
            capture = whole.select(slice(loads.scaled(packets, scale)))
            streams = (starts < capture.time[-1] - _LEAST_SCORED_SECONDS).sum()
            begun = (starts < capture.time[-1]).sum()
            ours = cost(*QOEMON, "analyze", capture.write_pcap(path), runs=2)
            tshark = tshark_cost(path)
            assert tshark.output.count("RTPType") > 2 * streams
            lead, scored = tshark.seconds / ours.seconds, scored_streams(ours)
            yield Row(
                f"`analyze`, {rooms} rooms of six, {len(capture):,} packets",
                f"{ours}, {scored:,} scored",
                f"tshark: {tshark}, {lead:.1f} times the CPU",
                f"{target} times",
                lead >= target and 0.99 * streams <= scored <= 1.01 * begun,
            )
