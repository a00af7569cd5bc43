"""A recording's own account of itself: what was done, and what each browser says that it got."""

import gzip
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from lab import phone_captures
from qoemon.wire.columns import Floats

GATEWAY = "gateway"
WAYS = {
    "capture": ("gateway.pcap.gz", "wire.pcap.gz"),
    "hep": ("hep.pcap.gz",),
    "events": ("janus-events.jsonl.gz", "mediasoup-posts.jsonl.gz"),
    "client": ("stats.jsonl.gz",),
    "script": ("script-posts.jsonl.gz",),
}
"""How the names of each way's files end. `joined` is all of them but `script`."""
_LEAST_OUTAGE_SECONDS = 3
_STARVED_SECONDS = 0.2
"""A lag of the switch or of a page's timer that would show as a freeze."""
_LEAST_SHARE_OF_FRAMES = 0.7
_LEAVE_THE_CAMERA = ("shareBeside()", "nextSlide()")
_LEGS = {
    "up": ("publisher", "up"),
    "pub_return": ("publisher", "down"),
    "down": ("subscriber", "down"),
    "sub_return": ("subscriber", "up"),
}
"""A call of two may name its links by these roles."""


@dataclass
class Got:
    """What one viewer got of one sender. Each method tells of the time between its two ends."""

    name: str
    sender: str
    receiver: str
    ssrcs: set[int]
    video: list[dict[str, Any]]
    audio: list[dict[str, Any]]
    """The track's `inbound-rtp`, each second, with its `time`. A phone has none."""
    span: tuple[float, float]

    def frames(self, start: float, end: float) -> float:
        return _rise(self.video, "framesDecoded", start, end)

    def concealed_ratio(self, start: float, end: float) -> float:
        samples = _rise(self.audio, "totalSamplesReceived", start, end)
        return _rise(self.audio, "concealedSamples", start, end) / max(samples, 1)

    def frozen_seconds(self, start: float, end: float) -> float:
        if not self.video:
            return math.nan
        times = _column(self.video, "time")
        total = sum(_column(self.video, f"total{each}Duration") for each in ("Freezes", "Pauses"))
        frames = _column(self.video, "framesDecoded")
        # A browser books a freeze when it ends. One that goes on shows as frames standing still.
        total = total + np.where(frames == frames[-1], times - times[np.argmax(frames)], 0)
        moved_back = np.maximum.accumulate((total - times)[::-1])[::-1] + times
        return float(np.diff(np.interp([start, end], times, moved_back))[0])


def _column(reports: list[dict[str, Any]], field: str) -> Floats:
    return np.array([report.get(field) or 0 for report in reports], dtype=float)


def _rise(reports: list[dict[str, Any]], field: str, start: float, end: float) -> float:
    if not reports:
        return math.nan
    before, after = np.interp([start, end], _column(reports, "time"), _column(reports, field))
    return float(after - before)


