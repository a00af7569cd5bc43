"""The figures that users see of each track and each stream."""

from enum import IntEnum
from math import isnan, nan

from qoemon.experience.counts import PRESENT, reading
from qoemon.experience.evidence import Ways, Weighed
from qoemon.experience.features import audio_loss_ratio
from qoemon.experience.measures import Measures, zeroed
from qoemon.ledger.window_counters import Counted, Seen
from qoemon.native import TableRow, clip, fmax, fmin, known_or, quotient, rint
from qoemon.readings import Reading
from qoemon.windows import WINDOW_SECONDS

_QP_RANGES = {"h264": 51.0, "h265": 51.0, "vp8": 127.0, "vp9": 255.0, "av1": 255.0}
_LEAST_LIMITED_SECONDS = 1.0
_NOTABLE_BUFFER_SECONDS = 0.15
_LONGEST_SYNC_SECONDS = 10.0
"""Tracks that are further apart have clocks that nobody meant to agree."""


class OfTrack(IntEnum):
    SECONDS, PACKETS_EXPECTED, PACKETS_LOST, BITRATE, SSRC, JITTER_SECONDS = range(6)
    PRESENT, USABLE, BY_BROWSER = range(6, 9)


class OfStream(IntEnum):
    RTT_SECONDS, DELAY_SECONDS, SYNC_SECONDS, OUTAGE_SECONDS, NETWORK_LOSS_RATIO = range(5)
    VIDEO_WIDTH, VIDEO_HEIGHT, VIDEO_SHOWN_WIDTH, VIDEO_SHOWN_HEIGHT = range(5, 9)
    VIDEO_FRAME_RATE, VIDEO_SHOWN_FRAME_RATE, VIDEO_FROZEN_SECONDS, VIDEO_FREEZES = range(9, 13)
    VIDEO_QUANTISER, VIDEO_KEYFRAME_REQUESTS = range(13, 15)
    AUDIO_CLOCK_RATE, AUDIO_CONCEALED_RATIO, AUDIO_MISSING_RATIO = range(15, 18)
    SEEN_STALLED_SECONDS, SEEN_LOSS_RATIO, SEEN_RTT_SECONDS, COUNTED_LOSS_RATIO = range(18, 22)
    ESTIMATED, VIDEO_REPAIRS, LEG_MAY_BE_RELAYED = range(22, 25)


def put_reported(out: TableRow, video: Ways, codec: str | None, decoded_quantiser: float) -> None:
    """What only a browser or RTCP gives of a video."""
    browser, quantiser = video.browser, nan
    if browser.has(PRESENT):
        out.put(OfStream.VIDEO_WIDTH, reading(browser, Reading.WIDTH))
        out.put(OfStream.VIDEO_HEIGHT, reading(browser, Reading.HEIGHT))
        out.put(OfStream.VIDEO_SHOWN_WIDTH, reading(browser, Reading.SHOWN_WIDTH))
        out.put(OfStream.VIDEO_SHOWN_HEIGHT, reading(browser, Reading.SHOWN_HEIGHT))
        out.put(OfStream.SYNC_SECONDS, reading(browser, Reading.SYNC_SECONDS))
        span: float = _QP_RANGES.get(codec or "", nan)
        mean = quotient(reading(browser, Reading.QP_SUM), reading(browser, Reading.FRAMES))
        quantiser = min(mean / span, 1.0)
    out.put(OfStream.VIDEO_QUANTISER, decoded_quantiser if decoded_quantiser >= 0 else quantiser)
    if video.reports.has(PRESENT):
        out.put(OfStream.VIDEO_KEYFRAME_REQUESTS, video.reports.get(Counted.KEYFRAME_REQUESTS))


def limitation_of(browser: TableRow) -> str | None:
    if reading(browser, Reading.CPU_LIMITED_SECONDS) >= _LEAST_LIMITED_SECONDS:
        return "cpu"
    seconds = reading(browser, Reading.BANDWIDTH_LIMITED_SECONDS)
    return "bandwidth" if seconds >= _LEAST_LIMITED_SECONDS else None


def evidence_of(video: Weighed, audio: Weighed) -> str:
    if video.by_browser or audio.by_browser:
        return "client"
    return "packets" if video.by_packets or audio.by_packets else "reports"


def put_track(out: TableRow, track: Weighed, usable: bool) -> None:
    best = track.best
    if best.known:
        out.put(OfTrack.SECONDS, best.seconds)
        out.put(OfTrack.PACKETS_EXPECTED, best.expected)
        out.put(OfTrack.BITRATE, best.bitrate)
        if track.problem is None:
            out.put(OfTrack.PACKETS_LOST, best.placed_lost + rint(best.unplaced_lost))
    out.put(OfTrack.SSRC, track.ssrc)
    out.put(OfTrack.JITTER_SECONDS, best.jitter_seconds)
    out.put(OfTrack.PRESENT, track.present)
    out.put(OfTrack.USABLE, usable)
    out.put(OfTrack.BY_BROWSER, track.by_browser)


