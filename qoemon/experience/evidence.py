"""Weighs what packets, reports, a gateway and a browser each say of one track of each stream."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoemon.experience.counts import from_reports, from_statistics, is_unheard, reading
from qoemon.experience.measures import Measures, ratio, zeroed
from qoemon.experience.packets import from_packets
from qoemon.inference.across_streams import inherited_freeze, inherited_outage, loss_behind_feedback
from qoemon.ledger import BY_BROWSER, BY_GATEWAY, BY_PACKETS, BY_REPORTS, Counted, Seen
from qoemon.readings import Reading
from qoemon.windows import (
    INPUT_DROPPED,
    NO_MEDIA,
    NO_RECEIVER_REPORTS,
    UNSEEN_DOWNLINK,
)
from qoemon.wire.columns import Flags, Floats, Ints


@dataclass(slots=True)
class Weighed:
    present: Flags
    best: Measures
    seen: Measures
    """By the gateway's side alone."""
    by_packets: Flags
    by_browser: Flags
    problem: NDArray[Any]
    """Why nothing is known of the track's loss, if nothing is."""


def weigh(
    tables: dict[int, Floats], video: bool, uplink: Flags, downlink: Flags, upstream: Ints
) -> Weighed:
    """`upstream` has the place of each stream's upstream, or -1."""
    count = len(uplink)
    present, flows, by_packets, by_browser, unseen = np.zeros((5, count), np.bool_)
    problem, best = np.full(count, NO_MEDIA, object), Measures.of(count)
    ssrc = np.full(count, np.nan)
    for way, table in sorted(tables.items(), reverse=True):
        present |= table[:, 0] > 0
        flows |= table[:, Seen.PACKETS if way == BY_PACKETS else Counted.EXPECTED] > 0
        own = table[:, Seen.SSRC if way == BY_PACKETS else Counted.SSRC]
        ssrc = np.where((table[:, 0] > 0) & (np.isnan(ssrc) | (way == BY_REPORTS)), own, ssrc)
    is_sent = (upstream < 0) | flows[upstream]
    if (reports := tables.get(BY_REPORTS)) is not None:
        best = from_reports(reports)
        # From beside the receiver, a report's round trip is no journey at all.
        best.rtt_seconds = np.where(uplink, np.nan, best.rtt_seconds)
        problem[reports[:, Counted.UNREPORTED] > 0] = NO_RECEIVER_REPORTS
        if (packets := tables.get(BY_PACKETS)) is not None:
            # A report's share of a pause is only the spill of the packets before or after it.
            spill = packets[:, Seen.PAUSED] > 0
            best.known = (best.known == 1) & ~(spill & (best.outage_seconds == 0))
    if (gateway := tables.get(BY_GATEWAY)) is not None:
        best = _from_gateway(gateway, video, tables.get(BY_PACKETS), upstream, is_sent).over(best)
        problem[is_unheard(gateway) & (gateway[:, Counted.EXPECTED] > 0)] = NO_RECEIVER_REPORTS
    if (packets := tables.get(BY_PACKETS)) is not None:
        own_measures, unseen = _beyond_capture(tables, best, video, uplink, downlink, upstream)
        by_packets, best = own_measures.known == 1, own_measures.over(best)
        # Reports were dropped too, and show too little of an outage to stand in for the packets.
        dropped = packets[:, Seen.DROPPED] > 0
        problem[dropped] = INPUT_DROPPED
        if gateway is None:
            best.known = (best.known == 1) & ~dropped
    seen = best = _with_upstream(best, upstream, present, by_packets)
    if gateway is not None:  # packets cannot tell what it paused from what it withholds
        seen.known = (seen.known == 1) & (reading(gateway, Reading.MUTED) != 1)
    if (browser := tables.get(BY_BROWSER)) is not None:
        viewed = from_statistics(browser, video, np.zeros(count, np.bool_), is_sent)
        # The gateway knows best what reached it, and a sender's word must not blame its viewers.
        by_browser = (viewed.known == 1) & ~(uplink & (seen.known == 1))
        problem[browser[:, Counted.UNREPORTED] > 0] = NO_RECEIVER_REPORTS
        viewed.known = by_browser
        viewed.idle_frames = np.fmax(viewed.idle_frames, seen.idle_frames)
        viewed.frame_rate = np.where(by_packets, np.nan, viewed.frame_rate)
        best = _with_upstream(viewed.over(seen), upstream, present, by_packets | by_browser)
        # Only the browser can time a round trip to a gateway that never sends STUN requests.
        best = replace(
            best,
            rtt_seconds=np.where(np.isnan(best.rtt_seconds), viewed.rtt_seconds, best.rtt_seconds),
        )
    # A forward has an SSRC of qoemon's choice.
    copied = packets is not None and gateway is not None and packets[:, Seen.FORWARDED] > 0
    best.ssrc = np.where(by_packets & ~(copied & ~np.isnan(ssrc)), best.ssrc, ssrc)
    problem[best.known == 1] = None
    problem[unseen & ~by_browser & (best.outage_seconds == 0)] = UNSEEN_DOWNLINK
    return Weighed(present, best, seen, by_packets, by_browser, problem)


