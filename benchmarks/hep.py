"""Streams known by HEP, as rtpengine sends it."""

from functools import partial

import numpy as np

from benchmarks import live, loads
from benchmarks.rows import Row
from benchmarks.senders import send_datagrams
from qoemon.simulate import MEDIASOUP, Meeting, Person, Room
from qoemon.wire.datagrams import host_text
from tests.support import packets
from tests.support.daemon import free_port
from tests.support.hep_json import as_json

_CALLS = 500
_PLAIN = {"encrypted": False, "report_seconds": 5}


def rows(scale):
    calls = loads.scaled(_CALLS, scale)
    columns, addresses = hep_columns(calls), [("127.0.0.1", free_port()) for _ in range(2)]
    first, second = (f"{host}:{port}" for host, port in addresses)
    with live.daemon(hep=first) as new, live.daemon(old=True, hep=second) as released:
        ours, old = live.watch([new, released], partial(send_datagrams, addresses, *columns))
    held = live.did_the_work(ours, 4 * calls)
    yield Row(f"{4 * calls:,} streams by HEP", str(ours), f"0.2.0: {old}", "all scored", held)


def hep_columns(calls):
    """Calls of two, as rtpengine reports them."""
    times, messages = [], []
    for number in range(calls):
        room = Room([Person("a"), Person("b")], live.SECONDS, str(number), sfu=MEDIASOUP, **_PLAIN)
        datagrams = Meeting(room).capture(media=False).datagrams()
        for row, (payload, time) in enumerate(datagrams.timed_payloads()):
            flow = datagrams.flow(row)
            ends = ((host_text(host), port) for host, port in (flow[:2], flow[2:]))
            report = as_json(payload, "rtpengine")
            if report["report_blocks"] or "sender_information" in report:
                times.append(time)
                messages.append(packets.hep(*ends, report, time, call_id=f"call {number}"))
    size, order = np.array([len(each) for each in messages]), np.argsort(times)
    data = np.frombuffer(b"".join(messages), np.uint8)
    return np.array(times)[order], data, (np.cumsum(size) - size)[order], size[order]
