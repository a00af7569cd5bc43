"""What each word of a search may stand for, and why a call that was found matches."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from qoemon.export.records import Record
from qoemon.history import facts
from qoemon.history.call_summary import CallSummary
from qoemon.history.moments import DAMAGED_PICTURE
from qoemon.history.names import CALL_ID, PERSON, ROOM, Namer, id_term, plain, word_term, words
from qoemon.history.numbers import digits_of
from qoemon.history.query import Query
from qoemon.scoring.causes import CAUSES
from qoemon.scoring.grades import GOOD_FROM

GRADES = ("poor", "fair", "good", "no score")
BLAMES = {"uplink": "sender", "downlink": "receiver", "gateway": "gateway"}
CAUSE_WORDS = (*CAUSES, DAMAGED_PICTURE)
_KEYWORDS = ("live", *GRADES, *facts.OUTCOMES, *BLAMES, *CAUSE_WORDS)
_KEYWORD = re.compile(rf"(?<!\S)({'|'.join(_KEYWORDS)})(?!\S)", re.IGNORECASE)
_LABEL = re.compile(r"^(room|call|participant) +(?=\S)", re.IGNORECASE)
"""A row shows these before a name or an id."""
_KINDS = (ROOM, PERSON, CALL_ID)
_MOST_PHRASES, _MOST_REASONS = 4, 4


class Word(NamedTuple):
    """A call must have one of these terms, or an id that begins so, or be what the keyword says."""

    text: str
    terms: tuple[bytes, ...] = ()
    beginnings: tuple[bytes, ...] = ()
    call_id: str | None = None
    keyword: str | None = None

    @property
    def is_loose(self) -> bool:
        """Whether SQL lets every recent call through for it, as their rows may be out of date."""
        return self.keyword not in (None, "poor", *facts.OUTCOMES)

    def is_among(self, terms: Iterable[bytes]) -> bool:
        return any(term in self.terms or term.startswith(self.beginnings) for term in terms)


class Phrase(NamedTuple):
    """One whole name, or else words that are each found, with those of people in one name."""

    whole: Word
    words: tuple[Word, ...] = ()

    def conditions(self) -> list[Word]:
        """For each, something that a call must have."""
        either = (it._replace(terms=it.terms + self.whole.terms) for it in self.words)
        return list(either) or [self.whole]


def phrases(query: Query, namer: Namer, named: bool) -> list[Phrase]:
    def whole(text: str, *kinds: bytes) -> tuple[bytes, ...]:
        tags = {*facts.alias_tags(text, namer), namer.tag(plain(text))} if named else ()
        return tuple(kind + tag for kind in kinds for tag in tags)

    def word(text: str, is_id: bool) -> Word:
        lower = text.lower()
        beginnings = [word_term(kind, lower) for kind in _KINDS if named]
        # A number such as a room's would be the start of some SSRC.
        if re.fullmatch(r"[0-9a-f]{6,}", lower) and (is_id or not lower.isdigit()):
            beginnings.append(id_term(lower))
        ssrc = str(int(lower, 16)) if re.fullmatch(r"0x[0-9a-f]{1,8}", lower) else lower
        call = lower if re.fullmatch(r"[0-9a-f]{4,40}", lower) else None
        keyword = lower if lower in _KEYWORDS else None
        return Word(text, (id_term(ssrc), *whole(text, *_KINDS)), tuple(beginnings), call, keyword)

    def phrase(text: str) -> Phrase:
        rest, is_id = _LABEL.sub("", text), text.lower().startswith("participant ")
        if digits_of(rest) and " " in rest:
            parts = [re.sub(r"\D", "", rest)]
        else:
            pieces = enumerate(_KEYWORD.split(rest))
            parts = [each for n, piece in pieces for each in ([piece] if n % 2 else words(piece))]
        terms = {*whole(text, *_KINDS), *whole(rest, *_KINDS), *whole(query.words, *_KINDS)}
        return Phrase(Word(rest, tuple(terms)), tuple(word(each, is_id) for each in parts))

    texts = list(filter(None, map(str.strip, query.words.split(","))))
    found = list(map(phrase, texts[:_MOST_PHRASES]))
    if room := query.room:
        found.append(Phrase(Word(room, whole(room, ROOM) + whole(_LABEL.sub("", room), ROOM))))
    if person := query.participant:
        own = (Word(each, (), (word_term(PERSON, each) + b"\0",)) for each in words(person))
        found.append(Phrase(Word(person, whole(person, PERSON)), tuple(own)))
    return found


def reasons(sought: list[Phrase], summary: CallSummary, record: Record) -> list[str] | None:
    """What the words were found in. None if a keyword does not hold, as rows can be out of date."""
    found: list[str] = []
    named = list(_names(summary, record)) if sought else []
    for phrase in sought:
        left = phrase.conditions()
        # The name that has most of the words comes first, so that Ann Lee is not found by Bob Lee.
        hits = [(text, [it for it in left if it.is_among(terms)]) for text, terms in named]
        for text, its in sorted(hits, key=lambda hit: -len(hit[1])):
            if any(each in left for each in its):
                found.append(text or phrase.whole.text)
                left = [each for each in left if each not in its]
        for each in left:
            if each.keyword and not _holds(each.keyword, record):
                return None
            by_call = each.call_id and record["call"].startswith(each.call_id)
            found.append(record["call"] if by_call else each.text)
    return list(dict.fromkeys(found))[:_MOST_REASONS]


def _names(summary: CallSummary, record: Record) -> Iterator[tuple[str | None, list[bytes]]]:
    """As they are shown, with their terms."""
    for name, kind, text in (
        (summary.room, ROOM, record["room"] and f"Room {record['room']}"),
        (summary.call_id, CALL_ID, record["call_id"]),
    ):
        yield from [(text, list(name.terms(kind)))] if name else ()
    shown = {each["id"]: each["name"] for each in record["participants"]}
    for key, person in summary.people.items():
        yield shown[key], [id_term(key), *person.name.terms(PERSON)]
    for name, known in summary.connections:
        for each in (name, *facts.aliases(known)):
            yield each.text, list(each.terms(PERSON))


def _holds(keyword: str, record: Record) -> bool:
    lowest = record["lowest_mos"]
    grade = "no score" if lowest is None else "good" if lowest >= GOOD_FROM else "fair"
    true = {"poor" if record["poor_seconds"] else grade, record["outcome"]}
    true |= {each["connection"].get("failed") and facts.FAILED for each in record["participants"]}
    true |= {word for each in record["incidents"] for word in (each["blame"], *each["causes"])}
    return record["live"] is True if keyword == "live" else BLAMES.get(keyword, keyword) in true
