"""`qoemon analyze` of each kind of file, and into each form, at a usual size and ten times that."""

import heapq
import sys
import tempfile
from operator import itemgetter
from pathlib import Path

from benchmarks import loads
from benchmarks.meter import all_scored, cost, released, scored_streams
from benchmarks.rows import Row
from qoemon.simulate import JANUS, Capture, client_statistics, janus_events
from tests.support.daemon import QOEMON

_ROOMS, _SECONDS = 20, 30
_PARSE = "import json, sys; all(map(json.loads, open(sys.argv[1])))"


def write_lines(path, objects):
    path.write_bytes(b"".join(loads.body(each) + b"\n" for each in objects))
    return path


def rows(scale):
    rooms = 10 * loads.scaled(_ROOMS / 10, scale)
    found = list(loads.meetings(rooms, _SECONDS, sfus=[JANUS]))
    sizes, streams = (found[: rooms // 10], found), sum(len(each.streams) for each in found)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        kinds = (
            ("Janus's events", janus_events, "timestamp"),
            ("browsers' statistics", client_statistics, "time"),
        )
        for kind, told, time in kinds:
            lines = (heapq.merge(*map(told, some), key=itemgetter(time)) for some in sizes)
            paths = [write_lines(folder / f"{n}.jsonl", each) for n, each in enumerate(lines)]
            small, ours = (cost(*QOEMON, "analyze", path) for path in paths)
            scored, peer = scored_streams(ours), cost(sys.executable, "-c", _PARSE, paths[1])
            yield Row(
                f"`analyze`, {paths[1].stat().st_size / 1e6:.0f} MB of {kind}",
                f"{ours}, {scored:,} scored; a tenth: {small.seconds:.2f} s",
                f"`json.loads` alone: {peer.seconds:.2f} s",
                "all scored",
                all_scored(scored, streams),
            )
        captures = (Capture.join(each.capture() for each in some) for some in sizes)
        paths = [each.write_pcap(folder / f"{n}.pcap") for n, each in enumerate(captures)]
        for form, options in (("JSON", ["--json"]), ("HTML", ["--html", folder / "report.html"])):
            small, ours = (cost(*QOEMON, "analyze", path, *options) for path in paths)
            old = cost(*released(), *QOEMON, "analyze", paths[0], *options)
            yield Row(
                f"`analyze` as {form}, {rooms} rooms for {_SECONDS} s",
                f"{ours}; a tenth: {small.seconds:.2f} s",
                f"0.2.0, a tenth: {old.seconds:.2f} s",
            )
