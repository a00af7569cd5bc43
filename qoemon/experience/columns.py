"""Turns the ledger's tables into the columns of `Windows`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.experience.activity import (
    audio_problem,
    has_emptied,
    is_calm,
    is_camera,
    is_stalled,
    is_uneven,
    video_problem,
)
from qoemon.experience.counts import reading
from qoemon.experience.evidence import Weighed, weigh
from qoemon.experience.features import missing_ratio, rates, the_nine
from qoemon.experience.figures import Columns, of_browser, of_stream, of_track
from qoemon.experience.measures import Measures, zeroed
from qoemon.ledger import AUDIO, BY_BROWSER, BY_GATEWAY, BY_REPORTS, VIDEO, Closed, Counted
from qoemon.readings import Reading
from qoemon.windows import NO_MEDIA, STILL_PICTURE, TOO_FEW_PACKETS, WINDOW_SECONDS, Windows
from qoemon.wire.columns import Flags, Floats, Ints

_COARSE_QUANTISER = 0.75  # About where libwebrtc would rather shrink the picture.
_USUAL_REQUESTS = 2.5  # For keyframes, in two windows.
_REMEMBERED = ["unplaced", "keyframes", "bitrate", "frame_rate", "camera", "calm_bitrate"]
_REMEMBERED += ["qp", "frozen", "rested", "requests"]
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
        columns |= of_browser(tables[0], columns["video.codec"], upstream)
        np.copyto(columns["video.quantiser"], decoded, where=decoded >= 0)
        reports = tables[0].get(BY_REPORTS)
        columns["video.keyframe_requests"] = (
            np.full(len(rows), np.nan)
            if reports is None
            else np.where(reports[:, 0] > 0, reports[:, Counted.KEYFRAME_REQUESTS], np.nan)
        )
        columns["audio.missing_ratio"] = missing_ratio(audio.best)
        sees, hears = self._judge(columns, video, audio, tables, upstream, memory)
        for kind, weighed in (("video", video), ("audio", audio)):
            columns |= {f"{kind}.{name}": each for name, each in of_track(weighed).items()}
        columns |= of_stream(video, audio, sees, hears, upstream)
        self._add_features(columns, video.best, audio.best, memory)
        self._memory[rows] = memory

    def _judge(
        self,
        columns: Columns,
        video: Weighed,
        audio: Weighed,
        tables: list[dict[int, Floats]],
        upstream: Ints,
        memory: NDArray[Any],
    ) -> tuple[Flags, Flags]:
        """Which tracks each window is scored by, or why by none."""
        limited, screen = columns["limitation"].astype(np.bool_), columns["video.screen"]
        # A new slide is coarse too, but not for two windows.
        coarse = np.minimum(columns["video.quantiser"], memory["qp"]) >= _COARSE_QUANTISER
        memory["qp"] = columns["video.quantiser"]
        # Some gateways ask for a keyframe every few seconds, so on a calm link it takes more.
        calm = is_calm(video.best, audio.best)
        requests = zeroed(columns["video.keyframe_requests"])
        limited |= coarse | (requests + memory["requests"] > np.where(calm, _USUAL_REQUESTS, 0))
        memory["requests"] = requests
        calm, usual = calm & ~limited, memory["calm_bitrate"]
        emptied = calm & has_emptied(video.best, usual, memory["frame_rate"])
        # A scrap of a window may hold little but the first keyframe.
        held = np.where(video.best.seconds > WINDOW_SECONDS / 2, video.best.bitrate, 0)
        memory["calm_bitrate"] = np.where(calm, np.fmax(usual, held), 0)
        # A browser does not tell of rests, so on a calm link this may be the switch to a screen.
        was_camera = (memory["camera"] > 0) & ~(calm & video.by_browser)
        signs = screen, was_camera, calm, limited, emptied, coarse, memory["rested"] > 0
        of_video = video_problem(video.best, video.problem, *signs, memory["frozen"])
        # A picture that rests as it is sent has few frames for every viewer, whatever their link.
        rests = (upstream >= 0) & (of_video[upstream] == STILL_PICTURE) & ~is_stalled(video.best)
        of_video[rests & ~of_video.astype(np.bool_)] = STILL_PICTURE
        memory["frozen"], memory["rested"] = video.best.frozen_seconds, is_uneven(video.best)
        of_audio = audio_problem(audio.best, audio.problem)
        for problem, own in zip((of_video, of_audio), tables, strict=True):
            for way in {BY_GATEWAY, BY_BROWSER} & own.keys():
                problem[reading(own[way], Reading.MUTED) == 1] = NO_MEDIA
        still = of_video == STILL_PICTURE
        memory["camera"] = (is_camera(video.best) | (memory["camera"] > 0)) & ~still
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
