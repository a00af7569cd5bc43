import gzip
import io
import struct

import pytest

from qoemon.errors import UserError
from qoemon.sources import file
from qoemon.wire.datagrams import Flow, host_number
from tests.support import packets
from tests.support.calls import T0, captured
from tests.support.packets import Datagram

SENT = [
    Datagram(T0 + n / 8, (hosts[0], 1000 + n), (hosts[1], 2000), bytes([n]) * (20 + 7 * n))
    for n, hosts in enumerate([("192.0.2.1", "192.0.2.2"), ("2001:db8::1", "fe80::ffff:2")] * 10)
]
EXPECTED = [
    (
        d.time,
        Flow(host_number(d.source[0]), d.source[1], host_number(d.destination[0]), 2000),
        d.payload,
    )
    for d in SENT
]


def read(content):
    capture = captured(io.BufferedReader(io.BytesIO(content)), "x.pcap")
    rows = [
        (round(time, 5), batch.flow(row), payload)
        for batch, _ in capture
        for row, (payload, time) in enumerate(batch.timed_payloads())
    ]
    return rows, capture.warnings


@pytest.mark.parametrize("link", packets.LINKS)
def test_every_link_type(link):
    assert read(packets.pcap(SENT, link=link)) == (EXPECTED, [])


@pytest.mark.parametrize("chunk_bytes", [300, 1 << 20])
@pytest.mark.parametrize(
    "content",
    [
        packets.pcap(SENT, order=">"),
        packets.pcap(SENT, nanoseconds=True),
        gzip.compress(packets.pcap(SENT)),
        packets.pcapng(SENT, links=("ethernet", "sll2", "raw")),
        packets.pcapng(SENT[:7], order=">") + packets.pcapng(SENT[7:], links=("sll", "null")),
    ],
    ids=["big-endian", "nanoseconds", "gzip", "three link types", "two sections"],
)
def test_every_format_in_chunks_of_any_size(content, chunk_bytes, monkeypatch):
    monkeypatch.setattr(file, "_CHUNK_BYTES", chunk_bytes)
    assert read(content) == (EXPECTED, [])


def test_a_short_snap_length_keeps_the_sizes():
    content = io.BytesIO(packets.pcap(SENT, snap=80))
    ((batch, _),) = captured(io.BufferedReader(content))
    assert batch.size.tolist() == [len(d.payload) for d in SENT]
    assert batch.captured.max() == 80 - 42


@pytest.mark.parametrize("write", [packets.pcap, packets.pcapng])
def test_cut_at_every_length_gives_the_whole_part_and_a_warning(write):
    content = write(SENT[:3])
    ends = [len(write(SENT[:count])) for count in range(4)]
    for size in range(ends[0], len(content)):
        rows, warnings = read(content[:size])
        assert rows == EXPECTED[: sum(end <= size for end in ends[1:])]
        assert bool(warnings) == (size not in ends)


def test_gzip_cut_short_gives_its_whole_part():
    rows, warnings = read(gzip.compress(packets.pcap(SENT), compresslevel=0)[:-400])
    assert 15 < len(rows) < 20
    assert rows == EXPECTED[: len(rows)]
    assert "cut short" in warnings[0]


def test_a_damaged_record_ends_the_reading():
    rows, warnings = read(packets.pcap(SENT) + b"\xff" * 100)
    assert rows == EXPECTED
    assert "damaged" in warnings[0]


@pytest.mark.parametrize(
    "content", [b"", b"hello, " * 20, gzip.compress(b"text" * 20), b"\x1f\x8bxx"]
)
def test_what_is_no_capture_is_named(content):
    with pytest.raises(UserError, match=r"x\.pcap is not a pcap"):
        read(content)


def test_an_unknown_link_type_is_a_warning():
    content = packets.pcap(SENT)
    assert "20 packets" in read(content[:20] + struct.pack("<I", 127) + content[24:])[1][0]


def test_icmp_errors_and_later_fragments_are_passed_over():
    inner = packets.udp_in_ip(SENT[0])
    icmp = packets.ip("192.0.2.2", "192.0.2.1", 1, b"\3\3" + bytes(6) + inner)
    later_fragment = inner[:6] + b"\0\x10" + inner[8:]
    frames = [(T0, inner), (T0, icmp), (T0, later_fragment), (T0, inner + bytes(9))]
    assert read(packets.pcap_of_ip(frames))[0] == [EXPECTED[0]] * 2


def test_ipv6_extension_headers_and_ipv4_options():
    udp = packets.udp_in_ip(SENT[1])[40:]
    hop_then_fragment = b"\x2c\0" + bytes(6) + b"\x11\0\0\1" + bytes(4) + udp
    plain = packets.udp_in_ip(SENT[0])
    options = b"\x46\0" + struct.pack(">H", len(plain) + 4) + plain[4:20] + b"\1" * 4 + plain[20:]
    ipv6 = packets.ip("2001:db8::1", "fe80::ffff:2", 0, hop_then_fragment)
    assert (
        read(packets.pcap_of_ip([(SENT[0].time, options), (SENT[1].time, ipv6)]))[0] == EXPECTED[:2]
    )


def test_hep_over_tcp_split_anywhere():
    frames = [packets.hep(SENT[0].source, SENT[0].destination, b"x" * n) for n in (5, 90, 30)]
    stream = b"".join(frames)
    for step in (7, 50, 1000):
        tcp = [
            struct.pack(">HHIIH6x", 4000, 9060, at, 0, 0x5018) + stream[at : at + step]
            for at in range(0, len(stream), step)
        ]
        segments = [(T0, packets.ip("192.0.2.1", "192.0.2.2", 6, segment)) for segment in tcp]
        assert [row[2] for row in read(packets.pcap_of_ip(segments))[0]] == frames
