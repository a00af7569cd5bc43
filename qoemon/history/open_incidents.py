"""Decides whether a window opens an incident, carries one on, or is part of its recovery."""

from qoemon.history.batch import Member
from qoemon.history.incident import Incident
from qoemon.history.moments import POOR_LEVEL, Moment, Trouble

_SIDES = {"uplink": "sender", "downlink": "receiver"}
_ABOVE_USUAL = 2.5
"""How many times its usual strain a stream must show, since some links always have jitter."""


class OpenIncidents:
    def __init__(self, incidents: list[Incident]) -> None:
        """New incidents are appended to the list."""
        self._incidents = incidents
        in_order = sorted(incidents, key=lambda each: each.damaged_until)
        self._by_culprit = {(each.blame, each.culprit): each for each in in_order}
        self.by_stream = {stream: each for each in in_order for stream in each.streams}

    def take(self, moment: Moment, member: Member, usual_strain: float | None) -> bool:
        """Returns whether the window belongs to an incident."""
        trouble, own = moment.trouble, self.by_stream.get(moment.stream)
        own = own if own and own.reaches(moment.slot) else None
        delayed = trouble is not None and trouble.delayed
        unusual = usual_strain is not None and moment.strain >= max(1, _ABOVE_USUAL * usual_strain)
        if trouble and (trouble.blame or delayed or moment.level < POOR_LEVEL):
            # Delay lowers a score too little for blame, but a round trip is of one leg alone.
            by_delay = _SIDES.get(member.direction) if delayed and not own else None
            self._take_hurt(moment, trouble, member, trouble.blame or by_delay, own, unusual)
        elif own and unusual and own.may_be_strained(moment.slot):
            self._damage(own, moment, member)
        else:
            if own and moment.mos < own.lowest:
                own.add_score(moment)
            return False
        return True

    def _take_hurt(
        self,
        moment: Moment,
        trouble: Trouble,
        member: Member,
        blame: str | None,
        own: Incident | None,
        unusual: bool,
    ) -> None:
        culprit = {"sender": member.sender, "receiver": member.receiver}.get(blame or "")
        key = (blame or "unknown", culprit[0] if culprit else None)
        known = own if own and not blame else self._by_culprit.get(key)
        known = known if known and known.reaches(moment.slot) else None
        if known and known.is_near(moment.slot) and (trouble.harmed or unusual):
            self._damage(known, moment, member)
        elif (mending := known or own) and not trouble.harmed:
            if mending.still_starves(moment, trouble):
                self._damage(mending, moment, member)
            else:
                mending.add_score(moment)
        else:
            self._incidents.append(new := Incident(*key))
            self._by_culprit[key] = new
            self._damage(new, moment, member)

    def _damage(self, incident: Incident, moment: Moment, member: Member) -> None:
        incident.add_damage(moment)
        self.by_stream[moment.stream] = incident
        incident.hurt.update(member.receiver[:1] if member.receiver else ())
        incident.senders.update(member.sender[:1] if member.sender else ())
        if moment.trouble:
            on_the_leg = _SIDES.get(member.direction) == incident.blame or not incident.culprit
            incident.rest_on(moment.trouble.basis if on_the_leg else "inferred")
