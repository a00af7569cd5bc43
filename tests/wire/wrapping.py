"""Wraps IP packets as tunnels, fragments and TCP do, apart from the parsers under test."""

import io
import struct

from qoemon.wire.demux import demultiplex
from tests.support import packets
from tests.support.calls import captured
from tests.support.packets import Datagram, ether_type

CLIENT, SERVER = ("192.0.2.1", 50_000), ("192.0.2.2", 3478)
ENDS = ("10.9.0.1", "10.9.0.2")


def ethernet(packet):
    return b"\2\0\0\0\0\1\2\0\0\0\0\2" + ether_type(packet) + packet


def in_udp(port, payload, ends=ENDS):
    return packets.udp_in_ip(Datagram(0, (ends[0], 40_001), (ends[1], port), payload))


def in_gre(header, payload):
    return packets.ip(*ENDS, 47, bytes.fromhex(header) + payload)


def in_gtp(packet):
    rest = bytes.fromhex("000000 85 01100900") + packet
    return in_udp(2152, struct.pack(">BBHI", 0x34, 255, len(rest), 7) + rest)


def ppp(packet):
    return (b"\0\x21" if packet[0] >> 4 == 4 else b"\0\x57") + packet


def _udp_tunnel(port, header, inner=ethernet, ends=ENDS):
    return lambda packet: in_udp(port, bytes.fromhex(header) + inner(packet), ends)


def _bridged(header, inner=bytes):
    return lambda packet: in_gre("00006558", bytes(12) + bytes.fromhex(header) + inner(packet))


TUNNELS = {
    "vxlan": _udp_tunnel(4789, "08000000 00002a00"),
    "vxlan on any port, in IPv6": _udp_tunnel(250, "08000000 00000100", ends=("fd::1", "fd::2")),
    "vxlan with a group policy": _udp_tunnel(8472, "88000007 00002a00"),
    "vxlan-gpe": _udp_tunnel(4790, "0c000001 00002a00", bytes),
    "geneve with options": _udp_tunnel(6081, "02006558 00002a00 01080101 00000000"),
    "geneve of IP": lambda p: in_udp(6081, b"\0\0" + ether_type(p) + bytes(4) + p),
    "tzsp with tags": _udp_tunnel(37008, "01000001 00 0a01c8 2802aabb 01"),
    "l2tp": _udp_tunnel(1701, "0002 0001 0002 ff03", ppp),
    "gtp-u": in_gtp,
    "mpls in udp": _udp_tunnel(6635, "00010140", bytes),
    "gre in udp": _udp_tunnel(4754, "00006558"),
    "gre": lambda p: in_gre("0000", ether_type(p) + p),
    "gre with all options": lambda p: in_gre("b000", ether_type(p) + bytes(12) + p),
    "nvgre": lambda p: in_gre("20006558 00002a00", ethernet(p)),
    "pptp": lambda p: in_gre("3081880b 00000001 00000002 00000003", ppp(p)[1:]),
    "erspan I": lambda p: in_gre("000088be", ethernet(p)),
    "erspan II": lambda p: in_gre("100088be 00000001 10000001 00000000", ethernet(p)),
    "erspan III": lambda p: in_gre("100022eb 00000001 20000001" + "00" * 8, ethernet(p)),
    "erspan III, longer": lambda p: in_gre("000022eb" + "00" * 11 + "01" + "00" * 8, ethernet(p)),
    "ip in ip": lambda p: packets.ip(*ENDS, 4 if p[0] >> 4 == 4 else 41, p),
    "ip in ipv6": lambda p: packets.ip("fd::1", "fd::2", 4 if p[0] >> 4 == 4 else 41, p),
    "pppoe in a vlan": _bridged("8100 0007 8864 1100 0001 0000", ppp),
    "two mpls labels": _bridged("8847 00010040 00020140"),
    "mpls pseudowire": _bridged("8847 00020140 00000000", ethernet),
}


def fragments(packet, size, identity):
    if packet[0] >> 4 == 4:
        head, body = packet[:20], packet[20:]
    else:
        head, body = packet[:40], packet[40:]
    for at in range(0, len(body), size):
        piece, more = body[at : at + size], at + size < len(body)
        if len(head) == 20:
            fields = struct.pack(">3H", 20 + len(piece), identity, more << 13 | at // 8)
            yield head[:2] + fields + head[8:] + piece
        else:
            extension = struct.pack(">BxHI", head[6], at | more, identity)
            yield head[:4] + struct.pack(">HB", 8 + len(piece), 44) + head[7:] + extension + piece


def channel_data(payload, channel=0x4001):
    return struct.pack(">HH", channel, len(payload)) + payload + bytes(-len(payload) % 4)


def indication(payload):
    attributes = b"\0\x12\0\x08" + bytes(8) + channel_data(payload, 0x0013)
    return struct.pack(">HHI12x", 0x0017, len(attributes), 0x2112A442) + attributes


FRAMINGS = {
    "turn channels": channel_data,
    "turn indications": indication,
    "ice-tcp": lambda payload: struct.pack(">H", len(payload)) + payload,
    "rtsp": lambda payload: struct.pack(">BBH", 0x24, 0, len(payload)) + payload,
}


def segment(sequence, payload, source=CLIENT, destination=SERVER, acknowledged=0, flags=0x10):
    numbers = (sequence % 2**32, acknowledged % 2**32, 0x80, flags)
    header = struct.pack(">HHIIBB18x", source[1], destination[1], *numbers)
    return packets.ip(source[0], destination[0], 6, header + payload)


def read(timed_packets, **options):
    """Each datagram's time, payload and size, with TURN taken off; and the warnings."""
    capture = captured(io.BytesIO(packets.pcap_of_ip(timed_packets, **options)))
    rows = []
    for batch, _ in capture:
        datagrams, _ = demultiplex(batch)
        times = datagrams.time.round(6).tolist()
        rows += zip(times, datagrams.payloads(), datagrams.size.tolist(), strict=True)
    return rows, capture.warnings


def payloads(some_packets, **options):
    timed = [(1000 + number / 1000, packet) for number, packet in enumerate(some_packets)]
    return [payload for _, payload, _ in read(timed, **options)[0]]


def media(rng, count, sizes=(20, 1200), ssrc=7):
    first = rng.randrange(2**16)
    return [
        packets.rtp(ssrc, first + number, number // 3 * 3000, rng.randbytes(rng.randint(*sizes)))
        for number in range(count)
    ]


def plain(payload, source=CLIENT, destination=SERVER):
    return packets.udp_in_ip(Datagram(0, source, destination, payload))
