"""Weighs what packets, reports, a gateway and a browser each say of one track of each stream."""

from math import isnan, nan
from typing import Any

import numpy as np

from qoemon.experience.counts import (
    PRESENT,
    from_reports,
    from_statistics,
    is_muted,
    is_unheard,
    lost_of_counts,
)
from qoemon.experience.measures import Measures, zeroed
from qoemon.experience.packets import from_packets, jitter_of_packets, share_resent
from qoemon.ledger.closing import BY_BROWSER, BY_GATEWAY, BY_PACKETS, BY_REPORTS
from qoemon.ledger.packet import VIDEO
from qoemon.ledger.window_counters import Counted, Seen
from qoemon.native import TableRow, clip, fmax, known_or, quotient, raised_to, rint
from qoemon.windows import (
    INPUT_DROPPED,
    NO_MEDIA,
    NO_RECEIVER_REPORTS,
    UNSEEN_DOWNLINK,
    WINDOW_SECONDS,
)

_NACK_TRIES = 3
"""A packet stays lost only if it and two retransmissions are. Fitted to `downloss5`."""
_SLACK_SECONDS = 0.5
"""A downlink's and its uplink's counts of one window may be this far apart (`blackout-up`)."""


class Leg:
    """Where a stream stands among those of its batch."""

    uplink: bool
    downlink: bool
    upstream: int
    """Its upstream's place, or -1."""
    has_viewers: bool


class Ways:
    """The ledger's tables for video or for audio, all at one stream's row."""

    video: bool
    packets: TableRow
    reports: TableRow
    gateway: TableRow
    browser: TableRow

    def __init__(self, tables: dict[tuple[int, int], Any], role: int, count: int) -> None:
        absent = TableRow(np.zeros((count, 1)))
        self.video = role == VIDEO
        self.packets, self.reports, self.gateway, self.browser = [
            TableRow(tables[role, way]) if (role, way) in tables else absent
            for way in (BY_PACKETS, BY_REPORTS, BY_GATEWAY, BY_BROWSER)
        ]

    def move_to(self, place: int) -> None:
        self.packets.at = self.reports.at = self.gateway.at = self.browser.at = place


class Weighed:
    """One track's window."""

    present: bool
    best: Measures
    seen: Measures
    """By the gateway's side alone."""
    by_packets: bool
    by_browser: bool
    muted: bool
    problem: str | None
    """Why nothing is known of the track's loss, if nothing is."""
    ssrc: float = nan
    blind: bool
    """Its packets are seen to leave, and nothing shows whether they arrive."""
    # What its viewers go by:
    flows: bool
    gateway_loss_ratio: float
    packet_jitter_seconds: float = nan


def weigh(ways: Ways, legs: list[Leg]) -> list[Weighed]:
    """Each step is taken for all streams, since a viewer's rests on its upstream's last."""
    tracks: list[Weighed] = []
    own: Weighed
    leg: Leg
    for place in range(len(legs)):
        ways.move_to(place)
        tracks.append(_begin(ways))
    for place in range(len(legs)):
        ways.move_to(place)
        own, leg = tracks[place], legs[place]
        own.best = own.seen = _at_gateway(own, upstream_track(tracks, leg), ways, leg)
    for place in range(len(legs)):
        own, above = tracks[place], upstream_track(tracks, legs[place])
        if own.present and above is not None:
            _inherit(own.seen, above.seen, own.by_packets)
    for place in range(len(legs)):
        ways.move_to(place)
        own, leg = tracks[place], legs[place]
        if is_muted(ways.gateway):  # packets cannot tell what it paused from what it withholds
            own.seen.known = False
        if ways.browser.has(PRESENT):
            _add_browser(own, upstream_track(tracks, leg), ways, leg)
    for place in range(len(legs)):
        ways.move_to(place)
        _conclude(tracks[place], upstream_track(tracks, legs[place]), ways)
    return tracks


def upstream_track(tracks: list[Weighed], leg: Leg) -> Weighed | None:
    return tracks[leg.upstream] if leg.upstream >= 0 else None


def _begin(ways: Ways) -> Weighed:
    own, packets, gateway = Weighed(), ways.packets, ways.gateway
    own.problem, own.muted = NO_MEDIA, is_muted(gateway) or is_muted(ways.browser)
    _note_counts(own, ways.browser)
    _note_counts(own, gateway)
    if gateway.has(PRESENT):
        lost = quotient(lost_of_counts(gateway), gateway.get(Counted.EXPECTED))
        own.gateway_loss_ratio = zeroed(lost)
    if ways.reports.has(PRESENT):
        own.ssrc = nan  # that of reports goes first
        _note_counts(own, ways.reports)
    if packets.has(PRESENT):
        own.present, own.flows = True, own.flows or packets.has(Seen.PACKETS)
        own.ssrc = known_or(own.ssrc, packets.get(Seen.SSRC))
        own.packet_jitter_seconds = jitter_of_packets(packets)
    return own


