"""What qoemon makes of a recording, beside what the browser says of the same seconds."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from click.testing import CliRunner

from lab.truth import GATEWAY, Got, Recording
from qoemon.cli import root
from qoemon.windows import KINDS, WINDOW_SECONDS

Window = dict[str, Any]


def analyze(files: list[Path]) -> list[Window]:
    """The real command, in this process."""
    done = CliRunner().invoke(root, ["analyze", "--json", *map(str, files)], catch_exceptions=False)
    if done.exit_code:
        raise RuntimeError(f"{files}: {done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def of_stream(windows: list[Window], ssrcs: set[int]) -> list[Window]:
    ids = {w["stream"] for w in windows if any(_field(w, kind, "ssrc") in ssrcs for kind in KINDS)}
    return [window for window in windows if window["stream"] in ids]


def _field(window: Window, kind: str, name: str) -> Any:
    return (window.get(kind) or {}).get(name)


def lowest_mos(windows: list[Window]) -> float:
    return min((w["mos"] for w in windows if w["mos"] is not None), default=math.nan)


class Pair(NamedTuple):
    ours: float
    browser: float
    error: float
    """The mean size of the difference in a window."""


@dataclass
class Estimate:
    """Of one path, by one way in."""

    run: "Run"
    got: Got
    way: str
    windows: list[Window]

    @property
    def recording(self) -> Recording:
        return self.run.recording

    @property
    def whole_windows(self) -> list[Window]:
        """Those that the browser's statistics cover."""
        first, last = self.got.span
        return [each for each in self.windows if first + WINDOW_SECONDS <= each["time"] <= last]

    @property
    def lowest_mos(self) -> float:
        return lowest_mos(self.windows)

    @property
    def frozen_seconds(self) -> Pair:
        """Of the camera alone. Where qoemon does not know, it errs by all that was frozen."""
        camera = of_stream(self.windows, {each["ssrc"] for each in self.got.video[:1]})
        each_window = [_field(each, "video", "frozen_seconds") for each in camera or self.windows]
        known = [each for each in each_window if each is not None]
        browser = self.got.frozen_seconds(*self.got.span)
        return Pair(sum(known) if known else math.nan, browser, abs(sum(known) - browser))

    @property
    def frames_a_second(self) -> Pair:
        return self._means("video", "shown_frame_rate", self.got.frames, WINDOW_SECONDS)

    @property
    def concealed_ratio(self) -> Pair:
        return self._means("audio", "concealed_ratio", self.got.concealed_ratio, 1)

    @property
    def summary(self) -> str:
        """Each pair is qoemon's figure and the browser's."""
        pairs = (
            ("frozen s", self.frozen_seconds, 1),
            ("frames a s", self.frames_a_second, 1),
            ("concealed %", self.concealed_ratio, 100),
        )
        cells = (f"{name} {p.ours * by:.1f}/{p.browser * by:.1f}" for name, p, by in pairs)
        return ", ".join((f"lowest {self.lowest_mos:.2f}", *cells)).replace("nan", "-")

    def _means(self, kind: str, name: str, measure: Any, divisor: float) -> Pair:
        pairs = [
            (value, measure(window["time"] - WINDOW_SECONDS, window["time"]) / divisor)
            for window in self.whole_windows
            if (value := _field(window, kind, name)) is not None
        ] or [(math.nan, math.nan)]
        ours, browser = zip(*pairs, strict=True)
        return Pair(fmean(ours), fmean(browser), fmean(abs(a - b) for a, b in pairs))


class Ends(NamedTuple):
    """Of a stream. None is the gateway, or someone whom the recording does not know."""

    sender: str | None
    receiver: str | None


@dataclass
class Run:
    """Of qoemon, on one recording, by one way in."""

    recording: Recording
    way: str

    @cached_property
    def windows(self) -> list[Window]:
        return analyze(self.recording.files[self.way])

    @cached_property
    def ends(self) -> dict[str, Ends]:
        """By the stream's id. Browsers are known by their SSRCs, and phones by their addresses."""
        recording = self.recording
        by_ssrc = {ssrc: Ends(name, None) for ssrc, name in recording.senders.items()}
        by_ssrc |= {ssrc: Ends(p.sender, p.receiver) for p in recording.paths for ssrc in p.ssrcs}
        ssrcs = ((w["stream"], _field(w, kind, "ssrc")) for w in self.windows for kind in KINDS)
        found = {stream: by_ssrc[ssrc] for stream, ssrc in ssrcs if ssrc in by_ssrc}
        return {each["stream"]: self._by_address(each) for each in self.windows} | found

    def _by_address(self, window: Window) -> Ends:
        identity, addresses = window["identity"], self.recording.schedule.get("participants", {})
        people = {host: name for name, host in addresses.items()}
        sender, receiver = (
            people.get((identity[e] or "").rpartition(":")[0]) for e in Ends._fields
        )
        if not (sender or receiver):  # Of audio that never came, there are only the names.
            sender, _, receiver = (
                next((name for name in addresses if name in part), None)
                for part in (identity["name"] or "").partition(" to ")
            )
        heard = [path.sender for path in self.recording.paths if path.receiver == receiver]
        return Ends(sender or (heard[0] if len(heard) == 1 else None), receiver)

    def blamed(self, window: Window) -> str | None:
        """The person, or the gateway, whom the window's `blame` points at."""
        sender, receiver = self.ends[window["stream"]]
        viewers = [path.receiver for path in self.recording.paths if path.sender == sender]
        receiver = receiver or (viewers[0] if len(viewers) == 1 else None)
        names = {"sender": sender or "a stranger", "receiver": receiver or "a stranger"}
        return (names | {GATEWAY: GATEWAY}).get(window["blame"])

    @cached_property
    def estimates(self) -> list[Estimate]:
        """One for each viewer's stream. In a call of two, the uplink is judged too, as `uplink`."""
        recording, paths = self.recording, self.recording.paths

        def between(*ends: str | None) -> list[Window]:
            return [each for each in self.windows if self.ends[each["stream"]] == ends]

        found = [Estimate(self, p, self.way, between(p.sender, p.receiver)) for p in paths]
        if self.way == "capture" and len(paths) == 1 and recording.culprits == {paths[0].sender}:
            found.append(Estimate(self, paths[0], "uplink", between(paths[0].sender, None)))
        return found


def estimates(recording: Recording, way: str) -> list[Estimate]:
    return Run(recording, way).estimates
