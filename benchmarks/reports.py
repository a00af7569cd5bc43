"""Streams known by their RTCP alone, every 5 s, at the mirror port."""

from functools import partial

from benchmarks import live, loads
from benchmarks.rows import Row
from benchmarks.senders import send_datagrams
from qoemon.simulate import MEDIASOUP

_STREAMS, _ROOMS = 100_000, 28
_PLAIN = {"encrypted": False, "report_seconds": 5}


def rows(scale):
    found = list(loads.meetings(_ROOMS, live.SECONDS + 1, sfus=[MEDIASOUP], churn=False, **_PLAIN))
    copies = loads.scaled(_STREAMS / (_ROOMS * loads.STREAMS_A_ROOM), scale)
    capture = loads.copied_reports(found, copies)
    capture = capture.between(0, capture.time[0] + live.SECONDS)
    streams = copies * _ROOMS * loads.STREAMS_A_ROOM
    columns = capture.time.copy(), capture.data, capture.rows["body"], capture.rows["size"]
    with live.daemon() as new, live.daemon(old=True) as released:
        load = partial(send_datagrams, [new.rtp, released.rtp], *columns)
        ours, old = live.watch([new, released], load)
    held = ours.share <= 0.5 and ours.megabytes <= 400 and live.did_the_work(ours, streams)
    yield Row(f"{streams:,} streams by RTCP", str(ours), f"0.1.0: {old}", "50%, 400 MB", held)
    yield live.pause_row(ours, old)
