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
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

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
        streams = [self.streams[place] for place in places.tolist()]
        return type(self)(streams, {name: each[places] for name, each in self.columns.items()})


class Update(NamedTuple):
    ended: list[Stream]
    """Streams that are gone. They went before these windows came."""
    windows: Windows | None = None
    connections: tuple[Connection, ...] = ()
