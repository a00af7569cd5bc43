"""The text of /metrics. What is not known is absent."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from qoemon.export.fleet import BOUNDS, COUNTERS, HISTOGRAMS, SUMS
from qoemon.export.status import Status
from qoemon.export.stream_series import stream_series

_VERSION = version("qoemon")
_PLACE = ("source", "direction")
_Samples = Iterable[tuple[tuple[str | None, ...], float]]
STREAMS_MEANING = "Streams tracked now, `scored` or `unscored`"
RULE_CHECKS_MEANING = "Windows in which a browser's statistics could check a rule"
BY_TAGS = {
    "joins_total": (
        "People's attempts to join, and SIP calls, by how they went",
        ("source", "outcome"),
    ),
    "received_seconds_total": ("Time that people received, if there are `public_tags`", ("grade",)),
}
"""Each has a further label for each public tag."""


class Own(NamedTuple):
    meaning: str
    read: Callable[[Status], Mapping[str, float] | float]
    label: str | None = None


# fmt: off
OWN = {
    "input_total":
        Own("Datagrams, frames and events received", lambda s: s.counters.inputs, "source"),
    "rejects_total":
        Own("Input that was unreadable or refused", lambda s: s.counters.rejects, "reason"),
    "drops_total":
        Own("Input that qoemon itself could not take", lambda s: s.counters.drops, "reason"),
    "restarts_total":
        Own("Sources and processes that were started again", lambda s: s.counters.restarts, "part"),
    "stage_cpu_seconds_total": Own(
        "CPU time of `counting`, `placing`, `scoring`, `export` and `history`, on one core,"
        " and of `history_process`",
        lambda s: s.counters.stage_seconds, "stage"),
    "lag_seconds": Own("How far scoring is behind the clock", lambda s: s.lag_seconds()),
    "shed_calls":
        Own("Calls unscored for lack of CPU or of room", lambda s: s.counters.shed_calls),
    "shed_streams": Own("The streams of those calls", lambda s: s.counters.shed_streams),
    "source_up": Own("1 while the source is listening", lambda s: s.sources_up(), "source"),
    "series_capped_streams":
        Own("Streams that the cap leaves without series", lambda s: s.board.over_cap),
    "picture_cpu_seconds_total": Own("CPU time of the decoders", lambda s: s.picture_cpu_seconds()),
    "picture_budget_cores": Own("What they may use", lambda s: s.picture_budget_cores),
    "history_up": Own("1 while history is being saved", lambda s: s.history.up),
    "history_errors_total": Own("Tries at saving it that failed", lambda s: s.history.errors),
    "history_queued_bytes": Own("What waits to be saved", lambda s: s.history.queued_bytes),
    "events_waiting":
        Own("Events that a receiver has not taken yet", lambda s: s.events_waiting, "receiver"),
    "build_info": Own("Always 1", lambda _: {_VERSION: 1}, "version"),
}
# fmt: on


class Scrape(Collector):
    """Copies what it needs when it is made, so that another thread may write the text."""

    def __init__(self, status: Status) -> None:
        self._status = status
        self._exported = status.board.exported()
        self._families = [*_fleet(status), _streams(status), *_joins(status), *_own(status)]

    def collect(self) -> Iterator[Metric]:
        yield from self._families
        yield from PROCESS_COLLECTOR.collect()

    def text(self) -> bytes:
        lines = stream_series(self._exported, self._status.calls, self._status.show_identities)
        return "".join(lines).encode(errors="replace") + generate_latest(self)


def _given(labels: Iterable[str | None]) -> list[str]:
    return [label for label in labels if label is not None]


def _family(name: str, text: str, labels: Iterable[str | None], samples: _Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"qoemon_{name}", f"{text}.", labels=_given(labels))
    for words, value in samples:
        family.add_metric(_given(words), value)
    return family


def _fleet(status: Status) -> Iterator[Metric]:
    places = sorted(status.fleet.totals.items())
    for name, total in HISTOGRAMS.items():
        labels = _given((*_PLACE, total.label))
        family = HistogramMetricFamily(f"qoemon_{name}", f"{total.meaning}.", labels=labels)
        for place, totals in places:
            for word, histogram in totals.histograms[name].items():
                counts = histogram[:-1].cumsum().tolist()
                buckets = [*zip(map(str, BOUNDS), counts, strict=True), ("+Inf", counts[-1])]
                family.add_metric(_given((*place, word)), buckets, histogram[-1])
        yield family
    for name, total in (COUNTERS | SUMS).items():
        samples = [((*at, word), n) for at, t in places for word, n in t.counters[name].items()]
        yield _family(name, total.meaning, (*_PLACE, total.label), samples)


def _streams(status: Status) -> Metric:
    rows, samples = status.board.rows(), []
    unscored = np.isnan(status.board.numbers("mos", rows))
    for state, chosen in (("scored", ~unscored), ("unscored", unscored)):
        counts = Counter(dict.fromkeys(status.fleet.totals, 0))
        counts.update(status.board.count_by(_PLACE, rows[chosen]))
        samples += [((*place, state), count) for place, count in sorted(counts.items())]
    return _family("streams", STREAMS_MEANING, (*_PLACE, "state"), samples)


def _joins(status: Status) -> Iterator[Metric]:
    joins = status.joins
    for (name, (meaning, labels)), counts in zip(
        BY_TAGS.items(), (joins.joins, joins.seconds), strict=True
    ):
        yield _family(name, meaning, (*labels, *joins.label_names), sorted(counts.items()))


def _own(status: Status) -> Iterator[Metric]:
    checks = sorted(status.counters.rule_checks.items())
    yield _family("rule_checks_total", RULE_CHECKS_MEANING, ("rule", "result"), checks)
    for name, own in OWN.items():
        value = own.read(status)
        by_word = sorted(value.items()) if isinstance(value, Mapping) else [(None, value)]
        yield _family(name, own.meaning, [own.label], [((word,), n) for word, n in by_word])
