"""A call's incidents as they are shown: one for each fault, whichever inputs saw it."""

from msgspec import structs

from qoemon.history.call_summary import CallSummary
from qoemon.history.incident import GAP_WINDOWS, Incident
from qoemon.history.moments import LEVELS_A_POINT, NO_LEVEL, ScoreSeries
from qoemon.scoring.causes import OUTAGE
from qoemon.scoring.grades import GOOD_FROM, POOR_BELOW
from qoemon.windows import WINDOW_SECONDS


def incidents_of(summary: CallSummary) -> list[Incident]:
    """In order of time."""
    found = [each for each in _by_culprit(summary.incidents) if not _is_slight(each, summary)]
    kept: list[Incident] = []
    # Whichever can explain another comes before it.
    for each in sorted(
        found, key=lambda it: (it.blame == "unknown", -it.windows, it.blame != "sender")
    ):
        place = next((n for n, other in enumerate(kept) if _explains(other, each)), None)
        if place is None:
            kept.append(each)
        else:
            kept[place] = kept[place].joined(each)
    return sorted(
        (_with_the_hurt(each, summary) for each in _by_culprit(kept)),
        key=lambda each: (each.start, each.end, each.blame != "sender"),
    )


def _by_culprit(incidents: list[Incident]) -> list[Incident]:
    """Joins those of one link that touch, as two gateways of one call see them."""
    joined: list[Incident] = []
    for each in sorted(incidents, key=lambda it: (it.blame, it.culprit or "", it.scores.first)):
        last = joined[-1] if joined else None
        same = last and (last.blame, last.culprit) == (each.blame, each.culprit)
        if last and same and last.is_near(each.scores.first):
            joined[-1] = last.joined(each)
        else:
            joined.append(each)
    return joined


def _with_the_hurt(incident: Incident, summary: CallSummary) -> Incident:
    """Where some people's scores fell, those whose scores stayed good were not hurt."""

    def fell(key: str) -> bool:
        own = summary.people[key].receiving if key in summary.people else ScoreSeries()
        first = incident.scores.first - own.first
        levels = own.levels[max(first, 0) : max(first + len(incident.scores.levels), 0)]
        return min(levels, default=NO_LEVEL) < GOOD_FROM * LEVELS_A_POINT

    return structs.replace(incident, hurt=set(filter(fell, incident.hurt)) or incident.hurt)


def _explains(one: Incident, other: Incident) -> bool:
    if other.scores.first > one.last_slot + 1 or one.scores.first > other.last_slot + 1:
        return other.blame == "unknown" and _is_its_recovery(one, other)
    if one.culprit and one.culprit == other.culprit:
        return True  # A link that fails one way often fails the other way too.
    relayed = other.blame == "unknown" and not other.hurt
    only_its_paths = {
        "sender": other.senders <= {one.culprit} and bool(other.senders or other.hurt <= one.hurt),
        # A gateway may pass a viewer's reports of loss on to the senders.
        "receiver": other.hurt == {one.culprit} or (relayed and other.senders <= one.senders),
        "gateway": True,
    }.get(one.blame, False)
    if not only_its_paths or other.blame == "unknown":
        return only_its_paths
    # Another gateway of the call sees a bad sender's damage, but not that sender's uplink.
    if one.blame == "sender" and not one.streams & other.streams:
        return bool(other.senders) and other.windows <= one.windows + 1
    # As a fault begins or fades, one window of it can point elsewhere.
    return other.windows == 1 and one.windows > 1


def _is_its_recovery(one: Incident, other: Incident) -> bool:
    soon_after = 0 < other.scores.first - one.last_slot <= GAP_WINDOWS
    return soon_after and other.streams <= one.streams


def _is_slight(incident: Incident, summary: CallSummary) -> bool:
    """One window that is no fault: a long round trip, a stream's start, or people leaving."""
    if incident.windows > 1:
        return False
    if incident.harmed_slot and not incident.details and incident.lowest >= GOOD_FROM:
        return True
    tallies = [summary.streams[each] for each in incident.streams if each in summary.streams]
    slot = incident.last_slot
    if not tallies or incident.longest(OUTAGE) >= WINDOW_SECONDS:
        return False
    if all(slot <= tally.first + 1 for tally in tallies):
        return incident.lowest >= POOR_BELOW
    over = summary.closed or summary.scores.end > (slot + GAP_WINDOWS) * WINDOW_SECONDS
    return over and all(tally.first < slot >= tally.last_scored for tally in tallies)
