"""Rooms whose columns are set by hand, and then go through the real blame."""

import itertools

import numpy as np

from qoemon.blame import Blame
from qoemon.people import Call, Identity, Participant, Stream
from qoemon.scoring.causes import CAUSES, NO_IMPAIRMENT
from qoemon.windows import WINDOW_SECONDS, Update, Windows

NAN = np.nan
CLEAN = {
    **{f"costs.{cause}": 0.0 for cause in CAUSES},
    **dict.fromkeys(("seen.stalled_seconds", "seen.loss_ratio", "seen.rtt_seconds"), NAN),
    **{f"counted.{name}": NAN for name in ("stalled_seconds", "loss_ratio", "concealed_ratio")},
    "leg.stalled_seconds": 0.0,
    "leg.may_be_relayed": False,
    "mos": 4.3,
    "model": "narx",
    "cause": NO_IMPAIRMENT,
    "frame_mos": NAN,
    "picture_loss": NAN,
    "picture_status": None,
    "source": "capture",
    "evidence": "packets",
    "estimated": False,
    "limitation": None,
    "outage_seconds": 0.0,
    "network_loss_ratio": 0.0,
    "rtt_seconds": 0.03,
    "video.present": True,
    "video.codec": "vp8",
    "video.bitrate": 700_000.0,
    "video.width": 640.0,
    "video.height": 360.0,
    "video.frozen_seconds": 0.0,
    "video.freezes": 0.0,
    "video.repairs": True,
    "video.packets_expected": 500.0,
    "video.packets_lost": 0.0,
    "audio.present": True,
    "audio.codec": "opus",
    "audio.concealed_ratio": 0.0,
    "audio.jitter_seconds": 0.002,
    "features.video_bitrate": 700_000.0,
}
FROZEN = {
    "mos": 1.8,
    "cause": "freezes",
    "costs.freezes": 2.5,
    "video.frozen_seconds": 3.0,
    "video.freezes": 1.0,
    "network_loss_ratio": 0.2,
}
DEAD = {"mos": 1.0, "cause": "outage", "costs.outage": 3.3, "outage_seconds": 5.0}
NAMES = {"a": "Ann", "b": "Ben", "c": "Cy"}
_WORDS = {"model", "cause", "reason", "picture_status", "source", "evidence", "limitation"}
_WORDS |= {"direction", "video.codec", "audio.codec"}


def unscored(reason):
    return {"mos": NAN, "model": None, "cause": reason}


class Gateway:
    """Rooms of people named by a letter. "a" is a's uplink, and "ab" is what b gets of a.

    A room "a>bcd" is a talk, in which only a sends.
    """

    def __init__(self, *rooms, servers=None, uplinks=True, began=0.0, names=NAMES, hosts=None):
        self.end, self.streams = began, {}
        self._blame, self._live = Blame(), set()
        for number, room in enumerate(rooms):
            call = Call(number, room, began, servers and servers[number], f"room-{number}")
            people = {c: Participant(ord(c), c, names.get(c, f"Person {c}")) for c in room}
            senders = room.partition(">")[0]
            pairs = [a + b for a in senders for b in room if b not in (a, ">")]
            for name in [*(senders if uplinks else ""), *pairs]:
                row, sender = len(self.streams), people[name[0]]
                ends = (hosts and c and f"{hosts[c]}:{ord(c)}" for c in (name[0], name[1:]))
                identity = Identity(*ends, room=call.room, name=sender.name)
                self.streams[name] = Stream(
                    f"{0xABC0000000 + row:010x}",
                    row,
                    call,
                    sender,
                    people.get(name[1:]),
                    self.streams.get(name[0]),
                    identity,
                )

    def updates(self, *changes, by_call=False):
        """The next window. A change is some streams' names, and their columns or None if absent."""
        self.end += WINDOW_SECONDS
        rows = {name: self._row(name) for name in self.streams}
        for names, columns in changes:
            for name in names.split():
                rows[name] = columns and rows[name] | columns
        rows = {name: row for name, row in rows.items() if row is not None}
        if ended := self._live - rows.keys():
            yield Update([self.streams[name] for name in ended])
        self._live = set(rows)
        for _, batch in itertools.groupby(rows, lambda name: by_call and rows[name]["call"]):
            names = list(batch)
            columns = {
                key: np.array(
                    [rows[name][key] for name in names], object if key in _WORDS else None
                )
                for key in rows[names[0]]
            }
            columns["reason"] = columns["cause"]
            windows = Windows([self.streams[name] for name in names], columns)
            self._blame.add(windows)
            yield Update([], windows)

    def blamed(self, *changes, by_call=False, column="blame"):
        """Of the next window, by the streams' names."""
        batches = [update.windows[column] for update in self.updates(*changes, by_call=by_call)]
        words = zip(self.streams, np.concatenate(batches), strict=True)
        return {name: word for name, word in words if word}

    def _row(self, name):
        stream = self.streams[name]
        return CLEAN | {
            "end": self.end,
            "row": stream.row,
            "upstream": stream.upstream.row if stream.upstream else -1,
            "call": stream.call.number,
            "sender": stream.sender.number,
            "receiver": stream.receiver.number if stream.receiver else -1,
            "fresh": name not in self._live,
            "direction": "downlink" if stream.receiver else "uplink",
            "video.ssrc": float(0x51C0000 + stream.row),
        }
