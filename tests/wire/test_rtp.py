import random
import struct
from dataclasses import replace

import numpy as np
from aiortc.rtp import HeaderExtensionsMap, RtpPacket

from qoemon.wire.demux import Content, demultiplex
from qoemon.wire.rtp import Rtp, packets_of, parse_rtp
from tests.support import packets
from tests.wire.parsed import datagrams

PACKET = packets.rtp(0x1111, 7, 9000, b"payload")


def headers(rows):
    return parse_rtp(rows, np.full(len(rows), Content.RTP))


def parse(rows):
    return packets_of(rows.data, rows.time, headers(rows), np.zeros(len(rows), bool))


def test_agrees_with_aiortc_on_random_packets():
    rng, sent = random.Random(1), []
    extensions = HeaderExtensionsMap()
    extensions._HeaderExtensionsMap__ids.mid = 1
    for _ in range(500):
        fields = (rng.getrandbits(bits) for bits in (6, 1, 16, 32, 32))
        packet = RtpPacket(*fields, rng.randbytes(rng.randint(0, 50)))
        packet.csrc = [1] * rng.choice([0, 0, 2, 15])
        packet.padding_size = rng.choice([0, 0, 1, 200])
        packet.extensions.mid = rng.choice([None, "0", "a-long-mid"])
        sent.append(packet)
    got = parse(rows := datagrams(*(packet.serialize(extensions) for packet in sent)))
    columns = (
        got.payload_type,
        got.marker,
        got.sequence,
        got.timestamp,
        headers(rows)[:, Rtp.SSRC],
    )
    assert list(zip(*(c.tolist() for c in columns), map(got.payload, range(500)), strict=True)) == [
        (p.payload_type, p.marker, p.sequence_number, p.timestamp, p.ssrc, p.payload) for p in sent
    ]


def test_an_unreadable_extension_is_skipped_by_its_length():
    packet = b"\x90" + PACKET[1:12] + b"\xbe\xde\0\1\x1f\xff\xff\xff" + b"payload"
    assert parse(datagrams(packet)).payload(0) == b"payload"


def test_a_header_longer_than_its_packet_spoils_no_other():
    bad = [PACKET[:11], b"\x8f" + PACKET[1:], b"\x90" + PACKET[1:12] + b"\xbe\xde\xff\xff"]
    found = headers(datagrams(bad[0], PACKET, *bad[1:], PACKET))[:, Rtp.SSRC]
    assert found.tolist() == [-1, 0x1111, -1, -1, 0x1111]


def test_sizes_come_from_the_length_field_under_a_short_snap():
    got = parse(replace(datagrams(PACKET), size=np.array([1212])))
    assert (got.payload_size[0], got.payload(0)) == (1200, b"payload")


def test_what_shares_a_port_is_told_apart():
    stun = struct.pack(">HHI12x", 1, 0, 0x2112A442)
    kinds = {
        PACKET: Content.RTP,
        packets.rtp(1, 1, 1, payload_type=96, marker=True): Content.RTP,
        packets.receiver_report(1): Content.RTCP,
        packets.pli(1, 2): Content.RTCP,
        stun: Content.STUN,
        b"\x16\xfe\xfd\0\0\0": Content.HANDSHAKE,
        b"\x15\xfe\xfd\0\1\0": Content.DTLS_ALERT,
        b"\x2f\1\2\0\x13" + bytes(19): Content.DTLS_ALERT,
        b"\x2f\1\2\0\x2d" + bytes(45): Content.HANDSHAKE,
        b"/not DTLS, but 24 bytes.": Content.OTHER,
        b"HEP3\0\6": Content.HEP,
        b"INVITE sip:a SIP/2.0": Content.SIP,
        b"\xc0quic": Content.OTHER,
        b"\x80": Content.OTHER,
        b"": Content.OTHER,
    }
    assert demultiplex(datagrams(*kinds))[1].tolist() == list(kinds.values())


def test_turn_is_taken_off():
    channel = struct.pack(">HH", 0x4001, len(PACKET)) + PACKET + b"\0"
    attributes = (
        struct.pack(">HH8x", 0x12, 8) + struct.pack(">HH", 0x13, len(PACKET)) + PACKET + b"\0"
    )
    indication = struct.pack(">HHI12x", 0x17, len(attributes), 0x2112A442) + attributes
    inner, content = demultiplex(datagrams(channel, indication, PACKET))
    assert inner.payloads() == [PACKET] * 3
    assert content.tolist() == [Content.RTP] * 3
