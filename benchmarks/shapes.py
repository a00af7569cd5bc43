"""`qoemon analyze` of calls of odd shapes, each at a usual size and at ten times that."""

import tempfile
from pathlib import Path

from benchmarks import loads
from benchmarks.meter import all_scored, cost, released, scored_streams
from benchmarks.rows import Row
from qoemon.simulate import MEDIASOUP, T0, Camera, Capture, Meeting, Person, Room
from tests.support.daemon import QOEMON

_THIN = Camera(100_000, 15, 180)
_MOST_GROWTH, _SIMULATED_VIEWERS = 1.25, 250


def webinar(viewers):
    """Beyond those simulated, the viewers are copies at other addresses."""
    crowd = [Person(f"viewer {n}", None, None) for n in range(min(viewers, _SIMULATED_VIEWERS))]
    capture = Meeting(Room([Person("host", _THIN, watches=False), *crowd], 6)).capture()
    host = capture.flows[capture.rows["flow"][capture.rows["head_bytes"].argmax()], 0]
    watching = capture.select((capture.flows[:, ::2] != host).all(1)[capture.rows["flow"]])
    copies = [watching.moved(n) for n in range(1, viewers // len(crowd))]
    return Capture.join([capture, *copies]), 1 + len(crowd) * (1 + len(copies))


def churn(calls):
    rooms = (
        Room([Person("a", _THIN), Person("b", _THIN)], 6, str(n), T0 + 30 * n / calls, MEDIASOUP)
        for n in range(calls)
    )
    return Capture.join(Meeting(room).capture() for room in rooms), 4 * calls


def long_call(minutes):
    people = [Person("a", _THIN, watches=False), Person("b", None, None)]
    return Meeting(Room(people, 60 * minutes)).capture(), 2


def crowded_transport(ssrcs):
    people = [Person(f"speaker {n}", _THIN, watches=False) for n in range(ssrcs // 2)]
    return Meeting(Room([*people, Person("recorder", None, None)], 6)).capture(), ssrcs


_SHAPES = {
    "a webinar of {:,} viewers": (webinar, 5000),
    "{:,} calls of 6 s": (churn, 300),
    "a call of {} minutes": (long_call, 120),
    "{:,} SSRCs on one transport": (crowded_transport, 1000),
}


def rows(scale):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "calls.pcap")
        start_up = cost(*QOEMON, "analyze", long_call(0.1)[0].write_pcap(path), runs=3).seconds
        for name, (make, full_size) in _SHAPES.items():
            size = 20 * loads.scaled(full_size / 20, scale)
            line = *QOEMON, "analyze", make(size // 10)[0].write_pcap(path)
            small, old = cost(*line, runs=3), cost(*released(), *line)
            capture, streams = make(size)
            ours = cost(*QOEMON, "analyze", capture.write_pcap(path), runs=3)
            scored = scored_streams(ours)
            # A tenth of a second is the noise in the smaller figure.
            growth = (ours.seconds - start_up) / max(small.seconds - start_up, 0.1)
            yield Row(
                f"`analyze`, {name.format(size)}",
                f"{ours}, {scored:,} scored; a tenth: {small.seconds:.2f} s",
                f"0.2.0, a tenth: {old.seconds:.2f} s",
                "linear",
                growth <= 10 * _MOST_GROWTH and all_scored(scored, streams),
            )
