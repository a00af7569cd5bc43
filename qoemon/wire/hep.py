"""HEP3, the capture protocol of Homer, rtpengine and Asterisk.

frame:  | "HEP3" | total length, 2 bytes | chunks
chunk:  | vendor, 2 bytes | type, 2 bytes | length with this header, 2 bytes | value
"""

import struct
import zlib
from typing import NamedTuple

from qoemon.wire.datagrams import Flow, host_number
from qoemon.wire.rejected import Rejected

MAGIC = b"HEP3"
SIP, RTCP = 1, 5
LARGEST_PAYLOAD = 1 << 16
_LONGEST_CALL_ID = 256

_SOURCE_V4, _DESTINATION_V4, _SOURCE_V6, _DESTINATION_V6 = 3, 4, 5, 6
_SOURCE_PORT, _DESTINATION_PORT, _SECONDS, _MICROSECONDS, _PROTOCOL = 7, 8, 9, 10, 11
_KEY, _PAYLOAD, _COMPRESSED_PAYLOAD, _CALL_ID = 14, 15, 16, 17
_CHUNK = struct.Struct(">HHH")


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
    end = int.from_bytes(frame[4:6])
    if not frame.startswith(MAGIC) or not 6 <= end <= len(frame):
        raise Rejected("hep_malformed")
    chunks: dict[int, bytes] = {}
    position = 6
    while position + 6 <= end:
        vendor, kind, length = _CHUNK.unpack_from(frame, position)
        if length < 6 or position + length > end:
            raise Rejected("hep_malformed")
        if vendor == 0:
            chunks[kind] = frame[position + 6 : position + length]
        position += length

    def number(kind: int, width: int) -> int:
        return int.from_bytes(chunks.get(kind, b"")[-width:])

    def host(v4: int, v6: int) -> int:
        packed = chunks.get(v4) or chunks.get(v6, b"")
        return host_number(packed) if len(packed) in (4, 16) else 0

    return HepPacket(
        flow=Flow(
            host(_SOURCE_V4, _SOURCE_V6),
            number(_SOURCE_PORT, 2),
            host(_DESTINATION_V4, _DESTINATION_V6),
            number(_DESTINATION_PORT, 2),
        ),
        agent_time=number(_SECONDS, 4) + number(_MICROSECONDS, 4) / 1e6,
        protocol=number(_PROTOCOL, 1),
        key=chunks.get(_KEY, b""),
        call_id=chunks.get(_CALL_ID, b"")[:_LONGEST_CALL_ID].decode(errors="replace") or None,
        body=chunks.get(_COMPRESSED_PAYLOAD) or chunks.get(_PAYLOAD, b""),
        compressed=bool(chunks.get(_COMPRESSED_PAYLOAD)),
    )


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
