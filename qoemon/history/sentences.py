"""An incident in plain words: what people saw and heard, whose fault it was, and what to try."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from qoemon.findings import RULES
from qoemon.history.incident import Incident, heaviest
from qoemon.history.moments import DAMAGED_PICTURE, LONG_RTT_SECONDS
from qoemon.scoring import causes
from qoemon.scoring.grades import GOOD_FROM, POOR_BELOW

Names = Mapping[str, str]
"""By a participant's id."""

_MOST_NAMED, _MOST_RULES = 3, 2
_SEEN = {
    causes.FREEZES: "freeze",
    causes.VIDEO_LOSS: "break up",
    causes.LOW_BITRATE: "blur",
    causes.LOW_FRAME_RATE: "turn jerky",
    causes.LOW_RESOLUTION: "drop to a low resolution",
    causes.LIP_SYNC: "fall out of step with the sound",
    DAMAGED_PICTURE: "show damage",
}
_HEARD = {
    causes.AUDIO_LOSS: "break up",
    causes.LATE_AUDIO: "break up",
    causes.AUDIO_CODEC: "come through muffled",
}
_NOUNS = {
    causes.OUTAGE: "an outage",
    causes.LOW_BITRATE: "a low bit rate",
    causes.LOW_FRAME_RATE: "a low frame rate",
    causes.LOW_RESOLUTION: "a low resolution",
    causes.AUDIO_CODEC: "a poor audio codec",
    causes.LIP_SYNC: "bad lip sync",
    DAMAGED_PICTURE: "a damaged picture",
}
_LEGS = {
    "uplink": "That is the connection from {0} to the gateway.",
    "downlink": "That is the connection from the gateway to {0}.",
    "device": "Its browser said that it was short of CPU.",
}
_SURE = {
    "counted": "We are sure, because qoemon counted the packets on that connection.",
    "reported": "We are fairly sure, because a device on that connection reported the damage.",
    "inferred": "This is likely but not certain, because qoemon had to infer it.",
}


def duration(seconds: float) -> str:
    """As `duration` in the page's format.js."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "min"), (0 if hours else seconds, "s"))
    return " ".join(f"{count} {unit}" for count, unit in parts if count) or "0 s"


def day(time: float) -> str:
    local = datetime.fromtimestamp(time)
    return f"{local.day} {local:%b %Y}"


def clock(time: float, zone: bool = True) -> str:
    """In qoemon's own time zone, which is named because the reader may be in another."""
    return datetime.fromtimestamp(time).astimezone().strftime("%H:%M:%S %Z" if zone else "%H:%M:%S")


def period(start: float, end: float) -> str:
    return f"{day(start)} from {clock(start, zone=False)} to {clock(end)}"


def series(parts: Sequence[str], last_word: str = " and ") -> str:
    return last_word.join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def listed(names: Collection[str]) -> str:
    each = sorted(names)
    if len(each) > _MOST_NAMED:
        each[_MOST_NAMED - 1 :] = [f"{len(each) - _MOST_NAMED + 1} others"]
    return series(each)


def score(mos: float) -> str:
    """Rounded down, so that a poor score never reads as 2.5."""
    mos = round(mos, 3)
    grade = ("poor", "fair", "good")[(mos >= POOR_BELOW) + (mos >= GOOD_FROM)]
    return f"{int(mos * 10 + 1e-6) / 10:.1f} on a scale of 1 to 5, which is {grade}"


def part_at_fault(incident: Incident) -> str | None:
    """`uplink`, `downlink` or `device`, where a person is blamed."""
    if heaviest(incident.details) == "cpu":
        return "device"
    return {"sender": "uplink", "receiver": "downlink"}.get(incident.blame)


def culprit_name(incident: Incident, names: Names) -> str:
    return names.get(incident.culprit or "", f"the {incident.blame}")


def _named(ids: Collection[str], names: Names) -> list[str]:
    return [names[each] for each in ids if each in names]


def _fault(incident: Incident, names: Names) -> str:
    if part := part_at_fault(incident):
        fault = f"{culprit_name(incident, names)}'s {part} was at fault"
        return fault if incident.culprit in names else fault.capitalize()
    if incident.blame == "gateway":
        return "The gateway or its network was at fault"
    return "It is not known whose link was at fault"


