"""Prometheus's recording and alerting rules."""

import math
from typing import Any

from deploy.generate.thresholds import Thresholds
from qoemon.tracking.windows import WINDOW_SECONDS

Rule = dict[str, Any]

BLINDING_DROPS = (
    "socket_overflow",
    "ring_overflow",
    "too_many_packets",
    "too_many_streams",
    "too_many_tracks",
)
"""The drops that leave real calls unscored. The others cost a picture score, or only noise."""

_BY_MODEL = "stream_model:qoemon_stream_mos:last"
_USUAL = "stream_model:qoemon_stream_mos:past_median"
_SAME_STREAM = "on (instance, stream)"
_WEEK_SECONDS = 7 * 24 * 3600

_STREAM = "{{ $labels.direction }} stream {{ $labels.stream }} on {{ $labels.instance }}"
_VALUE = '{{ printf "%.1f" $value }}'
_WHOIS = "`qoemon whois {{ $labels.stream }}` on that gateway tells whose it is."


def rule_groups(t: Thresholds) -> list[Rule]:
    groups = {"streams": _of_streams(t), "fleet": _of_fleet(t), "health": _of_qoemon(t)}
    for rule in (rule for rules in groups.values() for rule in rules if "alert" in rule):
        rule["annotations"]["runbook_url"] = f"{t.runbook_url}#{rule['alert'].lower()}"
    return [{"name": f"qoemon-{name}", "rules": rules} for name, rules in groups.items()]


def _duration(seconds: int) -> str:
    units = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
    return next(f"{seconds // size}{unit}" for size, unit in units if seconds % size == 0)


def _alert(name: str, severity: str, seconds: int, *lines: str, **annotations: str) -> Rule:
    return {
        "alert": name,
        "expr": "\n".join(lines),
        "for": _duration(seconds),
        "labels": {"severity": severity},
        "annotations": annotations,
    }


def _main_cause(query: str, *labels: str) -> str:
    """A template that names the top `cause`. In the query, LABELS selects as the alert's do."""
    query = query.replace("LABELS", ",".join(f"{label}=%q" for label in labels))
    values = " ".join(f"$labels.{label}" for label in labels)
    lookup = f'printf "topk(1, {query} > 0)" {values} | query'
    return "{{ with " + lookup + ' }}Main cause: {{ first . | label "cause" }}. {{ end }}'


def _of_streams(t: Thresholds) -> list[Rule]:
    span = _duration(t.stream_span_seconds)
    past = f"{_BY_MODEL}[{_duration(t.stream_past_seconds)}"
    cause = _main_cause(
        f"avg_over_time(qoemon_stream_impairment{{LABELS}}[{span}])", "instance", "stream"
    )

    def lasting(name: str, value: str, condition: str, summary: str, description: str) -> Rule:
        # Steps of a subquery measure time, whatever the scrape interval, and a step with no
        # score counts as not bad. A call that has ended has no info series.
        steps = math.ceil(t.stream_span_share * t.stream_span_seconds / WINDOW_SECONDS)
        return _alert(
            name,
            "warning",
            t.stream_for_seconds,
            f"avg_over_time({value}[{span}])",
            f"and count_over_time(({condition})[{span}:{WINDOW_SECONDS}s]) >= {steps}",
            f"and {_SAME_STREAM} qoemon_stream_info",
            summary=summary,
            description=description + _WHOIS,
        )

    return [
        # A still picture moves a stream between the models, whose scores are not comparable.
        *(
            {
                "record": _BY_MODEL,
                "expr": f"qoemon_stream_mos and {_SAME_STREAM}"
                f' qoemon_stream_info{{model="{model}"}}',
                "labels": {"model": model},
            }
            for model in ("narx", "emodel")
        ),
        {
            "record": _USUAL,
            "expr": f"quantile_over_time(0.5, {past}] offset {span})\n"
            f"and count_over_time({past}:1m] offset {span})"
            f" >= {math.ceil(t.stream_least_past_seconds / 60)}\n"
            f"and {_BY_MODEL}",
        },
        lasting(
            "QoemonStreamMosLow",
            "qoemon_stream_mos",
            f"qoemon_stream_mos < {t.poor_mos}",
            f"MOS is {_VALUE} for {_STREAM}",
            cause,
        ),
        lasting(
            "QoemonStreamMosDropped",
            _BY_MODEL,
            f"{_USUAL} - {_BY_MODEL} > {t.stream_drop_mos}",
            f"MOS fell to {_VALUE} for {_STREAM}",
            cause,
        ),
        lasting(
            "QoemonPicturePoor",
            "qoemon_stream_frame_mos",
            f"qoemon_stream_frame_mos < {t.poor_frame_mos}"
            f' and {_SAME_STREAM} {_BY_MODEL}{{model="narx"}} >= {t.good_mos}',
            f"The picture scores {_VALUE} for {_STREAM}",
            "The network is fine, so look at the sender's camera and encoder. ",
        ),
    ]


