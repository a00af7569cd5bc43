"""A call's verdict, which support can paste into a ticket."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from qoemon.history import sentences
from qoemon.history.advice import ADD_BROWSERS, advice
from qoemon.history.batch import Facts
from qoemon.history.call_summary import CallSummary, StreamTally
from qoemon.history.incident import Incident
from qoemon.history.moments import LEVELS_A_POINT, NO_LEVEL
from qoemon.history.outcomes import outcome_lines
from qoemon.history.sentences import Names, clock, day, duration, listed, period, score
from qoemon.scoring.grades import GOOD_FROM

_MOST_CULPRITS = 3
_YOUNG_WINDOWS = 3
"""A stream may take this long to reach its first score."""
_GOOD_LEVEL = GOOD_FROM * LEVELS_A_POINT


class Line(NamedTuple):
    about: str
    """`what`, `why`, `try`, `fine` or `note`"""
    text: str


class Fault(NamedTuple):
    """All the incidents of one link or device."""

    whole: Incident
    times: int
    seconds: float


def faults_of(incidents: Sequence[Incident]) -> list[Fault]:
    """The most harmful is first."""
    groups: dict[tuple[str, str | None], list[Incident]] = {}
    for each in incidents:
        groups.setdefault((each.blame, each.culprit), []).append(each)
    faults = [
        Fault(reduce(Incident.joined, own), len(own), sum(each.end - each.start for each in own))
        for own in groups.values()
    ]
    return sorted(faults, key=lambda it: (it.whole.scores.poor_seconds, it.seconds), reverse=True)


class Verdict(NamedTuple):
    summary: CallSummary
    names: Names
    connections: dict[str, Facts]
    """By a participant's id."""
    start: float
    end: float
    live: bool
    of_files: bool
    """Whether `qoemon analyze` is the command in use."""

    def of_call(self, incidents: Sequence[Incident]) -> tuple[str, list[Line]]:
        """A headline, and the whole."""
        faults = faults_of(incidents)
        outcome = outcome_lines(
            self.summary, self.names, self.connections, self.start, bool(faults)
        )
        lines = [Line(*each) for each in outcome.lines]
        lines += [line for fault in faults[:_MOST_CULPRITS] for line in self.of_fault(fault)]
        if more := sum(fault.times for fault in faults[_MOST_CULPRITS:]):
            lines.append(Line("note", f"Other links had {more} lesser incident{'s' * (more > 1)}."))
        headlines = [outcome.headline] if outcome.headline else []
        if faults:
            headlines.append(
                sentences.headline(faults[0].whole, faults[0].seconds, faults[0].times, self.names)
            )
            if others := len(faults) - 1:
                headlines.append(f"{others} other link{'s' * (others > 1)} had trouble too.")
            lines += self._fine(faults)
        elif not lines:
            headline, text = self._calm()
            headlines, lines = [headline], [Line("what", text)]
        return " ".join(headlines), lines + [Line("note", each) for each in self._notes()]

    def of_fault(self, fault: Fault) -> Iterator[Line]:
        whole, times, seconds = fault
        when = f"{period(whole.start, whole.end)} ({duration(seconds)})"
        if times > 1:
            between = f"between {clock(whole.start, zone=False)} and {clock(whole.end)}"
            when = f"{day(whole.start)}, {times} times {between} ({duration(seconds)} in all)"
        what = sentences.experience(whole, seconds, self.names)
        yield Line("what", f"On {when}, {what}. {sentences.lowest_score(whole)}")
        why = sentences.fault(whole, self.names), sentences.evidence(whole, seconds)
        yield Line("why", " ".join(filter(None, why)))
        streams = self.summary.streams
        sources = {streams[each].member.source for each in whole.streams if each in streams}
        of_files, by_sip = self.of_files or "file" in sources, self.summary.call_id is not None
        yield Line("try", advice(whole, self.names, sources, of_files, by_sip))

    def _fine(self, faults: list[Fault]) -> Iterator[Line]:
        """Only what the evidence clears."""
        wholes, people = [fault.whole for fault in faults], self.summary.people
        hurt = {who for each in wholes for who in each.hurt}
        said = []
        well = [
            self.names[key]
            for key, person in people.items()
            if key not in hurt and _GOOD_LEVEL <= _lowest(person.receiving.levels) < NO_LEVEL
        ]
        if well:
            said.append(f"What {listed(well)} received was good throughout.")
        if all(each.culprit and "all feeds" not in each.details for each in wholes):
            blamed = {each.culprit for each in wholes}
            clear = [
                self.names[key]
                for key, person in people.items()
                if key not in blamed
                and _lowest(person.sending.levels + person.receiving.levels) < NO_LEVEL
            ]
            links = (
                f"{clear[0]}'s connection"
                if len(clear) == 1
                else f"the connections of {listed(clear)}"
            )
            said.append(f"Nothing points to the gateway{f', or to {links}' * bool(clear)}.")
        yield from [Line("fine", " ".join(said))] * bool(said)

    def _calm(self) -> tuple[str, str]:
        summary, when = self.summary, period(self.start, self.end)
        lowest = min((t.lowest for t in summary.streams.values() if t.scored), default=None)
        if lowest is None and self.live and len(summary.scores.levels) <= _YOUNG_WINDOWS:
            return (
                "The call has just begun.",
                f"The call began at {clock(self.start)}, and its first scores are due.",
            )
        if lowest is None:
            why = summary.problem or "no media"
            return f"The call has no score: {why}.", f"The call on {when} has no score: {why}."
        # The timeline shows a damaged picture's score where that is the lower one.
        shown = _lowest(summary.scores.levels) / LEVELS_A_POINT
        if summary.refused or self._unseen():
            headline = "It is not known whether anyone was hurt"
        else:
            headline = "Nobody was hurt" if shown >= GOOD_FROM else "No link was at fault"
        text = f"{headline} in the call on {when}. The lowest score was {score(lowest)}."
        if shown < lowest - 1 / LEVELS_A_POINT:
            text += f" The picture has a score of its own, which fell to {score(shown)}."
        if summary.scores.poor_seconds:
            text += " That was only in a stream's last seconds, as somebody left."
        return f"{headline}.", text

    def _downlinks(self) -> Iterator[tuple[str, StreamTally]]:
        """Each with its viewer's name."""
        for tally in self.summary.streams.values():
            if (member := tally.member).direction == "downlink":
                yield self.names[member.receiver[0]] if member.receiver else "the viewer", tally

    def _unseen(self) -> set[str]:
        """The viewers of whom no downlink has a score, in a call that has some score."""
        tallies, downlinks = self.summary.streams.values(), list(self._downlinks())
        scored = {tally.member.direction for tally in tallies if tally.scored}
        if scored == {"uplink"} and not (
            self.live and len(self.summary.scores.levels) <= _YOUNG_WINDOWS
        ):
            senders = {self.names[it.member.sender[0]] for it in tallies if it.member.sender}
            return {name for name, _ in downlinks} or (senders if len(senders) > 1 else set())
        viewers = {name for name, it in downlinks if it.last - it.first >= _YOUNG_WINDOWS}
        return viewers - {name for name, it in downlinks if it.scored} if scored else set()

    def _notes(self) -> Iterator[str]:
        summary = self.summary
        sources = {tally.member.source for tally in summary.streams.values()}
        add_browsers = ADD_BROWSERS[self.of_files or "file" in sources]
        if hidden := {
            name
            for name, it in self._downlinks()
            if it.last - it.first >= _YOUNG_WINDOWS and 2 * it.stalls_hidden > it.scored
        }:
            yield (
                f"The picture may have frozen for {listed(hidden)} without qoemon seeing it,"
                " because their downlink has no steady feedback, such as transport-cc, whose gaps"
                " would show a stall."
                f" To see freezes, {add_browsers}."
            )
        if unseen := self._unseen():
            yield (
                f"How the call was for {listed(unseen)} is not known: the downlink has no score."
                + f" To see it, {add_browsers}." * (not summary.call_id)
            )
        if summary.refused:
            yield (
                "The call had more streams or people than history keeps, so some are left out. A"
                " browser that invents names can cause that."
            )
        parts = sorted(summary.gateways, key=lambda each: each[1])
        for (before, _, left), (after, came, _) in pairwise(parts):
            if before != after and came >= left:
                gap = f", with a gap of {duration(came - left)}" * (came > left)
                yield f"The call moved from the gateway {before} to {after} at {clock(left)}{gap}."


def _lowest(levels: bytearray) -> int:
    return min(levels, default=NO_LEVEL)
