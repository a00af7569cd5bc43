"""The text of /metrics. What is not known is absent."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import version
from itertools import accumulate

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from qoemon.export.fleet import BOUNDS, Histogram, Totals
from qoemon.export.status import Status
from qoemon.export.stream_gauges import stream_gauges
from qoemon.scoring.score import Score
from qoemon.tracking.windows import Identity

_VERSION = version("qoemon")
_PLACE = ("source", "direction")
_STREAM = ("stream", *_PLACE)
_Samples = Iterable[tuple[tuple[str, ...], float | None]]


def _family(name: str, text: str, labels: Iterable[str], samples: _Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"qoemon_{name}", text, labels=list(labels))
    for label_values, value in samples:
        if value is not None:
            family.add_metric(label_values, value)
    return family


def _histograms(
    name: str, text: str, labels: Iterable[str], each: Iterable[tuple[tuple[str, ...], Histogram]]
) -> Metric:
    family = HistogramMetricFamily(f"qoemon_{name}", text, labels=list(labels))
    for label_values, histogram in each:
        counts = list(accumulate(histogram.counts))
        buckets = [*zip(map(str, BOUNDS), counts, strict=True), ("+Inf", counts[-1])]
        family.add_metric(label_values, buckets, histogram.sum)
    return family


def _by_word(counts: Mapping[str, float]) -> _Samples:
    return [((word,), count) for word, count in sorted(counts.items())]


def metrics_text(status: Status) -> bytes:
    exported = status.board.exported()
    return stream_gauges(exported) + generate_latest(_Scrape(status, exported))


class _Scrape(Collector):
    def __init__(self, status: Status, exported: list[Score]) -> None:
        self._status = status
        self._exported = exported

    def collect(self) -> Iterator[Metric]:
        yield self._info()
        yield from self._fleet()
        yield from self._own()
        yield from PROCESS_COLLECTOR.collect()

    def _info(self) -> Metric:
        status, samples = self._status, []
        names = [*_STREAM, "model", "evidence", "estimated", "reason", "call"]
        names += Identity._fields if status.show_identities else ()
        for score in self._exported:
            window = score.window
            labels = (window.stream, window.source, window.direction)
            facts = [score.model, window.evidence, str(window.estimated).lower(), score.reason]
            facts.append(status.call(window.identity))
            facts += window.identity if status.show_identities else ()
            samples.append(((*labels, *(fact or "" for fact in facts)), 1))
        return _family("stream_info", "How the stream is scored, and why so.", names, samples)

    def _fleet(self) -> Iterator[Metric]:
        places = sorted(self._status.fleet.totals.items())

        def by(of_totals: Callable[[Totals], Mapping[str, float]]) -> _Samples:
            return [((*at, word), n) for at, t in places for word, n in of_totals(t).items()]

        scores = [((*at, model), h) for at, t in places for model, h in t.mos_by_model.items()]
        yield _histograms("mos", "Scores of all windows.", (*_PLACE, "model"), scores)
        pictures = [(at, totals.frame_mos) for at, totals in places]
        yield _histograms("frame_mos", "Picture scores of all windows.", _PLACE, pictures)
        text = "Scored windows, by what cost each the most."
        yield _family("windows_total", text, (*_PLACE, "cause"), by(lambda t: t.windows_by_cause))
        text = "MOS lost to each cause, summed over all windows."
        yield _family("impairment_total", text, (*_PLACE, "cause"), by(lambda t: t.cost_by_cause))
        text, unscored = "Windows with no score.", by(lambda t: t.unscored_by_reason)
        yield _family("unscored_windows_total", text, (*_PLACE, "reason"), unscored)

        states = ("scored", "unscored")
        counts = Counter({(*place, state): 0 for place, _ in places for state in states})
        counts.update(
            (score.window.source, score.window.direction, states[score.mos is None])
            for score in (entry.score for entry in self._status.board.entries.values())
        )
        yield _family("streams", "Streams tracked now.", (*_PLACE, "state"), counts.items())

    def _own(self) -> Iterator[Metric]:
        status, counters = self._status, self._status.counters
        for name, text, label, counts in (
            ("input_total", "Datagrams, frames and events received.", "source", counters.inputs),
            ("rejects_total", "Input that was unreadable or refused.", "reason", counters.rejects),
            ("drops_total", "Input that qoemon itself could not take.", "reason", counters.drops),
            ("restarts_total", "Parts that failed and were restarted.", "part", counters.restarts),
            ("source_up", "Whether the source is listening.", "source", status.sources_up()),
        ):
            yield _family(name, text, [label], _by_word(counts))
        over_cap = len(status.board.entries) - len(self._exported)
        for name, text, value in (
            ("series_capped_streams", "Streams that the cap leaves without series.", over_cap),
            (
                "picture_cpu_seconds_total",
                "CPU time of the decoders.",
                status.picture_cpu_seconds(),
            ),
            ("picture_budget_cores", "CPU that the decoders may use.", status.picture_budget_cores),
        ):
            yield _family(name, text, (), [((), value)])
        yield _family("build_info", "The running version.", ["version"], [((_VERSION,), 1)])
