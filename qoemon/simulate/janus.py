"""A meeting as Janus 1.1's event handler tells it, with `stats_period = 1`."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from qoemon.simulate.links import NEVER
from qoemon.simulate.meeting import Meeting
from qoemon.simulate.tracks import SentTrack, happened_by, total_by
from qoemon.simulate.truth import Leg, Stream
from qoemon.wire.columns import Floats
from qoemon.wire.datagrams import host_text

Event = dict[str, Any]
_SESSION, _HANDLE, _JSEP, _CONNECTION, _MEDIA, _PLUGIN = 1, 2, 8, 16, 32, 64
_VIDEOROOM = "janus.plugin.videoroom"
_CODECS = {96: "VP8/90000", 102: "H264/90000", 111: "opus/48000/2", 63: "red/48000/2"}
_HEADER_BYTES, _QUALITY_SECONDS, _JOINING_SECONDS = 20, 3.0, 0.05
_COUNTERS = (
    *("rtt", "lost", "lost-by-remote", "jitter-local", "jitter-remote"),
    *("in-link-quality", "in-media-link-quality", "out-link-quality", "out-media-link-quality"),
    *("packets-received", "packets-sent", "bytes-received", "bytes-sent"),
    *("bytes-received-lastsec", "bytes-sent-lastsec"),
    *("nacks-received", "nacks-sent", "retransmissions-received"),
)


def janus_events(meeting: Meeting, emitter: str = "MyJanusInstance") -> list[Event]:
    """In order of `timestamp`, which is in microseconds."""
    ids = {leg.person.name: _id(leg.seed >> 4) for leg in meeting.uplinks + meeting.downlinks}
    publishers = {leg.person.name for leg in meeting.uplinks}
    events: list[Event] = []
    for leg in meeting.legs:
        handle = _Handle(leg, ids, emitter)
        events += handle.life(joins=leg.is_uplink or leg.person.name not in publishers)
        events += handle.statistics()
    return sorted(events, key=itemgetter("timestamp"))


def _id(seed: int) -> int:
    return 10**15 + seed * 6_364_136_223_846_793_005 % (8 * 10**15)


class _Handle:
    def __init__(self, leg: Leg, ids: dict[str, int], emitter: str) -> None:
        self._leg, self._ids, self._emitter = leg, ids, emitter
        self._own = ids[leg.person.name]
        self._room = int(leg.room.name) if leg.room.name.isdigit() else leg.room.name

    def life(self, joins: bool) -> Iterator[Event]:
        leg, member = self._leg, {"id": self._own, "display": self._leg.person.name}
        start, end = leg.span[0] - _JOINING_SECONDS, leg.span[1]
        private = {"private_id": self._own % 2**32}
        yield self._event(start, _HANDLE, {"name": "attached", "plugin": _VIDEOROOM})
        if joins:  # Who only watches joins on a handle that carries no media.
            joined = self._news(start, "joined", **member, **private)
            yield joined | {"handle_id": self._own + 2}
        starts = [stream.span[0] for stream in leg.streams]
        for number, time in enumerate(sorted({*starts, *(each.span[1] for each in leg.streams)})):
            live = [each for each in leg.streams if each.span[0] <= time < each.span[1]]
            if time in starts:
                yield from self._negotiation(time - _JOINING_SECONDS / 2, live)
                media = [self._medium(each, track) for each in live for track in _tops(each)]
                what = "published" if leg.is_uplink else "updated" if number else "subscribing"
                more = member if leg.is_uplink else private
                yield self._news(time - _JOINING_SECONDS / 2, what, streams=media, **more)
        flow = leg.flow if leg.is_uplink else leg.flow.reversed()
        candidates = {
            side: {"address": host_text(host), "port": port, "type": "host", "transport": "udp"}
            for side, (host, port) in (("remote", flow[:2]), ("local", flow[2:]))
        }
        yield self._event(leg.span[0], _CONNECTION, {"candidates": candidates}, subtype=4)
        yield self._event(leg.span[0], _CONNECTION, {"connection": "webrtcup"}, subtype=6)
        yield self._event(end, _CONNECTION, {"connection": "hangup", "reason": "DTLS alert"}, 6)
        yield self._event(end + 0.001, _HANDLE, {"name": "detached", "plugin": _VIDEOROOM})
        if joins:
            for what in ("unpublished", "leaving"):
                news = self._news(end + 0.002, what, id=self._own)
                yield {key: value for key, value in news.items() if not key.endswith("_id")}
            destroyed = self._event(end + 0.003, _SESSION, {"name": "destroyed"})
            yield {key: value for key, value in destroyed.items() if key != "handle_id"}

    def statistics(self) -> Iterator[Event]:
        leg = self._leg
        ticks = np.arange(leg.span[0] + 1, leg.span[1])
        for stream in leg.streams:
            times = ticks[(stream.span[0] < ticks) & (ticks < stream.span[1])]
            for track in stream.tracks:
                mid = leg.mids[stream, track.kind]
                fixed = {"mid": str(mid), "mindex": mid, "codec": _codec(track)}
                fixed["media"] = track.kind + (f"-sim{track.layer}" if track.layer else "")
                fixed["base"] = track.clock_rate
                known = _received(track, times) if leg.is_uplink else _sent(leg, track, times)
                zeros = np.zeros(len(times))
                table = np.rint([known.get(name, zeros) for name in _COUNTERS]).astype(np.int64)
                for time, row in zip(times.tolist(), table.T.tolist(), strict=True):
                    content = fixed | dict(zip(_COUNTERS, row, strict=True))
                    yield self._event(time, _MEDIA, content, subtype=3)

    def _event(self, seconds: float, kind: int, content: Event, subtype: int = 0) -> Event:
        event = {
            "emitter": self._emitter,
            "type": kind,
            "timestamp": round((self._leg.room.start + seconds) * 1e6),
            "session_id": self._own + 1,
            "handle_id": self._own + (2 if self._leg.is_uplink else 3),
            "event": content,
        }
        return event | {"subtype": subtype} if subtype else event

    def _news(self, seconds: float, what: str, **data: Any) -> Event:
        data = {"event": what, "room": self._room} | data
        return self._event(seconds, _PLUGIN, {"plugin": _VIDEOROOM, "data": data})

    def _medium(self, stream: Stream, track: SentTrack) -> Event:
        mid = self._leg.mids[stream, track.kind]
        medium = {"type": track.kind, "mindex": mid, "mid": str(mid), "codec": _codec(track)}
        if self._leg.is_uplink:
            return medium | {"simulcast": True} if track.layer is not None else medium
        sender = stream.sender
        feed_mid = str(int(track.kind == "video" and sender.microphone is not None))
        feed = {"feed_id": self._ids[sender.name], "feed_display": sender.name}
        return medium | feed | {"feed_mid": feed_mid, "active": True, "send": True}

    def _negotiation(self, seconds: float, streams: list[Stream]) -> Iterator[Event]:
        leg = self._leg
        owners = ("remote", "local") if leg.is_uplink else ("local", "remote")
        for owner, step in zip(owners, ("offer", "answer"), strict=True):
            lines = ["v=0", "o=- 1 1 IN IP4 127.0.0.1", "s=-", "t=0 0"]
            for stream in streams:
                for track in _tops(stream):
                    lines += _description(track, leg.mids[stream, track.kind], step == "offer")
                    lines.append(f"a=ice-ufrag:{leg.ice_users[owner == 'remote']}")
            jsep = {"type": step, "sdp": "\r\n".join([*lines, ""])}
            yield self._event(seconds, _JSEP, {"owner": owner, "jsep": jsep})


def _tops(stream: Stream) -> list[SentTrack]:
    return [*filter(None, [stream.audio]), *stream.videos[-1:]]


def _codec(track: SentTrack) -> str:
    return _CODECS[track.payload_type].partition("/")[0].lower().replace("red", "opus")


def _description(track: SentTrack, mid: int, sends: bool) -> Iterator[str]:
    number, rtx = track.payload_type, f" {track.payload_type + 1}" if track.rtx_ssrc else ""
    yield f"m={track.kind} 9 UDP/TLS/RTP/SAVPF {number}{rtx}"
    yield from (f"a=mid:{mid}", "a=sendonly" if sends else "a=recvonly")
    yield f"a=rtpmap:{number} {_CODECS[number]}"
    if rtx:
        yield from (f"a=rtcp-fb:{number} nack", f"a=rtcp-fb:{number} nack pli")
        yield from (f"a=rtpmap:{number + 1} rtx/90000", f"a=fmtp:{number + 1} apt={number}")
    if sends and track.layer is not None:  # Chromium names no SSRC for simulcast.
        yield from (*(f"a=rid:{rid} send" for rid in "hml"), "a=simulcast:send h;m;l")
    elif sends:
        yield from [f"a=ssrc-group:FID {track.ssrc} {track.rtx_ssrc}"] * bool(rtx)
        yield from (f"a=ssrc:{each} cname:janus" for each in (track.ssrc, track.rtx_ssrc) if each)


def _received(track: SentTrack, times: Floats) -> dict[str, Any]:
    now, before = track.counts(times), track.counts(times - _QUALITY_SECONDS)
    count = happened_by(track.got, times)
    size = total_by(track.got, track.packets.size + _HEADER_BYTES, times)
    lately = count - happened_by(track.got, times - _QUALITY_SECONDS)
    expected = now.received + now.lost - before.received - before.lost
    return {
        "packets-received": count,
        "bytes-received": size,
        "bytes-received-lastsec": np.diff(size, prepend=0),
        "lost": now.lost,
        "jitter-local": 1000 * now.jitter_seconds,
        "nacks-sent": happened_by(track.nacks.sent, times),
        "retransmissions-received": happened_by(track.got[track.got < track.arrival], times),
        "in-link-quality": _percent(now.received - before.received, expected),
        "in-media-link-quality": _percent(lately, expected),
    }


def _sent(leg: Leg, track: SentTrack, times: Floats) -> dict[str, Any]:
    """What the viewer tells is as old as the last of its reports that came."""
    written = times - 0.5 if track.kind == "video" else times[::5] - 0.5
    arrival = leg.back.cross(written)
    written, arrival = written[arrival < NEVER], arrival[arrival < NEVER]
    told = np.append(0, written)[happened_by(arrival, times)]
    now, before = track.counts(told), track.counts(told - _QUALITY_SECONDS)
    count, size = track.sent_by(times)
    size += _HEADER_BYTES * count
    sent_lately = track.sent_by(told)[0] - track.sent_by(told - _QUALITY_SECONDS)[0]
    asked = happened_by(track.nacks.arrival, times)
    asked_lately = asked - happened_by(track.nacks.arrival, times - _QUALITY_SECONDS)
    return {
        "packets-sent": count + happened_by(track.resent.sent, times),
        "bytes-sent": size,
        "bytes-sent-lastsec": np.diff(size, prepend=0),
        "lost-by-remote": now.lost,
        "jitter-remote": 1000 * now.jitter_seconds,
        "rtt": 1000 * leg.round_trip(told) * (told > 0),
        "nacks-received": asked,
        "out-link-quality": _percent(sent_lately - asked_lately, sent_lately) * (told > 0),
        "out-media-link-quality": _percent(now.received - before.received + 2, sent_lately)
        * (told > 0),
    }


def _percent(part: Any, whole: Any) -> Floats:
    return np.where(whole > 0, np.clip(100 * part / np.maximum(whole, 1), 0, 100), 100.0)
