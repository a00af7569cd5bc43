"""Books an outage that lies beyond the gateway, where packets are seen only as they leave."""

from typing import Any

from qoemon.inference.jitter_buffer import buffer_of
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.ledger.rtp_stream import RtpStreamState

FLOWING_SECONDS = 0.5
"""A track flows while its packets are closer. Opus sends one each 0.4 s in silence (RFC 6716
§2.1.9). So tracks that are cut off together also stop within this of each other."""


def cut_off(rule: Any, rtp: RtpStreamState, since: float, until: float) -> None:
    """The receiver got nothing in that time. It counts only as far as this track was sent."""
    buffer = buffer_of(rtp)
    flowed: bool = min(rtp.advanced_at, until) > since + FLOWING_SECONDS
    if flowed and rtp.role in (AUDIO, VIDEO) and not buffer.transport.ends_here:
        until = min(rtp.advanced_at + FLOWING_SECONDS, until)
        buffer.outage(rule, max(since, rtp.flowing_since), until)
