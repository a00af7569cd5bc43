"""The memory that all tracks share for the samples which tell their codecs."""

from qoemon.ledger.packet import AUDIO, Packet
from qoemon.ledger.payload import Payloads, SampleBudget
from qoemon.ledger.rtp_stream import RtpStreamState
from qoemon.ledger.window_counters import SEEN_COLUMNS, WindowCounters


def test_a_track_that_turns_out_to_be_audio_gives_its_sample_back():
    """Or else a day of phone calls leaves none for video."""
    budget, packet = SampleBudget(), Packet()
    packet.size = packet.captured = 160
    rtp = RtpStreamState(1, WindowCounters(SEEN_COLUMNS), packet, Payloads(budget))
    rtp.payloads.add(packet, bytes(160))
    assert budget.used_bytes == 160
    rtp.cast(AUDIO, 0, 8000)
    assert budget.used_bytes == 0
