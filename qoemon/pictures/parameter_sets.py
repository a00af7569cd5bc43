"""The parameter sets of an H.264 or H.265 track, kept because a keyframe may come without them."""

import base64
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from qoemon.wire.columns import Ints
from qoemon.wire.rtp import RtpPackets
from qoemon.wire.video_payload import MALFORMED, NAL_FORMATS, NalFormat

_MOST_OF_A_KIND = 8
_MAX_UNIT_BYTES = 1024
_FMTP_KEYS = ("sprop-parameter-sets", "sprop-vps", "sprop-sps", "sprop-pps")


def annex_b(units: Iterable[bytes]) -> bytes:
    return b"".join(b"\0\0\0\1" + unit for unit in units)


class ParameterSets:
    __slots__ = ("_by_kind", "nal")

    def __init__(self, nal: NalFormat, fmtp: str) -> None:
        self.nal = nal
        self._by_kind: dict[int, list[bytes]] = {}
        for parameter in fmtp.split(";"):
            key, _, value = parameter.partition("=")
            if key.strip().lower() in _FMTP_KEYS:
                for text in value.split(","):
                    with suppress(*MALFORMED):
                        self._keep(base64.b64decode(text + "=="))  # Some senders omit the padding.

    def read(self, payload: bytes) -> None:
        with suppress(*MALFORMED):
            for unit in self.nal.units(payload, len(payload)):
                self._keep(unit)

    def __bytes__(self) -> bytes:
        """Each kind after those that it refers to, and the newest last, to replace older ones."""
        return annex_b(unit for kind in sorted(self._by_kind) for unit in self._by_kind[kind])

    def _keep(self, unit: bytes) -> None:
        kind = self.nal.kind(unit)
        if self.nal.parameter_sets >> kind & 1 and len(unit) <= _MAX_UNIT_BYTES:
            others = [kept for kept in self._by_kind.get(kind, ()) if kept != unit]
            self._by_kind[kind] = [*others, unit][-_MOST_OF_A_KIND:]


def collect(packets: RtpPackets, keepers: Sequence[ParameterSets | None], places: Ints) -> None:
    """`places` says which of the keepers is that of each packet's track."""
    for nal in NAL_FORMATS.values():
        theirs = {at: each for at, each in enumerate(keepers) if each and each.nal is nal}
        if theirs:
            rows = np.flatnonzero(np.isin(places, list(theirs)))
            for row in rows[nal.kinds(packets.select(rows)) & nal.parameter_sets != 0].tolist():
                theirs[places[row]].read(packets.payload(row))
