"""The one list of what users see of a window. JSON, metrics, history and the docs follow it."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.scoring.grades import POOR_BELOW
from qoemon.windows import KINDS, Windows
from qoemon.wire.columns import Floats

Form = Literal["number", "word", "flag", "words", "findings"]


class Field(NamedTuple):
    name: str
    """Of the column, and the path in JSON. `KIND` is each kind, and `*` any name."""
    meaning: str
    form: Form = "number"
    digits: int = 3
    gauge: str | None = None
    """After `qoemon_stream_`. `KIND` and `*` become the labels `kind` and `cause`."""
    gauge_factor: float = 1.0
    label: bool = False
    """It is a label of `qoemon_stream_info`."""
    total: str | None = None
    """After `qoemon_`: the counter of its sum over all windows, by `cause` or else `blame`."""


# fmt: off
FIELDS = (
    Field("mos", "What the viewer got, from 1 to 5", gauge="mos"),
    Field("model", "`narx`, or `emodel` for audio alone", "word", label=True),
    Field("frame_mos", "How the decoded picture looks, from 1 to 5", gauge="frame_mos"),
    Field("picture_loss", "What coding, scaling and loss took off `frame_mos`",
          gauge="picture_loss"),
    Field("picture_status", "Why there is a `frame_mos`, or none", "word"),
    Field("evidence", "`packets`, `reports` or `client`", "word", label=True),
    Field("estimated", "Loss at the receiver was inferred, not counted", "flag", label=True),
    Field("reason", "What costs the stream most, or why it has no score", "word", label=True),
    Field("cause", "The same, but one cause where `reason` names two", "word"),
    Field("costs.*", "Each cause's share of the drop from a flawless call",
          gauge="impairment", total="impairment_total"),
    Field("blame", "Whose link or device hurt it: `sender`, `receiver`, `gateway` or `unknown`",
          "word", label=True),
    Field("blame_detail", "What failed there, or which input would settle `unknown`", "word"),
    Field("source", "The way in, such as `capture`, `janus` or `file`", "word"),
    Field("direction", "`uplink`, `downlink` or `unknown`", "word"),
    Field("outage_seconds", "Time that media was sent and none reached the viewer",
          gauge="outage_seconds", total="outage_seconds_total"),
    Field("network_loss_ratio", "Share of all packets that was lost, before repair", digits=4),
    Field("rtt_seconds", "Round trip from where it is seen to the receiver",
          digits=6, gauge="rtt_seconds"),
    Field("delay_seconds", "One way from sender to viewer, buffer included", gauge="delay_seconds"),
    Field("sync_seconds", "How much later the picture is than the sound", gauge="sync_seconds"),
    Field("KIND.ssrc", "The track's SSRC", digits=0),
    Field("KIND.codec", "Its codec", "word"),
    Field("KIND.bitrate", "Payload as sent: bits a second in JSON, bytes in the gauge",
          digits=0, gauge="bytes_per_second", gauge_factor=1 / 8),
    Field("KIND.packets_expected", "Packets sent", digits=0),
    Field("KIND.packets_lost", "Packets lost, after repair", digits=0),
    Field("KIND.loss_ratio", "Their share", digits=5, gauge="loss_ratio"),
    Field("KIND.jitter_seconds", "Interarrival jitter", digits=6, gauge="jitter_seconds"),
    Field("video.frame_rate", "Frames sent, a second", digits=2, gauge="frames_per_second"),
    Field("video.shown_frame_rate", "Frames that the viewer could show, a second",
          digits=2, gauge="shown_frames_per_second"),
    Field("video.width", "Width of the picture", digits=0, gauge="width_pixels"),
    Field("video.height", "Height of the picture", digits=0, gauge="height_pixels"),
    Field("video.frozen_seconds",
          "Time that the picture stood still against the sender's will, outages included",
          gauge="frozen_seconds", total="frozen_seconds_total"),
    Field("video.freezes", "Freezes that began", digits=0, gauge="freezes", total="freezes_total"),
    Field("audio.concealed_ratio", "Share of the sound that was lost or too late, after repair",
          digits=4, gauge="concealed_ratio"),
    Field("findings",
          "Each freeze, outage, concealment or pause: its `kind`, `start`, `end`, `seconds`, `rule`"
          " and `basis`. History does not keep them.", "findings"),
    Field("rules", "The [rules](rules.md) that made those findings, the longest first", "words"),
    Field("features.*", "The inputs of the NARX", digits=5),
    Field("outside_training", "Those that lie outside what it was trained on", "words"),
)
# fmt: on

_PRESENCE = tuple(Field(f"{kind}.present", "", "flag") for kind in KINDS)
_UNKNOWN: dict[Form, Any] = {"number": np.nan, "flag": False, "word": None, "words": None}
_UNKNOWN["findings"] = None
_DAMAGED_FROM = 1.0


def names_of(field: Field, windows: Windows) -> list[str]:
    """The columns that a field stands for."""
    group, _, rest = field.name.partition(".")
    if rest == "*":
        return [name for name in windows.columns if name.startswith(f"{group}.")]
    return [f"{kind}.{rest}" for kind in KINDS] if group == "KIND" else [field.name]


def kept_columns(windows: Windows) -> dict[str, Field]:
    """Those of its columns that are needed to show these windows again."""
    fields = (*(field for field in FIELDS if field.form != "findings"), *_PRESENCE)
    return {name: f for f in fields for name in names_of(f, windows) if name in windows.columns}


def column(windows: Windows, name: str, form: Form = "number") -> NDArray[Any]:
    """Unknown throughout, if no stage has written it."""
    if name in windows.columns:
        return windows[name]
    if name in _DERIVED:
        return _DERIVED[name](windows)
    return np.full(len(windows), _UNKNOWN[form])


def _loss_ratio(kind: str) -> Callable[[Windows], NDArray[Any]]:
    def of(windows: Windows) -> Any:
        expected = column(windows, f"{kind}.packets_expected")
        return column(windows, f"{kind}.packets_lost") / np.where(expected > 0, expected, np.nan)

    return of


_DERIVED = {f"{kind}.loss_ratio": _loss_ratio(kind) for kind in KINDS}
_DERIVED["cause"] = lambda windows: column(windows, "reason", "word")


def delivered(windows: Windows) -> Floats:
    """The lower score. A poor camera or a chosen size is no fault of the call."""
    undamaged = column(windows, "picture_loss") < _DAMAGED_FROM
    picture = np.where(undamaged, np.nan, column(windows, "frame_mos"))
    lower: Floats = np.fmin(column(windows, "mos"), picture)
    return lower


def poor(windows: Windows) -> NDArray[np.bool_]:
    return delivered(windows) < POOR_BELOW
