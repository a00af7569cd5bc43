"""Looks into video that is not encrypted: for its codec at first, and then for keyframes."""

from math import inf

from qoemon.ledger.packet import Packet
from qoemon.native import ByteView, be16, u8

H264, H265, VP8, VP9, AV1 = range(1, 6)
CODEC_NUMBERS = {"h264": H264, "h265": H265, "vp8": VP8, "vp9": VP9, "av1": AV1}
_SAMPLE_PACKETS, _QUICK_TRIES = 12, 3
_MOST_FIRST_BYTES = 8
"""A payload format begins in few ways, and ciphertext in any."""
_LONGEST_RETRY_SECONDS = 120.0
_MOST_AGGREGATED = 8
_MOST_SAMPLE_BYTES = 16 << 20


class SampleBudget:
    """Shared by all tracks."""

    used_bytes: int


class Payloads:
    codec: int
    payload_type: int = -1
    retry_at: float = -inf
    sample: list[tuple[float, bytes, tuple[int, ...]]]
    """Time, payload and header. The first tries keep them, lest a keyframe be missed."""
    _budget: SampleBudget
    _sample_bytes: int
    _tries: int
    _first_bytes: int
    _ways: int

    def __init__(self, budget: SampleBudget) -> None:
        self.sample, self._budget = [], budget

    def add(self, packet: Packet, data: ByteView) -> bool:
        """Says whether the sample is now large enough to tell the codec."""
        if not self._is_plausible(u8(data, packet.offset)):
            self.fail(packet.time, True)
            return False
        if self._budget.used_bytes - self._sample_bytes >= _MOST_SAMPLE_BYTES:
            return False
        payload = bytes(data[packet.offset : packet.offset + packet.captured])
        second = packet.marker << 7 | packet.payload_type
        header = 0, packet.position, packet.ticks, second, 0, 0, packet.size, len(payload)
        self.sample.append((packet.time, payload, header))
        self._sample_bytes += len(payload)
        self._budget.used_bytes += len(payload)
        return len(self.sample) >= _SAMPLE_PACKETS << min(self._tries, _QUICK_TRIES - 1)

    def _is_plausible(self, first_byte: int) -> bool:
        bit = 1 << (first_byte * 167 >> 2 & 63)
        self._ways += not self._first_bytes & bit
        self._first_bytes |= bit
        return self._ways <= _MOST_FIRST_BYTES + len(self.sample) // _SAMPLE_PACKETS

    def fail(self, time: float, at_once: bool) -> None:
        self._tries += _QUICK_TRIES if at_once else 1
        if self._tries >= _QUICK_TRIES:
            self.retry_at = time + min(3.0 ** min(self._tries, 8), _LONGEST_RETRY_SECONDS)
            self.clear()

    def clear(self) -> None:
        self.sample.clear()
        self._budget.used_bytes -= self._sample_bytes
        self._sample_bytes = self._first_bytes = self._ways = 0

    def adopt(self, codec: int, payload_type: int) -> None:
        self.codec, self.payload_type, self._tries = codec, payload_type, 0
        self.clear()


def shows_keyframe(codec: int, data: ByteView, start: int, captured: int) -> bool:
    if captured < 2:
        return False
    first, second, end = u8(data, start), u8(data, start + 1), start + captured
    if codec == AV1:
        return first & 0x88 == 0x08
    if codec == VP8:
        extension = second if first & 0x80 else 0
        at = start + 1 + (first >> 7) + (extension >> 6 & 1) + (extension & 0x30 > 0)
        if extension & 0x80 and captured > 2:
            at += 1 + (u8(data, start + 2) >> 7)
        return first & 0x17 == 0x10 and at < end and not u8(data, at) & 1
    if codec == VP9:
        at = start + 1 + (first >> 7) * (1 + (second >> 7))
        at += (first >> 5 & 1) * (2 - (first >> 4 & 1))
        if first & 0x48 != 0x08 or at >= end:
            return False
        # ffmpeg never sets P, so the frame's own header decides. A scalability structure hides
        # that header, but comes without P only on keyframes.
        header = u8(data, at) << (u8(data, at) & 0x30 == 0x30)
        return first & 0x02 > 0 or header & 0x0C == 0
    at, kind = start + (1 if codec == H264 else 2), _unit_type(codec, first)
    if kind == (28 if codec == H264 else 49):  # a fragment
        return at < end and _is_key_unit(codec, u8(data, at) & (31 if codec == H264 else 63))
    if kind == (24 if codec == H264 else 48):  # several units
        for _ in range(_MOST_AGGREGATED):
            if at + 2 < end and _is_key_unit(codec, _unit_type(codec, u8(data, at + 2))):
                return True
            at += 2 + be16(data, at) if at + 2 < end else 0
    return _is_key_unit(codec, kind)


def _unit_type(codec: int, header: int) -> int:
    return header & 31 if codec == H264 else header >> 1 & 63


def _is_key_unit(codec: int, kind: int) -> bool:
    return kind == 5 if codec == H264 else 16 <= kind <= 21
