"""Tunnels, fragments and offload: each gives the datagrams that were sent."""

import io
import random
import struct

import pytest

from qoemon.wire.datagrams import Flow, host_number
from tests.support import packets
from tests.support.calls import captured
from tests.wire import wrapping
from tests.wire.wrapping import TUNNELS, fragments, media, payloads, plain, read

IPV6 = (("2001:db8::1", 5000), ("2001:db8::2", 6000))


@pytest.mark.parametrize("ends", [(wrapping.CLIENT, wrapping.SERVER), IPV6], ids=["4", "6"])
@pytest.mark.parametrize("name", TUNNELS)
def test_a_tunnel_gives_the_inner_datagram_and_its_addresses(name, ends):
    (sent,) = media(random.Random(name), 1)
    content = packets.pcap_of_ip([(1, TUNNELS[name](plain(sent, *ends)))])
    ((batch, _),) = captured(io.BytesIO(content))
    assert batch.payloads() == [sent]
    (source, source_port), (destination, port) = ends
    assert batch.flow(0) == Flow(host_number(source), source_port, host_number(destination), port)


def test_any_tunnels_nest_and_any_cut_of_them_gives_a_prefix_or_nothing():
    rng = random.Random(1)
    for sent in media(rng, 60, (20, 60)):
        packet = plain(sent)
        for wrap in rng.choices(list(TUNNELS.values()), k=3):
            packet = wrap(packet)
        got = payloads([packet[:size] for size in range(1, len(packet) + 1)])
        assert [each for each in got if each[0] == 0x80][-len(sent) :] == [
            sent[: size + 1] for size in range(len(sent))
        ]


def test_nesting_has_a_cap_and_is_reported():
    packet = plain(packets.rtp(1, 2, 3))
    for _ in range(100):
        packet = TUNNELS["ip in ip"](packet)
    rows, (warning,) = read([(1, packet)])
    assert not rows
    assert "too many tunnels" in warning


@pytest.mark.parametrize("port", [1701, 2152, 4500, 4754, 4789, 6081, 6635, 8472, 37008])
def test_media_on_a_tunnels_port_stays_media(port):
    sent = media(random.Random(port), 300)
    on_port = [plain(each, destination=("192.0.2.2", port)) for each in sent]
    in_turn = [plain(wrapping.channel_data(each), destination=("192.0.2.2", port)) for each in sent]
    assert payloads(on_port) == payloads(in_turn) == sent


def test_teams_channels_and_indications():
    sent = packets.rtp(1, 2, 3)
    attributes = bytes.fromhex("000f0004 72c64bc6") + wrapping.channel_data(sent, 0x0013)
    wrapped = [
        wrapping.channel_data(b"\x80session" + sent, 0xFF10),
        struct.pack(">HH16x", 0x0115, len(attributes)) + attributes,
    ]
    assert payloads(map(plain, wrapped)) == [sent] * 2


@pytest.mark.parametrize("ends", [(), IPV6], ids=["4", "6"])
@pytest.mark.parametrize("snap", [100, 9000])
def test_a_datagram_arrives_only_if_all_its_fragments_do(ends, snap):
    rng = random.Random(2)
    wire, delivered = [], []
    for number, sent in enumerate(media(rng, 300, (1500, 4000))):
        pieces = list(fragments(plain(sent, *ends), rng.choice([512, 1232, 1480]), number))
        if number and rng.random() < 0.2:
            del pieces[rng.randrange(len(pieces))]
        else:
            delivered.append(sent)
        pieces += pieces[:1] if rng.random() < 0.1 and len(pieces) > 2 else []
        wire += rng.sample(pieces, len(pieces)) if number else pieces[::-1]
    rows, _ = read([(n / 1000, each) for n, each in enumerate(wire)], snap=snap)
    assert [size for _, _, size in rows] == [len(each) for each in delivered]
    assert all(sent.startswith(row[1]) for sent, row in zip(delivered, rows, strict=True))
    assert snap == 100 or [row[1] for row in rows] == delivered


