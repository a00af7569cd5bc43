"""Turns a browser's counts for each second back into its statistics, or into its RTCP."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qoemon.training.narx.table import Table
from qoemon.training.narx.traffic import EPOCH, flow_of
from qoemon.wire.columns import Floats
from qoemon.wire.datagrams import Datagrams, Flow
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

_COUNTS = (
    *("video_kbps", "video_packets", "video_packets_lost", "nacks", "plis", "client_freeze_s"),
    *("audio_kbps", "audio_packets", "audio_packets_lost", "client_frames_decoded"),
    *("client_concealed_pct", "client_audio_buffer_ms", "client_qp"),
)
_LEVELS = ("width", "height", "audio_jitter_ms", "video_rtt_ms", "ice_rtt_ms")
_OF_SOME_SETS = ("client_freeze_s", "client_qp")
_SAMPLE_RATE = 48_000
_BYTES_A_KILOBIT = 125
_NACK_ENTRY_PACKETS = 17

Call = dict[str, Floats]
"""A value for each second. Counts are summed from the call's start, and levels are held."""


def read_calls(path: Path, calls: Table) -> dict[int, Call]:
    """By their places among `calls`. Some have no statistics."""
    needed = [name for name in (*_COUNTS, *_LEVELS) if name not in _OF_SOME_SETS]
    table = Table(path, "item", *needed, optional=_OF_SOME_SETS)
    columns = {name: table.numbers(name) for name in (*_COUNTS, *_LEVELS)}
    columns["client_qp"] *= columns["client_frames_decoded"]
    places, found = table.places_in(calls), {}
    for place in np.unique(places[places >= 0]).tolist():
        own = {name: each[places == place] for name, each in columns.items()}
        own = {name: each for name, each in own.items() if not np.isnan(each).all()}
        found[place] = {
            name: np.nancumsum(each) if name in _COUNTS else _held(each)
            for name, each in own.items()
        }
    return found


def _held(levels: Floats) -> Floats:
    known = np.flatnonzero(~np.isnan(levels))
    latest = np.maximum(np.searchsorted(known, np.arange(len(levels)), "right") - 1, 0)
    return levels[known[latest]]


def _start(number: int) -> float:
    """Each call meets the windows at another phase."""
    return EPOCH + number * 0.618 % 1 * 5


def statistics(number: int, call: Call, codec: str) -> Iterator[dict[str, Any]]:
    """A sample for each second, with only those fields that the set has."""
    played = _SAMPLE_RATE * np.arange(1.0, len(call["video_packets"]) + 1)

    def fields(**named: tuple[str, float]) -> dict[str, list[float]]:
        return {
            k: (call[name] * unit).tolist() for k, (name, unit) in named.items() if name in call
        }

    def received(kind: str) -> dict[str, list[float]]:
        return fields(
            packetsReceived=(f"{kind}_packets", 1),
            packetsLost=(f"{kind}_packets_lost", 1),
            bytesReceived=(f"{kind}_kbps", _BYTES_A_KILOBIT),
        )

    video = received("video") | fields(
        nackCount=("nacks", 1),
        pliCount=("plis", 1),
        framesDecoded=("client_frames_decoded", 1),
        frameWidth=("width", 1),
        frameHeight=("height", 1),
        qpSum=("client_qp", 1),
        totalFreezesDuration=("client_freeze_s", 1),
    )
    audio = received("audio") | fields(
        jitter=("audio_jitter_ms", 0.001),
        concealedSamples=("client_concealed_pct", _SAMPLE_RATE / 100),
        jitterBufferDelay=("client_audio_buffer_ms", _SAMPLE_RATE / 1000),
    )
    audio["totalSamplesReceived"] = audio["jitterBufferEmittedCount"] = played.tolist()
    pair = fields(currentRoundTripTime=("ice_rtt_ms", 0.001))
    reports: tuple[tuple[dict[str, Any], dict[str, list[float]]], ...] = (
        (
            {
                "type": "inbound-rtp",
                "id": "v",
                "kind": "video",
                "codecId": "c",
                "ssrc": 2 * number + 2,
            },
            video,
        ),
        ({"type": "inbound-rtp", "id": "a", "kind": "audio", "ssrc": 2 * number + 3}, audio),
        ({"type": "candidate-pair", "id": "p", "nominated": True}, pair),
        ({"type": "codec", "id": "c", "mimeType": f"video/{codec}"}, {}),
    )
    for second in range(len(played)):
        stats = [fixed | {k: v[second] for k, v in each.items()} for fixed, each in reports]
        names = {"room": str(number), "participant": "viewer", "connection": "only"}
        yield {"time": _start(number) + second, **names, "stats": stats}


