"""Clean rooms go to live daemons, while those, their decoders and their stores are ill-treated."""

import contextlib
import os
import signal
import socket
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.posters import post_as_browser, post_as_janus, sleep_until
from benchmarks.rows import Row
from benchmarks.senders import send_datagrams, send_rows
from qoemon.demo.media import camera
from qoemon.history.database import Database
from qoemon.history.query import Query
from qoemon.history.reading import Reader
from qoemon.simulate import (
    T0,
    Meeting,
    Person,
    Room,
    client_statistics,
    janus_events,
)
from tests.history.postgres import Postgres
from tests.picture.processes import decoders
from tests.support import netns
from tests.support.daemon import free_port, running

_SECONDS, _LEAD_SECONDS, _SNAP = 95, 0.5, 160
_MARGIN, _PICTURE_MARGIN, _FLOODED_SECONDS = 0.2, 0.5, 10
_NAMES = ("Ann", "Ben", "Cy")
_LISTENERS = {"mirror": "rtp", "Janus": "janus_events", "browsers": "client_stats"}


class Victim:
    """A daemon, through all its lives. Its faults are timed from the start of the calls."""

    def __init__(self, store, ways, sign=None):
        """`sign` is a counter that its fault should raise."""
        self.store, self.sign, self.daemon = store, sign, None
        self.began = self.counted = self.signs = 0
        self.ports = {way: free_port() for way in ways if way in _LISTENERS}
        self._settings = {"rtp": "", "history": store, "gateway_addresses": "10.0.0.1"}
        self._settings |= {_LISTENERS[way]: f"127.0.0.1:{port}" for way, port in self.ports.items()}
        self._settings |= {"capture": "r1"} if "capture" in ways else {}
        self._life = contextlib.ExitStack()

    def start(self):
        self.daemon = self._life.enter_context(running(**self._settings, quiet=True))

    def end(self, how=signal.SIGTERM):
        """What it had scored a second before must be in its store."""
        with self._life:
            self.counted += round(self.daemon.total("qoemon_mos_count"))
            self.signs += self.daemon.total(self.sign)
            time.sleep(1)
            self.daemon.process.send_signal(how)
            self.daemon.process.wait()

    def at(self, seconds):
        sleep_until(self.began + seconds)

    def stop(self, since, until, find=None):
        self.at(since)
        pids = find() if find else [self.daemon.process.pid]
        try:
            _signal(pids, signal.SIGSTOP)
            if "mirror" in self.ports and not find and until - since > _FLOODED_SECONDS:
                _flood(self.ports["mirror"])
            self.at(until)
        finally:
            _signal(pids, signal.SIGCONT)

    def starve(self, since, until, pauses=(0.4, 1.5, 0.8, 2.5, 1.2), run_seconds=0.02):
        for pause in np.resize(pauses, 1000):
            self.stop(since, min(since := since + pause, until))
            if (since := since + run_seconds) > until:
                return

    def decoders(self):
        return decoders(self.daemon.process.pid)

    def windows(self):
        reader = Reader(Database(self.store, may_write=False), time.time(), True)
        calls = [reader.call(found["call"]) for found in reader.find(Query())]
        streams = [(call["call"], each["stream"]) for call in calls for each in call["streams"]]
        return [window for ids in streams for window in reader.windows(*ids)]


def _flood(port):
    """A light load would take minutes to fill the socket."""
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        for _ in range(1000):
            sock.sendto(bytes(60_000), ("127.0.0.1", port))


def _children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(each) for path in lists for each in path.read_text().split()]


def _signal(pids, number):
    assert pids
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def of_the_daemon(victim):
    victim.at(11)
    victim.end(signal.SIGKILL)
    victim.start()
    victim.stop(22, 25)
    victim.starve(27, 33)
    victim.stop(35, 51)


def of_decoders(victim):
    victim.at(12)
    _signal(victim.decoders(), signal.SIGKILL)
    victim.stop(24, 28, victim.decoders)
    victim.stop(34, 47, victim.decoders)


