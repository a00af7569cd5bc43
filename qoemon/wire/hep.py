"""HEP3, the capture protocol of Homer, rtpengine and Asterisk.

frame:  | "HEP3" | total length, 2 bytes | chunks
chunk:  | vendor, 2 bytes | type, 2 bytes | length with this header, 2 bytes | value
"""

import zlib
from typing import Any, NamedTuple

from qoemon.native import ByteView, be16, u8
from qoemon.wire.datagrams import IPV4_MAPPED, Flow
from qoemon.wire.rejected import Rejected

MAGIC = b"HEP3"
SIP, RTCP = 1, 5
LARGEST_PAYLOAD = 1 << 16
_LONGEST_CALL_ID = 256

_SOURCE_V4, _DESTINATION_V4, _SOURCE_V6, _DESTINATION_V6 = 3, 4, 5, 6
_SOURCE_PORT, _DESTINATION_PORT, _SECONDS, _MICROSECONDS, _PROTOCOL = 7, 8, 9, 10, 11
_KEY, _PAYLOAD, _COMPRESSED_PAYLOAD, _CALL_ID = 14, 15, 16, 17


class HepPacket(NamedTuple):
    flow: Flow
    agent_time: float
    """When the agent saw the packet, on the agent's clock; 0 if it does not say."""
    protocol: int
    key: bytes
    call_id: str | None
    body: bytes
    compressed: bool

    def payload(self) -> bytes:
        """Apart from parsing, so that a frame with the wrong key is never inflated."""
        if not self.compressed:
            return self.body
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # zlib or gzip
        try:
            payload = inflater.decompress(self.body, LARGEST_PAYLOAD + 1)
        except zlib.error as error:
            raise Rejected("hep_malformed") from error
        if len(payload) > LARGEST_PAYLOAD:
            raise Rejected("hep_too_large")
        return payload


def parse_hep(frame: bytes) -> HepPacket:
    data: ByteView = frame
    end: int = be16(data, 4) if len(frame) >= 6 else 0
    if not frame.startswith(MAGIC) or not 6 <= end <= len(frame):
        raise Rejected("hep_malformed")
    source: Any = 0
    destination: Any = 0
    source_port = destination_port = seconds = microseconds = protocol = 0
    key = call_id = plain = packed = b""
    position: int = 6
    while position + 6 <= end:
        vendor, kind = be16(data, position), be16(data, position + 2)
        start: int = position + 6
        position += be16(data, position + 4)
        if not start <= position <= end:
            raise Rejected("hep_malformed")
        if vendor != 0:
            continue
        if kind in (_SOURCE_V4, _SOURCE_V6):
            source = source or _host(frame[start:position])
        elif kind in (_DESTINATION_V4, _DESTINATION_V6):
            destination = destination or _host(frame[start:position])
        elif kind == _SOURCE_PORT:
            source_port = _number(data, start, position) & 0xFFFF
        elif kind == _DESTINATION_PORT:
            destination_port = _number(data, start, position) & 0xFFFF
        elif kind == _SECONDS:
            seconds = _number(data, start, position)
        elif kind == _MICROSECONDS:
            microseconds = _number(data, start, position)
        elif kind == _PROTOCOL:
            protocol = _number(data, start, position) & 0xFF
        elif kind == _KEY:
            key = frame[start:position]
        elif kind == _CALL_ID:
            call_id = frame[start : min(position, start + _LONGEST_CALL_ID)]
        elif kind == _PAYLOAD:
            plain = frame[start:position]
        elif kind == _COMPRESSED_PAYLOAD:
            packed = frame[start:position]
    flow = Flow(source, source_port, destination, destination_port)
    name = call_id.decode(errors="replace") if call_id else None
    time = seconds + microseconds / 1e6
    return HepPacket(flow, time, protocol, key, name, packed or plain, bool(packed))


def _number(data: ByteView, start: int, stop: int) -> int:
    """Its last four bytes, since agents differ in how wide they write a number."""
    number: int = 0
    for at in range(max(start, stop - 4), stop):
        number = number << 8 | u8(data, at)
    return number


def _host(packed: bytes) -> Any:
    """As `host_number` gives it, or 0."""
    if len(packed) == 4:
        return int.from_bytes(packed) | IPV4_MAPPED
    return int.from_bytes(packed) if len(packed) == 16 else 0


def split_frames(stream: bytes) -> tuple[list[bytes], bytes | None]:
    """The whole frames at the start of a TCP stream, and the rest: None if that is not HEP."""
    frames: list[bytes] = []
    position = 0
    while position + 6 <= len(stream):
        length = int.from_bytes(stream[position + 4 : position + 6])
        if not stream.startswith(MAGIC, position) or length < 6:
            return frames, None
        if position + length > len(stream):
            break
        frames.append(stream[position : position + length])
        position += length
    return frames, stream[position:]
