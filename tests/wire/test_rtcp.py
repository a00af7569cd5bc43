import random
import struct

import pytest
from aiortc import rtp as oracle

from qoemon.wire.rtcp import Item
from tests.support import packets
from tests.wire.parsed import compound as parse

SENDER_REPORT = bytes.fromhex(
    "81c8000c"  # one block, SR, 13 words
    "0000abcd"  # sender
    "e1234567 80000000"  # NTP time
    "00015f90"  # RTP timestamp
    "00000064 00004e20"  # 100 packets, 20,000 octets
    "00001111"  # about this SSRC
    "05ffffff"  # fraction 5; cumulative loss -1
    "00010002"  # highest sequence number
    "00000120 45678000 00008000"  # jitter, LSR, DLSR
)
REPORT = packets.receiver_report(7, packets.block(0x1111, 500, 3))
COMPOUND = SENDER_REPORT + packets.sdes(0xABCD, "a@b") + packets.bye(0xABCD)


def test_sender_report_field_by_field():
    compound = parse(COMPOUND)
    assert compound.sender_reports == [(0xABCD, 0xE1234567_80000000, 90000, 100, 20000)]
    assert compound.blocks == [(0xABCD, 0x1111, -1, 0x10002, 0x120, 0x45678000, 0x8000)]
    assert (compound.cnames, compound.goodbyes) == ({0xABCD: "a@b"}, [0xABCD])


def test_agrees_with_aiortc_on_random_well_formed_packets():
    rng = random.Random(1)
    for _ in range(300):
        ssrc, word = rng.getrandbits(32), lambda: rng.getrandbits(32)
        blocks = [
            oracle.RtcpReceiverInfo(
                word(), 0, rng.randint(-(2**23), 2**23 - 1), *(word() for _ in range(4))
            )
            for _ in range(rng.randint(0, 31))
        ]
        names = {word(): "n" * rng.randint(1, 40) for _ in range(rng.randint(1, 4))}
        chunks = [
            oracle.RtcpSourceInfo(s, [(6, b"tool"), (1, n.encode())]) for s, n in names.items()
        ]
        lost = sorted(rng.sample(range(1000, 1100), rng.randint(1, 30)))
        nack = oracle.RtcpRtpfbPacket(oracle.RTCP_RTPFB_NACK, ssrc, 9, lost)
        compound = parse(bytes(oracle.RtcpRrPacket(ssrc, blocks)) + bytes(nack) + _sdes(chunks))
        assert compound.blocks == [
            (ssrc, b.ssrc, b.packets_lost, b.highest_sequence, b.jitter, b.lsr, b.dlsr)
            for b in blocks
        ]
        assert (compound.cnames, compound.nacks) == (names, [(ssrc, 9, each) for each in lost])


def _sdes(chunks):
    body = b""
    for chunk in chunks:
        items = b"".join(bytes([kind, len(text)]) + text for kind, text in chunk.items)
        body += struct.pack(">I", chunk.ssrc) + items + bytes(4 - len(items) % 4)
    return packets.rtcp(202, len(chunks), body)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(REPORT + b"\xff\xff", id="trailing bytes"),
        pytest.param(REPORT + bytes(16), id="trailing zeros"),
        pytest.param(packets.rtcp(210, 3, bytes(12)) + REPORT, id="unknown type first"),
        pytest.param(packets.rtcp(202, 0, b"") + REPORT, id="empty SDES first"),
        pytest.param(REPORT + packets.rtcp(205, 15, bytes(20)), id="transport-wide feedback"),
        pytest.param(REPORT + packets.sdes(7, "a" * 30)[:-9], id="second packet cut short"),
        pytest.param(
            packets.receiver_report(7, packets.block(0x1111, 500, 3), extension=b"\x90" * 8),
            id="profile extension",
        ),
        pytest.param(b"\xa1\xc9\0\x08" + REPORT[4:] + b"\0\0\0\4", id="padding"),
    ],
)
def test_keeps_what_is_whole(data):
    compound = parse(data)
    assert [block[1:4] for block in compound.blocks] == [(0x1111, 3, 500)]
    assert not compound.nacks


def test_reduced_size_feedback():
    assert parse(packets.nack(1, 2, 65535, 0b101)).nacks == [(1, 2, 65535), (1, 2, 0), (1, 2, 2)]
    assert parse(packets.pli(1, 2)).keyframe_requests == [(1, 2)]
    fir = packets.rtcp(206, 4, struct.pack(">IIII", 1, 0, 2, 0))
    assert parse(fir).keyframe_requests == [(1, 2)]


@pytest.mark.parametrize("tag_bytes", [10, 4, 0])
@pytest.mark.parametrize("plain", [REPORT, COMPOUND, packets.pli(1, 2) + bytes(4)])
def test_srtcp_is_recognised(plain, tag_bytes):
    rng = random.Random(2)
    plain += bytes(16) * (tag_bytes == 0)  # AES-GCM puts its tag before the index
    for index in range(2000):
        assert parse(packets.srtcp(plain, rng, index, tag_bytes)).refusal == Item.ENCRYPTED


def test_a_short_snap_length_reads_plain_reports_and_never_ciphertext():
    plain = REPORT + packets.sdes(7, "someone@example.org")
    assert parse(plain[:42], len(plain)).blocks
    encrypted = packets.srtcp(plain, random.Random(3))
    for size in range(4, len(encrypted)):
        assert parse(encrypted[:size], len(encrypted)).refusal == Item.TRUNCATED


def test_a_count_beyond_the_length_is_malformed():
    assert parse(b"\x82" + REPORT[1:]).refusal == Item.MALFORMED


def test_cut_at_every_length_gives_the_whole_packets():
    for size in range(len(COMPOUND)):
        if size < len(SENDER_REPORT):
            assert parse(COMPOUND[:size]).refusal == Item.MALFORMED
        else:
            assert len(parse(COMPOUND[:size]).blocks) == 1