class Recording:
    """A folder with a `schedule.json`, or the stem of a pair of captures of phones."""

    def __init__(self, place: Path) -> None:
        self.name = f"{place.parent.name}/{place.name}"
        if place.is_dir():
            self.schedule: dict[str, Any] = json.loads((place / "schedule.json").read_text())
            files = sorted(place.iterdir())
        else:
            self.schedule = phone_captures.schedule(place)
            files = sorted(place.parent.glob(f"{place.name}.*"))
        by_way = {way: [f for f in files if f.name.endswith(ends)] for way, ends in WAYS.items()}
        self.files = {way: each for way, each in by_way.items() if each}
        if len(joinable := [each for way, each in self.files.items() if way != "script"]) > 1:
            self.files["joined"] = [path for each in joinable for path in each]
        media = self.schedule.get("media")
        self._media = media if isinstance(media, dict) else {}
        self.senders: dict[int, str] = {}
        """Whose uplink each SSRC is."""
        self.paths = list(self._paths(self._read_statistics()))

    def _read_statistics(self) -> dict[int, list[dict[str, Any]]]:
        received = defaultdict(list)
        for path in self.files.get("client", ()):
            for line in msgspec.json.Decoder().decode_lines(gzip.decompress(path.read_bytes())):
                for report in line["stats"]:
                    if report["type"] == "inbound-rtp":
                        received[report["ssrc"]].append(report | {"time": line["time"]})
                    elif report["type"] == "outbound-rtp":
                        sender = line.get("participant") or self.schedule["publisher_name"]
                        self.senders[report["ssrc"]] = sender
        return received

    def _paths(self, received: dict[int, list[dict[str, Any]]]) -> Iterator[Got]:
        schedule = self.schedule
        paths = schedule.get("paths") or [
            {"from": schedule["publisher_name"], "to": schedule["subscriber_name"]}
            | {f"{each[0]['kind']}_ssrc": ssrc for ssrc, each in received.items()}
        ]
        # A browser books the pauses that the gateway leaves out as concealed sound.
        hides_pauses = self._media.get("ignore_dtx")
        for path in paths:
            video, audio = (received.get(path.get(f"{k}_ssrc"), []) for k in ("video", "audio"))
            times = [each["time"] for each in video or audio] or [
                schedule["start"],
                schedule["end"],
            ]
            yield Got(
                f"{self.name} {path['from']}>{path['to']}" if len(paths) > 1 else self.name,
                path["from"],
                path["to"],
                {ssrc for key, ssrc in path.items() if key.endswith("_ssrc") and ssrc},
                video,
                [] if hides_pauses else audio,
                (times[0], times[-1]),
            )

    @property
    def flaw(self) -> str | None:
        """Why the schedule does not tell the whole truth, so that nothing can be judged by it."""
        schedule = self.schedule
        if (lag := schedule.get("longest_lag_seconds", 0)) > _STARVED_SECONDS:
            return f"the host was short of CPU, and lagged by {lag} s"
        steps = (each for each in schedule["steps"] if each["set"] not in _LEAVE_THE_CAMERA)
        until = next((each["time"] for each in steps), schedule["end"])
        for got in self.paths:
            if (frozen := got.frozen_seconds(got.span[0], until - 1)) >= 1:
                return f"{got.receiver}'s picture froze for {frozen:.1f} s with nothing done to it"
            first, last = got.span[0] + 1, until - 1
            rate = got.frames(first, last) / (last - first) if last - first >= 2 else math.nan
            if rate < _LEAST_SHARE_OF_FRAMES * self._media.get("frame_rate", 0):
                return f"{got.receiver} got only {rate:.0f} frames a second, with nothing done"
        return None

    @property
    def troubled_links(self) -> dict[tuple[str, str], dict[str, Any]]:
        """By the host's name and `up` or `down`."""
        found = {}
        for step in self.schedule["steps"]:
            for link, trouble in step["set"].items() if step["kind"] == "network" else ():
                role, way = _LEGS.get(link) or link.rsplit("_", 1)
                found[self.schedule.get(f"{role}_name", role), way] = trouble
        return found

    @property
    def culprits(self) -> set[str]:
        return {name for name, _ in self.troubled_links}

    def troubles_on(self, got: Got) -> list[dict[str, Any]]:
        """Those of the links that its media crosses."""
        crossed = (got.sender, "up"), (GATEWAY, "down"), (GATEWAY, "up"), (got.receiver, "down")
        return [trouble for link, trouble in self.troubled_links.items() if link in crossed]

    @property
    def is_deliberate(self) -> bool:
        """On good links, someone muted, paused a track, chose a layer or shared a screen."""
        return bool(self.schedule["steps"]) and not self.culprits

    @property
    def outage(self) -> tuple[float, float] | None:
        if not any(each.get("loss") == 1 for each in self.troubled_links.values()):
            return None
        start, end = self.schedule["impaired_from"], self.schedule["impaired_to"]
        return (start, end) if round(end - start, 1) >= _LEAST_OUTAGE_SECONDS else None


def places(folder: Path) -> list[Path]:
    """Of the recordings in or under a folder."""
    captures = (each.with_name(each.name.split(".")[0]) for each in folder.rglob("*.wire.pcap.gz"))
    known = (each for each in captures if each.name in phone_captures.CALLS)
    return sorted([*(each.parent for each in folder.rglob("schedule.json")), *known])
