"""Samples from the file that chrome://webrtc-internals saves."""

import bisect
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from qoemon.dialects.browser import legacy
from qoemon.dialects.browser.directions import Directions
from qoemon.dialects.browser.schema import FIELDS, Report, Sample, reports_from
from qoemon.dialects.rows import UNREADABLE
from qoemon.wire.rejected import Rejected

_DESCRIPTIONS = ("setLocalDescription", "setRemoteDescription")


class _Series(Struct, rename="camel"):
    values: str | list[Any]
    stats_type: str = ""
    start_time: str = ""
    end_time: str = ""


class _Update(Struct):
    type: str = ""
    value: Any = None
    timestamp: float = 0.0
    """Older dumps have only a local time, in the words of the user's language."""


class _Connection(Struct, rename="camel"):
    stats: dict[str, _Series] = {}
    update_log: list[_Update] = []


class _Internals(Struct):
    PeerConnections: dict[str, _Connection]
    UserAgent: str = ""


def internals_samples(dump: bytes) -> list[Sample]:
    """In order of time."""
    samples = []
    try:
        saved = msgspec.json.decode(dump, type=_Internals)
        for name, connection in saved.PeerConnections.items():
            samples += _marked(_polls(name, connection.stats), connection.update_log)
    except (*UNREADABLE, TypeError, ValueError) as error:
        raise Rejected("client_bad_json") from error
    for sample in samples:
        sample.user_agent = saved.UserAgent[:256]
    return sorted(samples, key=lambda sample: sample.time)


def _marked(samples: Iterator[Sample], log: list[_Update]) -> list[Sample]:
    """With the tracks that a description had turned off marked as muted."""
    directions, marked = Directions(), []
    waiting = [it for it in reversed(log) if it.timestamp and it.type in _DESCRIPTIONS]
    for sample in samples:
        while waiting and waiting[-1].timestamp <= 1000 * sample.time:
            update = waiting.pop()
            sdp = str(update.value).replace(r"\r\n", "\n")  # newer ones hold it as JSON
            directions.describe(sdp, local=update.type == _DESCRIPTIONS[0])
        directions.mark(sample.stats)
        marked.append(sample)
    return marked


def _polls(connection: str, stats: dict[str, _Series]) -> Iterator[Sample]:
    by_report: dict[str, dict[str, _Series]] = {}
    for key, series in stats.items():
        report, _, name = key.rpartition("-")
        if name in FIELDS or name in legacy.FIELDS:
            by_report.setdefault(report, {})[name] = series
    types = {key: _fixed_fields(key, each).get("type") for key, each in by_report.items()}
    if not {"inbound-rtp", "outbound-rtp"}.isdisjoint(types.values()):  # some dumps hold both
        by_report = {key: it for key, it in by_report.items() if types[key] not in legacy.TYPES}
    histories = [history for each in by_report.items() for history in _histories(*each)]
    stamps = [[each.timestamp for each in history] for history in histories]
    local = (each for history in histories for each in history if not each.type.startswith("rem"))
    last = 0.0
    for now in sorted({each.timestamp for each in local if 0 < each.timestamp < 1e16}):
        if now - last < 200:  # the reports of one poll
            continue
        last, reports = now, []
        for history, its in zip(histories, stamps, strict=True):
            place = bisect.bisect(its, now + 200) - 1
            # A report from the far end bears the time at which it came.
            if place >= 0 and (its[-1] > now - 200 or history[0].type.startswith("remote")):
                reports.append(history[place])
        yield Sample(now / 1000, reports, connection=connection)


def _fixed_fields(key: str, fields: dict[str, _Series]) -> dict[str, Any]:
    stated = next(iter(fields.values())).stats_type
    return {"id": key, "type": stated} if stated else {"id": key, **legacy.fields_in_id(key)}


def _histories(key: str, fields: dict[str, _Series]) -> list[list[Report]]:
    """Each report at each poll. An old report stands for several of today's."""
    columns: dict[str, list[Any]] = {
        name: msgspec.json.decode(it.values, type=list) if isinstance(it.values, str) else it.values
        for name, it in fields.items()
    }
    longest = fields[max(columns, key=lambda name: len(columns[name]))]
    count = max(map(len, columns.values()))
    if "timestamp" not in columns and longest.start_time and longest.end_time:  # before M117
        ends = [longest.start_time.rstrip("Z"), longest.end_time.rstrip("Z")]
        start, end = np.array(ends, "datetime64[ms]").astype(np.int64)
        columns["timestamp"] = np.linspace(start, end, count).tolist()
    columns["qualityLimitationDurations"] = [
        dict(re.findall(r"(\w+)\W+([\d.]+)", each)) if isinstance(each, str) else each
        for each in columns.get("qualityLimitationDurations", ())
    ]
    fixed, by_id = _fixed_fields(key, fields), dict[str, list[Report]]()
    for back in range(len(columns.get("timestamp", ())), 0, -1):
        # A field that began late has fewer values, so the ends are aligned.
        entry = {name: values[-back] for name, values in columns.items() if back <= len(values)}
        for report in reports_from([entry | fixed]):
            by_id.setdefault(report.id, []).append(report)
    return list(by_id.values())
