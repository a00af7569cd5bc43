"""What history keeps of `Connection.facts`, and which of them say who a person is."""

from typing import TYPE_CHECKING

from qoemon.history.batch import Facts
from qoemon.history.names import Name, Namer

if TYPE_CHECKING:
    from qoemon.history.call_summary import CallSummary

OUTCOMES = CONNECTED, ONE_WAY, NO_MEDIA, FAILED = "connected", "one way", "no media", "failed"
TAG = "tag."
IDENTIFYING = ("id", "numbers", "address")
_HASHES = "hashes"
"""Of the person's id and numbers, which find them even where no text is kept."""


def _alias_texts(facts: Facts) -> dict[str, list[str]]:
    id_and_numbers = {
        "id": [str(facts.get("id", ""))],
        "numbers": str(facts.get("numbers", "")).split(),
    }
    return {key: texts for key, texts in id_and_numbers.items() if key in facts}


def kept(facts: Facts, namer: Namer) -> Facts:
    """The facts as they are stored."""
    hashes: Facts = {
        f"{key}.{_HASHES}": " ".join(namer.tag(text).hex() for text in texts)
        for key, texts in _alias_texts(facts).items()
    }
    return {k: v for k, v in facts.items() if namer.keeps_text or k not in IDENTIFYING} | hashes


def aliases(facts: Facts) -> list[Name]:
    """A person's id, if they have one, and then their numbers."""
    texts, found = _alias_texts(facts), []
    for key in ("id", "numbers"):
        tags = str(facts.get(f"{key}.{_HASHES}", "")).split()
        own = texts.get(key, [])
        found += [Name(bytes.fromhex(t), own[n] if own else None) for n, t in enumerate(tags)]
    return found


def anonymous(facts: Facts) -> Facts:
    return {k: v for k, v in facts.items() if k.partition(".")[0] not in IDENTIFYING}


def shown(facts: Facts, named: bool) -> Facts:
    """Tags' values count as names."""
    if named:
        return {k: v for k, v in facts.items() if not k.endswith(f".{_HASHES}")}
    return {k: v for k, v in anonymous(facts).items() if not k.startswith(TAG)}


def outcome_of(facts: Facts, had_media: bool) -> str:
    """Of one person's attempt to join."""
    if facts.get("outcome") in OUTCOMES:
        return str(facts["outcome"])
    return CONNECTED if had_media else FAILED if facts.get("failed") else NO_MEDIA


def outcome(summary: "CallSummary") -> str:
    """A meeting that had media is connected, even if somebody could not join it."""
    own = {outcome_of(f, False) for _, f in summary.connections if "outcome" in f or "failed" in f}
    had_media = bool(summary.lane.levels)
    if had_media and not summary.call_id:
        own -= {FAILED, NO_MEDIA}
    if not own:
        return CONNECTED if had_media else NO_MEDIA
    return next(each for each in (ONE_WAY, NO_MEDIA, CONNECTED, FAILED) if each in own)