def _note_counts(own: Weighed, counted: TableRow) -> None:
    if counted.has(PRESENT):
        own.present, own.flows = True, own.flows or counted.has(Counted.EXPECTED)
        own.ssrc = known_or(own.ssrc, counted.get(Counted.SSRC))


def _at_gateway(own: Weighed, above: Weighed | None, ways: Ways, leg: Leg) -> Measures:
    packets, reports, gateway = ways.packets, ways.reports, ways.gateway
    best = from_reports(reports) if reports.has(PRESENT) else Measures()
    if leg.uplink:  # From beside the receiver, a report's round trip is no journey at all.
        best.rtt_seconds = nan
    if reports.has(PRESENT) and reports.has(Counted.UNREPORTED):
        own.problem = NO_RECEIVER_REPORTS
    # A report's share of a pause is only the spill of the packets before or after it.
    if packets.has(PRESENT) and packets.has(Seen.PAUSED) and best.outage_seconds == 0:
        best.known = False
    if gateway.has(PRESENT):
        best = _from_gateway(above, ways).over(best)
        unheard: bool = is_unheard(gateway) and gateway.has(Counted.EXPECTED)
        if unheard or gateway.has(Counted.UNREPORTED):
            own.problem = NO_RECEIVER_REPORTS
    if not packets.has(PRESENT):
        return best
    if packets.has(Seen.DROPPED):
        # Reports were dropped too, and show too little of an outage to stand in for the packets.
        own.problem, best.known = INPUT_DROPPED, best.known and gateway.has(PRESENT)
    seen = from_packets(packets, ways.video)
    # A gateway's forward may start or stop in mid-window, while its statistics go on.
    is_part: bool = best.known and best.expected > 0 and seen.seconds < best.seconds - 1
    if not seen.known or (_is_copied(ways) and is_part):
        return best
    own.by_packets = True
    own.blind = not _add_loss_further_on(seen, best, ways, leg) and seen.placed_lost == 0
    _add_counted(seen, best, above, ways, leg)
    return seen.over(best)


def _is_copied(ways: Ways) -> bool:
    packets = ways.packets
    return ways.gateway.has(PRESENT) and packets.has(PRESENT) and packets.has(Seen.FORWARDED)


def _from_gateway(above: Weighed | None, ways: Ways) -> Measures:
    # Captured packets show whether a silent sender is still there.
    silence_counts: bool = not ways.packets.has(PRESENT) or ways.packets.has(Seen.FORWARDED)
    own = from_statistics(ways.gateway, ways.video, silence_counts, above is None or above.flows)
    if above is not None:  # A gateway counts a viewer's own link alone.
        share = above.gateway_loss_ratio
        lost = rint(own.expected * share / max(1 - share, 0.2))
        own.expected, own.gaps = own.expected + lost, own.gaps + lost
        own.unplaced_lost += lost
    return own


def _add_loss_further_on(own: Measures, counted: Measures, ways: Ways, leg: Leg) -> bool:
    """Adds to the packets' measures what was lost after they passed. False if nothing can tell."""
    packets, reports = ways.packets, ways.reports
    has_counts: bool = counted.known and counted.expected > 0
    has_reports: bool = reports.has(PRESENT)
    reported: bool = has_reports and reports.has(Counted.EXPECTED)
    share = nan if leg.uplink or reported else share_resent(packets, leg.downlink)
    guessed: bool = not isnan(share)
    further = 0.0
    if guessed:
        further = own.expected * (raised_to(share, _NACK_TRIES) if ways.video else share)
        own.gaps += share * own.expected
    elif not has_counts or leg.has_viewers:
        pass  # A stream that is seen to be sent on ends here, so no report overrules its count.
    elif reported:
        # A NACK mends nothing unless the packet is seen to be sent again.
        ignored: bool = reports.has(Counted.ASKED) and packets.get(Seen.REPEATS) + own.gaps == 0
        further = reports.get(Counted.GAPS if ignored else Counted.FURTHER_ON)
        further *= max(own.seconds / counted.seconds, 1.0) if counted.seconds > 1 else 1.0
    elif leg.downlink:  # A gateway hears from its viewer itself, but too seldom to place a loss.
        further = max(counted.unplaced_lost - own.placed_lost, 0.0)
    own.unplaced_lost = clip(further, 0, own.expected - own.placed_lost)
    counts_gaps: bool = has_counts and not (leg.has_viewers and has_reports)
    own.gaps = max(own.gaps, counted.gaps if counts_gaps else 0.0)
    goes_on: bool = leg.downlink and not packets.has(Seen.FORWARDED)
    misses: bool = has_reports and reports.has(Counted.MISSES) and not leg.uplink
    blind: bool = not (has_counts or guessed) and (goes_on or misses)
    own.estimated = guessed or blind or (has_counts and counted.estimated and further > 0)
    return not blind


