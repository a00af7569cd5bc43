"""The simulator's RTP and RTCP one packet at a time, and HEP and files to test the parsers with."""

import ipaddress
import json
import random
import struct
import zlib
from typing import NamedTuple

from qoemon.simulate import layouts


class Datagram(NamedTuple):
    time: float
    source: tuple[str, int]
    destination: tuple[str, int]
    payload: bytes


def packed(*words):
    return struct.pack(f">{len(words)}I", *[word & 0xFFFFFFFF for word in words])


def rtp(ssrc, sequence, timestamp, payload=bytes(20), payload_type=96, marker=False, flags=0):
    return packed(*layouts.rtp(ssrc, sequence, timestamp, payload_type, marker, flags)) + payload


def filler(ssrc, sequence, timestamp, payload_type, tag_bytes=10):
    """A packet of nothing but padding, under SRTP unless it has no tag."""
    body = random.Random(sequence).randbytes(255 + tag_bytes) if tag_bytes else bytes(254) + b"\xff"
    return rtp(ssrc, sequence, timestamp, body, payload_type, flags=layouts.PADDED)


def rtcp(kind, count, body):
    return packed(layouts.rtcp(kind, count, 1 + len(body) // 4)) + body


def _packing(layout):
    return lambda *numbers, **named: packed(*layout(*numbers, **named))


block, sdes, bye, pli = map(_packing, (layouts.block, layouts.sdes, layouts.bye, layouts.pli))
ntp = layouts.ntp


def receiver_report(reporter, *blocks, extension=b""):
    return rtcp(201, len(blocks), packed(reporter) + b"".join(blocks) + extension)


def sender_report(ssrc, time, timestamp, packets, octets, *blocks):
    head = layouts.sender_report(ssrc, time, timestamp, packets, octets, len(blocks))
    return packed(*head) + b"".join(blocks)


def nack(reporter, ssrc, sequence, mask=0):
    return packed(*layouts.nack(reporter, ssrc, 1), layouts.nack_entry(sequence, mask))


def srtcp(plain, rng, index=1, tag_bytes=10):
    """As SRTCP looks from outside: 8 clear bytes, ciphertext, the E bit and index, and a tag."""
    trailer = struct.pack(">I", 1 << 31 | index) + rng.randbytes(tag_bytes)
    return plain[:8] + rng.randbytes(len(plain) - 8) + trailer


def hep(source, destination, payload, time=0.0, protocol=5, call_id=None, key=None, zipped=False):
    hosts = [ipaddress.ip_address(end[0]) for end in (source, destination)]
    first = 3 if hosts[0].version == 4 else 5
    chunks = {
        first: hosts[0].packed,
        first + 1: hosts[1].packed,
        7: struct.pack(">H", source[1]),
        8: struct.pack(">H", destination[1]),
        9: struct.pack(">I", int(time)),
        10: struct.pack(">I", int(time % 1 * 1e6)),
        11: bytes([protocol]),
        14: key and key.encode(),
        17: call_id and call_id.encode(),
    }
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    chunks[16 if zipped else 15] = zlib.compress(payload) if zipped else payload
    body = b"".join(
        struct.pack(">HHH", 0, kind, 6 + len(value)) + value
        for kind, value in chunks.items()
        if value is not None
    )
    return b"HEP3" + struct.pack(">H", 6 + len(body)) + body


def ip(source, destination, protocol, body):
    hosts = ipaddress.ip_address(source).packed + ipaddress.ip_address(destination).packed
    if len(hosts) == 8:
        return struct.pack(">BBHIBBH", 0x45, 0, 20 + len(body), 0, 64, protocol, 0) + hosts + body
    return struct.pack(">IHBB", 6 << 28, len(body), protocol, 64) + hosts + body


def udp_in_ip(datagram):
    _, source, destination, payload = datagram
    header = struct.pack(">4H", source[1], destination[1], 8 + len(payload), 0)
    return ip(source[0], destination[0], 17, header + payload)


def ether_type(packet):
    return b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"


# Name: (link type, what wraps an IP packet)
LINKS = {
    "ethernet": (1, lambda p: bytes(12) + ether_type(p) + p),
    "vlan": (1, lambda p: bytes(12) + b"\x88\xa8\0\1\x81\0\0\2" + ether_type(p) + p),
    "sll": (113, lambda p: bytes(14) + ether_type(p) + p),
    "sll2": (276, lambda p: ether_type(p) + bytes(18) + p),
    "null": (0, lambda p: b"\2\0\0\0" + p),
    "raw": (101, lambda p: p),
}


def pcap_of_ip(packets, link="ethernet", snap=262_144, order="<", nanoseconds=False):
    link_type, wrap = LINKS[link]
    magic, ticks = (0xA1B23C4D, 10**9) if nanoseconds else (0xA1B2C3D4, 10**6)
    parts = [struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, snap, link_type)]
    for time, packet in packets:
        frame = wrap(packet)
        stamp = divmod(round(time * 10**6) * (ticks // 10**6), ticks)
        parts += [struct.pack(order + "4I", *stamp, len(frame[:snap]), len(frame)), frame[:snap]]
    return b"".join(parts)


def pcap(datagrams, **options):
    return pcap_of_ip([(datagram.time, udp_in_ip(datagram)) for datagram in datagrams], **options)


def pcapng(datagrams, links=("ethernet",), order="<"):
    """The datagrams take the links in turn. Every second interface counts nanoseconds."""

    def block_of(kind, body):
        body += bytes(-len(body) % 4)
        length = struct.pack(order + "I", 12 + len(body))
        return struct.pack(order + "I", kind) + length + body + length

    parts = [block_of(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))]
    for index, link in enumerate(links):
        resolution = struct.pack(order + "HHB3x", 9, 1, 9) if index % 2 else b""
        parts.append(block_of(1, struct.pack(order + "HHI", LINKS[link][0], 0, 0) + resolution))
    for number, datagram in enumerate(datagrams):
        index = number % len(links)
        frame = LINKS[links[index]][1](udp_in_ip(datagram))
        stamp = divmod(round(datagram.time * 10**6) * (1000 if index % 2 else 1), 2**32)
        header = struct.pack(order + "5I", index, *stamp, len(frame), len(frame))
        parts.append(block_of(6, header + frame))
    return b"".join(parts)