def _beyond_capture(
    tables: dict[int, Floats],
    counted: Measures,
    video: bool,
    uplink: Flags,
    downlink: Flags,
    upstream: Ints,
) -> tuple[Measures, Flags]:
    """Adds to the packets' measures what was lost after they passed. Flags where none can tell."""
    # A stream that is seen to be sent on ends here, so no report can overrule its count.
    ends_here = np.isin(np.arange(len(upstream)), upstream)
    table, reports = tables[BY_PACKETS], tables.get(BY_REPORTS)
    own, has_counts = from_packets(table, video), (counted.known == 1) & (counted.expected > 0)
    # A gateway's forward may start or stop in mid-window, while its statistics go on.
    copied = (table[:, Seen.FORWARDED] > 0) & (BY_GATEWAY in tables)
    own.known = (own.known == 1) & ~(copied & has_counts & (own.seconds < counted.seconds - 1))
    before, after = (
        np.where(uplink, np.nan, share) * own.expected
        for share in loss_behind_feedback(table, video, downlink)
    )
    guessed = ~np.isnan(after)
    # A gateway hears from its viewer itself, but too seldom to place a loss.
    further = np.where(downlink, np.fmax(counted.unplaced_lost - own.placed_lost, 0), 0)
    misses = np.zeros(len(table), np.bool_)
    if reports is not None:
        # A NACK mends nothing unless the packet is seen to be sent again.
        ignored = (reports[:, Counted.ASKED] > 0) & (table[:, Seen.REPEATS] + own.gaps == 0)
        lost = np.where(ignored, reports[:, Counted.GAPS], reports[:, Counted.FURTHER_ON])
        lost = lost * np.where(
            counted.seconds > 1, np.fmax(own.seconds / counted.seconds.clip(1), 1), 1
        )
        reported = reports[:, Counted.EXPECTED] > 0
        further, guessed = np.where(reported, lost, further), guessed & ~reported
        misses = (reports[:, Counted.MISSES] > 0) & ~uplink
    further = np.where(guessed, after, further * (has_counts & ~ends_here))
    own.unplaced_lost = np.clip(zeroed(further), 0, own.expected - own.placed_lost)
    own.gaps = np.fmax(
        own.gaps + zeroed(before) * guessed,
        np.where(has_counts & ~(ends_here & (reports is not None)), counted.gaps, 0),
    )
    own.outage_seconds = np.fmax(own.outage_seconds, np.where(uplink, 0, counted.outage_seconds))
    if video:
        # A stall that loses nothing shows only in the rhythm of feedback.
        hidden = downlink & (table[:, Seen.STALLS_SHOW] + table[:, Seen.FORWARDED] == 0)
        own.frozen_seconds[hidden & (own.frozen_seconds == 0)] = np.nan
        # The gateway itself knows when it withholds a video.
        own.frozen_seconds = np.fmax(own.frozen_seconds, counted.frozen_seconds)
        own.freezes = np.where(np.isnan(own.frozen_seconds), np.nan, own.freezes)
    else:
        # What retransmissions tell of is booked as concealed already, second by second.
        unbooked = own.unplaced_lost * (table[:, Seen.ALL_RESENT] == 0)
        heard = 1 - unbooked / np.maximum(own.expected, 100)
        own.concealed_ratio = 1 - (1 - own.concealed_ratio) * heard
    viewed_here = table[:, Seen.FORWARDED] > 0
    blind = (own.known == 1) & ~has_counts & ~guessed & ((downlink & ~viewed_here) | misses)
    own.estimated = guessed | blind | (has_counts & (counted.estimated == 1) & (further > 0))
    own.repairs = np.fmax(own.repairs, counted.repairs)
    # As packets leave, they have their uplink's jitter. Any more is of the gateway's timestamps.
    above = np.where(upstream >= 0, own.jitter_seconds[upstream], np.nan)
    own.jitter_seconds = np.where(above < own.jitter_seconds, above, own.jitter_seconds)
    # Where packets leave, only the receiver knows the jitter that it got.
    keeps = uplink | np.isnan(counted.jitter_seconds)
    own.jitter_seconds = np.where(keeps, own.jitter_seconds, counted.jitter_seconds)
    own.rtt_seconds = np.where(np.isnan(counted.rtt_seconds), own.rtt_seconds, counted.rtt_seconds)
    return own, blind & (own.placed_lost == 0)