def put_stream(out: TableRow, video: Weighed, audio: Weighed) -> None:
    picture, sound = video.best, audio.best
    out.put(OfStream.RTT_SECONDS, round_trip_seconds(picture, sound))
    out.put(OfStream.OUTAGE_SECONDS, _outage_seconds(picture, sound))
    out.put(OfStream.NETWORK_LOSS_RATIO, _loss_ratio(picture, sound))
    estimated: bool = (picture.known and picture.estimated) or (sound.known and sound.estimated)
    out.put(OfStream.ESTIMATED, estimated)
    out.put(OfStream.VIDEO_REPAIRS, picture.repairs)
    if picture.known:
        dark, frozen = picture.outage_seconds, picture.frozen_seconds
        shown = 0.0 if dark > WINDOW_SECONDS - 0.2 else picture.shown_frame_rate
        out.put(OfStream.VIDEO_FRAME_RATE, picture.frame_rate if picture.seconds >= 1 else nan)
        out.put(OfStream.VIDEO_SHOWN_FRAME_RATE, shown)
        out.put(OfStream.VIDEO_FROZEN_SECONDS, fmax(frozen, dark) if dark > 0 else frozen)
        out.put(OfStream.VIDEO_FREEZES, picture.freezes)
    deaf = sound.outage_seconds / WINDOW_SECONDS
    if sound.known:
        concealed = known_or(sound.concealed_ratio, audio_loss_ratio(sound))
        out.put(OfStream.AUDIO_CONCEALED_RATIO, clip(concealed, deaf, 1))
    # What did not come in its turn or at all. A queue adds nothing to it.
    out.put(OfStream.AUDIO_MISSING_RATIO, fmax(sound.gaps / fmax(sound.expected, 1), deaf))
    out.put(OfStream.AUDIO_CLOCK_RATE, sound.clock_rate)
    picture, sound = video.seen, audio.seen
    stalled = fmax(picture.if_known(picture.frozen_seconds), _outage_seconds(picture, sound))
    out.put(OfStream.SEEN_STALLED_SECONDS, stalled)
    out.put(OfStream.SEEN_LOSS_RATIO, _loss_ratio(picture, sound))
    out.put(OfStream.SEEN_RTT_SECONDS, round_trip_seconds(picture, sound))


def round_trip_seconds(video: Measures, audio: Measures) -> float:
    return fmax(video.rtt_seconds, audio.rtt_seconds)


def delay_seconds(rtt: float, upstream_rtt: float, buffer: float) -> float:
    journey = (rtt + zeroed(upstream_rtt)) / 2
    # A long buffer is worth reporting even where the journey is not known.
    return (zeroed(journey) if buffer > _NOTABLE_BUFFER_SECONDS else journey) + zeroed(buffer)


def put_lip_sync(out: TableRow, video: TableRow, audio: TableRow) -> None:
    """By readable sender reports, where no browser gives it."""
    if video.has(PRESENT) and audio.has(PRESENT) and isnan(out.get(OfStream.SYNC_SECONDS)):
        sync = video.get(Seen.CAPTURE_DELAY_SECONDS) - audio.get(Seen.CAPTURE_DELAY_SECONDS)
        out.put(OfStream.SYNC_SECONDS, sync if abs(sync) < _LONGEST_SYNC_SECONDS else nan)


def put_where_lost(out: TableRow, video: Ways, audio: Ways, by_browser: bool) -> None:
    """`by_browser` is of the audio."""
    missing = received = 0.0
    packets: TableRow
    for packets in (audio.packets, video.packets):
        if packets.has(PRESENT):
            missing += packets.get(Seen.MISSING) - packets.get(Seen.CARRIED)
            received += packets.get(Seen.PACKETS)
    out.put(OfStream.COUNTED_LOSS_RATIO, quotient(missing, missing + received))
    out.put(OfStream.LEG_MAY_BE_RELAYED, by_browser and audio.browser.has(Counted.MAY_BE_RELAYED))


def _outage_seconds(video: Measures, audio: Measures) -> float:
    """While either gets through, the call is hurt but not down."""
    if not (video.known or audio.known):
        return nan
    return zeroed(fmin(_outage_unless_idle(video), _outage_unless_idle(audio)))


def _outage_unless_idle(track: Measures) -> float:
    idle: bool = track.expected < 10 and not track.outage_seconds > 0
    return nan if idle else track.if_known(track.outage_seconds)


def _loss_ratio(video: Measures, audio: Measures) -> float:
    gaps = expected = 0.0
    track: Measures
    for track in (video, audio):
        if track.known:
            gaps += zeroed(track.gaps)
            expected += zeroed(track.expected) - zeroed(track.carried_lost)
    return clip(quotient(gaps, expected), 0, 1)
