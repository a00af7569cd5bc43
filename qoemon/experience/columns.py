"""Turns the ledger's tables into the columns of `Windows`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.experience.activity import (
    audio_problem,
    has_emptied,
    is_calm,
    is_camera,
    is_meagre,
    moves,
    video_problem,
)
from qoemon.experience.counts import reading
from qoemon.experience.evidence import Weighed, weigh
from qoemon.experience.features import audio_loss_ratio, rates, the_nine
from qoemon.experience.measures import Measures, ratio, zeroed
from qoemon.inputs import Reading
from qoemon.ledger import AUDIO, BY_BROWSER, BY_GATEWAY, VIDEO, Closed
from qoemon.windows import NO_MEDIA, STILL_PICTURE, TOO_FEW_PACKETS, WINDOW_SECONDS, Windows
from qoemon.wire.columns import Flags, Floats, Ints

Columns = dict[str, NDArray[Any]]
_QP_RANGES = {"h264": 51.0, "h265": 51.0, "vp8": 127.0, "vp9": 255.0, "av1": 255.0}
_COARSE_QUANTISER = 0.75  # About where libwebrtc would rather shrink the picture.
_LEAST_LIMITED_SECONDS = 1.0
_NOTABLE_BUFFER_SECONDS = 0.15
_REMEMBERED = ["unplaced", "keyframes", "bitrate", "frame_rate", "camera", "calm_bitrate"]
_REMEMBERED += ["qp", "frozen"]
_MEMORY = np.dtype([(name, np.float32) for name in _REMEMBERED])


class Experience:
    def __init__(self) -> None:
        self._memory = np.zeros(0, _MEMORY)
        """By row: what the last windows of each stream's video were like."""

    def add(self, windows: Windows, closed: Closed) -> None:
        rows, direction, columns = windows["row"], windows["direction"], windows.columns
        if rows.max() >= len(self._memory):
            self._memory = np.concatenate([self._memory, np.zeros(rows.max() + 1, _MEMORY)])
        memory = self._memory[rows]
        memory[windows["fresh"]] = 0
        upstream = _places(rows, windows["upstream"])
        ways = direction == "uplink", direction == "downlink"
        tables = [
            {way: table for (its, way), table in closed.tables.items() if its == role}
            for role in (VIDEO, AUDIO)
        ]
        video = weigh(tables[0], True, *ways, upstream)
        audio = weigh(tables[1], False, *ways, upstream)
        columns["video.codec"], columns["audio.codec"] = closed.codecs[VIDEO], closed.codecs[AUDIO]
        decoded = columns["video.quantiser"]
        columns |= _told(tables[0], columns["video.codec"], upstream)
        np.copyto(columns["video.quantiser"], decoded, where=decoded >= 0)
        sees, hears = self._judge(columns, video, audio, tables, memory)
        for kind, weighed in (("video", video), ("audio", audio)):
            columns |= {f"{kind}.{name}": each for name, each in _of_track(weighed).items()}
        columns |= _of_stream(video, audio, sees, hears, upstream)
        self._add_features(columns, video.best, audio.best, memory)
        self._memory[rows] = memory

    def _judge(
        self,
        columns: Columns,
        video: Weighed,
        audio: Weighed,
        tables: list[dict[int, Floats]],
        memory: NDArray[Any],
    ) -> tuple[Flags, Flags]:
        """Which tracks each window is scored by, or why by none."""
        limited, screen = columns["limitation"].astype(np.bool_), columns["video.screen"]
        # A new slide is coarse too, but not for two windows.
        coarse = np.minimum(columns["video.quantiser"], memory["qp"]) >= _COARSE_QUANTISER
        memory["qp"] = columns["video.quantiser"]
        limited |= coarse
        calm, usual = is_calm(video.best, audio.best) & ~limited, memory["calm_bitrate"]
        fell = calm & has_emptied(video.best, usual, memory["frame_rate"])
        # A sender that adapts may as well have gone over to a smaller picture.
        emptied = fell & ~(moves(video.best) & (video.best.repairs == 1))
        # A scrap of a window may hold little but the first keyframe.
        held = np.where(video.best.seconds > WINDOW_SECONDS / 2, video.best.bitrate, 0)
        memory["calm_bitrate"] = np.where(calm, np.fmax(usual, held), 0)
        # A browser does not tell of rests, so on a calm link this may be the switch to a screen.
        was_camera = (memory["camera"] > 0) & ~(calm & video.by_browser)
        signs = screen, was_camera, limited, emptied, coarse
        of_video = video_problem(video.best, video.problem, *signs, memory["frozen"])
        memory["frozen"] = video.best.frozen_seconds
        of_audio = audio_problem(audio.best, audio.problem)
        for problem, own in zip((of_video, of_audio), tables, strict=True):
            for way in {BY_GATEWAY, BY_BROWSER} & own.keys():
                problem[reading(own[way], Reading.MUTED) == 1] = NO_MEDIA
        still = of_video == STILL_PICTURE
        memory["camera"] = (is_camera(video.best) | (memory["camera"] > 0)) & ~still
        columns["video.meagre"] = is_meagre(video.best, screen, still, fell)
        sees = ~of_video.astype(np.bool_)
        # Good audio says nothing for a video that is being sent and cannot be judged.
        idle = still | (of_video == NO_MEDIA) | (of_video == TOO_FEW_PACKETS)
        hears = ~of_audio.astype(np.bool_) & (sees | idle)
        problem = np.where(of_video == NO_MEDIA, of_audio, of_video)
        problem[sees | hears] = None
        columns |= {"video.usable": sees, "audio.usable": hears, "problem": problem}
        return sees, hears

    def _add_features(
        self, columns: Columns, video: Measures, audio: Measures, memory: NDArray[Any]
    ) -> None:
        sees = columns["video.usable"]
        # Through an outage the sender is taken to go on as it did.
        blind = sees & ~((video.seconds >= 1) & (video.bitrate != 0) & (video.expected > 0))
        blind |= sees & np.isnan(video.bitrate) & (video.placed_lost > 0)
        video.bitrate = np.where(blind & (memory["bitrate"] > 0), memory["bitrate"], video.bitrate)
        usual = (blind | np.isnan(video.frame_rate)) & (memory["frame_rate"] > 0)
        usual &= blind | (video.frozen_seconds > 1)
        video.frame_rate = np.where(usual, memory["frame_rate"], video.frame_rate)
        keyframes = zeroed(video.keyframes)
        nine = the_nine(
            video,
            audio,
            columns["audio.usable"],
            memory["unplaced"],
            keyframes + memory["keyframes"],
        )
        columns |= {f"features.{n}": np.where(sees, each, np.nan) for n, each in nine.items()}
        memory["unplaced"], memory["keyframes"] = zeroed(video.unplaced_lost), keyframes
        _, bitrate, frame_rate = rates(video)
        memory["bitrate"][sees], memory["frame_rate"][sees] = bitrate[sees], frame_rate[sees]


def _places(rows: Ints, wanted: Ints) -> Ints:
    """Where each wanted row is among the rows, or -1."""
    order = np.argsort(rows)
    found = order[np.searchsorted(rows, wanted, sorter=order) % len(rows)]
    return np.where(rows[found] == wanted, found, -1)


def _told(tables: dict[int, Floats], codecs: NDArray[Any], upstream: Ints) -> Columns:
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


def _of_track(weighed: Weighed) -> Columns:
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
    return columns | facts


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


def _of_stream(
    video: Weighed, audio: Weighed, sees: Flags, hears: Flags, upstream: Ints
) -> Columns:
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
