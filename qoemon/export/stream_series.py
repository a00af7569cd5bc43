"""The series of each stream, written straight as exposition text.

They are most of a scrape, and prometheus-client spends ten times longer on each, escaping labels.
Only identities need that: all other labels are hex ids and fixed words.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from qoemon.export.fields import FIELDS, Field, column, names_of
from qoemon.export.ids import CallIds, culprit_id
from qoemon.people import Identity
from qoemon.windows import NO_MEDIA, Windows

INFO_MEANING = "Always 1, with the labels that say how the stream is scored"
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def own_label(field: Field) -> str | None:
    return "kind" if "KIND" in field.name else "cause" if "*" in field.name else None


def stream_series(windows: Windows, calls: CallIds, show_identities: bool) -> Iterator[str]:
    ways = (column(windows, name, "word").tolist() for name in ("direction", "source"))
    labels = [
        f'direction="{direction}",source="{source}",stream="{stream.id}"'
        for stream, direction, source in zip(windows.streams, *ways, strict=True)
    ]
    yield _head("info", INFO_MEANING)
    facts = _facts(windows, calls, show_identities)
    for common, *words in zip(labels, *facts.values(), strict=True):
        more = "".join(f',{name}="{word or ""}"' for name, word in zip(facts, words, strict=True))
        yield f"qoemon_stream_info{{{common}{more}}} 1\n"
    sounding = column(windows, "reason", "word") != NO_MEDIA
    for field in FIELDS:
        if field.gauge:
            yield _head(field.gauge, field.meaning)
            for name in names_of(field, windows):
                values = column(windows, name) * field.gauge_factor
                known = np.flatnonzero(sounding & ~np.isnan(values))
                start, end = f"qoemon_stream_{field.gauge}{{", f"{_own(field, name)}}}"
                for place, value in zip(known.tolist(), values[known].tolist(), strict=True):
                    yield f"{start}{labels[place]}{end} {value:.6g}\n"


def _head(name: str, text: str) -> str:
    return f"# HELP qoemon_stream_{name} {text}.\n# TYPE qoemon_stream_{name} gauge\n"


def _own(field: Field, name: str) -> str:
    kind, _, cause = name.partition(".")
    label = own_label(field)
    return f',{label}="{kind if label == "kind" else cause}"' if label else ""


def _facts(windows: Windows, calls: CallIds, show_identities: bool) -> dict[str, list[Any]]:
    facts: dict[str, list[Any]] = {}
    for field in FIELDS:
        if field.label:
            values = column(windows, field.name, field.form)
            words = np.where(values, "true", "false") if field.form == "flag" else values
            facts[field.name] = words.tolist()
    facts["call"] = calls.of_all(windows)
    facts["culprit"] = list(map(culprit_id, windows.streams, facts["call"], facts["blame"]))
    for place, name in enumerate(Identity._fields if show_identities else ()):
        facts[name] = [(each.identity[place] or "").translate(_ESCAPES) for each in windows.streams]
    return facts
