"""Turns a browser's counts for each second back into its statistics, or into its RTCP."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from qoemon.simulate import Capture, layouts
from qoemon.simulate.browsers import at_each_time
from qoemon.simulate.capture import words
from qoemon.simulate.media import cut
from qoemon.simulate.rtcp import Part, compound, nacks, opaque
from qoemon.simulate.tracks import AUDIO_CLOCK_RATE
from qoemon.training.narx.table import Table
from qoemon.training.narx.traffic import EPOCH, ends_of, ssrc_of
from qoemon.wire.columns import Floats
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.rtcp import TRANSPORT_CC, TRANSPORT_FEEDBACK
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

_COUNTS = (
    *("video_kbps", "video_packets", "video_packets_lost", "nacks", "plis", "client_freeze_s"),
    *("audio_kbps", "audio_packets", "audio_packets_lost", "client_frames_decoded"),
    *("client_concealed_pct", "client_audio_buffer_ms", "client_qp"),
)
_LEVELS = ("width", "height", "audio_jitter_ms", "video_rtt_ms", "ice_rtt_ms")
_OF_SOME_SETS = ("client_freeze_s", "client_qp")
_BYTES_A_KILOBIT = 125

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
    played = AUDIO_CLOCK_RATE * np.arange(1.0, len(call["video_packets"]) + 1)

    def fields(**named: tuple[str, float]) -> dict[str, Any]:
        return {key: call[name] * unit for key, (name, unit) in named.items() if name in call}

    def received(kind: str) -> dict[str, Any]:
        fixed = {"type": "inbound-rtp", "id": kind, "kind": kind, "ssrc": ssrc_of(number, kind)}
        return fixed | fields(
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
        concealedSamples=("client_concealed_pct", AUDIO_CLOCK_RATE / 100),
        jitterBufferDelay=("client_audio_buffer_ms", AUDIO_CLOCK_RATE / 1000),
    )
    pair = {"type": "candidate-pair", "id": "p", "nominated": True}
    entries: list[dict[str, Any]] = [
        video | {"codecId": "c"},
        audio | {"totalSamplesReceived": played, "jitterBufferEmittedCount": played},
        pair | fields(currentRoundTripTime=("ice_rtt_ms", 0.001)),
        {"type": "codec", "id": "c", "mimeType": f"video/{codec}"},
    ]
    post = {"room": str(number), "participant": "viewer", "connection": "only"}
    rows = [at_each_time(entry, len(played)) for entry in entries]
    for second, stats in enumerate(zip(*rows, strict=True)):
        yield post | {"time": _start(number) + second, "stats": list(stats)}


def rtcp(calls: dict[int, Call]) -> Datagrams:
    """As it would pass the sender: reports each second, with a browser's feedback."""
    tracks = (_reports(n, call, kind) for n, call in calls.items() for kind in ("video", "audio"))
    return Capture.join(chain.from_iterable(tracks)).datagrams()


def _reports(number: int, call: Call, kind: str) -> Iterator[Capture]:
    ssrc, none = ssrc_of(number, kind), np.zeros(len(call["video_packets"]))
    lost, received = (call.get(f"{kind}_{name}", none) for name in ("packets_lost", "packets"))
    sent = np.maximum.accumulate(received + lost)
    octets = np.cumsum(
        np.diff(call.get(f"{kind}_kbps", none) * _BYTES_A_KILOBIT, prepend=0)
        * np.diff(sent, prepend=0)
        / np.maximum(np.diff(received, prepend=0), 1)
    )
    clock_rate = VIDEO_CLOCK_RATE if kind == "video" else AUDIO_CLOCK_RATE
    jitter = call.get("audio_jitter_ms", none) * clock_rate / 1000
    asked = [call.get(name, none) * (kind == "video") for name in ("nacks", "plis")]
    table = np.array([sent, octets.clip(0), lost, jitter, *asked]).round().astype(np.int64)
    count, size, gaps, ticks = table[:4]
    more_sent, _, more_gaps, _, more_nacks, more_plis = np.diff(table, prepend=0)

    seconds, (flow, reporter) = np.arange(len(none)), ends_of(ssrc)
    time = _start(number) + seconds.astype(np.float64)
    report = layouts.sender_report(ssrc, time, (seconds + ssrc) * clock_rate, count, size)
    yield Part.of(words(*report)).captured(flow, time)
    block = layouts.block(ssrc, count, gaps, ticks, layouts.ntp(time) >> 16)
    second, part, _ = cut(np.maximum(more_gaps, 1) * (more_nacks > 0))
    answers = compound(
        Part.of(words(*layouts.receiver_report(reporter, 1), *block)),
        nacks(reporter, ssrc, len(time), second, (count - more_sent + 1)[second] + part),
        Part.of(words(*layouts.pli(reporter, ssrc)).repeat(len(time), 0), more_plis > 0),
        opaque(TRANSPORT_FEEDBACK, TRANSPORT_CC, reporter, np.full(len(time), 6)),
    )
    yield answers.captured(flow, time + call.get("video_rtt_ms", none) / 1000 + 1e-4, back=True)
