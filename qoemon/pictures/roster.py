"""The watched tracks as columns, so that packets that nobody decodes cost no Python."""

import numpy as np

from qoemon.wire.columns import Flags, Ints
from qoemon.wire.rtp import RtpPackets
from qoemon.wire.video_payload import NAL_FORMATS, VIDEO_CODECS

_TRACK, _CODEC, _TURN, _HIGHEST = range(4)


class Roster:
    """A slot is a track's place in the table, valid until a track is added or removed."""

    def __init__(self) -> None:
        self._table: Ints = np.zeros((4, 0), np.int64)  # Sorted by track.

    def add(self, track: int, codec: str) -> None:
        column = (track, VIDEO_CODECS.index(codec), 0, np.iinfo(np.int64).min)
        self._table = np.insert(self._table, self._slot(track), column, axis=1)

    def remove(self, track: int) -> None:
        self._table = np.delete(self._table, self._slot(track), axis=1)

    def set_turn(self, track: int, turn: int) -> None:
        self._table[_TURN, self._slot(track)] = turn

    def turns(self, slots: Ints) -> Ints:
        return np.asarray(self._table[_TURN][slots])

    def find(self, packets: RtpPackets, tracks: Ints) -> tuple[RtpPackets, Ints, Ints]:
        """The packets of tracks in the table, with each one's track and slot."""
        watched = self._table[_TRACK]
        slots = np.searchsorted(watched, tracks)
        found = watched.take(slots, mode="clip") == tracks if len(watched) else slots < 0
        if found.all():
            return packets, tracks, slots
        return packets.select(found), tracks[found], slots[found]

    def hold_parameter_sets(self, packets: RtpPackets, slots: Ints) -> Flags:
        held, codecs = np.zeros(len(packets), np.bool_), self._table[_CODEC][slots]
        for codec, nal in NAL_FORMATS.items():
            if (rows := codecs == VIDEO_CODECS.index(codec)).any():
                held[rows] = nal.kinds(packets.select(rows)) & nal.parameter_sets
        return held

    def overtaken(self, packets: RtpPackets, slots: Ints) -> Flags:
        """Which packets trail one of an earlier batch."""
        late: Flags = packets.sequence < self._table[_HIGHEST][slots]
        np.maximum.at(self._table[_HIGHEST], slots, packets.sequence)
        return late

    def _slot(self, track: int) -> int:
        return int(np.searchsorted(self._table[_TRACK], track))
