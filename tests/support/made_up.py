"""Made-up streams and windows, for tests of what is done with scores."""

import itertools

import numpy as np

from qoemon.export.fields import FIELDS
from qoemon.people import Call, Identity, Participant, Stream
from qoemon.scoring.causes import CAUSES, NO_IMPAIRMENT
from qoemon.simulate import T0
from qoemon.windows import TOO_FEW_PACKETS, Windows

CLEAN = 4.3
_FORMS = {f.name.replace("KIND", kind): f.form for f in FIELDS for kind in ("video", "audio")}
_numbers = itertools.count()


def stream(row, **fields):
    return Stream(f"{row:010x}", row, **fields)


def room(name, people, began=T0, first_row=0):
    """The streams of an SFU's room, by names: `streams["ann", None]` is Ann's uplink."""
    call = Call(next(_numbers), f"key of {name}", began, "server", name)
    folk = {who: Participant(next(_numbers), f"key of {who}", who) for who in people}
    streams, rows = {}, itertools.count(first_row)
    for sender in people:
        for receiver in (None, *(who for who in people if who != sender)):
            streams[sender, receiver] = stream(
                next(rows),
                call=call,
                sender=folk[sender],
                receiver=folk.get(receiver),
                upstream=streams.get((sender, None)),
                identity=Identity("192.0.2.1:5000", "192.0.2.2:5000", None, None, name, sender),
            )
    return streams


def windows(streams, end, mos=CLEAN, **given):
    """A value is one for all, or a list. `video__width` stands for the column `video.width`."""
    streams = list(streams)
    mos = np.array(mos if isinstance(mos, list | np.ndarray) else [mos] * len(streams), float)
    reason = np.where(mos < CLEAN - 0.15, "video loss", NO_IMPAIRMENT).astype(object)
    reason[np.isnan(mos)] = TOO_FEW_PACKETS
    ways = ["downlink" if each.upstream else "uplink" for each in streams]
    usual = {"source": "capture", "direction": ways, "evidence": "packets", "reason": list(reason)}
    usual |= {"model": [None if np.isnan(each) else "narx" for each in mos], "video.codec": "h264"}
    usual |= {"video.bitrate": 700_000, "video.packets_expected": 500}
    usual["video.packets_lost"] = np.rint(20 * np.fmax(CLEAN - mos, 0))
    columns = {"end": np.full(len(streams), float(end)), "mos": mos}
    columns["row"] = np.array([each.row for each in streams], np.int64)
    columns["video.present"] = np.ones(len(streams), bool)
    for name in ("call", "sender", "receiver"):
        columns[name] = np.array([getattr(getattr(s, name), "number", -1) for s in streams])
    columns |= {f"costs.{cause}": 0 * mos for cause in CAUSES}
    columns["costs.video loss"] = np.maximum(CLEAN - mos, 0)
    for name, value in (usual | {k.replace("__", "."): v for k, v in given.items()}).items():
        values = value if isinstance(value, list | np.ndarray) else [value] * len(streams)
        form = "flag" if name.endswith(".present") else _FORMS.get(name, "number")
        dtype = {"number": float, "flag": bool}.get(form)
        columns[name] = np.array(values, dtype) if dtype else np.fromiter(values, object)
    return Windows(streams, columns)
