"""The classic BPF program that tells the kernel how much of each packet to put in the ring."""

import ctypes
import errno
import math
import socket
import struct
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from qoemon.wire.datagrams import Flow
from qoemon.wire.demux import SIP_STARTS

_SO_ATTACH_FILTER = 26
_LOAD_WORD, _LOAD_HALF, _LOAD_BYTE, _LOAD_LENGTH = 0x20, 0x28, 0x30, 0x80
_LOAD_WORD_AT_X, _LOAD_HALF_AT_X, _LOAD_BYTE_AT_X = 0x40, 0x48, 0x50
_SET_X, _SET_X_TO_IPV4_HEADER_SIZE, _COPY_TO_X = 0x01, 0xB1, 0x07
_AND, _SHIFT_RIGHT, _ADD_X, _SUBTRACT_X = 0x54, 0x74, 0x0C, 0x1C
_STORE, _LOAD_STORED, _SET_X_TO_STORED = 0x02, 0x60, 0x61
_MULTIPLY, _MULTIPLY_X, _XOR_X, _JUMP = 0x24, 0x2C, 0xAC, 0x05
_IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x15, 0x35, 0x45, 0x06
_PROTOCOL, _PACKET_TYPE, _HARDWARE_TYPE = (2**32 - 0x1000 + field for field in (0, 4, 28))
_LOOPBACK, _OUTGOING = 772, 4
_TAGS_AND_LABELS = (0x8100, 0x88A8, 0x9100, 0x8926, 0x8864, 0x8847, 0x8848)
_TUNNELS_AND_EXTENSIONS = (0, 4, 41, 43, 44, 47, 51, 60, 97, 137, 143)
_ESP, _LARGEST_UNSPLIT = 50, 1500
_HEP3 = int.from_bytes(b"HEP3")

WHOLE = 65535 + 40
HEADERS_ONLY = 128
TUNNELLED_HEADERS = 320
MOST_TCP_PORTS = 64
MOST_WHOLE_BYTES_PER_SECOND = 40e6
"""Above this, whole packets would soon fill the ring."""
_BURST_BYTES = 4e6
_CALM_SECONDS = 10.0
MOST_SHED_FLOWS = 3000
"""A program may have 4,096 instructions."""
_KEYS_IN_A_ROW, _KEY_FACTOR, _KEY_BITS = 16, 0x9E3779B1, 0x7FFFFFFF
_HOSTS, _SOURCE_PORT, _DESTINATION_PORT, _PRODUCT = range(4)  # words of the program's memory

# An instruction, with the labels to go to if it holds and if not; or a label.
_Line = tuple[int, int | str] | tuple[int, int, str | None, str | None] | str


class Snap(NamedTuple):
    rtp_bytes: int = HEADERS_ONLY
    wrapped_bytes: int = WHOLE
    """Of TURN, tunnels, TCP and fragments, in which anything may be anywhere."""
    tcp_ports: Sequence[int] = ()
    """Of connections that carry media, which are kept whole all the same."""
    shed_flows: Sequence[Flow] = ()
    """Their RTP is left out, both ways."""


