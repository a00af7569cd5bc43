"""A recording's own account of itself: what was done, and what each browser says that it got."""

import gzip
import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qoemon.wire.columns import Floats

_LEAST_OUTAGE_SECONDS = 3


@dataclass
class Got:
    """What one viewer got of one sender. Each method tells of the time between its two ends."""

    name: str
    ssrcs: set[int]
    video: list[dict[str, Any]]
    audio: list[dict[str, Any]]
    """The track's `inbound-rtp`, each second, with its `time`."""

    @property
    def span(self) -> tuple[float, float]:
        return self.video[0]["time"], self.video[-1]["time"]

    def frames(self, start: float, end: float) -> float:
        return _rise(self.video, "framesDecoded", start, end)

    def concealed_ratio(self, start: float, end: float) -> float:
        samples = _rise(self.audio, "totalSamplesReceived", start, end)
        return _rise(self.audio, "concealedSamples", start, end) / max(samples, 1)

    def frozen_seconds(self, start: float, end: float) -> float:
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
    before, after = np.interp([start, end], _column(reports, "time"), _column(reports, field))
    return float(after - before)


class Recording:
    def __init__(self, folder: Path) -> None:
        self.name = folder.name
        self.schedule: dict[str, Any] = json.loads((folder / "schedule.json").read_text())
        self.files = {
            "capture": [folder / "gateway.pcap.gz"],
            "events": [folder / "janus-events.jsonl.gz"],
            "client": sorted(folder.glob("*stats.jsonl.gz")),
        }
        self.files["joined"] = [path for each in self.files.values() for path in each]
        self.sent_ssrcs: set[int] = set()
        received: dict[int, list[dict[str, Any]]] = defaultdict(list)
        for path in self.files["client"]:
            for line in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
                for report in line["stats"]:
                    if report["type"] == "inbound-rtp":
                        received[report["ssrc"]].append(report | {"time": line["time"]})
                    elif report["type"] == "outbound-rtp":
                        self.sent_ssrcs.add(report["ssrc"])
        only_path = {f"{each[0]['kind']}_ssrc": ssrc for ssrc, each in received.items()}
        self.paths = [
            Got(
                f"{self.name} {path['from']}>{path['to']}" if "to" in path else self.name,
                {path["video_ssrc"], path["audio_ssrc"]},
                received[path["video_ssrc"]],
                received[path["audio_ssrc"]],
            )
            for path in self.schedule.get("paths", [only_path])
        ]

    @property
    def troubled_links(self) -> dict[str, dict[str, Any]]:
        changes = [step["set"] for step in self.schedule["steps"] if step["kind"] == "network"]
        return changes[0] if changes else {}

    @property
    def is_deliberate(self) -> bool:
        """The sender muted, turned the camera off or shared a screen."""
        return any(step["kind"] == "publisher_javascript" for step in self.schedule["steps"])

    @property
    def outage(self) -> tuple[float, float] | None:
        if not any(each.get("loss") == 1 for each in self.troubled_links.values()):
            return None
        start, end = self.schedule["impaired_from"], self.schedule["impaired_to"]
        return (start, end) if round(end - start, 1) >= _LEAST_OUTAGE_SECONDS else None
