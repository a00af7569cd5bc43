import random
from itertools import pairwise

import pytest

from qoemon.pictures.assembly import MAX_BYTES, Assembler, TooLargeError
from qoemon.pictures.messages import Packet


def sent():
    """Three packets a frame, at 30 frames a second."""
    return [
        Packet(
            n // 3 / 30,
            n,
            n // 3 * 3000,
            n % 3 == 2,
            False,
            b"%d" % n,
        )
        for n in range(120)
    ]


def assemble(packets):
    assembler = Assembler()
    arrivals = sorted(packets, key=lambda packet: packet.time)
    frames = [frame for packet in arrivals for frame in assembler.push(packet)]
    return frames + list(assembler.release(arrivals[-1].time + 2))


def payloads(packets):
    return [frame.payloads for frame in assemble(packets)]


@pytest.mark.parametrize("seed", range(30))
def test_reordering_duplicates_and_repairs_change_nothing(seed):
    rng = random.Random(seed)
    packets = sent()
    arrived = [
        packet._replace(time=packet.time + rng.uniform(0, 0.9 if index > 0 else 0.15))
        for index, packet in enumerate(packets)
        for _ in range(rng.choice([1, 1, 2]))
    ]
    assert payloads(arrived) == payloads(packets)
    assert len(payloads(packets)) == 40


@pytest.mark.parametrize("seed", range(30))
def test_every_lost_packet_is_marked_and_the_rest_come_in_order(seed):
    rng = random.Random(seed)
    arrived = [packet for packet in sent() if rng.random() > 0.2 or packet.payload == b"119"]
    flat = [payload for frame in payloads(arrived) for payload in frame]
    assert [payload for payload in flat if payload] == [packet.payload for packet in arrived]
    for before, after in pairwise(flat):
        assert not (before and after) or int(after) == int(before) + 1


def test_repair_after_the_wait_is_loss():
    packets = sent()
    packets[4] = packets[4]._replace(time=packets[4].time + 1.2)
    assert payloads(packets)[1] == [b"3", None, b"5"]
    assert len(payloads(packets)) == 40


def test_stall_inside_a_frame_is_not_loss():
    packets = sent()
    stalled = packets[:31] + [packet._replace(time=packet.time + 4) for packet in packets[31:]]
    assert payloads(stalled) == payloads(packets)


def test_padding_is_neither_loss_nor_payload():
    packets = sent()
    packets[30:33] = [packet._replace(payload=b"", timestamp=0) for packet in packets[30:33]]
    frames = assemble(packets)
    assert len(frames) == 39
    assert all(None not in frame.payloads and not frame.missing_before for frame in frames)


def test_marker_on_every_slice_does_not_split_a_frame():
    assert payloads([packet._replace(marker=True) for packet in sent()]) == payloads(sent())


def test_endless_frame_is_refused():
    packets = [Packet(0, n, 0, False, False, bytes(1200)) for n in range(MAX_BYTES // 1200)]
    with pytest.raises(TooLargeError):
        assemble(packets)


def test_flood_behind_a_gap_is_not_held():
    assembler = Assembler()
    packets = [Packet(0, 2 * n, n, True, False, bytes(60000)) for n in range(1000)]
    released = sum(len(list(assembler.push(packet))) for packet in packets)
    assert (1000 - released - 3) * 60000 < MAX_BYTES
