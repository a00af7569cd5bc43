"""Turns lists of sent and lost packets into the RTP headers or the RTCP that a monitor sees."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qoemon.training.narx.columns import Columns
from qoemon.wire.columns import Flags, Floats, Ints
from qoemon.wire.datagrams import IPV4_MAPPED, Datagrams, Flow
from qoemon.wire.sdp import VIDEO_CLOCK_RATE

EPOCH = 1_000_000.0
"""The start of a window. Times within a call count from here."""
_AUDIO_CLOCK_RATE = 16_000
_AUDIO_PACKET_SECONDS = 0.02
_AUDIO_PAYLOAD_BYTES = 62
_DELIMITER_BYTES = 2
_RTP_HEADER = np.dtype(
    [("first", "u1"), ("second", "u1"), ("sequence", ">u2"), ("timestamp", ">u4"), ("ssrc", ">u4")]
)


class SentTrack(NamedTuple):
    """A row for each packet."""

    seconds: Floats
    payload_bytes: Ints
    marker: Flags
    lost: Flags
    clock_rate: int


class Call(NamedTuple):
    video: SentTrack
    audio: SentTrack
    start_seconds: float = 0.0
    report_interval_seconds: float = 5.0


def video_track(
    seconds: Floats, frame_bytes: Ints, packet_bytes: int, delimited: bool
) -> tuple[SentTrack, Ints]:
    """Frames cut into packets, and each packet's frame: -1 for an access unit delimiter."""
    counts = -(-frame_bytes // packet_bytes) + delimited
    frame = np.repeat(np.arange(len(counts)), counts)
    part = np.arange(len(frame)) - (np.cumsum(counts) - counts)[frame] - delimited
    size = np.minimum(frame_bytes[frame] - part * packet_bytes, packet_bytes)
    size[part < 0] = _DELIMITER_BYTES
    marker = np.append(np.diff(frame) > 0, True)
    track = SentTrack(seconds[frame], size, marker, np.zeros_like(marker), VIDEO_CLOCK_RATE)
    return track, np.where(part < 0, -1, frame)


def audio_track(seconds: float) -> SentTrack:
    times = np.linspace(0, seconds, round(seconds / _AUDIO_PACKET_SECONDS), endpoint=False)
    never = np.zeros(len(times), bool)
    sizes = np.full(len(times), _AUDIO_PAYLOAD_BYTES)
    return SentTrack(times, sizes, never, never.copy(), _AUDIO_CLOCK_RATE)


def call_of_window(columns: Columns) -> Ints:
    """By its SSRCs; -1 if it has none."""
    ssrc = np.nan_to_num(np.fmax(columns["video.ssrc"], columns["audio.ssrc"]))
    calls: Ints = ssrc.astype(np.int64) // 2 - 1
    return calls


def rtp_headers(calls: Sequence[Call]) -> Datagrams:
    """The packets that arrive, without their payloads, as if those were encrypted."""
    headers, times, sizes = [], [], []
    for ssrc, call, track in _tracks(calls):
        arrived = np.flatnonzero(~track.lost)
        header = np.zeros(len(arrived), _RTP_HEADER)
        header["first"], header["ssrc"], header["sequence"] = 0x80, ssrc, arrived
        header["second"] = track.marker[arrived] * 0x80 + 96 + ssrc % 2
        header["timestamp"] = _ticks(track, track.seconds[arrived])
        headers.append(header.tobytes())
        times.append(EPOCH + call.start_seconds + track.seconds[arrived])
        sizes.append(track.payload_bytes[arrived] + _RTP_HEADER.itemsize)
    time = np.concatenate(times)
    order = np.argsort(time, kind="stable")
    flows = [flow_of(ssrc) for ssrc, _, _ in _tracks(calls)]
    each_track = Datagrams.of([0.0] * len(flows), [b""] * len(flows), flows, range(len(flows)))
    return replace(
        each_track.select(np.repeat(np.arange(len(flows)), list(map(len, times)))[order]),
        data=np.frombuffer(b"".join(headers), np.uint8),
        time=time[order],
        offset=order * _RTP_HEADER.itemsize,
        size=np.concatenate(sizes)[order],
        captured=np.full(len(order), _RTP_HEADER.itemsize),
    )


def rtcp_reports(calls: Sequence[Call], rng: np.random.Generator) -> Datagrams:
    """Sender and receiver reports, at the random intervals of RFC 3550, section 6.3."""
    rows: list[tuple[float, bytes, int]] = []
    flows: list[Flow] = []
    for ssrc, call, track in _tracks(calls):
        start = EPOCH + call.start_seconds
        octets, lost = np.cumsum(track.payload_bytes), np.cumsum(track.lost)
        for seconds, last in _report_times(track, call.report_interval_seconds, rng):
            clocks = int((start + seconds) * 2**32), int(_ticks(track, np.array(seconds)))
            report = struct.pack(">BBHIQIII", 0x80, 200, 6, ssrc, *clocks, last + 1, octets[last])
            rows.append((start + seconds, report, len(flows)))
        arrived = np.maximum.accumulate(np.arange(len(lost)) * ~track.lost)
        for seconds, last in _report_times(track, call.report_interval_seconds, rng):
            block = ssrc, lost[arrived[last]], arrived[last], 0, 0, 0
            report = struct.pack(">BBH7I", 0x81, 201, 7, 2**31 + ssrc // 2, *block)
            rows.append((start + seconds, report, len(flows) + 1))
        flows += [flow_of(ssrc), flow_of(ssrc).reversed()]
    times, payloads, flow_of_row = zip(*sorted(rows), strict=True)
    return Datagrams.of(times, payloads, flows, flow_of_row)


def _report_times(
    track: SentTrack, interval: float, rng: np.random.Generator
) -> list[tuple[float, int]]:
    """When each report is sent, and the last packet before it."""
    steps = interval * rng.uniform(0.5, 1.5, int(2 * track.seconds[-1] / interval) + 2)
    steps[0] /= 2
    times = np.cumsum(steps)
    times = times[times < track.seconds[-1]]
    last = np.searchsorted(track.seconds, times, "right") - 1
    return list(zip(times.tolist(), last.tolist(), strict=True))


def _ticks(track: SentTrack, seconds: Floats) -> Floats:
    # Tracks that share timestamps look like one another's retransmissions.
    return np.rint((seconds + 1000) * track.clock_rate)


def _tracks(calls: Sequence[Call]) -> list[tuple[int, Call, SentTrack]]:
    return [
        (2 * number + side, call, track)
        for number, call in enumerate(calls, 1)
        for side, track in enumerate((call.video, call.audio))
    ]


def flow_of(ssrc: int) -> Flow:
    network = IPV4_MAPPED | 10 << 24
    return Flow(network + ssrc // 2, 5004, network, 5004)
