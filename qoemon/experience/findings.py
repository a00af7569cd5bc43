"""Each window's findings: the spans of the evidence that its figures rest on."""

from collections import defaultdict
from typing import Any, cast

import numpy as np

from qoemon.findings import (
    AUDIO_BESIDE_LOSS,
    DECODER_STALLED,
    REPORTED_LOSS,
    UPLINK_OUTAGE,
    Finding,
    FindingKind,
    Rule,
)
from qoemon.inference.spans import KIND_NAMES, Span
from qoemon.ledger import BY_BROWSER, VIDEO
from qoemon.windows import WINDOW_SECONDS, Windows
from qoemon.wire.columns import Floats

_LEAST_SECONDS = 0.05
"""Shorter damage is a packet or two, and is not listed."""
_Found = list[tuple[FindingKind, Rule, float, float, float]]


def damaged_seconds(windows: Windows) -> dict[str, Floats]:
    """By kind of finding."""
    heard = np.fmin(np.fmax(windows["audio.seconds"], windows["outage_seconds"]), WINDOW_SECONDS)
    return {
        "outage": windows["outage_seconds"],
        "freeze": windows["video.frozen_seconds"],
        "concealment": windows["audio.concealed_ratio"] * heard,
    }


def add_findings(windows: Windows, spans: dict[Any, list[Span]]) -> None:
    """`spans` are by role, way in and place."""
    figures = damaged_seconds(windows)
    by_place: defaultdict[int, _Found] = defaultdict(list)
    for (role, way, place), own in spans.items():
        used = windows["video.by_browser" if role == VIDEO else "audio.by_browser"][place]
        for span in own:
            kind = cast(FindingKind, KIND_NAMES[span.kind])
            if used == (way == BY_BROWSER) or kind == "pause":
                by_place[place].append((kind, span.rule, span.start, span.end, span.seconds))
    hurt = np.flatnonzero(np.fmax.reduce(list(figures.values())) >= _LEAST_SECONDS)
    findings, rules = np.full((2, len(windows)), None)
    for place in by_place.keys() | set(hurt.tolist()):
        seconds = {kind: column.item(place) for kind, column in figures.items()}
        if listed := _listed(by_place[place], seconds, windows, place):
            longest = sorted(listed, key=lambda each: (each.kind == "pause", -each.seconds))
            findings[place], rules[place] = listed, tuple(dict.fromkeys(it.rule for it in longest))
    windows.columns["findings"], windows.columns["rules"] = findings, rules


def _listed(
    found: _Found, seconds: dict[str, float], windows: Windows, place: int
) -> tuple[Finding, ...]:
    """An outage stands for the freeze and the concealment within it, and any damage for a pause."""
    end, listed = windows["end"].item(place), list[Finding]()
    for kind in ("outage", "freeze", "concealment", "pause"):
        if not seconds.get(kind, WINDOW_SECONDS) >= _LEAST_SECONDS:
            continue
        own = [each for each in found if each[0] == kind]
        unexplained = seconds.get(kind, 0) - (
            seconds["outage"] if listed and kind != "pause" else 0
        )
        if not own and unexplained >= _LEAST_SECONDS:
            rule = _rule_of_columns(kind, windows, place)
            own = [(kind, rule, end - WINDOW_SECONDS, end, unexplained)]
        # Sound and picture each have the span of an outage, and the longer is listed.
        for _, rule, start, until, lasted in sorted(own, key=lambda each: -each[4]):
            new = Finding(kind, start, until, min(lasted, until - start), rule.name, rule.basis)
            if lasted >= _LEAST_SECONDS and not any(_covers(old, new) for old in listed):
                listed.append(new)
    return tuple(sorted(listed, key=lambda each: each.start))


def _covers(old: Finding, new: Finding) -> bool:
    if new.kind == "pause" or old.kind == "outage" or (old.kind, old.rule) == (new.kind, new.rule):
        return min(old.end, new.end) - max(old.start, new.start) > 0.8 * (new.end - new.start)
    return False


def _rule_of_columns(kind: str, windows: Windows, place: int) -> Rule:
    """For a figure that no span of the stream's own accounts for."""
    if kind == "concealment":
        guessed = windows["estimated"][place] and windows["evidence"][place] == "packets"
        return AUDIO_BESIDE_LOSS if guessed else REPORTED_LOSS
    decoded = kind == "freeze" and not np.isnan(windows["frame_mos"][place])
    return DECODER_STALLED if decoded else UPLINK_OUTAGE