def _of_fleet(t: Thresholds) -> list[Rule]:
    now = f"[{_duration(t.fleet_span_seconds)}]"
    past = f"[{_duration(t.fleet_past_seconds)}] offset {_duration(t.fleet_span_seconds)}"
    gateway, fleet = "instance, direction", "direction, model"

    def rate(series: str, by: str, when: str) -> str:
        return f"sum by ({by}) (rate(qoemon_mos_{series}{when}))"

    def mean(when: str) -> str:
        return f"{rate('sum', fleet, when)} / {rate('count', fleet, when)}"

    def enough(by: str, when: str) -> str:
        return f"and {WINDOW_SECONDS} * {rate('count', by, when)} >= {t.fewest_streams}"

    def still_there(by: str) -> str:
        return f'and on ({by}) sum by ({by}) (qoemon_streams{{state="scored"}}) > 0'

    def cause(*labels: str) -> str:
        return _main_cause(
            f"sum by (cause) (rate(qoemon_impairment_total{{LABELS}}{now}))", *labels
        )

    poor = f'bucket{{le="{float(t.poor_mos)}"}}'
    return [
        _alert(
            "QoemonPoorShareHigh",
            "critical",
            t.fleet_for_seconds,
            rate(poor, gateway, now),
            f"/ {rate('count', gateway, now)} > {t.poor_share}",
            enough(gateway, now),
            still_there(gateway),
            summary="{{ $value | humanizePercentage }} of {{ $labels.direction }} call time is poor"
            " on {{ $labels.instance }}",
            description=cause("instance", "direction") + "Many streams suffer at once.",
        ),
        _alert(
            "QoemonFleetMosDropped",
            "critical",
            t.fleet_for_seconds,
            mean(past),
            f"- {mean(now)} > {t.fleet_drop_mos}",
            enough(fleet, now),
            enough(fleet, past),
            still_there("direction"),
            summary=f"The mean {{{{ $labels.direction }}}} MOS of all gateways fell by {_VALUE}",
            description=cause("direction") + "Look for what changed in the last minutes.",
        ),
    ]


def _of_qoemon(t: Thresholds) -> list[Rule]:
    streams = "sum by (instance, source) (qoemon_streams)"
    # The fewest streams in the hour around this time last week.
    usual = f"min_over_time({streams}[1h:5m] offset {_duration(_WEEK_SECONDS - 1800)})"
    up = f'up{{job="{t.job}"}}'
    return [
        _alert(
            "QoemonInputSilent",
            "warning",
            t.silent_for_seconds,
            f"{streams} == 0",
            f"and max_over_time({streams}[{_duration(t.lately_busy_seconds)}:1m])"
            f" >= {t.fewest_streams}",
            f"and on (source) avg by (source) ({usual}) >= {t.fewest_streams}",
            f"unless {usual} < {t.fewest_streams}",
            summary="qoemon on {{ $labels.instance }} sees no calls by {{ $labels.source }}",
            description="It was busy lately, and this hour was busy a week ago.",
        ),
        _alert(
            "QoemonDroppingInput",
            "warning",
            t.dropping_for_seconds,
            f'rate(qoemon_drops_total{{reason=~"{"|".join(BLINDING_DROPS)}"}}[2m]) > 0',
            summary="qoemon on {{ $labels.instance }} keeps dropping input: {{ $labels.reason }}",
            description="Some calls go unscored. The calls themselves are not harmed.",
        ),
        _alert(
            "QoemonSourceDown",
            "critical",
            t.down_for_seconds,
            "qoemon_source_up == 0",
            summary="qoemon on {{ $labels.instance }} cannot listen by {{ $labels.source }}",
            description="Its status page and its log say why.",
        ),
        _alert(
            "QoemonDown",
            "critical",
            t.down_for_seconds,
            f"{up} == 0",
            summary="qoemon on {{ $labels.instance }} does not answer Prometheus",
            description="No alert about that gateway's calls can fire.",
        ),
        _alert(
            "QoemonNotScraped",
            "warning",
            t.unscraped_for_seconds,
            f"absent({up})",
            summary=f"Prometheus has no target with the job {t.job}",
            description="Check the scrape configuration, or the PodMonitor's labels.",
        ),
    ]