def of_sqlite(victim):
    victim.at(12)
    with contextlib.closing(sqlite3.connect(victim.store)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        victim.at(42)


def of_postgresql(server, victim):
    def processes():
        return [server.pid, *_children(server.pid)]

    victim.stop(10, 35, processes)
    victim.at(40)
    _signal(processes(), signal.SIGKILL)
    victim.at(50)
    server.start()


def undergo(trials, net, seconds=_SECONDS):
    """Each trial is a victim, and a function that ill-treats it."""
    victims = list(trials)
    with net.host("sender").entered():
        link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        link.bind((netns.INTERFACE, 0))
    with link, ThreadPoolExecutor(64) as pool:
        try:
            list(pool.map(Victim.start, victims))
            work = [*_loads(victims, link, seconds), *(partial(trials[v], v) for v in victims)]
            for each in wait([pool.submit(each) for each in work]).done:
                each.result()
        finally:
            list(pool.map(Victim.end, [victim for victim in victims if victim.daemon]))


def _loads(victims, link, seconds):
    """The SFU's room is seen by capture, by Janus and by browsers. A plain one is mirrored."""
    meeting = Meeting(Room(list(map(Person, _NAMES)), seconds))
    plain = Meeting(
        Room([Person("Di", camera(), watches=False)], seconds, "plain", encrypted=False)
    )
    events, samples = janus_events(meeting), client_statistics(meeting)
    frames, size = (capture := meeting.capture()).frames(_SNAP)
    copies = plain.capture().datagrams()
    began = time.time() + _LEAD_SECONDS
    for victim in victims:
        victim.began = began
    for event in events:
        event["timestamp"] += round(1e6 * (began - T0))
    for sample in samples:
        sample["time"] += began - T0

    def ports(way):
        return [victim.ports[way] for victim in victims if way in victim.ports]

    def in_time(send, *arguments):
        sleep_until(began)
        send(*arguments)

    columns = capture.time.copy(), frames, np.arange(len(size)) * _SNAP, size.clip(0, _SNAP), size
    yield partial(in_time, send_rows, [link], *columns)
    mirrors = [("127.0.0.1", port) for port in ports("mirror")]
    yield partial(
        in_time, send_datagrams, mirrors, copies.time, copies.data, copies.offset, copies.size
    )
    for port in ports("Janus"):
        yield partial(post_as_janus, port, events, began + seconds)
    for port in ports("browsers"):
        for turn, name in enumerate(_NAMES):
            own = [sample for sample in samples if sample["participant"] == name]
            yield partial(post_as_browser, port, own, began + 1.6 * turn, began + seconds)


def _is_harmed(window):
    video, audio = (window[kind] or {} for kind in ("video", "audio"))
    harm = video.get("packets_lost"), audio.get("packets_lost"), video.get("frozen_seconds")
    return any((window["blame"], window["outage_seconds"], *harm))


def _verdict(victims, spared):
    """Each must also have noticed its fault, and be scoring again at the end.

    The player shares the machine, so what the spared daemon saw too is the calls' own.
    """
    own = spared.windows()
    harmed = {each["time"] for each in own if _is_harmed(each)}
    most_loss = max(each["picture_loss"] or 0 for each in own) + _PICTURE_MARGIN

    def is_wronged(window):
        least = min(w["mos"] or 5 for w in own if abs(w["time"] - window["time"]) <= 5)
        low = (window["mos"] or 5) < least - _MARGIN or (window["picture_loss"] or 0) > most_loss
        return low or (_is_harmed(window) and window["time"] not in harmed)

    scored = wronged = lost = silent = untried = 0
    for victim in victims:
        windows = victim.windows()
        times = [time for _, time in {(w["stream"], w["time"]) for w in windows if w["mos"]}]
        scored, lost = scored + len(times), lost + max(victim.counted - len(times), 0)
        wronged += sum(map(is_wronged, windows))
        silent += max(times, default=0) <= victim.began + _SECONDS - 10
        untried += bool(victim.sign and not victim.signs)
    text = f"{scored:,} windows scored, {wronged} hurt or blamed, {lost} lost"
    text += f", {silent} not scoring at the end" * bool(silent)
    text += f", {untried} never troubled" * bool(untried)
    return text, not (wronged or lost or silent or untried)


def rows(scale):
    with contextlib.ExitStack() as stack:
        net, folder = map(stack.enter_context, (netns.network(), tempfile.TemporaryDirectory()))
        stack.enter_context(net.router.entered())
        server = Postgres(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(server.stop)
        stores, joined = (f"{folder}/{n}.db" for n in count()), ("capture", "Janus", "browsers")
        drops, errors = "qoemon_drops_total", "qoemon_history_errors_total"
        daemons = {
            Victim(next(stores), ways, sign): of_the_daemon
            for ways, sign in [
                *((["capture"], drops), (["mirror"], drops), (joined, drops)),
                *((["Janus"], None), (["browsers"], None)),
            ]
        }
        parts = {
            Victim(next(stores), ["mirror"], "qoemon_restarts_total"): of_decoders,
            Victim(next(stores), ["capture"], errors): of_sqlite,
            Victim(server.new_database(), ["capture"], errors): partial(of_postgresql, server),
        }
        spared = Victim(next(stores), [*joined, "mirror"])
        undergo(daemons | parts | {spared: lambda _: None}, net)
        peer, target = f"one left alone: {spared.counted} scored", "none hurt, none lost"
        for work, victims in (
            ("Five daemons stopped, starved and killed", daemons),
            ("Decoders, SQLite and PostgreSQL stopped or killed", parts),
        ):
            text, held = _verdict(victims, spared)
            yield Row(work, text, peer, target, held)
