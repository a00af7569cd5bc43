"""What history keeps of `Connection.facts`, and which of them say who a person is."""

from functools import lru_cache
from itertools import chain, repeat
from typing import TYPE_CHECKING

from qoemon.history.batch import Facts
from qoemon.history.names import CACHED_NAMES, Name, Namer
from qoemon.history.numbers import number_forms, sought_forms

if TYPE_CHECKING:
    from qoemon.history.call_summary import CallSummary

OUTCOMES = CONNECTED, ONE_WAY, NO_MEDIA, FAILED = "connected", "one way", "no media", "failed"
TAG = "tag."
IDENTIFYING = ("id", "numbers", "address")
_ALIASES = {"id": "id.hashes", "numbers": "numbers.hashes"}
"""Where the hashes of these facts are. They find a person even where no text is kept."""


def _texts(key: str, value: object) -> list[str]:
    return str(value).split() if key == "numbers" else [str(value)]


@lru_cache(CACHED_NAMES)
def _hashes(namer: Namer, key: str, value: str | float) -> str:
    texts = _texts(key, value)
    forms = [form for text in texts for form in number_forms(text) if key == "numbers"]
    return " ".join([namer.tag(text).hex() for text in (*texts, *dict.fromkeys(forms))])


def kept(facts: Facts, namer: Namer) -> Facts:
    """The facts as they are stored."""
    found = {k: v for k, v in facts.items() if namer.keeps_text or k not in IDENTIFYING}
    for key, of_hashes in _ALIASES.items():
        if key in facts:
            found[of_hashes] = _hashes(namer, key, facts[key])
    return found


def alias_hashes(facts: Facts) -> list[str]:
    """Of a person's id, if they have one, and then of their numbers."""
    return [each for key in _ALIASES.values() if key in facts for each in str(facts[key]).split()]


def aliases(facts: Facts) -> list[Name]:
    """The same, each with its text if that is kept."""
    found = list[Name]()
    for key, of_hashes in _ALIASES.items():
        tags = map(bytes.fromhex, str(facts.get(of_hashes, "")).split())
        texts = _texts(key, facts[key]) if key in facts else ()
        found += map(Name, tags, chain(texts, repeat(None)))
    return found


def alias_tags(text: str, namer: Namer) -> list[bytes]:
    """Those of which a person with this name, id or number has one."""
    return [namer.tag(each) for each in (text, *sought_forms(text))]


def anonymous(facts: Facts) -> Facts:
    return {k: v for k, v in facts.items() if k.partition(".")[0] not in IDENTIFYING}


def shown(facts: Facts, named: bool) -> Facts:
    """Tags' values count as names."""
    facts = {key: value for key, value in facts.items() if key != "time"}
    if named:
        return {k: v for k, v in facts.items() if k not in _ALIASES.values()}
    return {k: v for k, v in anonymous(facts).items() if not k.startswith(TAG)}


def outcome_of(facts: Facts, had_media: bool) -> str:
    """Of one person's attempt to join."""
    if facts.get("outcome") in OUTCOMES:
        return str(facts["outcome"])
    return CONNECTED if had_media else FAILED if facts.get("failed") else NO_MEDIA


def outcome(summary: "CallSummary") -> str:
    """A meeting that had media is connected, even if somebody could not join it."""
    own = {outcome_of(f, False) for _, f in summary.connections if "outcome" in f or "failed" in f}
    had_media = bool(summary.scores.levels)
    if had_media and not summary.call_id:
        own -= {FAILED, NO_MEDIA}
    if not own:
        return CONNECTED if had_media else NO_MEDIA
    return next(each for each in (ONE_WAY, NO_MEDIA, CONNECTED, FAILED) if each in own)


def is_fault(facts: Facts) -> bool:
    """Of a failed attempt. A SIP call that was busy, declined or cancelled is nobody's fault."""
    return "failed" in facts or "status_code" not in facts
