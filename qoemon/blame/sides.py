"""Which side a stream's damage points to, whether or not it was enough to hurt."""

from typing import NamedTuple

import numpy as np

from qoemon.blame import damage
from qoemon.blame.damage import Flags
from qoemon.blame.spread import Groups, Poll, Vote, one_vote_a_site
from qoemon.blame.words import Fault
from qoemon.windows import Windows
from qoemon.wire.columns import Floats, Ints

_FAINT, STARK = 0.4, 2.0
_LEAST_PEOPLE_OF_A_CALL = 3
"""On a busy gateway, two bad links often meet in one call by chance."""


class Pointers(NamedTuple):
    fault: Ints
    damage: Floats
    """The worst on the stream's path."""
    damage_but_stalls: Floats
    inherited: Floats


class Sides:
    def __init__(self) -> None:
        self._uplinks, self._downlinks = Poll(), Poll()

    def weigh(self, windows: Windows, upstream: Ints, servers: Ints, before: Floats) -> Pointers:
        """`before` is what each stream inherited one window ago."""
        up, down = (windows["direction"] == word for word in ("uplink", "downlink"))
        felt = damage.felt(windows)
        seen = damage.witnessed(windows, felt)
        of_uplink = seen.of_upstream(upstream)
        inherited = of_uplink.worst()
        uplink_seen = ~np.isnan(inherited)
        # A freeze reaches the viewer, and its reports reach us, after it left the uplink.
        lately = np.fmax(inherited, before / 2)
        # Where the uplink is captured too, a hole that a downlink has there is not the viewer's.
        counted = damage.counted(windows)
        counted.carried[:, ~uplink_seen] = np.nan
        own_leg = damage.on_own_leg(windows)
        own = np.fmax(felt.beyond(of_uplink.or_worse(counted)), own_leg)
        # A browser's picture also stands still when its decoder stalls, or the SFU sends none.
        by_browser = windows["evidence"] == "client"
        has_cause = np.fmax(felt.worst_but_stalls(), own_leg) >= _FAINT
        own = np.where(by_browser & ~has_cause, 0, own)

        # A sender's round trip explains delay, and no loss or stall.
        lately = np.where(own >= 1, np.fmax(of_uplink.worst_passed_on(), before / 2), lately)

        receivers, senders = Groups(windows["receiver"]), Groups(windows["sender"])
        clean_feed = down & (lately < 1)
        seen_own = seen.beyond(of_uplink)
        other_feeds = receivers.others(Vote.on(own, clean_feed))
        at_viewers = np.where(np.isnan(seen_own), felt.beyond(of_uplink), seen_own)
        other_viewers = senders.others(Vote.on(at_viewers, clean_feed))
        only_this_feed = (other_feeds.bad == 0) & (other_feeds.judged > 0)
        all_its_viewers = (other_viewers.clean == 0) & (other_viewers.bad > 0)
        # One viewer's word convicts no sender whom others get well.
        spares_others = other_viewers.clean > other_viewers.bad

        uplink_votes = senders.one_vote_each(Vote.on(seen.worst(), up))
        # Someone whose uplink is bad has a bad link, and their feedback cannot be read.
        votes = uplink_seen & ~np.isin(
            windows["receiver"], windows["sender"][up & (seen.worst_passed_on() >= 1)]
        )
        viewer_votes = Vote.on(seen_own, clean_feed & votes)
        most_uplinks = _most(self._uplinks, windows, servers, uplink_votes, "sender")
        most_viewers = _most(
            self._downlinks, windows, servers, receivers.one_vote_each(viewer_votes), "receiver"
        )
        by_uplink = (lately >= 1) & (only_this_feed | ~(own > 2 * lately))
        relayed = windows.columns.get("leg.may_be_relayed", np.zeros(len(windows), np.bool_))
        # Browsers alone cannot tell a gateway's fault from everyone's at once.
        in_call = Groups(windows["call"]).count(receivers.one_vote_each(Vote.on(own, down)))
        is_wide = (in_call.judged >= _LEAST_PEOPLE_OF_A_CALL) & (2 * in_call.bad > in_call.judged)
        everyone = is_wide & ~in_call.spares_some() & np.isnan(seen.worst())
        rules = [
            (everyone, Fault.MOST_BROWSERS),
            (relayed & ~(np.fmax(felt.round_trip, own_leg) >= 1), Fault.MAY_BE_RELAYED),
            ((up | by_uplink) & most_uplinks, Fault.MOST_UPLINKS),
            (up | by_uplink, Fault.UPLINK),
            (~down, Fault.GATEWAY_UNKNOWN),
            (most_viewers, Fault.MOST_VIEWERS),
            ((own_leg >= 1) & (own_leg > lately), Fault.DOWNLINK),
            (only_this_feed & all_its_viewers, Fault.UPLINK),
            (only_this_feed & (lately >= _FAINT) & ~spares_others, Fault.UPLINK),
            (uplink_seen & (own >= _FAINT) & (own > lately), Fault.DOWNLINK),
            ((lately >= _FAINT) & ~spares_others, Fault.UPLINK),
            (felt.round_trip >= 1, Fault.DOWNLINK),
            ((other_feeds.bad > other_feeds.clean) & np.isnan(seen.worst()), Fault.ALL_FEEDS),
            (other_feeds.bad > other_feeds.clean, Fault.DOWNLINK),
            ((own >= _FAINT) & spares_others, Fault.DOWNLINK),
            (uplink_seen, Fault.LINKS_LOOK_CLEAN),
        ]
        conditions, faults = zip(*rules, strict=True)
        fault = np.select(conditions, faults, Fault.UPLINK_UNSEEN)
        worst, but_stalls = (np.fmax(inherited, d) for d in (felt.worst(), felt.worst_but_stalls()))
        return Pointers(fault, worst, but_stalls, np.nan_to_num(of_uplink.worst_passed_on()))


def _most(poll: Poll, windows: Windows, servers: Ints, vote: Vote, side: str) -> Flags:
    """Whether most of these links are bad, in each row's call or on its whole gateway."""
    vote = one_vote_a_site(windows, vote, side)
    in_call = Groups(windows["call"]).count(vote)
    most = in_call.most() & (in_call.bad >= _LEAST_PEOPLE_OF_A_CALL) & ~in_call.spares_some()
    end = float(windows["end"].max())
    for server in np.unique(servers).tolist():
        here = servers == server
        most |= here & poll.is_most(end, server, vote.among(here), windows["call"])
    return most