def headline(incident: Incident, seconds: float, times: int, names: Names) -> str:
    """One short sentence, with no clock time."""
    hurt, senders = _named(incident.hurt, names), _named(incident.senders, names)
    who = listed(hurt) if hurt else f"what {listed(senders)} sent" if senders else "the call"
    what = series([_NOUNS.get(each, each) for each in incident.main_causes()]) or "slight damage"
    length = f"for {duration(seconds)}" + (f" in all, on {times} occasions" if times > 1 else "")
    return f"{_fault(incident, names)}: {who} had {what} {length}."


def experience(incident: Incident, seconds: float, names: Names) -> str:
    """Who saw and heard what, as a clause."""
    hurt, senders = _named(incident.hurt, names), _named(incident.senders, names)
    who = listed(hurt) if hurt else "whoever received the stream"
    whose = f"{senders[0]}'s" if len(senders) == 1 else "the"
    found, clauses = incident.main_causes(), []

    def lasting(cause: str) -> str:
        """Nothing where that would only repeat the incident's own length."""
        if (own := incident.longest(cause)) < 0.5:
            return " briefly" if own else ""
        return f" for {duration(own)} of that time" if round(own) < seconds - 2 else ""

    if causes.OUTAGE in found:
        source = f" from {senders[0]}" if len(senders) == 1 else ""
        clauses.append(f"had an outage and got nothing{source}{lasting(causes.OUTAGE)}")
    seen = [_SEEN[cause] for cause in found if cause in _SEEN and cause != causes.FREEZES]
    if seen := ["freeze" + lasting(causes.FREEZES)] * (causes.FREEZES in found) + seen:
        clauses.append(f"saw {whose} picture {series(seen)}")
    if heard := list(dict.fromkeys(_HEARD[cause] for cause in found if cause in _HEARD)):
        clauses.append(f"heard {'the' if seen else whose} sound {series(heard)}")
    if causes.DELAY in found:
        long = f"had a long delay (a round trip of {incident.rtt:.1f} s)"
        clauses.append(long if incident.rtt >= LONG_RTT_SECONDS else "had added delay")
    worded = {*_SEEN, *_HEARD, causes.OUTAGE, causes.DELAY}
    clauses += [f"had {cause}" for cause in found if cause not in worded]
    several = len(clauses) > 2 or any(" and " in each for each in clauses)
    return f"{who} {series(clauses, ', and ' if several else ' and ') or 'had slight damage'}"


def lowest_score(incident: Incident) -> str:
    of = "picture's score" if heaviest(incident.causes) == DAMAGED_PICTURE else "score"
    verb = "fell to" if incident.lowest < GOOD_FROM else "fell no lower than"
    return f"The {of} {verb} {score(incident.lowest)}."


def fault(incident: Incident, names: Names) -> str:
    """Whose connection or device it was, and how sure that is."""
    detail, said = heaviest(incident.details), [f"{_fault(incident, names)}."]
    if part := part_at_fault(incident):
        said.append(_LEGS[part].format(culprit_name(incident, names)))
        if detail == "all feeds":
            said.append("This is not certain: from a browser, a fault at the gateway looks alike.")
        elif incident.basis and part != "device":
            said.append(_SURE[incident.basis])
    elif incident.blame == "gateway":
        said.append("This is likely, because most people's links went bad at the same time.")
    elif not detail:
        said.append("No link shows damage, so the application or a device may have caused it.")
    return " ".join(said)


def evidence(incident: Incident, seconds: float) -> str | None:
    """What showed its freezes, outages and lost sound."""
    fired = {rule for own in incident.seconds.values() for rule in own.keys() & RULES.keys()}
    longest = sorted(((incident.longest(rule), rule) for rule in fired), reverse=True)
    said = [
        RULES[rule].evidence.format(duration(min(own, seconds)) if own >= 0.5 else f"{own:.1f} s")
        for own, rule in longest[:_MOST_RULES]
        if own >= max(longest[0][0] / 4, 0.1)
    ]
    return f"The evidence is that {'; and that '.join(said)}." if said else None
