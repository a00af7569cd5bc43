"""Puts a simulated week into the demo's history. Firefox on release 4.2 is its bad segment."""

from collections import defaultdict
from itertools import groupby, permutations
from typing import Any

import numpy as np
import sqlalchemy as sql

from qoemon.demo.fleet import Attendance, Trouble, attendance, trouble
from qoemon.export.ids import call_id, digest
from qoemon.history.batch import Batch, CallChange, Facts, Member
from qoemon.history.database import Database
from qoemon.history.filters import DAY_SECONDS
from qoemon.history.options import Options
from qoemon.history.packed import Packer
from qoemon.history.schema import calls
from qoemon.history.writing import Writer
from qoemon.people import Identity, Stream
from qoemon.scoring.causes import FREEZES, NO_IMPAIRMENT
from qoemon.windows import WINDOW_SECONDS, Windows

_DAYS, _CALLS, _PEOPLE = 7, 700, 600
_LEFT_FREE_SECONDS = 7200
"""So that the last hour shows only the demo's own meeting."""
_FIRST_NAMES = ("Ada", "Bo", "Dev", "Eva", "Finn", "Gus", "Hana", "Ivo", "Jo", "Kai", "Lea", "Max")


def add_week(database: Database, now: float) -> None:
    """Only from where an earlier demo left off."""
    rng = np.random.default_rng(1)
    rows = attendance(rng, (now // DAY_SECONDS - _DAYS + 1) * DAY_SECONDS, _DAYS, _CALLS, _PEOPLE)
    harm = trouble(
        rng, rows, (rows.keys["browser"] == "Firefox") & (rows.keys["release"] == "4.2"), 10
    )
    with database.reading() as connection:
        latest = sql.select(sql.func.max(calls.c.start_time)).where(calls.c.id.endswith("5151"))
        after = connection.scalar(latest) or 0
    batch, windows = Batch(), defaultdict[str, list[Any]](list)
    for number, places in groupby(range(len(rows.call)), rows.call.__getitem__):
        own = list(places)[:3]
        if after < rows.start[own[0]] < now - _LEFT_FREE_SECONDS and len(own) > 1:
            call = call_id(rows.start[own[0]], f"{number:06x}5151")
            batch.calls[call] = change = _call(call, rows, harm, own, rng)
            _add_windows(windows, call, change.members, rows, harm, own)
    writer = Writer(database, "simulated", Options("", keeps_names=True))
    writer.write([batch])
    if windows:
        streams, ids = (windows.pop(name) for name in ("stream", "call"))
        scored = _scored(streams, windows, rng)
        stream_ids = np.array([each.id for each in scored.streams], object)
        writer.write_settled(Packer().pack(scored, np.array(ids, object), stream_ids))
    writer.conclude_own()


def _call(
    call: str, rows: Attendance, harm: Trouble, own: list[int], rng: np.random.Generator
) -> CallChange:
    names = {n: f"{_FIRST_NAMES[rows.person[n] % len(_FIRST_NAMES)]} {rows.person[n]}" for n in own}
    who = {n: (digest(call, str(n)), names[n]) for n in own if not harm.failed[n]}
    keys, room = (
        {key: values[own[0]] for key, values in rows.keys.items()},
        f"simulated {call[8:14]}",
    )
    change = CallChange(
        float(rows.start[own[0]] + rows.seconds[own[0]]), (room, None, None), closed=True
    )
    change.gateway, change.tenant = keys["gateway"], keys["tenant"]
    for sender, receiver in permutations(who, 2):
        ends, codecs = (who[sender], who[receiver]), (rows.keys["codec"][receiver], "opus")
        stream = digest(call, str(sender), str(receiver), size=5)
        change.members.append(
            Member(stream, *ends, Identity(), "downlink", "client", False, codecs, (None, None))
        )
    for n in own:
        facts: Facts = {
            key: rows.keys[key][n] for key in ("browser", "os", "transport", "network", "country")
        }
        facts |= {f"tag.{key}": rows.keys[key][n] for key in ("tenant", "release")}
        if harm.failed[n]:
            facts |= {"outcome": "failed", "failed": "ICE failed"}
        elif rng.random() < 0.2:
            facts["rating"] = float(
                rng.integers(1, 4) if harm.own_seconds[n] else rng.integers(4, 6)
            )
        change.connections.append((names[n], facts))
    return change


def _add_windows(
    columns: dict[str, list[Any]],
    call: str,
    members: list[Member],
    rows: Attendance,
    harm: Trouble,
    own: list[int],
) -> None:
    """A bad link is a viewer's downlink, and fails a third of the way in."""
    count = rows.seconds[own[0]] // WINDOW_SECONDS
    bad = {digest(call, str(n)): harm.own_seconds[n] // WINDOW_SECONDS for n in own}
    for member in members:
        hurt = bad[member.receiver[0]] if member.receiver else 0
        columns["hurt"] += [0 <= n - count // 3 < hurt for n in range(count)]
        columns["end"] += (rows.start[own[0]] + WINDOW_SECONDS * np.arange(1, count + 1)).tolist()
        columns["stream"] += [Stream(member.stream, 0)] * count
        columns["call"] += [call] * count


def _scored(
    streams: list[Stream], given: dict[str, list[Any]], rng: np.random.Generator
) -> Windows:
    hurt = np.array(given["hurt"])

    def either(bad: Any, good: Any) -> Any:
        return np.array([good, bad], object if isinstance(bad, str) else None)[hurt.astype(int)]

    columns = {
        "end": np.array(given["end"]),
        "mos": np.round(either(1.9, 4.2) + rng.uniform(-0.1, 0.1, len(hurt)), 1),
        "reason": either(FREEZES, NO_IMPAIRMENT),
        "blame": either("receiver", None),
        "evidence": either("client", "client"),
        "source": either("client", "client"),
        "direction": either("downlink", "downlink"),
        "video.present": either(True, True),
        "video.frozen_seconds": either(3.0, 0.0),
        "video.bitrate": either(400e3, 900e3),
        f"costs.{FREEZES}": either(2.3, 0.0),
    }
    return Windows(streams, columns)
