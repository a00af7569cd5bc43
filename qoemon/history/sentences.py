"""A call's verdict, and each incident, in words."""

from collections.abc import Collection, Mapping

from qoemon.history.call_summary import CallSummary, Incident
from qoemon.history.moments import DAMAGED_PICTURE
from qoemon.scoring import causes
from qoemon.scoring.grades import GOOD_FROM

_MOST_NAMED, _MOST_CULPRITS = 3, 3
_HOW = {
    causes.OUTAGE: "an outage",
    causes.LOW_BITRATE: "a low bit rate",
    causes.LOW_FRAME_RATE: "a low frame rate",
    causes.LOW_RESOLUTION: "a low resolution",
    causes.AUDIO_CODEC: "a poor audio codec",
    causes.LIP_SYNC: "bad lip sync",
    causes.NO_IMPAIRMENT: "slight damage",
    DAMAGED_PICTURE: "a damaged picture",
}


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "min"), (0 if hours else seconds, "s"))
    return " ".join(f"{count} {unit}" for count, unit in parts if count) or "0 s"


def heaviest(weights: Mapping[str, int]) -> str | None:
    return max(weights, key=weights.__getitem__, default=None)


def _listed(names: Collection[str]) -> str:
    *others, last = sorted(names)
    if len(names) > _MOST_NAMED:
        others, last = others[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} others"
    return f"{', '.join(others)} and {last}" if others else last


def _score(mos: float) -> str:
    """Rounded down, so that a poor score never reads as 2.5."""
    return f"{int(mos * 10 + 1e-6) / 10:.1f}"


def _fault(incident: Incident, names: Mapping[str, str]) -> str:
    if incident.blame == "unknown":
        return "it is not known whose link was at fault"
    if incident.blame == "gateway":
        return "the gateway or its network was at fault"
    part = "downlink" if incident.blame == "receiver" else "uplink"
    part = "CPU" if heaviest(incident.details) == "cpu" else part
    return f"{names.get(incident.culprit or '', f'the {incident.blame}')}'s {part} was at fault"


def incident_sentence(incident: Incident, start: float, names: Mapping[str, str]) -> str:
    hurt = [names[each] for each in incident.hurt if each in names]
    senders = [names[each] for each in incident.senders if each in names]
    who = _listed(hurt) if hurt else f"What {_listed(senders)} sent" if senders else "The call"
    cause = heaviest(incident.causes) or causes.NO_IMPAIRMENT
    lane = incident.lane
    length = duration((incident.damaged_until or lane.end) - lane.start)
    when = f"from {duration(lane.start - start)} in" if lane.start > start else "from the start"
    return (
        f"{who} had {_HOW.get(cause, cause)} for {length} {when},"
        f" down to {_score(incident.lowest)}: {_fault(incident, names)}."
    )


def verdict(
    story: CallSummary, names: Mapping[str, str], failed: list[str], lowest: float | None
) -> str:
    """The worst incident of each culprit who made the call poor, or else the worst of all."""
    worst: dict[tuple[str, str | None], Incident] = {}
    for incident in sorted(story.incidents, key=lambda each: each.harm, reverse=True):
        if len(worst) < _MOST_CULPRITS and (incident.lane.poor_seconds or not worst):
            worst.setdefault((incident.blame, incident.culprit), incident)
    said = [incident_sentence(each, story.lane.start, names) for each in worst.values()]
    if more := len(story.incidents) - len(worst):
        said.append(f"{more} more incident{'s' * (more > 1)}.")
    if failed:
        said.append(f"A connection failed for {_listed(failed)}.")
    if lowest is None:
        return " ".join(said) or f"The call has no score: {story.problem or 'no media'}."
    calm = "Nobody was hurt" if lowest >= GOOD_FROM else "No link was at fault"
    return " ".join(said) or f"{calm}: the lowest score was {_score(lowest)}."
