"""The figures that users see of each track and each stream."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.experience.counts import reading
from qoemon.experience.evidence import Weighed
from qoemon.experience.features import audio_loss_ratio
from qoemon.experience.measures import Measures, ratio, zeroed
from qoemon.ledger import BY_BROWSER
from qoemon.readings import Reading
from qoemon.windows import WINDOW_SECONDS
from qoemon.wire.columns import Flags, Floats, Ints

Columns = dict[str, NDArray[Any]]
_QP_RANGES = {"h264": 51.0, "h265": 51.0, "vp8": 127.0, "vp9": 255.0, "av1": 255.0}
_LEAST_LIMITED_SECONDS = 1.0
_NOTABLE_BUFFER_SECONDS = 0.15


def of_browser(tables: dict[int, Floats], codecs: NDArray[Any], upstream: Ints) -> Columns:
    """What only a browser knows."""
    names = {
        "video.width": Reading.WIDTH,
        "video.height": Reading.HEIGHT,
        "video.shown_width": Reading.SHOWN_WIDTH,
        "video.shown_height": Reading.SHOWN_HEIGHT,
        "sync_seconds": Reading.SYNC_SECONDS,
        "video.quantiser": Reading.QP_SUM,
    }
    limitation = np.full(len(codecs), None)
    if (table := tables.get(BY_BROWSER)) is None:
        return {name: np.full(len(codecs), np.nan) for name in names} | {"limitation": limitation}
    columns = {name: reading(table, each) for name, each in names.items()}
    span = np.array([_QP_RANGES.get(codec, np.nan) for codec in codecs.tolist()])
    quantiser = ratio(columns["video.quantiser"], reading(table, Reading.FRAMES))
    columns["video.quantiser"] = np.minimum(quantiser / span, 1)
    bandwidth = reading(table, Reading.BANDWIDTH_LIMITED_SECONDS)
    limitation[bandwidth >= _LEAST_LIMITED_SECONDS] = "bandwidth"
    limitation[reading(table, Reading.CPU_LIMITED_SECONDS) >= _LEAST_LIMITED_SECONDS] = "cpu"
    return columns | {"limitation": limitation}


def of_track(weighed: Weighed) -> Columns:
    best, knows = weighed.best, weighed.best.known == 1
    lost = best.placed_lost + np.rint(best.unplaced_lost)
    figures = {
        "seconds": best.seconds,
        "packets_expected": best.expected,
        "packets_lost": np.where(weighed.problem.astype(np.bool_), np.nan, lost),
        "bitrate": best.bitrate,
    }
    columns = {name: np.where(knows, each, np.nan) for name, each in figures.items()}
    facts = {"present": weighed.present, "ssrc": best.ssrc, "jitter_seconds": best.jitter_seconds}
    return columns | facts | {"by_browser": weighed.by_browser}


def _known(measures: Measures, name: str) -> Floats:
    return np.where(measures.known == 1, getattr(measures, name), np.nan)


def _outage(video: Measures, audio: Measures) -> Floats:
    """While either gets through, the call is hurt but not down."""
    flowing = [np.where(each.expected < 10, np.nan, 0) for each in (video, audio)]
    each = [
        np.where((own := _known(measures, "outage_seconds")) > 0, own, own + idle)
        for measures, idle in zip((video, audio), flowing, strict=True)
    ]
    known = (video.known == 1) | (audio.known == 1)
    return np.where(known, zeroed(np.fmin(each[0], each[1])), np.nan)


def _loss_ratio(video: Measures, audio: Measures) -> Floats:
    gaps, expected, carried = (
        zeroed(_known(video, name)) + zeroed(_known(audio, name))
        for name in ("gaps", "expected", "carried_lost")
    )
    return np.clip(ratio(gaps, expected - carried), 0, 1)


def of_stream(video: Weighed, audio: Weighed, sees: Flags, hears: Flags, upstream: Ints) -> Columns:
    picture, sound = video.best, audio.best
    rtt = np.fmax(picture.rtt_seconds, sound.rtt_seconds)
    buffer = np.fmax(
        *(np.where(on, m.buffer_seconds, np.nan) for on, m in ((sees, picture), (hears, sound)))
    )
    journey = (rtt + zeroed(np.where(upstream >= 0, rtt[upstream], 0))) / 2
    # A long buffer is worth telling even where the journey is not known.
    delay = np.where(buffer > _NOTABLE_BUFFER_SECONDS, zeroed(journey), journey) + zeroed(buffer)
    dark, deaf = (zeroed(_known(each, "outage_seconds")) for each in (picture, sound))
    frozen = _known(picture, "frozen_seconds")
    shown = _known(picture, "shown_frame_rate")
    concealed = _known(sound, "concealed_ratio")
    concealed = np.where(np.isnan(concealed), audio_loss_ratio(sound), concealed)
    concealed = np.clip(concealed, deaf / WINDOW_SECONDS, 1)
    evidence = np.full(len(rtt), "reports", object)
    evidence[video.by_packets | audio.by_packets] = "packets"
    evidence[video.by_browser | audio.by_browser] = "client"
    seen_outage = _outage(video.seen, audio.seen)
    return {
        "evidence": evidence,
        "estimated": (_known(picture, "estimated") == 1) | (_known(sound, "estimated") == 1),
        "rtt_seconds": rtt,
        "delay_seconds": delay,
        "outage_seconds": _outage(picture, sound),
        "network_loss_ratio": _loss_ratio(picture, sound),
        "video.repairs": picture.repairs == 1,
        "video.frame_rate": np.where(picture.seconds >= 1, _known(picture, "frame_rate"), np.nan),
        "video.shown_frame_rate": np.where(dark > WINDOW_SECONDS - 0.2, 0, shown),
        "video.frozen_seconds": np.where(dark > 0, np.fmax(frozen, dark), frozen),
        "video.freezes": _known(picture, "freezes"),
        "audio.clock_rate": sound.clock_rate,
        "audio.concealed_ratio": np.where(sound.known == 1, concealed, np.nan),
        "seen.stalled_seconds": np.fmax(_known(video.seen, "frozen_seconds"), seen_outage),
        "seen.loss_ratio": _loss_ratio(video.seen, audio.seen),
        "seen.rtt_seconds": np.fmax(video.seen.rtt_seconds, audio.seen.rtt_seconds),
    }
