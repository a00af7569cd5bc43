"""Packed files, several files, pipes, and the order of time."""

import bz2
import gzip
import io
import lzma
import os
import random
import resource
import struct
import threading
import time

import lz4.frame
import pytest
import zstandard

from qoemon.sources import file
from qoemon.sources.input_file import InputFile
from tests.support import packets
from tests.support.calls import captured
from tests.support.packets import Datagram
from tests.wire.wrapping import CLIENT, FRAMINGS, SERVER, media, segment

PACKERS = [gzip.compress, zstandard.compress, lzma.compress, bz2.compress, lz4.frame.compress]
SENT = [
    Datagram(1000 + n / 128, *((CLIENT, SERVER) if n % 2 else (SERVER, CLIENT)), payload)
    for n, payload in enumerate(media(random.Random(1), 1000, (20, 200)))
]
EXPECTED = [(round(each.time, 4), each.payload) for each in SENT]


def read(*files):
    opened = [InputFile(io.BytesIO(f), "x") if isinstance(f, bytes) else f for f in files]
    captures, rows = file.Captures(opened), []
    for datagrams, stepped_back in captures:
        rows += ["step"] * stepped_back
        rows += [(round(at, 4), payload) for payload, at in datagrams.timed_payloads()]
    return rows, captures.warnings


@pytest.fixture(params=[500, 7000, 1 << 22])
def any_chunks(request, monkeypatch):
    monkeypatch.setattr(file, "_CHUNK_BYTES", request.param)


@pytest.mark.parametrize("pack", PACKERS)
def test_packed_in_one_piece_or_two_or_cut_short(pack):
    content = packets.pcap(SENT)
    assert read(pack(content)) == read(pack(content[:999]) + pack(content[999:])) == (EXPECTED, [])
    rows, (warning,) = read(pack(content[:50_000]) + pack(content[50_000:])[:-200])
    assert 250 < len(rows) < 1000
    assert rows == EXPECTED[: len(rows)]
    assert "cut short" in warning


def test_rotated_files_in_any_order_and_a_file_for_each_direction(any_chunks):
    rotated = [packets.pcap(SENT[at : at + 300]) for at in (600, 0, 900, 1000, 300)]
    directions = [packets.pcapng(SENT[1::2]), gzip.compress(packets.pcap(SENT[::2], link="sll"))]
    assert read(*rotated) == read(*directions) == (EXPECTED, [])


def test_a_message_may_span_rotated_files():
    stream = b"".join(FRAMINGS["ice-tcp"](each.payload) for each in SENT[:50])
    files = [
        packets.pcap_of_ip([(1000 + at / 1000, segment(at, stream[at : at + 1000]))])
        for at in range(0, len(stream), 1000)
    ]
    assert [payload for _, payload in read(*files)[0]] == [each.payload for each in SENT[:50]]


def test_more_files_than_descriptors(tmp_path):
    for number in range(200):
        (tmp_path / str(number)).write_bytes(packets.pcap(SENT[5 * number : 5 * number + 5]))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    in_use = max(map(int, os.listdir("/proc/self/fd")))  # noqa: PTH208
    resource.setrlimit(resource.RLIMIT_NOFILE, (in_use + 100, limits[1]))
    try:
        assert read(*(InputFile(str(path)) for path in tmp_path.iterdir())) == (EXPECTED, [])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_two_interfaces_written_in_bursts_come_out_in_true_order(any_chunks):
    bursts = sorted(SENT, key=lambda each: (each.time // 0.5, each.source))
    assert read(packets.pcap(bursts)) == (EXPECTED, [])


@pytest.mark.parametrize("seed", range(8))
def test_mended_times_never_go_back_and_do_not_depend_on_chunks(seed, monkeypatch):
    rng, shift, sent = random.Random(seed), 0, []
    for each in SENT:
        shift += rng.choice([-30, -1, 0.5, 30]) * (rng.random() < 0.01)
        wild = rng.choice([-0.3, 0.01, 5, 9999]) * (rng.random() < 0.03)
        sent.append(each._replace(time=each.time + shift + wild))
    files, results = [packets.pcap(sent), packets.pcap(SENT[::3])][: 1 + seed % 2], []
    for size in (300, 5000, 1 << 22):
        monkeypatch.setattr(file, "_CHUNK_BYTES", size)
        results.append(rows := read(*files)[0])
        assert all("step" in (a, b) or a[0] <= b[0] for a, b in zip(rows, rows[1:]))  # noqa: B905, RUF007
    assert results[0] == results[1] == results[2]
    assert {row[1] for row in rows if row != "step"} == {each.payload for each in SENT}


def test_a_wild_time_is_mended_and_a_lasting_step_back_is_a_new_timeline(any_chunks):
    wild = [*SENT[:500], SENT[500]._replace(time=9e8), *SENT[501:]]
    assert read(packets.pcap(wild))[0][499:502] == [
        EXPECTED[499],
        (EXPECTED[499][0], SENT[500].payload),
        EXPECTED[501],
    ]
    assert read(packets.pcap(SENT + SENT))[0] == [*EXPECTED, "step", *EXPECTED]


def test_direction_comes_from_linuxs_link_headers_and_pcapngs_flags():
    def outgoing(content):
        ((batch, _),) = captured(io.BytesIO(content))
        return batch.outgoing.tolist()

    assert outgoing(packets.pcap(SENT[:1])) == outgoing(packets.pcapng(SENT[:1])) == [-1]
    for link, place in (("sll", 41), ("sll2", 50)):
        content = packets.pcap(SENT[:1], link=link)
        assert outgoing(content) + outgoing(content[:place] + b"\4" + content[place + 1 :]) == [
            0,
            1,
        ]
    head = packets.pcapng([])
    block = packets.pcapng(SENT[:1])[len(head) :]
    length = struct.pack("<I", len(block) + 16)
    for flags in (1, 2):
        options = struct.pack("<HH4sHHI", 1, 3, b"abc", 2, 4, flags)
        assert outgoing(head + block[:4] + length + block[8:-4] + options + length) == [flags - 1]


def test_a_stopped_pipe_gives_what_its_writer_flushes_and_no_warning():
    content, stop = packets.pcap(SENT[:200]), threading.Event()
    reading, writing = os.pipe()

    def write():
        os.write(writing, content[:9000])
        time.sleep(0.2)
        stop.set()
        os.write(writing, content[9000:] + b"half")

    writer = threading.Thread(target=write)
    writer.start()
    assert read(InputFile(f"/dev/fd/{reading}", stop=stop)) == (EXPECTED[:200], [])
    writer.join()
    os.close(reading)
    os.close(writing)
