"""A capture's scores as one HTML file: the status page's view, with the data inside."""

import base64
import json
import zlib
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

from qoemon.export.board import HISTORY_WINDOWS
from qoemon.export.page import embedded, report_page
from qoemon.export.records import Record, records
from qoemon.export.summary import StreamSummary, Summary, TrackSummary
from qoemon.scoring.grades import UNSCORED, grade
from qoemon.windows import WINDOW_SECONDS, Windows

MOST_BYTES = 8_000_000
"""Of streams. Those that do not fit, which are the best, are only counted."""
_WINDOWS_A_BLOCK = 24


@dataclass(slots=True)
class _Stream:
    start: float
    _blocks: list[str] = field(default_factory=list)
    _pending: list[bytes] = field(default_factory=list)
    _trend: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, window: Record) -> None:
        self.start = min(self.start, window["time"] - WINDOW_SECONDS)
        self._trend.extend(window[name] or UNSCORED for name in ("time", "mos", "frame_mos"))
        self._pending.append(json.dumps(window).encode())
        if len(self._pending) == _WINDOWS_A_BLOCK:
            self._pack()

    def _pack(self) -> None:
        """Windows are kept deflated, here and in the file, until their stream is opened."""
        if self._pending:
            block = zlib.compress(b"[" + b",".join(self._pending) + b"]")
            self._blocks.append(base64.b64encode(block).decode())
            self._pending.clear()

    @property
    def end(self) -> float:
        return max(self._trend[::3])

    def record(self, summary: StreamSummary, with_identity: bool) -> Record:
        """Shaped as a stream of the API, but with the figures of its whole life."""
        self._pack()
        mos, frame_mos = (score and round(score, 3) for score in (summary.mos, summary.frame_mos))
        record = {
            "stream": summary.stream.id,
            "source": summary.source,
            "direction": summary.direction,
            "mos": mos,
            "frame_mos": frame_mos,
            "grade": grade(summary.mos, summary.frame_mos),
            "lowest_mos": summary.lowest_mos and round(summary.lowest_mos, 3),
            "model": mos and ("narx" if summary.by_narx else "emodel"),
            "estimated": summary.estimated,
            "reason": summary.reason,
            "picture_status": summary.picture_status,
            "seconds": summary.seconds,
            **{kind: _track_record(track) for kind, track in summary.tracks.items()},
            "history": self._sparkline(),
            "blocks": self._blocks,
        }
        return record | ({"identity": summary.stream.identity._asdict()} if with_identity else {})

    def _sparkline(self) -> Record:
        """The lowest score in each stretch of time, so that no dip is smoothed away."""
        step = WINDOW_SECONDS * -((self.start - self.end) // (WINDOW_SECONDS * HISTORY_WINDOWS))
        lowest: dict[float, tuple[float, float]] = {}
        for time, mos, frame_mos in zip(*(self._trend[i::3] for i in range(3)), strict=True):
            stretch = self.start - step * ((self.start - time) // step)
            earlier = lowest.get(stretch, (UNSCORED, UNSCORED))
            lowest[stretch] = (min(earlier[0], mos), min(earlier[1], frame_mos))
        times = sorted(lowest)
        return {"step": step, "time": [round(time) for time in times]} | {
            name: [None if (x := lowest[time][i]) == UNSCORED else round(x, 2) for time in times]
            for i, name in enumerate(("mos", "frame_mos"))
        }


def _track_record(track: TrackSummary) -> Record:
    return {
        "codec": track.codec,
        "bitrate": track.bitrate and round(track.bitrate),
        "packets_expected": track.packets_expected,
        "packets_lost": track.packets_lost,
    }


class Report:
    def __init__(self, show_identities: bool) -> None:
        self._show_identities = show_identities
        self._streams: dict[str, _Stream] = {}
        self._summary = Summary()

    def add(self, windows: Windows) -> None:
        self._summary.add(windows)
        for window in records(windows, with_identity=False):
            if (stream := self._streams.get(window["stream"])) is None:
                stream = self._streams[window["stream"]] = _Stream(window["time"])
            stream.add(window)

    def html(self, notices: Sequence[str]) -> str:
        streams = self._streams.values()
        records: list[Record] = []
        size = 0
        for summary in self._summary.ranked():
            record = self._streams[summary.stream.id].record(summary, self._show_identities)
            size += len(embedded(record))
            if size > MOST_BYTES and records:
                notices = [*notices, _left_out(len(records), len(streams))]
                break
            records.append(record)
        return report_page(
            {
                "version": version("qoemon"),
                "start": min((stream.start for stream in streams), default=None),
                "end": max((stream.end for stream in streams), default=None),
                "notices": notices,
                "streams": records,
            }
        )


def _left_out(kept: int, total: int) -> str:
    return (
        f"To stay small, this report holds only the worst {kept:,} of the capture's {total:,}"
        " streams. qoemon analyze --json gives them all."
    )