def test_a_capture_filtered_by_port_has_only_first_fragments_and_loses_nothing():
    sent = media(random.Random(3), 20, (1500, 2000))
    firsts = [next(fragments(plain(each), 1480, number)) for number, each in enumerate(sent)]
    assert [size for _, _, size in read(enumerate(firsts))[0]] == [len(each) for each in sent]


def test_a_mirrors_fragmented_tunnel():
    sent = media(random.Random(4), 20, (1400, 1460))
    outer = [TUNNELS["erspan II"](plain(each)) for each in sent]
    got = payloads(piece for n, each in enumerate(outer) for piece in fragments(each, 1400, n))
    assert got[1:] == sent[1:]
    assert sent[0].startswith(got[0])


def frames_of(rng, count, largest=1200, equal=False):
    """Each frame's packets, which have one size but for the last."""
    sequence, frames = 65_000, []
    for number in range(count):
        size = rng.randint(300, 9000)
        step = -(-size // -(-size // largest)) if equal else largest
        bodies = [rng.randbytes(min(step, size - at)) for at in range(0, size, step)]
        frames.append([packets.rtp(7, sequence + n, number, b) for n, b in enumerate(bodies)])
        sequence += len(bodies)
    return frames


@pytest.mark.parametrize("largest", [160, 500, 1200, 1440])
@pytest.mark.parametrize("wrap", [bytes, wrapping.channel_data], ids=["plain", "turn"])
def test_offloaded_segments_are_split(largest, wrap):
    frames = frames_of(random.Random(largest), 100, largest)
    joined = [plain(b"".join(map(wrap, frame))) for frame in frames]
    assert payloads(joined) == [packet for frame in frames for packet in frame]


def test_an_offloaded_datagram_may_end_in_another_ssrc():
    rng = random.Random(5)
    video, audio = media(rng, 40, (1000, 1000)), media(rng, 41, (50, 90), ssrc=8)
    joined = [audio[0], *(one + other for one, other in zip(video, audio[1:], strict=True))]
    assert sorted(payloads(map(plain, joined))) == sorted(video + audio)


@pytest.mark.parametrize("equal", [False, True])
@pytest.mark.parametrize("largest", [1100, 1200, 1400])
def test_segments_past_the_snap_length_are_counted_and_loss_still_shows(largest, equal):
    rng = random.Random(largest)
    frames = frames_of(rng, 600, largest, equal)
    arrived = [f[1:] if n > 50 and n % 10 == 0 and f[1:] else f for n, f in enumerate(frames)]
    got = {row[2:4] for row in payloads([plain(b"".join(f)) for f in arrived], snap=96)}
    numbers = {packet[2:4] for frame in arrived for packet in frame}
    lost = {packet[2:4] for frame in frames for packet in frame} - numbers
    assert len(numbers - got) <= 1
    assert len(lost & got) <= 0.1 * len(lost)


def test_a_snap_length_that_shows_the_second_segment_hides_no_loss():
    frames = frames_of(random.Random(8), 300, 500)
    arrived = [f[1:] if n % 10 == 9 and f[1:] else f for n, f in enumerate(frames)]
    got = payloads([plain(b"".join(frame)) for frame in arrived], snap=600)
    assert [row[2:4] for row in got] == [packet[2:4] for frame in arrived for packet in frame]


@pytest.mark.parametrize("snap", [96, 65_535])
def test_large_packets_are_not_taken_for_offload(snap):
    sent = media(random.Random(6), 200, (1500, 8000))
    del sent[50::17]
    rows, _ = read([(n / 100, plain(each)) for n, each in enumerate(sent)], snap=snap)
    assert [size for _, _, size in rows] == [len(each) for each in sent]


def test_encrypted_tunnels_are_named_with_their_size():
    esp = packets.ip(*wrapping.ENDS, 50, bytes(1000))
    wireguard = wrapping.in_udp(51820, b"\4\0\0\0" + bytes(996))
    assert read(enumerate([esp, wireguard] * 100)) == (
        [],
        ["200 packets (0.2 MB) cannot be read: they are in an IPsec or WireGuard tunnel"],
    )
