"""Has the simulator turn sent and lost packets into the RTP or RTCP that a monitor sees."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qoemon.simulate import Capture, rtcp, rtp
from qoemon.simulate.media import AUDIO_PACKET_SECONDS, cut
from qoemon.simulate.tracks import Script, SentTrack, Trips
from qoemon.training.narx.columns import Columns
from qoemon.wire.columns import Floats, Ints
from qoemon.wire.datagrams import Datagrams, Flow

EPOCH = 1_000_000.0
"""The start of a window. Times within a call count from here."""
_AUDIO_CLOCK_RATE, _AUDIO_PAYLOAD_BYTES = 16_000, 62
_DELIMITER_BYTES = 2


class Call(NamedTuple):
    video: Script
    audio: Script
    start_seconds: float = 0.0
    report_interval_seconds: float = 5.0


def video_track(
    seconds: Floats, frame_bytes: Ints, packet_bytes: int, delimited: bool
) -> tuple[Script, Ints]:
    """Frames cut into packets, and each packet's frame: -1 for an access unit delimiter."""
    frame, part, marker = cut(-(-frame_bytes // packet_bytes) + delimited)
    part -= delimited
    size = np.minimum(frame_bytes[frame] - part * packet_bytes, packet_bytes)
    size[part < 0] = _DELIMITER_BYTES
    script = Script(seconds[frame], size, marker, np.zeros_like(marker))
    return script, np.where(part < 0, -1, frame)


def audio_track(seconds: float) -> Script:
    times = np.linspace(0, seconds, round(seconds / AUDIO_PACKET_SECONDS), endpoint=False)
    never = np.zeros(len(times), bool)
    return Script(times, np.full(len(times), _AUDIO_PAYLOAD_BYTES), never, never.copy())


def ssrc_of(call: int, kind: str) -> int:
    return 2 * call + 2 + (kind == "audio")


def call_of_window(columns: Columns) -> Ints:
    """By its SSRCs; -1 if it has none."""
    ssrc = np.nan_to_num(np.fmax(columns["video.ssrc"], columns["audio.ssrc"]))
    calls: Ints = ssrc.astype(np.int64) // 2 - 1
    return calls


def ends_of(ssrc: int) -> tuple[Flow, int]:
    """A track's flow, and its receiver's SSRC."""
    return Flow((10 << 24) + ssrc // 2, 5004, 10 << 24, 5004), 2**31 + ssrc // 2


def rtp_headers(calls: Sequence[Call]) -> Datagrams:
    """The packets that arrive, without their payloads, as if those were encrypted."""
    parts = []
    for call, track in _tracks(calls):
        heads, header_bytes = rtp.headers(rtp.media(track), [])
        time = EPOCH + call.start_seconds + track.packets.time
        sent = Capture.of(ends_of(track.ssrc)[0], time, header_bytes + track.packets.size, heads)
        parts.append(sent.select(track.arrival == track.packets.time))
    return Capture.join(parts).datagrams(snap=header_bytes)


def rtcp_reports(calls: Sequence[Call], rng: np.random.Generator) -> Datagrams:
    parts = []
    for call, track in _tracks(calls):
        start, (flow, reporter) = EPOCH + call.start_seconds, ends_of(track.ssrc)
        rhythm = track.span, call.report_interval_seconds, 0.5, rng
        sent, answered = (rtcp.report_times(*rhythm, phase=0.5) for _ in range(2))
        about = [rtcp.blocks(track, start, answered, Trips())]
        answers = rtcp.receiver_reports(reporter, len(answered), about)
        parts.append(rtcp.sender_reports(track, start, sent).captured(flow, start + sent))
        parts.append(answers.captured(flow, start + answered, back=True))
    return Capture.join(parts).datagrams()


def _tracks(calls: Sequence[Call]) -> Iterator[tuple[Call, SentTrack]]:
    for number, call in enumerate(calls):
        video = SentTrack.given("video", call.video, ssrc_of(number, "video"), 96)
        audio = SentTrack.given(
            "audio", call.audio, ssrc_of(number, "audio"), 97, _AUDIO_CLOCK_RATE
        )
        for track in (video, audio):
            # Tracks that share timestamps look like one another's retransmissions.
            track.timestamp_offset = 1000 * track.clock_rate
            yield call, track
