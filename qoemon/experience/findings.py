"""Each window's findings: the spans of the evidence that its figures rest on."""

from enum import IntEnum
from math import isnan
from operator import attrgetter, itemgetter
from typing import Any

from qoemon.findings import (
    AUDIO_BESIDE_LOSS,
    DECODER_STALLED,
    REPORTED_LOSS,
    UPLINK_OUTAGE,
    Finding,
    Rule,
)
from qoemon.inference.spans import CONCEALMENT, FREEZE, KIND_NAMES, OUTAGE, PAUSE, Span
from qoemon.ledger.closing import BY_BROWSER
from qoemon.ledger.packet import VIDEO
from qoemon.native import TableRow, fmax, fmin
from qoemon.windows import WINDOW_SECONDS, Layout, Windows, words

_LEAST_LISTED_SECONDS = 0.05
"""Shorter damage is a packet or two."""
_Found = tuple[str, Rule, float, float, float]
"""A kind, a rule, a start, an end and the seconds of damage between them."""
_BY_START, _BY_SECONDS = attrgetter("start"), itemgetter(4)


class Shown(IntEnum):
    END, OUTAGE_SECONDS, VIDEO_FROZEN_SECONDS, AUDIO_CONCEALED_RATIO, AUDIO_SECONDS = range(5)
    VIDEO_BY_BROWSER, AUDIO_BY_BROWSER, ESTIMATED, FRAME_MOS = range(5, 9)


SHOWN = Layout(Shown)


def damaged_seconds(window: TableRow, kind: int) -> float:
    """By the window's figures. They do not bound a pause."""
    outage = window.get(Shown.OUTAGE_SECONDS)
    if kind == CONCEALMENT:
        heard = fmin(fmax(window.get(Shown.AUDIO_SECONDS), outage), WINDOW_SECONDS)
        return window.get(Shown.AUDIO_CONCEALED_RATIO) * heard
    if kind == FREEZE:
        return window.get(Shown.VIDEO_FROZEN_SECONDS)
    return outage if kind == OUTAGE else WINDOW_SECONDS


def add_findings(windows: Windows, spans: dict[Any, list[Span]]) -> None:
    """`spans` are by role, way in and place."""
    window = TableRow(SHOWN.read(windows.columns))
    evidence: list[str] = windows["evidence"].tolist()
    by_place: list[list[_Found] | None] = [None] * len(evidence)
    for (role, way, at), own in spans.items():
        window.at = at
        by_browser = window.has(Shown.VIDEO_BY_BROWSER if role == VIDEO else Shown.AUDIO_BY_BROWSER)
        found = by_place[at] = by_place[at] or []
        for span in own:
            if by_browser == (way == BY_BROWSER) or span.kind == PAUSE:
                found.append((KIND_NAMES[span.kind], span.rule, span.start, span.end, span.seconds))
    findings: list[tuple[Finding, ...] | None] = [None] * len(evidence)
    rules: list[tuple[str, ...] | None] = [None] * len(evidence)
    listed: list[Finding] = []
    for place in range(len(evidence)):
        window.at = place
        # An outage stands for the freeze and the concealment within it, and any damage for a pause.
        for kind in range(PAUSE + 1):
            if damaged_seconds(window, kind) >= _LEAST_LISTED_SECONDS:
                _list(listed, kind, by_place[place], window, evidence[place])
        if len(listed) == 1:
            rules[place] = (listed[0].rule,)
        elif listed:
            listed.sort(key=_BY_START)
            rules[place] = tuple({it.rule: None for it in sorted(listed, key=_longest_first)})
        if listed:
            findings[place], listed = tuple(listed), []
    windows.columns["findings"], windows.columns["rules"] = words(findings), words(rules)


def _list(
    listed: list[Finding], kind: int, found: list[_Found] | None, window: TableRow, evidence: str
) -> None:
    if found is None and kind == PAUSE:
        return
    name: Any = KIND_NAMES[kind]
    own = [] if found is None else [each for each in found if each[0] == name]
    unexplained = damaged_seconds(window, kind)
    unexplained -= window.get(Shown.OUTAGE_SECONDS) if listed else 0.0
    if not own and kind != PAUSE and unexplained >= _LEAST_LISTED_SECONDS:
        rule, end = _rule_of_columns(kind, window, evidence), window.get(Shown.END)
        own.append((name, rule, end - WINDOW_SECONDS, end, unexplained))
    if len(own) > 1:  # Sound and picture each have the span of an outage; the longer is listed.
        own.sort(key=_BY_SECONDS, reverse=True)
    for _, rule, start, until, lasted in own:
        if lasted >= _LEAST_LISTED_SECONDS:
            new = Finding(name, start, until, min(lasted, until - start), rule.name, rule.basis)
            if not [old for old in listed if _covers(old, new)]:
                listed.append(new)


def _longest_first(finding: Finding) -> Any:
    return finding.kind == "pause", -finding.seconds


def _covers(old: Finding, new: Finding) -> bool:
    if new.kind == "pause" or old.kind == "outage" or (old.kind, old.rule) == (new.kind, new.rule):
        return min(old.end, new.end) - max(old.start, new.start) > 0.8 * (new.end - new.start)
    return False


def _rule_of_columns(kind: int, window: TableRow, evidence: str) -> Rule:
    """For a figure that no span of the stream's own accounts for."""
    if kind == CONCEALMENT:
        guessed: bool = window.has(Shown.ESTIMATED) and evidence == "packets"
        return AUDIO_BESIDE_LOSS if guessed else REPORTED_LOSS
    decoded: bool = kind == FREEZE and not isnan(window.get(Shown.FRAME_MOS))
    return DECODER_STALLED if decoded else UPLINK_OUTAGE
