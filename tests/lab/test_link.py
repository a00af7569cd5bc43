import itertools

import pytest

from lab.link import BASE_DELAY_SECONDS, Link, Trouble

SECONDS, PACKETS_A_SECOND, PACKET_BYTES = 100, 100, 1000


def delays(trouble):
    """Of each packet, beyond the link's own; None for a lost one."""
    link = Link("seed")
    link.trouble = trouble
    sent = [number / PACKETS_A_SECOND for number in range(SECONDS * PACKETS_A_SECOND)]
    out = [link.cross(time, PACKET_BYTES) for time in sent]
    kept = [time for time in out if time is not None]
    assert kept == sorted(kept)
    return [b and b - a - BASE_DELAY_SECONDS for a, b in zip(sent, out, strict=True)]


@pytest.mark.parametrize("burst", [1, 10])
def test_loss_has_its_share_and_its_runs(burst):
    lost = [delay is None for delay in delays(Trouble(loss=0.1, burst=burst))]
    runs = sum(is_lost for is_lost, _ in itertools.groupby(lost))
    assert sum(lost) / len(lost) == pytest.approx(0.1, rel=0.25)
    assert sum(lost) / runs == pytest.approx(burst, rel=0.25)


def test_a_full_queue_delays_by_its_length_and_drops_the_surplus():
    kept = [delay for delay in delays(Trouble(kbps=400, queue=0.3)) if delay is not None]
    assert len(kept) == pytest.approx(SECONDS * PACKETS_A_SECOND / 2, rel=0.01)
    assert kept[-1] == pytest.approx(0.3, abs=0.03)


def test_a_stall_holds_packets_and_loses_none():
    held = delays(Trouble(stall=(0.3, 0.5)))
    assert None not in held
    assert min(held) == pytest.approx(0) and 0.45 < max(held) <= 0.5
