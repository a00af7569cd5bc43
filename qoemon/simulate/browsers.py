"""A meeting as each browser's `getStats()` tells it, in the form that `POST /stats` takes."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from qoemon.simulate.links import NEVER
from qoemon.simulate.media import AUDIO_PACKET_SECONDS
from qoemon.simulate.meeting import Meeting
from qoemon.simulate.tracks import SentTrack, happened_by, total_by
from qoemon.simulate.truth import Leg, Stream
from qoemon.wire.columns import Floats

Report = dict[str, Any]
_MIME_TYPES = {96: "video/VP8", 102: "video/H264", 111: "audio/opus", 63: "audio/red"}
_PAUSE_SECONDS, _USUAL_QP = 5.0, 27
_FADE_PACKETS = 23
"""Concealment fades to silence in about half a second."""
_SILENT_SHARE_WITHOUT_DTX = 0.4
"""Of what Chromium conceals when the gateway drops DTX packets. Measured on mediasoup."""


def client_statistics(meeting: Meeting, seconds: float = 1.0) -> list[Report]:
    """In order of `time`. They take a way of their own, so a dead link does not stop them."""
    posts = [post for leg in meeting.legs for post in _posts(leg, seconds)]
    return sorted(posts, key=itemgetter("time"))


def _posts(leg: Leg, seconds: float) -> Iterator[Report]:
    times = np.arange(leg.span[0] + seconds, leg.span[1], seconds)
    entries: list[tuple[Report, tuple[float, float]]] = [
        (e, leg.span) for e in _transport(leg, times)
    ]
    for stream in leg.streams:
        for track in stream.tracks:
            found = (
                _outbound(leg, track, times) if leg.is_uplink else _inbound(stream, track, times)
            )
            common = {"ssrc": track.ssrc, "kind": track.kind, "transportId": "T01"}
            common |= {
                "codecId": f"C{track.payload_type}",
                "mid": str(leg.mids[stream, track.kind]),
            }
            entries += [(common | entry, stream.span) for entry in found]
    rows = [(at_each_time(entry, len(times)), span) for entry, span in entries]
    for number, time in enumerate(times.tolist()):
        stamp = {"timestamp": 1000 * (leg.room.start + time)}
        yield {
            "time": leg.room.start + time,
            "room": leg.room.name,
            "participant": leg.person.name,
            "connection": "pub" if leg.is_uplink else "sub",
            "stats": [each[number] | stamp for each, span in rows if span[0] < time < span[1]],
        }


def at_each_time(entry: Report, count: int) -> list[Report]:
    """An entry for each time, from one whose changing fields are arrays."""
    columns = {
        name: value.tolist() if isinstance(value, np.ndarray) else [value] * count
        for name, value in entry.items()
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _transport(leg: Leg, times: Floats) -> Iterator[Report]:
    for number, clock_rate in {(t.payload_type, t.clock_rate) for t in leg.tracks}:
        codec = {"payloadType": number, "mimeType": _MIME_TYPES[number], "clockRate": clock_rate}
        yield {"id": f"C{number}", "type": "codec", "transportId": "T01"} | codec
    user = {"iceLocalUsernameFragment": leg.ice_users[1], "selectedCandidatePairId": "CP"}
    yield {"id": "T01", "type": "transport", "iceState": "connected"} | user
    yield {"id": "I", "type": "local-candidate", "candidateType": "host", "protocol": "udp"}
    checks = np.arange(*leg.span, 2.5)
    there, back = (leg.link, leg.back) if leg.is_uplink else (leg.back, leg.link)
    answered = back.cross(there.cross(checks))
    heard = happened_by(answered, times)
    media = [] if leg.is_uplink else [track.arrival for track in leg.tracks]
    yield {"id": "CP", "type": "candidate-pair", "state": "succeeded", "localCandidateId": "I"} | {
        "responsesReceived": heard,
        "packetsReceived": happened_by(np.concatenate([answered, *media]), times),
        "currentRoundTripTime": _latest(answered, answered - checks, times, leg.person.rtt_seconds),
    }


def _outbound(leg: Leg, track: SentTrack, times: Floats) -> Iterator[Report]:
    count, size = track.sent_by(times)
    again = happened_by(track.resent.sent, times)
    entry: Report = {"id": f"O{track.ssrc}", "type": "outbound-rtp", "remoteId": f"RI{track.ssrc}"}
    entry |= {"packetsSent": count + again, "bytesSent": size, "active": True}
    if track.kind == "video":
        packets = track.packets
        held = leg.link.estimate(times) < (leg.person.camera.bitrate if leg.person.camera else 0)
        height = _latest(packets.time, packets.detail, times, packets.detail[0])
        limited = np.cumsum(held * np.diff(times, prepend=leg.span[0]))
        entry |= {
            "rtxSsrc": track.rtx_ssrc,
            "retransmittedPacketsSent": again,
            "framesEncoded": happened_by(packets.time[packets.marker], times),
            "framesSent": happened_by(packets.time[packets.marker], times),
            "frameHeight": height,
            "frameWidth": height * 16 // 9,
            "nackCount": happened_by(np.unique(track.nacks.arrival), times),
            "pliCount": happened_by(track.keyframe_requests.arrival, times),
            "qualityLimitationReason": np.where(held, "bandwidth", "none"),
            "qualityLimitationDurations": np.array(
                [{"bandwidth": each, "cpu": 0} for each in limited.tolist()]
            ),
        }
        entry |= {} if track.layer is None else {"rid": "lmh"[track.layer]}
    yield entry
    arrival = leg.back.cross(times - 0.5)
    told = _latest(arrival, times - 0.5, times, 0)
    counts = track.counts(told)
    yield {"id": f"RI{track.ssrc}", "type": "remote-inbound-rtp", "localId": entry["id"]} | {
        "packetsLost": np.max([each.counts(told).lost for each in (track, *track.copies)], 0),
        "jitter": counts.jitter_seconds,
        "roundTripTime": leg.round_trip(told),
        "roundTripTimeMeasurements": happened_by(arrival, times),
    }


def _inbound(stream: Stream, track: SentTrack, times: Floats) -> Iterator[Report]:
    counts = track.counts(times)
    count, size = happened_by(track.got, times), total_by(track.got, track.packets.size, times)
    entry: Report = {"id": f"I{track.ssrc}", "type": "inbound-rtp", "sender": stream.sender.name}
    entry |= {"packetsReceived": count, "bytesReceived": size, "packetsLost": counts.lost}
    entry |= {"jitter": counts.jitter_seconds}
    yield entry | (_shown(stream, times) if track.kind == "video" else _heard(stream, times))


def _shown(stream: Stream, times: Floats) -> Report:
    shown, track = stream.shown, stream.videos[0]
    ends, lengths = shown.gaps[:, 1], shown.gaps[:, 1] - shown.gaps[:, 0]
    came = happened_by(track.arrival, ends - 0.1) - happened_by(
        track.arrival, ends - _PAUSE_SECONDS
    )
    paused = (lengths > _PAUSE_SECONDS) & (came == 0)
    frames = happened_by(shown.time, times)
    height = _latest(shown.time, shown.height, times, track.packets.detail[0])
    return {
        "rtxSsrc": track.rtx_ssrc,
        "retransmittedPacketsReceived": happened_by(track.resent.arrival, times),
        "framesDecoded": frames,
        "qpSum": _USUAL_QP * frames,
        "frameHeight": height,
        "frameWidth": height * 16 // 9,
        "freezeCount": total_by(ends, 1 - paused, times),
        "totalFreezesDuration": total_by(ends, lengths * ~paused, times),
        "pauseCount": total_by(ends, paused * 1, times),
        "totalPausesDuration": total_by(ends, lengths * paused, times),
        "jitterBufferDelay": total_by(shown.time, shown.buffered_seconds, times),
        "jitterBufferEmittedCount": frames,
        "nackCount": happened_by(np.unique(track.nacks.sent), times),
        "pliCount": happened_by(track.keyframe_requests.sent, times),
    }


def _heard(stream: Stream, times: Floats) -> Report:
    assert stream.audio
    heard, samples = stream.heard, round(stream.audio.clock_rate * AUDIO_PACKET_SECONDS)
    played = np.rint(stream.audio.clock_rate * np.maximum(times - stream.span[0], 0))
    emitted = total_by(heard.time, samples * ~heard.concealed, times)
    concealed = total_by(heard.time, samples * heard.concealed, times)
    # With nothing to play, as in DTX or a pause, the browser counts silence as concealed too.
    idle = np.maximum.accumulate(np.maximum(played - emitted - concealed - 25 * samples, 0))
    silent = idle * (_SILENT_SHARE_WITHOUT_DTX if stream.room.sfu.drops_dtx else 1)
    rows = np.arange(len(heard.time))
    faded = rows - np.maximum.accumulate(rows * ~heard.concealed) > _FADE_PACKETS
    return {
        "totalSamplesReceived": played.astype(np.int64),
        "concealedSamples": concealed + idle.astype(np.int64),
        "silentConcealedSamples": total_by(heard.time, samples * faded, times)
        + silent.astype(np.int64),
        "jitterBufferDelay": total_by(heard.time, samples * heard.buffered_seconds, times),
        "jitterBufferEmittedCount": emitted,
    }


def _latest(events: Floats, values: Any, times: Floats, before: float) -> Any:
    """The value of the last event by each time."""
    order = np.argsort(events, kind="stable")
    place = np.searchsorted(events[order], np.minimum(times, NEVER - 1), "right")
    return np.append(before, values[order])[place]
