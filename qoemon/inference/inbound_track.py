"""How one track of a browser's fares, from one sample of `getStats()` to the next."""

from math import inf, isnan

from qoemon.inference.downlink_outage import FLOWING_SECONDS
from qoemon.ledger.stats_deltas import StatsDeltas
from qoemon.readings import Reading

_HEAVY_LOSS_RATIO = 0.1
"""libwebrtc backs off above this (send_side_bandwidth_estimation.cc)."""
FEWEST_MISSED = 10.0
"""Packets a second. NACKs for one packet come no faster (libwebrtc, nack_requester.cc)."""


class InboundTrack:
    stats: StatsDeltas
    packets: float
    lost: float
    """Both are of the last interval."""
    is_muted: bool
    quiet_seconds: float
    """Since its last packet."""
    usual_rate: float
    hurt_ago: float = inf
    """Seconds since it lost a packet, or was heard to break."""
    overrun_ago: float = inf
    """Seconds since it lost much, or asked for much again."""
    _unseen_reports: int
    """Sender reports since it fell quiet that told of more packets."""

    def __init__(self, stats: StatsDeltas) -> None:
        self.stats = stats

    def take(self, seconds: float) -> None:
        stats = self.stats
        self.is_muted = stats.last(Reading.MUTED) == 1
        if stats.since == -inf:
            return
        self.packets, self.lost = stats.rise(Reading.PACKETS), stats.rise(Reading.LOST)
        self.hurt_ago = 0.0 if self.lost or stats.rise(Reading.NACKS) else self.hurt_ago + seconds
        missed = max(self.lost, stats.rise(Reading.NACKS))
        is_overrun: bool = missed > max(_HEAVY_LOSS_RATIO * self.packets, FEWEST_MISSED * seconds)
        self.overrun_ago = 0.0 if is_overrun else self.overrun_ago + seconds
        if self.packets:
            age = stats.last(Reading.LAST_PACKET_AGE_SECONDS)
            self.quiet_seconds = age if 0 < age < seconds else 0.0
            rate = self.packets / max(seconds - self.quiet_seconds, FLOWING_SECONDS)
            self.usual_rate, self._unseen_reports = max(rate, self.usual_rate / 2), 0
        else:
            self.quiet_seconds += seconds
            self._unseen_reports += stats.rise(Reading.REMOTE_PACKETS_SENT) > 0

    def dates_packets(self) -> bool:
        return not isnan(self.stats.last(Reading.LAST_PACKET_AGE_SECONDS))

    def is_starved(self) -> bool:
        return self.lost > _HEAVY_LOSS_RATIO * (self.lost + self.packets)

    def is_missed(self) -> bool:
        # The first report may count what was sent before the stop.
        return self._unseen_reports >= 2
