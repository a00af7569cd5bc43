"""A row for each stream in one window. Each stage adds its own columns, and no other writes them.

Numbers are floats, NaN where unknown. Words are arrays of objects, None where unknown. The columns
that users see are described in `export/fields.py`; those below pass between stages.

From `rooms/`:
    end                      the window's end
    row, upstream            ints: `Stream.row` of the stream, and of its upstream or -1
    call, sender, receiver   ints: their `number`, or -1
    fresh                    flag: the first window of the stream that has this row
    source, direction        words
From `experience/`, with KIND as `video` and as `audio`:
    KIND.present             flag: the stream has such a track
    KIND.usable              flag: the window says enough of it to be scored; true in an outage
    problem                  word: why neither is usable, else None
    evidence, KIND.codec     words
    estimated                flag
    KIND.ssrc, KIND.seconds, KIND.packets_expected, KIND.packets_lost, KIND.bitrate,
    KIND.jitter_seconds, rtt_seconds, delay_seconds, sync_seconds
    outage_seconds           media was sent, and none reached the viewer
    network_loss_ratio       of all packets, before repair
    limitation               word: `cpu` or `bandwidth`, if the sender says so
    video.repairs            flag: the receiver freezes on loss, and shows no broken picture
    video.screen             flag
    video.keyframe_requests  the receiver's PLIs and FIRs; NaN where RTCP cannot be read
    video.frame_rate, video.shown_frame_rate, video.frozen_seconds, video.freezes
    video.width, video.height, video.shown_width, video.shown_height
    video.quantiser          mean QP as a share of its codec's range: as decoded, else as reported
    audio.concealed_ratio, audio.missing_ratio, audio.clock_rate
    seen.stalled_seconds, seen.loss_ratio, seen.rtt_seconds
                             as the gateway's side saw them, whatever a browser says
    counted.stalled_seconds, counted.loss_ratio, counted.concealed_ratio
                             what the packets had suffered when they passed the capture
    leg.stalled_seconds      by the rules that can name the stream's own leg
    leg.may_be_relayed       flag: its loss is reported by a gateway that may pass on another's
    features.NAME            the nine; NaN unless video.usable
    findings, rules          objects: tuples, or None
    KIND.by_browser          flag: the track's figures are a browser's
From `pictures/`:
    frame_mos, picture_loss  the picture as it looks, and how much of that coding and loss cost
    picture_status           word
From `scoring/`:
    mos, costs.CAUSE, features.NAME of further inputs
    model, reason            words
    outside_training         objects: a tuple of names
From `blame/`:
    blame                    word
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import repeat
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from qoemon.inputs import Connection
from qoemon.people import Stream

WINDOW_SECONDS = 5
SLOWEST_FRAME_RATE = 7.0
"""Of a camera that is well. A slower video starves, or is a screen."""
GRACE_SECONDS = 0.5
"""How long after its end a window still takes late packets and repairs."""
KINDS = ("video", "audio")
_Kept = TypeVar("_Kept")

# Why a window has no score.
NO_MEDIA = "no media"
TOO_FEW_PACKETS = "too few packets"
STILL_PICTURE = "the picture is still"
NO_RECEIVER_REPORTS = "no receiver reports"
UNSEEN_DOWNLINK = "downlink without readable feedback"
INPUT_DROPPED = "qoemon dropped input"


def window_end(time: float) -> float:
    """The end of the window that holds this time."""
    return float((math.floor(time / WINDOW_SECONDS) + 1) * WINDOW_SECONDS)


@dataclass(slots=True)
class Windows:
    """No stream is here twice, and the streams of a call that share a window come together."""

    streams: list[Stream]
    columns: dict[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(self.streams)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def select(self, rows: NDArray[Any]) -> Self:
        """By flags, or by places."""
        places = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        if rows.dtype == np.bool_ and len(places) == len(self):
            return type(self)(list(self.streams), dict(self.columns))
        streams = [self.streams[place] for place in places.tolist()]
        return type(self)(streams, {name: each[places] for name, each in self.columns.items()})


class Layout:
    """Some columns as one table of floats, which a compiled loop indexes by an enum.

    The member `VIDEO_FROZEN_SECONDS` stands for the column `video.frozen_seconds`.
    """

    def __init__(self, members: type[IntEnum], prefix: str = "", flags: int | None = None) -> None:
        """The members from `flags` on are written as flags."""
        names = [each.name.lower() for each in members]
        assert list(members) == list(range(len(names)))
        self.names = [prefix + name if prefix else _column_name(name) for name in names]
        self._flags = len(names) if flags is None else flags

    def read(self, columns: Mapping[str, NDArray[Any]]) -> NDArray[np.float64]:
        table = np.concatenate([columns[name] for name in self.names], dtype=np.float64)
        return table.reshape(len(self.names), len(table) // len(self.names)).T

    def blank(self, count: int) -> NDArray[np.float64]:
        return np.full((len(self.names), count), np.nan).T

    def write(self, columns: dict[str, NDArray[Any]], table: NDArray[np.float64]) -> None:
        each = [*table.T[: self._flags], *(table.T[self._flags :] > 0)]
        columns.update(zip(self.names, each, strict=True))


def _column_name(member: str) -> str:
    group, _, rest = member.partition("_")
    if group == "costs":
        return f"costs.{rest.replace('_', ' ')}"
    return f"{group}.{rest}" if group in (*KINDS, "features", "seen", "counted", "leg") else member


def words(each: list[Any]) -> NDArray[Any]:
    """A column of objects, even if they are tuples."""
    return np.fromiter(each, object, len(each))


def upstream_places(windows: Windows) -> list[int]:
    """Where among these windows each stream's upstream is, or -1."""
    places = dict(zip(windows["row"].tolist(), range(len(windows)), strict=True))
    return list(map(places.get, windows["upstream"].tolist(), repeat(-1)))


def recalled(
    by_row: list[_Kept | None], columns: Mapping[str, NDArray[Any]], new: Callable[[], _Kept]
) -> list[_Kept]:
    """What a stage keeps of each of these streams. A fresh one gets a `new` one."""
    rows = columns["row"].tolist()
    by_row += [None] * (max(rows, default=0) + 1 - len(by_row))
    for row in columns["row"][columns["fresh"]].tolist():
        by_row[row] = new()
    kept = list(map(by_row.__getitem__, rows))
    if all(kept):
        return cast(list[_Kept], kept)
    # An error has kept a stream's first window from this stage.
    missed = np.array([each is None for each in kept])
    return recalled(by_row, {"row": columns["row"], "fresh": missed}, new)


class Update(NamedTuple):
    ended: list[Stream]
    """Streams that are gone. They went before these windows came."""
    windows: Windows | None = None
    connections: tuple[Connection, ...] = ()