def _add_counted(
    own: Measures, counted: Measures, above: Weighed | None, ways: Ways, leg: Leg
) -> None:
    """Adds to the packets' measures what the receiver or the gateway knows better."""
    packets = ways.packets
    if not leg.uplink:
        own.outage_seconds = fmax(own.outage_seconds, counted.outage_seconds)
    if ways.video:
        # A stall that loses nothing shows only in the rhythm of feedback.
        shows: bool = packets.has(Seen.STALLS_SHOW) or packets.has(Seen.FORWARDED)
        if leg.downlink and not shows and own.frozen_seconds == 0:
            own.frozen_seconds = nan
        # The gateway itself knows when it withholds a video.
        own.frozen_seconds = fmax(own.frozen_seconds, counted.frozen_seconds)
        own.freezes = nan if isnan(own.frozen_seconds) else own.freezes
    elif packets.get(Seen.ALL_RESENT) == 0:  # Else that loss is booked as concealed already.
        heard = 1 - own.unplaced_lost / max(own.expected, 100.0)
        own.concealed_ratio = 1 - (1 - own.concealed_ratio) * heard
    own.repairs = own.repairs or counted.repairs
    # As packets leave, they have their uplink's jitter. Any more is of the gateway's timestamps.
    if above is not None:
        own.jitter_seconds = min(own.jitter_seconds, above.packet_jitter_seconds)
    if not leg.uplink:  # Only the receiver knows the jitter that it got.
        own.jitter_seconds = known_or(counted.jitter_seconds, own.jitter_seconds)
    own.rtt_seconds = known_or(counted.rtt_seconds, own.rtt_seconds)


def _inherit(own: Measures, above: Measures, exact: bool) -> None:
    """A viewer cannot get what never reached the gateway, but what it was seen to get stands."""
    if not above.known:
        return
    knew: bool = own.known
    flowing = zeroed(own.if_known(own.seconds))
    idle = WINDOW_SECONDS - flowing
    outage = min(above.outage_seconds, idle + _SLACK_SECONDS) if exact else above.outage_seconds
    own.outage_seconds = fmax(own.outage_seconds if knew else 0.0, outage)
    own.known = knew or outage > 0
    # An SFU sends on nothing of a video whose frames do not reach it whole.
    if (exact or not knew) and idle > flowing and above.frozen_seconds > 0:
        own.frozen_seconds = fmax(own.frozen_seconds, min(above.frozen_seconds, idle))
        own.known = True
    if not exact:  # A gateway's counts leave out, or take for repaired, what it never had.
        share = zeroed(quotient(above.lost(), above.expected - above.carried_lost))
        own.unplaced_lost = fmax(own.unplaced_lost, share * own.expected)


def _add_browser(own: Weighed, above: Weighed | None, ways: Ways, leg: Leg) -> None:
    viewed = from_statistics(ways.browser, ways.video, False, above is None or above.flows)
    if ways.browser.has(Counted.UNREPORTED):
        own.problem = NO_RECEIVER_REPORTS
    # The gateway knows best what reached it, and a sender's word must not blame its viewers.
    own.by_browser = viewed.known = viewed.known and not (leg.uplink and own.seen.known)
    viewed.idle_frames = fmax(viewed.idle_frames, own.seen.idle_frames)
    viewed.frame_rate = nan if own.by_packets else viewed.frame_rate
    own.best = viewed.over(own.seen.copy())
    # Only the browser can time a round trip to a gateway that never sends STUN requests.
    own.best.rtt_seconds = known_or(own.best.rtt_seconds, viewed.rtt_seconds)


def _conclude(own: Weighed, above: Weighed | None, ways: Ways) -> None:
    if own.present and above is not None and (own.best is not own.seen or above.by_browser):
        own.best = own.seen.copy() if own.best is own.seen else own.best
        _inherit(own.best, above.best, own.by_packets or own.by_browser)
    # A forward has an SSRC of qoemon's choice.
    if own.by_packets and not _is_copied(ways):
        own.ssrc = own.best.ssrc
    if own.blind and not own.by_browser and own.best.outage_seconds == 0:
        own.problem = UNSEEN_DOWNLINK
    elif own.best.known:
        own.problem = None
