"""Two daemons get the same calls, and one of them a third of the CPU time that they need."""

import contextlib
import os
import resource
import signal
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import sqlalchemy as sql

from benchmarks import browsers, live, loads
from benchmarks.meter import main_thread_seconds
from benchmarks.rows import Row
from benchmarks.senders import send_datagrams, send_rows
from qoemon.history import blobs
from qoemon.history.database import Database
from qoemon.history.packed import Legend, Packed
from qoemon.history.schema import blocks, journal, legends
from qoemon.simulate import MEDIASOUP, T0
from tests.support import netns
from tests.support.daemon import free_port

_IDLE_SECONDS, _MEASURED_FROM, _STARVED_FROM, _STARVED_UNTIL, _SECONDS = 3, 20, 30, 80, 160
_LOAD, _PERIOD_SECONDS = 3, 0.1
_SNAP, _EQUAL_MOS = 160, 0.02


def _share(daemon, seconds):
    before = main_thread_seconds(daemon.process.pid)
    time.sleep(seconds)
    return (main_thread_seconds(daemon.process.pid) - before) / seconds


def _starve(daemon, share, seconds):
    """As a container's quota does: it is stopped once it has had its share of each period."""
    pid, began = daemon.process.pid, time.monotonic()
    allowed = main_thread_seconds(pid)
    try:
        while time.monotonic() < began + seconds:
            due = time.monotonic() + _PERIOD_SECONDS
            allowed = min(allowed, main_thread_seconds(pid)) + share * _PERIOD_SECONDS
            while (now := time.monotonic()) < due:
                left = allowed - main_thread_seconds(pid)
                os.kill(pid, signal.SIGCONT if left > 0 else signal.SIGSTOP)
                time.sleep(min(max(left, 0.001), due - now) if left > 0 else due - now)
    finally:
        os.kill(pid, signal.SIGCONT)


def _windows(store):
    """The score and the blame of each, read in bulk, since a store may have 10,000 calls."""
    with Database(store, may_write=False).reading() as connection:
        entries = connection.scalars(sql.select(journal.c.windows)).all()
        settled = sql.select(blocks.c.windows, blocks.c.call, legends.c.legend)
        rows = connection.execute(settled.where(blocks.c.legend == legends.c.id)).all()
    legend_of = cache(lambda legend: blobs.load(legend, Legend))
    pieces = [blobs.load_block(data, call, legend_of(legend)) for data, call, legend in rows]
    windows = Packed.join([*pieces, *map(blobs.load_entry, entries)]).windows()
    ssrc = np.where(np.isnan(windows["video.ssrc"]), windows["audio.ssrc"], windows["video.ssrc"])
    keys = zip(ssrc.tolist(), windows["direction"], windows["end"].tolist(), strict=True)
    found = zip(keys, windows["mos"].tolist(), windows["blame"], strict=True)
    return {key: (mos, blame) for key, mos, blame in found if mos > 0}


def _is_equal(ours, theirs):
    return theirs and abs(ours[0] - theirs[0]) <= _EQUAL_MOS and ours[1] == theirs[1]


def _trial(work, settings, loads_of):
    """`settings` has each daemon's, and `loads_of` gives the functions that play to them."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stores = [f"{folder}/{name}.db" for name in ("starved", "spared")]
        starved, _ = daemons = [
            stack.enter_context(live.daemon(**own | {"history": store}))
            for own, store in zip(settings, stores, strict=True)
        ]
        idle = _share(starved, _IDLE_SECONDS)
        with ThreadPoolExecutor() as pool:
            playing = [pool.submit(each) for each in loads_of(daemons)]
            began = time.time()
            time.sleep(_MEASURED_FROM)
            share = idle + (_share(starved, _STARVED_FROM - _MEASURED_FROM) - idle) / _LOAD
            _starve(starved, share, _STARVED_UNTIL - _STARVED_FROM)
            shed = starved.total("qoemon_shed_streams")
            time.sleep(began + _SECONDS - 3 - time.time())
            last, whole = (each.total("qoemon_streams", state="scored") for each in daemons)
            for each in playing:
                each.result()
        for each in daemons:
            each.stop()
        unloaded = _windows(stores[1])
        scored = [
            (key[2] - began, _is_equal(window, unloaded.get(key)))
            for key, window in _windows(stores[0]).items()
            if _STARVED_FROM < key[2] - began < _SECONDS - 10
        ]
    meanwhile = sum(_STARVED_UNTIL - 15 < end <= _STARVED_UNTIL - 10 for end, _ in scored)
    differ = sum(not is_equal for _, is_equal in scored)
    return Row(
        f"Three times the load that fits, {work}",
        f"{meanwhile:,} streams scored and {shed:,.0f} shed; {differ:,} of {len(scored):,} windows"
        f" differ; {last:,.0f} scored {_SECONDS - _STARVED_UNTIL} s after",
        f"not starved: {whole:,.0f} scored",
        "none differ, all return",
        meanwhile and shed and not differ and last >= 0.99 * whole,
    )


def _meetings(rooms, **settings):
    """mediasoup gives each stream SSRCs of its own, by which two stores can be compared."""
    return list(loads.meetings(rooms, _SECONDS + 10, sfus=[MEDIASOUP], churn=False, **settings))


def by_reports(scale):
    found = _meetings(14, encrypted=False, report_seconds=5)
    capture = loads.copied_reports(found, loads.scaled(40, scale), 10).between(0, T0 + _SECONDS)
    columns = capture.time.copy(), capture.data, capture.rows["body"], capture.rows["size"]
    return _trial(
        "by RTCP",
        [{}, {}],
        lambda daemons: [partial(send_datagrams, [each.rtp for each in daemons], *columns)],
    )


def by_browsers(scale):
    posts = browsers.posts_of(_meetings(14), loads.scaled(24, scale))
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    ports = free_port(), free_port()
    return _trial(
        "by browsers",
        [{"client_stats": f"127.0.0.1:{n}", "client_stats_secret": browsers.SECRET} for n in ports],
        lambda _: [partial(browsers.post_as_browsers, port, posts, _SECONDS) for port in ports],
    )


def by_capture(scale):
    capture, _ = loads.captured(_meetings(loads.scaled(24, scale)))
    frames, size = (capture := capture.between(0, T0 + _SECONDS)).frames(_SNAP)
    columns = capture.time.copy(), frames, np.arange(len(size)) * _SNAP, size.clip(0, _SNAP), size
    del capture
    with netns.network() as net:
        with net.host("sender").entered():
            sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            sock.bind((netns.INTERFACE, 0))
        with sock, net.router.entered():
            settings = {"capture": "r1", "gateway_addresses": "10.0.0.1"}
            return _trial(
                "by capture", [settings] * 2, lambda _: [partial(send_rows, [sock], *columns)]
            )


def rows(scale):
    for trial in (by_reports, by_browsers, by_capture):
        yield trial(scale)