def _from_gateway(
    table: Floats, video: bool, packets: Floats | None, upstream: Ints, is_sent: Flags
) -> Measures:
    silence_counts = np.ones(len(table), np.bool_)
    if packets is not None:  # they show whether a silent sender is still there
        silence_counts = (packets[:, 0] == 0) | (packets[:, Seen.FORWARDED] > 0)
    own = from_statistics(table, video, silence_counts, is_sent)
    # A gateway tells of a viewer's own link alone.
    share = np.where(upstream >= 0, zeroed(ratio(own.unplaced_lost, own.expected))[upstream], 0)
    above = np.rint(own.expected * share / np.maximum(1 - share, 0.2))
    own.expected, own.gaps = own.expected + above, own.gaps + above
    own.unplaced_lost = own.unplaced_lost + above
    return own


def _with_upstream(own: Measures, upstream: Ints, present: Flags, exact: Flags) -> Measures:
    """A viewer cannot get what never reached the gateway."""
    linked = present & (upstream >= 0) & (own.known[upstream] == 1)
    if not linked.any():
        return own
    knows = own.known == 1
    own_seconds = np.where(knows, own.seconds, 0)
    flowing = own_seconds * exact
    outage = np.where(linked, inherited_outage(own.outage_seconds[upstream], flowing), 0)
    own.outage_seconds = np.fmax(np.where(knows, own.outage_seconds, 0), outage)
    frozen = np.where(
        linked & (exact | ~knows),
        inherited_freeze(own.frozen_seconds[upstream], own_seconds),
        np.nan,
    )
    own.frozen_seconds = np.where(
        frozen > 0, np.fmax(own.frozen_seconds, frozen), own.frozen_seconds
    )
    own.known = knows | (outage > 0) | (frozen > 0)
    # A gateway's counts of a downlink leave out, or take for repaired, what it never had.
    lost = own.placed_lost + own.unplaced_lost - own.carried_lost
    above = zeroed(ratio(lost, own.expected - own.carried_lost))[upstream] * own.expected
    own.unplaced_lost = np.where(
        linked & ~exact, np.fmax(own.unplaced_lost, above), own.unplaced_lost
    )
    return own
