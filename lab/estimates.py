"""What qoemon makes of a recording, beside what the browser says of the same seconds."""

import json
import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from lab.truth import Got, Recording
from qoemon.windows import KINDS, WINDOW_SECONDS

Window = dict[str, Any]


def analyze(files: list[Path]) -> list[Window]:
    command = [sys.executable, "-m", "qoemon", "analyze", "--json", *map(str, files)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    return [json.loads(line) for line in done.stdout.splitlines()]


def of_stream(windows: list[Window], ssrcs: set[int]) -> list[Window]:
    ids = {w["stream"] for w in windows if any(_field(w, kind, "ssrc") in ssrcs for kind in KINDS)}
    return [window for window in windows if window["stream"] in ids]


def _field(window: Window, kind: str, name: str) -> Any:
    return (window.get(kind) or {}).get(name)


class Pair(NamedTuple):
    ours: float
    browser: float
    error: float
    """The mean size of the difference in a window."""


@dataclass
class Estimate:
    """Of one path, by one way in."""

    recording: Recording
    got: Got
    way: str
    windows: list[Window]

    @property
    def whole_windows(self) -> list[Window]:
        """Those that the browser's statistics cover."""
        first, last = self.got.span
        return [each for each in self.windows if first + WINDOW_SECONDS <= each["time"] <= last]

    @property
    def lowest_mos(self) -> float:
        return min((w["mos"] for w in self.windows if w["mos"] is not None), default=math.nan)

    @property
    def frozen_seconds(self) -> Pair:
        told = [_field(window, "video", "frozen_seconds") for window in self.windows]
        known = [each for each in told if each is not None]
        ours, browser = sum(known) if known else math.nan, self.got.frozen_seconds(*self.got.span)
        return Pair(ours, browser, abs(ours - browser))

    @property
    def frames_a_second(self) -> Pair:
        return self._means("video", "shown_frame_rate", self.got.frames, WINDOW_SECONDS)

    @property
    def concealed_ratio(self) -> Pair:
        return self._means("audio", "concealed_ratio", self.got.concealed_ratio, 1)

    def _means(self, kind: str, name: str, measure: Any, divisor: float) -> Pair:
        pairs = [
            (value, measure(window["time"] - WINDOW_SECONDS, window["time"]) / divisor)
            for window in self.whole_windows
            if (value := _field(window, kind, name)) is not None
        ] or [(math.nan, math.nan)]
        ours, browser = zip(*pairs, strict=True)
        return Pair(fmean(ours), fmean(browser), fmean(abs(a - b) for a, b in pairs))


def estimates(recording: Recording, way: str) -> list[Estimate]:
    """One for each viewer's stream. In a call of two, the uplink is judged too, as `uplink`."""
    windows = analyze(recording.files[way])
    found = [
        Estimate(recording, got, way, of_stream(windows, got.ssrcs)) for got in recording.paths
    ]
    is_only_cause = recording.is_deliberate or set(recording.troubled_links) <= {"up", "pub_return"}
    if way == "capture" and len(found) == 1 and is_only_cause:
        uplink = of_stream(windows, recording.sent_ssrcs)
        found.append(Estimate(recording, recording.paths[0], "uplink", uplink))
    return found