def _program(snap: Snap) -> list[_Line]:
    """Offsets count from the IP header. A load past the packet's end drops it."""
    return [
        (_STORE, _HOSTS),  # the kernel cannot tell that it is set on each path that reads it
        # Loopback shows each packet as it leaves and as it arrives.
        (_LOAD_WORD, _HARDWARE_TYPE),
        (_IF_EQUAL, _LOOPBACK, None, "link"),
        (_LOAD_WORD, _PACKET_TYPE),
        (_IF_EQUAL, _OUTGOING, "drop", None),
        "link",
        (_LOAD_WORD, _PROTOCOL),
        (_IF_EQUAL, 0x0800, "ipv4", None),
        (_IF_EQUAL, 0x86DD, "ipv6", None),
        *_if_any(_TAGS_AND_LABELS, "wrapped"),
        (_RETURN, 0),
        "ipv6",
        *_note_hosts(snap, 20, 36),
        (_SET_X, 40),
        (_LOAD_BYTE, 6),
        (_IF_AT_LEAST, 0, "ip", "ip"),
        "ipv4",
        (_LOAD_HALF, 6),
        (_IF_ANY_BIT, 0x3FFF, "wrapped", None),  # a fragment
        *_note_hosts(snap, 12, 16),
        (_SET_X_TO_IPV4_HEADER_SIZE, 0),
        (_LOAD_BYTE, 9),
        "ip",
        (_IF_EQUAL, socket.IPPROTO_UDP, "udp", None),
        (_IF_EQUAL, socket.IPPROTO_TCP, "tcp", None),
        *_if_any(_TUNNELS_AND_EXTENSIONS, "wrapped"),
        (_IF_EQUAL, _ESP, "headers", "drop"),
        *_udp(),
        *_tcp(snap.tcp_ports),
        *("headers", (_RETURN, HEADERS_ONLY)),
        *("wrapped", (_RETURN, snap.wrapped_bytes)),
        *("whole", (_RETURN, WHOLE)),
        *("drop", (_RETURN, 0)),
        "rtp",
        *(_load_key() if snap.shed_flows else ()),
        *_unless_among(sorted(set(map(_key, snap.shed_flows))), snap.rtp_bytes),
    ]


def _key(flow: Flow) -> int:
    """The same for both ways. It is what `_load_key` computes."""
    hosts = (flow.source ^ flow.destination) * _KEY_FACTOR
    key = (hosts + flow.source_port * flow.destination_port) * _KEY_FACTOR
    return key + flow.source_port + flow.destination_port & _KEY_BITS


def _note_hosts(snap: Snap, source: int, destination: int) -> list[_Line]:
    """Takes the offsets of the addresses' last words."""
    lines = [(_LOAD_WORD, source), (_COPY_TO_X, 0), (_LOAD_WORD, destination), (_XOR_X, 0)]
    return [*lines, (_STORE, _HOSTS)] if snap.shed_flows else []


def _load_key() -> list[_Line]:
    return [
        *((_LOAD_HALF_AT_X, 0), (_STORE, _SOURCE_PORT)),
        *((_LOAD_HALF_AT_X, 2), (_STORE, _DESTINATION_PORT)),
        *((_SET_X_TO_STORED, _SOURCE_PORT), (_MULTIPLY_X, 0), (_STORE, _PRODUCT)),
        *((_LOAD_STORED, _HOSTS), (_MULTIPLY, _KEY_FACTOR)),
        *((_SET_X_TO_STORED, _PRODUCT), (_ADD_X, 0), (_MULTIPLY, _KEY_FACTOR)),
        *((_SET_X_TO_STORED, _SOURCE_PORT), (_ADD_X, 0)),
        *((_SET_X_TO_STORED, _DESTINATION_PORT), (_ADD_X, 0), (_AND, _KEY_BITS)),
    ]


