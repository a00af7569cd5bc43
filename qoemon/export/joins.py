"""Counters of how joins went, and of what people received, labelled by the public tags."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from qoemon.export.fields import delivered
from qoemon.inputs import Connection
from qoemon.scoring.grades import GOOD_FROM, GRADES, POOR_BELOW
from qoemon.windows import WINDOW_SECONDS, Update, Windows

OUTCOMES = ("connected", "one way", "no media", "failed")
DECLINED = "declined"
"""A SIP call that was busy, declined, cancelled or not picked up."""
MOST_LABEL_SETS = 500
_MOST_PEOPLE, _SAME_JOIN_SECONDS = 100_000, 30
Labels = tuple[str, ...]
Cap = Callable[[str, str, float, object], str]


@dataclass(slots=True)
class _Person:
    labels: Labels
    outcome: str | None = None
    time: float = 0.0


class Joins:
    def __init__(
        self, sources: Iterable[str] = (), tags: Sequence[str] = (), cap: Cap | None = None
    ) -> None:
        """`cap` gives a tag's value as history keeps it."""
        self.label_names = tuple(
            f"tag_{key}" if key in _TAKEN else key.replace("-", "_") for key in tags
        )
        self.joins, self.seconds = Counter[Labels](), Counter[Labels]()
        self._tags, self._cap, self._sources = tags, cap, list(sources)
        self._unknown = ("unknown",) * len(tags)
        self._people: OrderedDict[tuple[str | None, str | None, str], _Person] = OrderedDict()
        self._label_sets: set[Labels] = set()
        self._admit(self._unknown)

    def apply(self, update: Update) -> None:
        for connection in update.connections:
            self._take(connection)
        if update.windows and self._tags:
            self._observe(update.windows)

    def _admit(self, labels: Labels) -> Labels:
        if labels not in self._label_sets:
            if len(self._label_sets) >= MOST_LABEL_SETS:
                return ("other",) * len(labels)
            self._label_sets.add(labels)
            # A counter that first appears above zero hides that rise from rate().
            self.joins.update({(s, each, *labels): 0 for s in self._sources for each in OUTCOMES})
        return labels

    def _take(self, it: Connection) -> None:
        outcome, name = _outcome(it), it.person.name or it.person.key
        given = [
            it.facts.get(f"tag.{key}", it.tenant if key == "tenant" else None) for key in self._tags
        ]
        if not (outcome or any(given)):
            return
        person = self._people.setdefault(
            (it.tenant, it.room or it.call_id, name), _Person(self._unknown)
        )
        if self._cap and any(given):
            each = zip(self._tags, given, person.labels, strict=True)
            labels = (
                self._cap(k, str(new), it.time, (it.tenant, it.room, name)) if new else old
                for k, new, old in each
            )
            person.labels = self._admit(tuple(labels))
        # A SIP call gives its outcome once more as it ends.
        again = outcome == person.outcome and (
            it.call_id or it.time < person.time + _SAME_JOIN_SECONDS
        )
        dropped = "outcome" not in it.facts and person.outcome == "connected"
        if outcome and not again and not dropped:
            self.joins[it.source, outcome, *person.labels] += 1
            person.outcome, person.time = outcome, it.time
        if len(self._people) > _MOST_PEOPLE:
            self._people.popitem(last=False)

    def _observe(self, windows: Windows) -> None:
        """A person counts once in each window, by the worst stream that they received."""
        lowest: dict[tuple[int, float], tuple[float, Labels]] = {}
        rows = zip(
            windows.streams, windows["end"].tolist(), delivered(windows).tolist(), strict=True
        )
        for stream, end, score in rows:
            if (who := stream.receiver) and (call := stream.call) and score > 0:
                if person := self._people.get(
                    key := (call.tenant, call.room or call.call_id, who.name)
                ):
                    self._people.move_to_end(key)
                found = score, person.labels if person else self._unknown
                lowest[who.number, end] = min(lowest.get((who.number, end), found), found)
        for score, labels in lowest.values():
            grade = GRADES[(score >= POOR_BELOW) + (score >= GOOD_FROM)]
            for each in GRADES[:-1]:
                self.seconds[each, *labels] += WINDOW_SECONDS * (each == grade)


_TAKEN = ("source", "outcome", "grade", "job", "instance")


def _outcome(connection: Connection) -> str | None:
    facts = connection.facts
    outcome = facts.get("outcome") or ("failed" if facts.get("failed") else None)
    if outcome == "failed" and "status_code" in facts and "failed" not in facts:
        return DECLINED
    return str(outcome) if outcome in OUTCOMES else None
