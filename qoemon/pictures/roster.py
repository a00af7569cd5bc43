"""The watched tracks as columns, so that packets that nobody decodes cost no Python."""

import numpy as np

from qoemon.wire.columns import Flags, Ints
from qoemon.wire.rtp import RtpPackets
from qoemon.wire.video_payload import NAL_FORMATS, VIDEO_CODECS, keyframe_packets

_TRACK, _CODEC, _TURN, _ONLY_FRAME, _HIGHEST = range(5)
_NONE = -1
_TRAILING_TICKS = 18_000  # What follows a keyframe for 0.2 s shows whether its end was lost.
_MAX_MISORDER = 1024  # A packet further behind is from a sender that has renumbered.


class Roster:
    """A slot is a track's place in the table, valid until a track is added or removed."""

    def __init__(self) -> None:
        self._table: Ints = np.zeros((5, 0), np.int64)  # Sorted by track.

    def add(self, track: int, codec: str) -> None:
        column = (track, VIDEO_CODECS.index(codec), 0, _NONE, _NONE)
        self._table = np.insert(self._table, self._slot(track), column, axis=1)

    def remove(self, track: int) -> None:
        self._table = np.delete(self._table, self._slot(track), axis=1)

    def set_turn(self, track: int, turn: int, only_frame: int | None = None) -> None:
        """`only_frame` is the timestamp of the one frame that the turn is for."""
        slot = self._slot(track)
        self._table[_TURN, slot] = turn
        self._table[_ONLY_FRAME, slot] = _NONE if only_frame is None else only_frame

    def turns(self, packets: RtpPackets, slots: Ints) -> Ints:
        """The turn that needs each packet, or 0."""
        only = self._table[_ONLY_FRAME][slots]
        after = (packets.timestamp - only).astype(np.int32) > _TRAILING_TICKS
        needless = (only != _NONE) & after & (packets.payload_captured > 0)
        return np.where(needless, 0, self._table[_TURN][slots])

    def find(self, packets: RtpPackets, tracks: Ints) -> tuple[RtpPackets, Ints, Ints]:
        """The packets of tracks in the table, with each one's track and slot."""
        watched = self._table[_TRACK]
        slots = np.searchsorted(watched, tracks)
        found = watched.take(slots, mode="clip") == tracks if len(watched) else slots < 0
        if found.all():
            return packets, tracks, slots
        return packets.select(found), tracks[found], slots[found]

    def inspect(self, packets: RtpPackets, slots: Ints) -> tuple[Flags, Flags, Flags]:
        """Which packets show a keyframe, hold parameter sets, and trail an earlier batch's."""
        key, parameters = np.zeros((2, len(packets)), np.bool_)
        codecs = self._table[_CODEC][slots]
        for index in np.flatnonzero(np.bincount(codecs)).tolist():
            codec, rows = VIDEO_CODECS[index], codecs == index
            theirs = packets if rows.all() else packets.select(rows)
            if nal := NAL_FORMATS.get(codec):
                kinds = nal.kinds(theirs)
                key[rows], parameters[rows] = kinds & nal.keys, kinds & nal.parameter_sets
            else:
                key[rows] = keyframe_packets(codec, theirs)
        return key, parameters, self._overtaken(packets.sequence, slots)

    def _overtaken(self, sequence: Ints, slots: Ints) -> Flags:
        highest = self._table[_HIGHEST]
        new = highest[slots] == _NONE
        highest[slots[new]] = sequence[new]
        before = highest[slots]
        ahead = (sequence - before + _MAX_MISORDER & 0xFFFF) - _MAX_MISORDER
        np.maximum.at(highest, slots, before + ahead)
        return np.asarray((ahead < 0) & ~new)

    def _slot(self, track: int) -> int:
        return int(np.searchsorted(self._table[_TRACK], track))
