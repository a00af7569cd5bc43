"""Media over TCP gives the messages that its receiver read, when it could read them."""

import random
import struct
import tracemalloc

import numpy as np
import pytest

from qoemon.wire.dissect import Dissector
from qoemon.wire.pcap import capture_format
from tests.support import packets
from tests.wire.wrapping import CLIENT, FRAMINGS, SERVER, TUNNELS, media, payloads, read, segment

START = 2**32 - 5000
BINDING = struct.pack(">HHI12x", 1, 0, 0x2112A442)
ICE_CHECK = struct.pack(">HHI12xHH4s", 1, 8, 0x2112A442, 6, 4, b"a:bc")
each_framing = pytest.mark.parametrize("frame", FRAMINGS.values(), ids=list(FRAMINGS))


def cut(stream, sizes):
    """(sequence number, bytes)"""
    pieces, at = [], 0
    while at < len(stream):
        pieces.append((START + at, stream[at : at + sizes()]))
        at += len(pieces[-1][1])
    return pieces


def one_a_segment(messages):
    sizes = iter(map(len, messages))
    return cut(b"".join(messages), lambda: next(sizes))


@each_framing
@pytest.mark.parametrize("largest", [3, 100, 1448, 20_000])
def test_any_cut_into_segments_with_repeats_and_disorder(frame, largest):
    rng = random.Random(largest)
    sent = media(rng, 100, (20, 1200 if largest > 3 else 60))
    opening = one_a_segment([frame(each) for each in sent[:5]])
    done = sum(len(piece) for _, piece in opening)
    stream = b"".join(map(frame, sent))
    rest = [(at + done, piece) for at, piece in cut(stream[done:], lambda: rng.randint(1, largest))]
    for at, piece in rng.sample(rest, len(rest) // 10):
        again = (at - 1, stream[at - 1 - START : at - START + len(piece) + 2])
        rest.insert(rest.index((at, piece)), again)
    rest = [rest[n] for n in sorted(range(len(rest)), key=lambda n: n + 5 * rng.random())]
    assert payloads(segment(*each) for each in opening + rest) == sent


@each_framing
def test_a_capture_that_begins_in_the_middle_of_a_message(frame):
    sent = media(random.Random(1), 200, (100, 1200))
    got = payloads(segment(*each) for each in cut(b"".join(map(frame, sent))[33:], lambda: 1448))
    assert len(got) > 190
    assert got == sent[-len(got) :]


def test_a_connection_from_its_handshake_in_small_segments_in_a_tunnel():
    sent = [BINDING, *media(random.Random(2), 50, (1000, 1200))]
    pieces = cut(b"".join(map(FRAMINGS["ice-tcp"], sent)), lambda: 536)
    wire = [segment(START - 1, b"", flags=2), *(segment(*each) for each in pieces)]
    assert payloads(map(TUNNELS["vxlan"], wire)) == sent


@pytest.mark.parametrize(("opening", "kept"), [(BINDING, 1212), (ICE_CHECK, 254)])
def test_of_webrtcs_spanning_messages_only_the_start_is_copied(opening, kept):
    sent = media(random.Random(7), 30, (1200, 1200))
    stream = b"".join(map(FRAMINGS["ice-tcp"], [opening, *sent]))
    rows, _ = read((1, segment(*each)) for each in cut(stream, lambda: 1000))
    assert [row[1:] for row in rows[-25:]] == [(each[:kept], 1212) for each in sent[-25:]]


def test_messages_behind_a_lost_segment_come_with_its_retransmission():
    sent = media(random.Random(3), 30)
    wire = [
        (n / 50, segment(*p)) for n, p in enumerate(one_a_segment([*map(FRAMINGS["rtsp"], sent)]))
    ]
    wire.insert(20, (0.41, wire.pop(10)[1]))
    rows, _ = read(wire)
    assert [payload for _, payload, _ in rows] == sent
    assert [time for time, _, _ in rows[9:22]] == [0.18, *[0.41] * 11, 0.42]


@each_framing
@pytest.mark.parametrize("with_acks", [True, False])
def test_a_segment_that_only_the_capture_missed_costs_only_its_messages(frame, with_acks):
    sent = media(random.Random(4), 400, (100, 400))
    wire = []
    for number, (at, piece) in enumerate(cut(b"".join(map(frame, sent)), lambda: 700)):
        wire += [(number / 20, segment(at, piece))] * (number != 20)
        wire += [(number / 20, segment(0, b"", SERVER, CLIENT, at + len(piece)))] * with_acks
    rows, _ = read(wire)
    got = [payload for _, payload, _ in rows]
    assert got == [each for each in sent if each in got]
    assert len(got) >= 394
    assert not with_acks or np.diff([time for time, _, _ in rows]).max() < 0.2


def test_a_snap_length_that_hides_messages_is_named_and_invents_no_loss():
    sent = media(random.Random(5), 200, (100, 400))
    framed = [FRAMINGS["ice-tcp"](each) for each in sent]
    rows, warnings = read(enumerate(segment(*each) for each in one_a_segment(framed)), snap=128)
    assert ([size for _, _, size in rows], warnings) == ([len(each) for each in sent], [])
    pairs = one_a_segment([*framed[:8], *map(bytes.__add__, framed[8::2], framed[9::2])])
    rows, (warning,) = read(enumerate(segment(*each) for each in pairs), snap=128)
    assert len(rows) == 9
    assert "snap length" in warning


@pytest.mark.parametrize(
    ("port", "size", "each_second", "words"),
    [(5349, 200, 1, "TURN over TLS"), (443, 200, 50, "paced like a call"), (443, 200, 5, None)],
)
def test_tls_that_hides_a_call_is_named_with_its_size(port, size, each_second, words):
    record = struct.pack(">BHH", 23, 0x0303, size - 5) + bytes(size - 5)
    wire = [
        (n / each_second, segment(n * size, record, destination=("192.0.2.2", port)))
        for n in range(1000)
    ]
    rows, warnings = read(wire)
    assert not rows
    assert [w.startswith("1000 packets (0.2 MB)") and words in w for w in warnings] == (
        [True] if words else []
    )


def junk(rng, number):
    source = (f"10.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}", 1024 + number % 60_000)
    kinds = [
        lambda: [segment(0, rng.randbytes(200), source)],
        lambda: [segment(0, b"HEP3\xff\xff" + bytes(1000), source)],
        lambda: [
            segment(0, BINDING * 5, source, (SERVER[0], 400 + number % 400)),
            segment(9000, bytes(1400), source, (SERVER[0], 400 + number % 400)),
        ],
        lambda: [rng.choice(list(TUNNELS.values()))(b"\x45" + rng.randbytes(99))],
    ]
    return kinds[number % len(kinds)]()


def test_a_flood_of_junk_neither_grows_memory_nor_costs_a_call_a_message():
    rng, dissector = random.Random(6), Dissector()
    sent = media(rng, 200, (100, 1200))
    pieces = cut(b"".join(map(FRAMINGS["turn channels"], [BINDING, *sent])), lambda: 1000)
    flood = [(0, each) for number in range(6000) for each in junk(rng, number)]
    got, used = [], []

    def frames_of(timed):
        content = bytearray(packets.pcap_of_ip(timed, link="raw"))
        return capture_format(content).records(np.frombuffer(content, np.uint8)[24:]).frames

    flood = frames_of(flood)
    tracemalloc.start()
    for turn in range(30):
        call = frames_of([(turn, segment(*each)) for each in pieces[5 * turn : 5 * turn + 5]])
        flood.time[:], flood.data[flood.offset + 13] = turn, turn  # from new addresses
        frames = call.join([call, flood], "offset")
        batch = dissector.datagrams(frames)
        ours = batch.select((batch.source_port == CLIENT[1]) & (batch.size > 100))
        got += [payload[4:16] for payload in ours.payloads()]
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert got == [each[:12] for each in sent]
    assert dissector.media_ports()[0] == SERVER[1]
    assert max(used) < 100e6
    assert used[-1] - used[-3] < 1e6
