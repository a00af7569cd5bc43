"""The classic BPF program that lets only likely media through to the capture ring."""

import ctypes
import math
import socket
import struct

from qoemon.wire.datagrams import Datagrams

_SO_ATTACH_FILTER = 26
_LOAD_WORD, _LOAD_HALF, _LOAD_BYTE, _LOAD_HALF_AT_X = 0x20, 0x28, 0x30, 0x48
_SET_X, _SET_X_TO_IPV4_HEADER_SIZE = 0x01, 0xB1
_IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x15, 0x35, 0x45, 0x06
_PROTOCOL, _PACKET_TYPE, _HARDWARE_TYPE = (2**32 - 0x1000 + field for field in (0, 4, 28))
_LOOPBACK, _OUTGOING = 772, 4

WHOLE = 65535
HEADERS_ONLY = 128
MOST_WHOLE_BYTES_PER_SECOND = 40e6
"""Above this, whole packets would soon fill the ring."""
_BURST_BYTES = 4e6
_CALM_SECONDS = 10.0

# An instruction, with the labels to go to if it holds and if not; or a label.
_Line = tuple[int, int] | tuple[int, int, str | None, str | None] | str


def _program(rtp_bytes: int) -> list[_Line]:
    """Offsets count from the IP header."""
    return [
        # Loopback shows each packet as it leaves and as it arrives.
        (_LOAD_WORD, _HARDWARE_TYPE),
        (_IF_EQUAL, _LOOPBACK, None, "ip"),
        (_LOAD_WORD, _PACKET_TYPE),
        (_IF_EQUAL, _OUTGOING, "drop", None),
        "ip",
        (_LOAD_WORD, _PROTOCOL),
        (_IF_EQUAL, 0x86DD, "ipv6", None),
        (_IF_EQUAL, 0x0800, None, "drop"),
        (_LOAD_BYTE, 9),
        (_IF_EQUAL, socket.IPPROTO_UDP, None, "drop"),
        (_LOAD_HALF, 6),
        (_IF_ANY_BIT, 0x1FFF, "drop", None),  # a fragment other than the first
        (_SET_X_TO_IPV4_HEADER_SIZE, 0),
        (_IF_AT_LEAST, 0, "udp", "udp"),
        "ipv6",
        (_LOAD_BYTE, 6),
        (_IF_EQUAL, socket.IPPROTO_FRAGMENT, "whole", None),
        (_IF_EQUAL, socket.IPPROTO_UDP, None, "drop"),
        (_SET_X, 40),
        "udp",
        (_LOAD_HALF_AT_X, 8),  # the payload's first two bytes
        (_IF_EQUAL, 0x0016, "whole", None),  # TURN's Send and Data indications
        (_IF_EQUAL, 0x0017, "whole", None),
        (_IF_AT_LEAST, 0xC000, "drop", None),
        (_IF_AT_LEAST, 0x4000, None, "drop"),
        (_IF_AT_LEAST, 0x8000, None, "whole"),  # TURN's channels, SIP and HEP
        (_IF_ANY_BIT, 0x20, "rtp", None),  # RTCP's second byte begins with the bits 110
        (_IF_ANY_BIT, 0x40, None, "rtp"),
        (_IF_ANY_BIT, 0x80, "whole", "rtp"),
        *("rtp", (_RETURN, rtp_bytes)),
        *("whole", (_RETURN, WHOLE)),
        *("drop", (_RETURN, 0)),
    ]


def attach_filter(sock: socket.socket, rtp_bytes: int) -> None:
    """Keeps `rtp_bytes` of each RTP packet, and the whole of the other kinds that are read."""
    places: dict[str | None, int] = {}
    instructions: list[tuple[int, int, str | None, str | None]] = []
    for line in _program(rtp_bytes):
        if isinstance(line, str):
            places[line] = len(instructions)
        else:
            instructions.append(line if len(line) == 4 else (*line, None, None))
    code = b"".join(
        struct.pack("HBBI", opcode, *(places.get(to, after) - after for to in targets), operand)
        for after, (opcode, operand, *targets) in enumerate(instructions, start=1)
    )
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(instructions), ctypes.addressof(buffer))
    sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)


class SnapLength:
    """Keeps whole packets, for their pictures, unless they come too fast for the ring."""

    def __init__(self, sock: socket.socket, keeps_payloads: bool) -> None:
        self._socket = sock
        self._keeps_payloads = self._whole = keeps_payloads
        self._surplus_bytes = 0.0
        self._time = self._busy_at = -math.inf
        attach_filter(sock, WHOLE if keeps_payloads else HEADERS_ONLY)

    def follow(self, datagrams: Datagrams, now: float) -> None:
        # A leaky bucket, which leaks at half the rate once it has overflowed.
        rate = MOST_WHOLE_BYTES_PER_SECOND * (1 if self._whole else 0.5)
        arrived = int(datagrams.size.sum()) if len(datagrams) else 0
        surplus = max(self._surplus_bytes + arrived - rate * min(now - self._time, 1), 0)
        self._surplus_bytes, self._time = min(surplus, _BURST_BYTES), now
        if surplus > _BURST_BYTES:
            self._busy_at = now
        whole = self._keeps_payloads and now - self._busy_at > _CALM_SECONDS
        if whole != self._whole:
            self._whole = whole
            attach_filter(self._socket, WHOLE if whole else HEADERS_ONLY)
