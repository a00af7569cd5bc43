"""Streams known by their RTCP alone, every 5 s, at the mirror port."""

from functools import partial

from benchmarks import live, loads
from benchmarks.rows import Row
from benchmarks.senders import send_datagrams
from qoemon.history.batch import YOUNG_SECONDS
from qoemon.simulate import MEDIASOUP, T0

_STREAMS, _ROOMS = 100_000, 28
_ARRIVING_SECONDS = 20
_WARM_UP_SECONDS = _ARRIVING_SECONDS + live.WARM_UP_SECONDS + YOUNG_SECONDS
"""Until history has stopped following each new stream closely."""
_SECONDS = _WARM_UP_SECONDS + live.MEASURED_SECONDS + 1


def load_of(found, copies, daemons):
    capture = loads.copied_reports(found, copies, _ARRIVING_SECONDS).between(0, T0 + _SECONDS)
    columns = capture.time.copy(), capture.data, capture.rows["body"], capture.rows["size"]
    return partial(send_datagrams, [each.rtp for each in daemons], *columns)


def rows(scale):
    plain = {"encrypted": False, "report_seconds": 5}
    found = list(loads.meetings(_ROOMS, _SECONDS + 1, sfus=[MEDIASOUP], churn=False, **plain))
    copies = loads.scaled(_STREAMS / (10 * _ROOMS * loads.STREAMS_A_ROOM), scale)
    streams = copies * _ROOMS * loads.STREAMS_A_ROOM
    # 0.2.0 gets only the smaller load, since the larger would take it the other core and more.
    with live.daemon() as first, live.daemon() as second, live.daemon(old=True) as released:
        plays = load_of(found, 10 * copies, [first]), load_of(found, copies, [second, released])
        large, small, old = live.watch([first, second, released], *plays, warm_up=_WARM_UP_SECONDS)
    held = live.did_the_work(small, streams)
    yield Row(f"{streams:,} streams by RTCP", str(small), f"0.2.0: {old}", "all scored", held)
    held = large.share <= 0.5 and large.megabytes <= 400 and live.did_the_work(large, 10 * streams)
    yield Row("Ten times as many", str(large), "the row above", "50%, 400 MB", held)
    yield live.pause_row(large, old, "0.2.0, a tenth")
