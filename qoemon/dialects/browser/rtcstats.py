"""Samples from both kinds of rtcstats, Jitsi's and version 5, in a dump or from a socket."""

import re
from typing import Any

import msgspec

from qoemon.dialects.browser import legacy
from qoemon.dialects.browser.directions import Directions
from qoemon.dialects.browser.schema import FIELDS, MOST_REPORTS, Sample, reports_from
from qoemon.dialects.rows import UNREADABLE, short
from qoemon.wire.rejected import Rejected

MAGIC = b"RTCStatsDump"
_MOST_CONNECTIONS = 1024
# The numbers that rtcstats gives to what qoemon reads. They are never given anew.
_METHODS: dict[int | str, str] = {
    **dict.fromkeys((1, "g", "getStats"), "getstats"),
    6: "setLocalDescription",
    7: "setLocalDescriptionOnSuccess",
    8: "setRemoteDescription",
    25: "onconnectionstatechange",
    36: "close",
}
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
        41=bytesReceived 42=nackCount 44=pliCount 46=estimatedPlayoutTimestamp
        47=jitterBufferDelay 49=jitterBufferEmittedCount 51=totalSamplesReceived
        52=concealedSamples 53=silentConcealedSamples 60=framesReceived 66=contentType
        68=retransmittedPacketsReceived 70=rtxSsrc 75=roundTripTime 79=packetsSent 80=bytesSent
        81=mediaSourceId 82=rid 85=retransmittedPacketsSent 91=framesEncoded
        96=qualityLimitationDurations 100=active 116=protocol 122=iceLocalUsernameFragment
        123=dtlsState 124=iceState 125=selectedCandidatePairId 136=candidateType
        139=relayProtocol 148=localCandidateId 150=nominated 152=currentRoundTripTime
        156=requestsSent 157=responsesReceived""",
    )
) | {name: name for name in (*FIELDS, *legacy.FIELDS, "trackIdentifier")}
_READ_TYPES = frozenset((*_TYPES.values(), *legacy.TYPES, "track"))
_IDENTITY = ("confName", "roomname", "endpointId", "displayName", "userAgent")
_JITSI_TRACK = re.compile(r"\w+:(\S{1,128}) stream:([0-9a-f]{8})-(?:audio|video)-")
"""Jitsi begins the id of a media stream with that of the endpoint which sends it."""
_MALFORMED = (*UNREADABLE, TypeError, ValueError, LookupError, AttributeError, OverflowError)


class _Connection:
    def __init__(self) -> None:
        self.reports: dict[str, dict[str, Any]] = {}
        self.directions = Directions()
        self.state: str | None = None
        self.is_direct = False
        """Jitsi's connection from peer to peer, for which the bridge's stands by."""
        self.has_connected = False
        self.stood_by = False
        """At any time since its last sample."""


class Rtcstats:
    """Reads one browser's entries in order. Each sample holds only what changed since the last."""

    def __init__(self, by_jitsi: bool) -> None:
        self._by_jitsi = by_jitsi
        self._milliseconds = 0.0
        self._sequence = 0
        self._connections: dict[str, _Connection] = {}
        self._identity: dict[str, str | None] = {}
        self._senders: dict[str, str] = {}
        """By the id of a received track."""

    def size(self) -> int:
        """How many things it holds in memory."""
        peers = self._connections.values()
        return len(self._senders) + sum(1 + len(it.reports) + len(it.directions) for it in peers)

    def samples(self, line: bytes | str) -> list[Sample]:
        """Of a line of a dump, which is also what version 5 sends as a message."""
        try:
            entry = msgspec.json.decode(line)
            return self._read(*entry) if isinstance(entry, list) else []
        except _MALFORMED as error:
            raise Rejected("client_bad_json") from error

    def samples_of_message(self, message: bytes | str) -> list[Sample]:
        """Jitsi wraps each entry, and sends the old ones again when it reconnects."""
        if not self._by_jitsi:
            return self.samples(message)
        try:
            if (entry := msgspec.json.decode(message).get("data")) is None:  # a keepalive
                return []
            entry = msgspec.json.decode(entry) if isinstance(entry, str) else entry
            if entry[-1] <= self._sequence:
                return []
            self._sequence = entry[-1]
            return self._read(*entry)
        except _MALFORMED as error:
            raise Rejected("client_bad_json") from error

    def close(self) -> list[Sample]:
        """The last sample of each connection, once the browser has left."""
        peers, self._connections = self._connections, {}
        return [it for name, peer in peers.items() for it in self._sample(name, peer, "closed")]

    def _read(self, method: Any, connection: Any, value: Any, *rest: Any) -> list[Sample]:
        # Jitsi's time is absolute and may have a sequence number after it.
        now = float(rest[0]) if self._by_jitsi else self._milliseconds + float(rest[-1])
        if not 0 <= now < 1e16:
            raise ValueError(now)
        self._milliseconds, method = now, _METHODS.get(method, method)
        if method in ("identity", "connectionInfo"):  # each adds to what is known
            known = msgspec.json.decode(value) if isinstance(value, str) else value or {}
            self._identity |= {it: str(known[it])[:256] for it in _IDENTITY if known.get(it)}
        if connection is None and method != "getstats":
            return []
        name = short(str(connection)) or ""
        if method == "close":
            closed = self._connections.pop(name, None)
            return self._sample(name, closed, "closed") if closed else []
        if (peer := self._connections.get(name)) is None:
            if len(self._connections) >= _MOST_CONNECTIONS:
                raise Rejected("client_too_large")
            peer = self._connections[name] = _Connection()
        if method == "getstats":
            self._update(peer, value)
            return self._sample(name, peer, peer.state)
        self._note(peer, method, value)
        return []

    def _note(self, peer: _Connection, method: Any, value: Any) -> None:
        if method == "onconnectionstatechange":
            peer.state = short(value)
            peer.has_connected |= value == "connected"
            self._stand_by()
        elif method == "ontrack" and (found := _JITSI_TRACK.match(str(value))):
            self._senders[found[1]] = found[2]
            if len(self._senders) > MOST_REPORTS:
                del self._senders[next(iter(self._senders))]
        elif not isinstance(value, dict):
            return
        elif method == "constraints":
            peer.is_direct = {"rtcStatsSFUP2P": True} in (value.get("optional") or ())
        elif str(method).startswith(("setLocalDescription", "setRemoteDescription")):
            peer.directions.describe(value.get("sdp") or "", local="Local" in method)

    def _stand_by(self) -> None:
        peers = self._connections.values()
        if any(each.is_direct and each.state == "connected" for each in peers):
            for each in peers:
                each.stood_by = not each.is_direct

    def _update(self, peer: _Connection, value: dict[str, Any]) -> None:
        stamp = value.pop("timestamp" if self._by_jitsi else "t", self._milliseconds)
        before = peer.reports
        others = sum(len(each.reports) for each in self._connections.values()) - len(before)
        if len(value) + others > MOST_REPORTS:
            raise Rejected("client_too_large")
        # A report that is absent has gone, or is unchanged where rtcstats has compressed ids away.
        whole = self._by_jitsi or any(isinstance(it, dict) and "id" in it for it in value.values())
        reports = peer.reports = {} if whole else before
        for report in before.values():
            report["timestamp"] = stamp
        for key, changes in value.items():
            if changes is None:
                reports.pop(key, None)
            elif (
                isinstance(changes, dict)
                and len(key) < 256
                and len(reports) + others < MOST_REPORTS
            ):
                # The id may tell what a report is, if its first appearance was missed.
                report = before.get(key) or {
                    "id": key,
                    "timestamp": stamp,
                    **legacy.fields_in_id(key),
                }
                reports[key] = _merged(report, changes)

    def _sample(self, name: str, peer: _Connection, state: str | None) -> list[Sample]:
        if peer.is_direct and not peer.has_connected:
            return []  # Jitsi only tried it, and the call went on by the bridge
        entries = [it for it in peer.reports.values() if it.get("type") in _READ_TYPES]
        for entry in entries if self._senders else ():
            entry["sender"] = self._senders.get(entry.get("trackIdentifier", ""))
        stats = reports_from(entries) if state != "closed" else []
        peer.directions.mark(stats)
        for report in stats if peer.stood_by else ():
            report.muted = True
        peer.stood_by = False
        self._stand_by()
        known = self._identity.get
        sample = Sample(self._milliseconds / 1000, stats, connection=name, state=state)
        sample.room = known("confName") or known("roomname")
        sample.participant = known("endpointId") or known("displayName")
        sample.name, sample.user_agent = known("displayName"), known("userAgent") or ""
        return [sample]


def _merged(report: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """It lasts as long as the call, so nothing large is kept in it."""
    for key, value in changes.items():
        if (name := _NAMES.get(key)) is None or (name == "timestamp" and not value):
            continue
        if name == "qualityLimitationDurations" and isinstance(value, dict):
            limits = {it: float(value[it]) for it in ("cpu", "bandwidth") if it in value}
            report[name] = (report.get(name) or {}) | limits
        elif isinstance(value, str):
            report[name] = value[:256]
        elif not isinstance(value, dict | list):
            report[name] = _TYPES.get(value) if name == "type" else value
    return report