def rtcp(calls: dict[int, Call]) -> Datagrams:
    """As it would pass the sender: reports each second, with NACKs and requests for keyframes."""
    rows: list[tuple[float, bytes, int]] = []
    flows: list[Flow] = []
    for number, call in calls.items():
        for kind, ssrc in (("video", 2 * number + 2), ("audio", 2 * number + 3)):
            packets = _reports(call, kind, ssrc, _start(number))
            rows += [(time, data, len(flows) + back) for time, data, back in packets]
        flows += [flow_of(ssrc), flow_of(ssrc).reversed()]
    times, payloads, flow_of_row = zip(*sorted(rows), strict=True)
    return Datagrams.of(times, payloads, flows, flow_of_row)


def _reports(call: Call, kind: str, ssrc: int, start: float) -> Iterator[tuple[float, bytes, bool]]:
    """Each one's time, its bytes, and whether the receiver sent it."""
    none = np.zeros(len(call["video_packets"]))
    lost, received = (call.get(f"{kind}_{name}", none) for name in ("packets_lost", "packets"))
    sent = np.maximum.accumulate(received + lost)
    octets = np.cumsum(
        np.diff(call.get(f"{kind}_kbps", none) * _BYTES_A_KILOBIT, prepend=0)
        * np.diff(sent, prepend=0)
        / np.maximum(np.diff(received, prepend=0), 1)
    )
    clock_rate = VIDEO_CLOCK_RATE if kind == "video" else _SAMPLE_RATE
    jitter = call.get("audio_jitter_ms", none) * clock_rate / 1000
    asked = [call.get(name, none) * (kind == "video") for name in ("nacks", "plis")]
    table = np.array([sent, octets, lost, jitter, *asked]).round().astype(np.int64)
    round_trips = (call.get("video_rtt_ms", none) / 1000).tolist()
    reporter, before = 2**31 + ssrc // 2, [0] * len(table)
    for second, now in enumerate(table.T.tolist()):
        count, size, gaps, ticks, nacks, plis = now
        time = start + second
        ntp_time, timestamp = int(time * 2**32), (second + ssrc) * clock_rate % 2**32
        report = 0x80, 200, 6, ssrc, ntp_time, timestamp, count, max(size, 0) % 2**32
        yield time, struct.pack(">BBHIQIII", *report), False
        block = ssrc, gaps % 2**24, count, ticks, ntp_time >> 16 & 0xFFFFFFFF, 0
        answer = struct.pack(">BBH7I", 0x81, 201, 7, reporter, *block)
        if nacks > before[4]:
            answer += _nack(reporter, ssrc, before[0] + 1, max(gaps - before[2], 1))
        if plis > before[5]:
            answer += struct.pack(">BBHII", 0x81, 206, 2, reporter, ssrc)
        yield time + round_trips[second] + 1e-4, answer, True
        before = now


def _nack(reporter: int, ssrc: int, first: int, count: int) -> bytes:
    entries = [
        (first + at) % 2**16 << 16 | 2 ** (min(count - at, _NACK_ENTRY_PACKETS) - 1) - 1
        for at in range(0, count, _NACK_ENTRY_PACKETS)
    ]
    head = 0x81, 205, 2 + len(entries), reporter, ssrc
    return struct.pack(f">BBHII{len(entries)}I", *head, *entries)
