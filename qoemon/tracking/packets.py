"""The RTP side of tracking: takes packets all the while, and closes a window over them."""

import math

from qoemon.counters import Counters
from qoemon.tracking.descriptions import Descriptions
from qoemon.tracking.downlink import EncryptedFeedback
from qoemon.tracking.gateway import Gateway
from qoemon.tracking.identify import identify
from qoemon.tracking.measure import measure
from qoemon.tracking.picture_feed import PictureFeed
from qoemon.tracking.registry import Registry
from qoemon.tracking.rtp_intake import RtpIntake
from qoemon.tracking.track import Media, Track
from qoemon.tracking.track_log import TrackLog
from qoemon.tracking.windows import GRACE_SECONDS, WINDOW_SECONDS


class Packets:
    def __init__(
        self,
        registry: Registry,
        descriptions: Descriptions,
        gateway: Gateway,
        feed: PictureFeed,
        counters: Counters,
    ) -> None:
        self.feedback = EncryptedFeedback()
        self.intake = RtpIntake(registry, feed, self.feedback, counters, self.missed)
        self._registry = registry
        self._descriptions = descriptions
        self._gateway = gateway
        self._feed = feed
        self._missed: dict[str, tuple[float, float]] = {}

    def missed(self, source: str, since: float, until: float) -> None:
        earlier = self._missed.get(source)
        if earlier is None or not earlier[0] <= since < earlier[1] + WINDOW_SECONDS + 1:
            earlier = (since, until)
        # A gap shows only when the packet after it arrives.
        self._missed[source] = (min(since, earlier[0]), max(until + 1, earlier[1]))

    def close(self, end: float) -> None:
        """Gives each track with packets in the window its `PacketWindow`."""
        strays = self.intake.review(end + GRACE_SECONDS)
        log = TrackLog.of(self.intake.log, self._registry.tracks) if self.intake.log else None
        if log is not None and log.tracks:
            if any(self._may_show_a_gateway(*pair, end) for pair in log.pairs()):
                self._gateway.find_in(log)
            resent = identify(log, strays, end, self._descriptions)
            self.intake.log.append(measure(log, resent, end))
            self.feedback.estimate(log.tracks, end, self._gateway.direction)
            for track, media in log.pairs():
                self._settle(track, media, end)

    def _may_show_a_gateway(self, track: Track, media: Media, end: float) -> bool:
        return (
            end - media.first_time < 3 * WINDOW_SECONDS
            and self.feedback.answers(track, end)
            and self._gateway.direction(track) == "unknown"
        )

    def _settle(self, track: Track, media: Media, end: float) -> None:
        missed = self._missed.get(media.source)
        dropped = (
            missed is not None and missed[0] - GRACE_SECONDS < end < missed[1] + WINDOW_SECONDS
        )
        if dropped:
            media.damaged_at = -math.inf
            self._feed.restart(track)
            if end in media.windows:
                media.windows[end].dropped = True
        if dropped or end - media.last_gap_time > 2 * WINDOW_SECONDS:
            media.gaps_seen = 0
        elif end in media.windows:  # a receiver takes late packets back
            media.gaps_seen = max(media.gaps_seen - media.windows[end].late, 0)
        if media.windows and not track.in_stream:
            self._registry.changed[track.number] = track
            media.windows.pop(end - 2 * WINDOW_SECONDS, None)  # it was refused a stream
