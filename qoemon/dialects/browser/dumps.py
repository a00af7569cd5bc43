"""Samples from the files that other tools save: webrtc-internals, and both kinds of rtcstats."""

import bisect
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from qoemon.dialects.browser.schema import MOST_REPORTS, Report, Sample, reports_from
from qoemon.dialects.rows import UNREADABLE, short
from qoemon.wire.rejected import Rejected

RTCSTATS_MAGIC = b"RTCStatsDump"
_MOST_CONNECTIONS = 1024
_FIELDS = frozenset(each.encode_name for each in msgspec.structs.fields(Report))
# The numbers that rtcstats gives to what qoemon reads. They are never given anew.
_TYPES = {
    **{1: "inbound-rtp", 2: "outbound-rtp", 3: "remote-inbound-rtp", 4: "remote-outbound-rtp"},
    **{5: "transport", 6: "candidate-pair", 7: "local-candidate", 14: "codec"},
}
_NAMES = dict(
    re.findall(
        r"(\w+)=(\w+)",
        """t=timestamp 6=mimeType 10=ssrc 11=kind 12=codecId 14=packetsReceived 15=packetsLost
        16=jitter 18=mid 19=remoteId 20=framesDecoded 23=frameWidth 24=frameHeight 26=qpSum
        28=totalInterFrameDelay 29=totalSquaredInterFrameDelay 31=totalPausesDuration
        32=freezeCount 33=totalFreezesDuration 34=lastPacketReceivedTimestamp 40=fecSsrc
        41=bytesReceived 42=nackCount 46=estimatedPlayoutTimestamp 47=jitterBufferDelay
        49=jitterBufferEmittedCount 51=totalSamplesReceived 52=concealedSamples
        53=silentConcealedSamples 66=contentType 68=retransmittedPacketsReceived 70=rtxSsrc
        75=roundTripTime 79=packetsSent 80=bytesSent 81=mediaSourceId 85=retransmittedPacketsSent
        91=framesEncoded 96=qualityLimitationDurations 100=active 116=protocol
        122=iceLocalUsernameFragment 123=dtlsState 124=iceState 125=selectedCandidatePairId
        136=candidateType 139=relayProtocol 148=localCandidateId 150=nominated
        152=currentRoundTripTime 156=requestsSent 157=responsesReceived""",
    )
)


class Rtcstats:
    """Reads a dump line by line. Each sample holds only what changed since the last."""

    def __init__(self, by_jitsi: bool) -> None:
        self._by_jitsi = by_jitsi
        self._milliseconds = 0.0
        self._states: dict[str, dict[str, dict[str, Any]]] = {}
        self._room: str | None = None
        self._participant: str | None = None

    def samples(self, line: bytes) -> list[Sample]:
        try:
            message = msgspec.json.decode(line)
            return self._samples(*message) if isinstance(message, list) else []
        except (*UNREADABLE, TypeError, ValueError, LookupError, AttributeError) as error:
            raise Rejected("client_bad_json") from error

    def _samples(self, method: Any, connection: Any, value: Any, *rest: Any) -> list[Sample]:
        # Jitsi's time is absolute and may have a sequence number after it.
        now = float(rest[0]) if self._by_jitsi else self._milliseconds + float(rest[-1])
        if not 0 <= now < 1e16:
            raise ValueError(now)
        self._milliseconds, name = now, str(connection)
        if method == "identity":
            self._room = short(str(value.get("confName") or value.get("roomname") or ""))
            self._participant = short(
                str(value.get("displayName") or value.get("endpointId") or "")
            )
        if method in ("close", 36) and name in self._states:
            del self._states[name]
            return [Sample(now / 1000, [], self._room, self._participant, name, "closed")]
        if method not in ("getstats", "getStats", "g", 1):
            return []
        if len(value) > MOST_REPORTS or len(self._states) > _MOST_CONNECTIONS:
            raise Rejected("client_too_large")
        stamp = value.pop("timestamp" if self._by_jitsi else "t", now)
        before = self._states.get(name, {})
        # A report that is absent has gone, or is unchanged where rtcstats has compressed ids away.
        whole = self._by_jitsi or any(isinstance(it, dict) and "id" in it for it in value.values())
        state = self._states[name] = {} if whole else before
        for report in before.values():
            report["timestamp"] = stamp
        for key, changes in value.items():
            if changes is None:
                state.pop(key, None)
            elif isinstance(changes, dict) and len(state) < MOST_REPORTS:
                state[key] = _merged(before.get(key, {"id": key, "timestamp": stamp}), changes)
        stats = reports_from(state.values())
        return [Sample(now / 1000, stats, self._room, self._participant, name)]


def _merged(report: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    for key, value in changes.items():
        if (name := _NAMES.get(key, key)) == "type":
            report[name] = _TYPES.get(value, str(value))
        elif isinstance(value, dict) and name in _FIELDS:
            report[name] = report.get(name, {}) | value
        elif name in _FIELDS and (value or name != "timestamp"):
            report[name] = value
    return report


class _Series(Struct, rename="camel"):
    values: str | list[Any]
    stats_type: str = ""
    start_time: str = ""
    end_time: str = ""


class _Connection(Struct):
    stats: dict[str, _Series] = {}


class _Internals(Struct):
    PeerConnections: dict[str, _Connection]


def internals_samples(dump: bytes) -> list[Sample]:
    """Of chrome://webrtc-internals, in order of time."""
    try:
        connections = msgspec.json.decode(dump, type=_Internals).PeerConnections
        samples = [it for name, each in connections.items() for it in _polls(name, each.stats)]
    except (*UNREADABLE, TypeError, ValueError) as error:
        raise Rejected("client_bad_json") from error
    return sorted(samples, key=lambda sample: sample.time)


def _polls(connection: str, stats: dict[str, _Series]) -> Iterator[Sample]:
    by_report: dict[str, dict[str, _Series]] = {}
    for key, series in stats.items():
        report, _, name = key.rpartition("-")
        if name in _FIELDS:
            by_report.setdefault(report, {})[name] = series
    histories = [history for each in by_report.items() if (history := _history(*each))]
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


def _history(key: str, fields: dict[str, _Series]) -> list[Report]:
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
    fixed = {"id": key, "type": longest.stats_type}
    # A field that began late has fewer values, so the ends are aligned.
    return reports_from(
        {name: values[-back] for name, values in columns.items() if back <= len(values)} | fixed
        for back in range(len(columns.get("timestamp", ())), 0, -1)
    )