def _unless_among(keys: list[int], kept_bytes: int) -> list[_Line]:
    """A binary search. A conditional jump reaches only 255 instructions, hence the plain ones."""
    if len(keys) <= _KEYS_IN_A_ROW:
        shed = f"among {keys}"
        return [*_if_any(keys, shed), (_RETURN, kept_bytes), shed, (_RETURN, 0)]
    half = -(-len(keys) // (2 * _KEYS_IN_A_ROW)) * _KEYS_IN_A_ROW
    below, above = f"below {keys[half]}", f"from {keys[half]}"
    return [
        *((_IF_AT_LEAST, keys[half], None, below), (_JUMP, above)),
        *(below, *_unless_among(keys[:half], kept_bytes)),
        *(above, *_unless_among(keys[half:], kept_bytes)),
    ]


def _udp() -> list[_Line]:
    return [
        "udp",
        (_LOAD_HALF_AT_X, 8),  # the payload's first two bytes
        (_IF_AT_LEAST, 0xC000, "wrapped", None),
        (_IF_AT_LEAST, 0x8000, "media", None),
        *_if_any([start >> 16 for start in (*SIP_STARTS, _HEP3)], "whole"),
        *_if_any((0x0400, 0x17FE), "headers"),  # WireGuard and DTLS, to be counted
        (_IF_AT_LEAST, 0, "wrapped", "wrapped"),  # STUN, TURN, tunnels and QUIC
        "media",
        (_IF_EQUAL, 0x8800, "wrapped", None),  # VXLAN with a group policy
        (_AND, 0xE0),
        (_IF_EQUAL, 0xC0, "whole", None),  # RTCP
        (_LOAD_LENGTH, 0),
        (_IF_AT_LEAST, _LARGEST_UNSPLIT + 1, "whole", "rtp"),  # offloaded segments
    ]


def _tcp(ports: Sequence[int]) -> list[_Line]:
    return [
        "tcp",
        (_LOAD_HALF_AT_X, 0),
        *_if_any(ports, "whole"),
        (_LOAD_HALF_AT_X, 2),
        *_if_any(ports, "whole"),
        (_LOAD_BYTE_AT_X, 12),
        (_AND, 0xF0),
        (_SHIFT_RIGHT, 2),
        (_ADD_X, 0),
        (_COPY_TO_X, 0),
        (_LOAD_LENGTH, 0),
        (_SUBTRACT_X, 0),
        (_IF_AT_LEAST, 4, None, "headers"),
        (_LOAD_WORD_AT_X, 0),
        *_if_any(SIP_STARTS, "whole"),
        (_SHIFT_RIGHT, 8),
        (_IF_EQUAL, 0x170303, "headers", "wrapped"),  # TLS
    ]


def _if_any(values: Sequence[int], label: str) -> list[_Line]:
    return [(_IF_EQUAL, value, label, None) for value in values]


def _assembled(lines: list[_Line]) -> bytes:
    places: dict[str | None, int] = {}
    instructions: list[tuple[int, int | str, str | None, str | None]] = []
    for line in lines:
        if isinstance(line, str):
            places[line] = len(instructions)
        else:
            instructions.append(line if len(line) == 4 else (*line, None, None))
    code = bytearray()
    for after, (opcode, operand, *targets) in enumerate(instructions, start=1):
        number = places[operand] - after if isinstance(operand, str) else operand
        code += struct.pack(
            "HBBI", opcode, *(places.get(to, after) - after for to in targets), number
        )
    return bytes(code)


def attach_filter(sock: socket.socket, snap: Snap) -> None:
    code = _assembled(_program(snap))
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    try:
        sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
    except OSError as error:
        # net.core.optmem_max bounds a program's size. The engine skips what the kernel lets by.
        if error.errno != errno.ENOMEM or not snap.shed_flows:
            raise
        attach_filter(sock, snap._replace(shed_flows=snap.shed_flows[: len(snap.shed_flows) // 2]))


class SnapLength:
    """Keeps whole packets, for their pictures and what they wrap, unless they come too fast."""

    def __init__(self, sock: socket.socket, keeps_payloads: bool) -> None:
        self._socket = sock
        self._calm = self._snap = Snap(WHOLE if keeps_payloads else HEADERS_ONLY)
        self._surplus_bytes = 0.0
        self._time = self._busy_at = -math.inf
        attach_filter(sock, self._snap)

    def follow(
        self,
        arrived_bytes: int,
        tcp_ports: Sequence[int],
        now: float,
        shed_flows: Iterable[Flow] = (),
    ) -> None:
        """Takes how many bytes would have come since the last call, had they been whole."""
        # A leaky bucket, which leaks at half the rate once it has overflowed.
        was_busy = self._time - self._busy_at <= _CALM_SECONDS
        rate = MOST_WHOLE_BYTES_PER_SECOND * (0.5 if was_busy else 1)
        surplus = max(self._surplus_bytes + arrived_bytes - rate * min(now - self._time, 1), 0)
        self._surplus_bytes, self._time = min(surplus, _BURST_BYTES), now
        if surplus > _BURST_BYTES:
            self._busy_at = now
        snap = self._calm
        if now - self._busy_at <= _CALM_SECONDS:
            snap = Snap(HEADERS_ONLY, TUNNELLED_HEADERS, sorted(tcp_ports[:MOST_TCP_PORTS]))
        snap = snap._replace(shed_flows=tuple(islice(shed_flows, MOST_SHED_FLOWS)))
        if snap != self._snap:
            self._snap = snap
            attach_filter(self._socket, snap)
