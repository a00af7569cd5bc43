"""Link layers, IPv4, IPv6, UDP and TCP: from captured frames to their payloads."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qoemon.wire.columns import Columns, Ints, read
from qoemon.wire.datagrams import IPV4_MAPPED, Datagrams

ETHERNET, RAW_IP, LINUX_SLL, LINUX_SLL2 = 1, 101, 113, 276

# Link type: (header bytes, offset of its EtherType). With no EtherType, IP's version decides.
LINK_LAYERS: dict[int, tuple[int, int | None]] = {
    ETHERNET: (14, 12),
    LINUX_SLL: (16, 14),
    LINUX_SLL2: (20, 0),
    **dict.fromkeys((0, 108), (4, None)),  # BSD loopback
    **dict.fromkeys((12, 14, RAW_IP, 228, 229), (0, None)),
}
_IPV4, _IPV6 = 0x0800, 0x86DD
_VLAN_TYPES = (0x8100, 0x88A8, 0x9100)
_MOST_VLAN_TAGS = 3
_IPV6_FRAGMENT = 44
_IPV6_EXTENSIONS = (0, 43, _IPV6_FRAGMENT, 60)
_MOST_IPV6_EXTENSIONS = 4
TCP, UDP = 6, 17


@dataclass(slots=True)
class Frames(Columns):
    offset: Ints
    captured: Ints
    link_type: Ints


class Payloads(NamedTuple):
    udp: Datagrams
    tcp: Datagrams
    unknown_links: int
    """How many frames had a link type that is not read."""


def unwrap(frames: Frames) -> Payloads:
    """The payloads of UDP datagrams and TCP segments. All else, ICMP included, is passed over."""
    data = frames.data
    end = frames.offset + frames.captured
    ip, unknown_links = _ip_offsets(frames)

    first_words = read(data, ip, 8)
    version = first_words >> 60 & 15
    start = ip + (first_words >> 56 & 15) * 4
    ip_end = ip + (first_words >> 32 & 0xFFFF)
    protocol = read(data, ip + 9, 1)
    # Only the first fragment of a datagram has its header.
    protocol[(version != 4) | (first_words & 0x1FFF != 0) | (start < ip + 20)] = -1
    hosts = read(data, ip + 12, 8)
    source_low = hosts >> 32 & 0xFFFFFFFF | IPV4_MAPPED
    destination_low = hosts & 0xFFFFFFFF | IPV4_MAPPED
    source_high, destination_high = np.zeros((2, len(frames)), np.int64)

    if len(rows := np.flatnonzero(version == 6)):
        at = ip[rows]
        ip_end[rows] = at + 40 + (first_words[rows] >> 16 & 0xFFFF)
        protocol[rows], start[rows] = _past_ipv6_extensions(frames, at)
        for index, half in enumerate((source_high, source_low, destination_high, destination_low)):
            half[rows] = read(data, at + 8 + 8 * index, 8)

    header = read(data, start, 8)
    size = (header >> 16 & 0xFFFF) - 8
    payload = start + 8
    tcp = np.flatnonzero(protocol == TCP)
    payload[tcp] = start[tcp] + (read(data, start[tcp] + 12, 1) >> 4) * 4
    size[tcp] = ip_end[tcp] - payload[tcp]
    # A short frame is padded past the end of its IP packet.
    captured = np.minimum(size, np.minimum(end, ip_end) - payload)
    every = Datagrams(
        *(data, frames.time, payload, size, captured),
        *(source_high, source_low, header >> 48 & 0xFFFF),
        *(destination_high, destination_low, header >> 32 & 0xFFFF),
    )
    protocol[captured <= 0] = -1
    return Payloads(every.select(protocol == UDP), every.select(protocol == TCP), unknown_links)


def _ip_offsets(frames: Frames) -> tuple[Ints, int]:
    """Where IP starts in each frame: at the frame's end, if it holds none."""
    ip = frames.offset + frames.captured
    unknown = len(frames)
    for link_type, (header_size, type_offset) in LINK_LAYERS.items():
        rows = np.flatnonzero(frames.link_type == link_type)
        if not len(rows):
            continue
        unknown -= len(rows)
        start = frames.offset[rows]
        at = start + header_size
        if type_offset is not None:
            ether_type = read(frames.data, start + type_offset, 2)
            for _ in range(_MOST_VLAN_TAGS):
                if not len(tagged := np.flatnonzero(np.isin(ether_type, _VLAN_TYPES))):
                    break
                ether_type[tagged] = read(frames.data, at[tagged] + 2, 2)
                at[tagged] += 4
            at = np.where((ether_type == _IPV4) | (ether_type == _IPV6), at, ip[rows])
        ip[rows] = at
        if not unknown:
            break
    return ip, unknown


def _past_ipv6_extensions(frames: Frames, ip: Ints) -> tuple[Ints, Ints]:
    protocol, start = read(frames.data, ip + 6, 1), ip + 40
    for _ in range(_MOST_IPV6_EXTENSIONS):
        if not len(rows := np.flatnonzero(np.isin(protocol, _IPV6_EXTENSIONS))):
            break
        word = read(frames.data, start[rows], 4)
        fragment = protocol[rows] == _IPV6_FRAGMENT
        start[rows] += np.where(fragment, 8, 8 + 8 * (word >> 16 & 255))
        protocol[rows] = np.where(fragment & (word & 0xFFF8 != 0), -1, word >> 24)
    return protocol, start
