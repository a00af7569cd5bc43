"""Warnings about single calls. All the streams that one link hurts make one alert."""

import math

from deploy.generate.alerts import GATEWAY, PAGE, VALUE, Rule, alert, duration, main_cause
from deploy.generate.thresholds import Thresholds
from qoemon.windows import WINDOW_SECONDS

_BY_MODEL = "stream_model:qoemon_stream_mos:last"
_USUAL = "stream_model:qoemon_stream_mos:past_median"
_BLAMED = "stream:qoemon_stream_info:mostly_blamed"
_LOW, _DROPPED = (f"stream:qoemon_stream_mos:while_{how}" for how in ("low", "dropped"))
_SAME_STREAM = "on (instance, stream)"
_CULPRIT = "call, blame, culprit"

_STREAM = "{{ $labels.direction }} stream {{ $labels.stream }} on {{ $labels.instance }}"
_WHOSE = (
    '{{ if eq $labels.blame "sender" }}One sender\'s uplink or device'
    '{{ else if eq $labels.blame "receiver" }}One viewer\'s downlink{{ else }}The gateway{{ end }}'
)


def stream_rules(t: Thresholds) -> list[Rule]:
    return _records(t) + _alerts(t)


def _lasting(t: Thresholds, value: str, condition: str) -> str:
    # Steps of a subquery measure time, whatever the scrape interval, and a step with no score
    # counts as not bad. A call that has ended has no info series.
    span = duration(t.stream_span_seconds)
    steps = math.ceil(t.stream_span_share * t.stream_span_seconds / WINDOW_SECONDS)
    return (
        f"avg_over_time({value}[{span}])\n"
        f"and count_over_time(({condition})[{span}:{WINDOW_SECONDS}s]) >= {steps}\n"
        f"and {_SAME_STREAM} qoemon_stream_info"
    )


def _records(t: Thresholds) -> list[Rule]:
    span = duration(t.stream_span_seconds)
    past = f"{_BY_MODEL}[{duration(t.stream_past_seconds)}"
    blamed = f'qoemon_stream_info{{blame=~"sender|receiver|gateway"}}[{span}]'
    records = {
        _USUAL: f"quantile_over_time(0.5, {past}] offset {span})\n"
        f"and count_over_time({past}:1m] offset {span})"
        f" >= {math.ceil(t.stream_least_past_seconds / 60)}\n"
        f"and {_BY_MODEL}",
        _LOW: _lasting(t, "qoemon_stream_mos", f"qoemon_stream_mos < {t.poor_mos}"),
        _DROPPED: _lasting(t, _BY_MODEL, f"{_USUAL} - {_BY_MODEL} > {t.stream_drop_mos}"),
        _BLAMED: f"topk by (instance, stream) (1, sum by (instance, stream, {_CULPRIT})"
        f" (count_over_time({blamed})))",
    }
    # A still picture moves a stream between the models, whose scores are not comparable.
    by_model = [
        {
            "record": _BY_MODEL,
            "expr": f'qoemon_stream_mos and {_SAME_STREAM} qoemon_stream_info{{model="{model}"}}',
            "labels": {"model": model},
        }
        for model in ("narx", "emodel")
    ]
    return by_model + [{"record": name, "expr": query} for name, query in records.items()]


def _alerts(t: Thresholds) -> list[Rule]:
    span = duration(t.stream_span_seconds)
    cause = main_cause(
        f"avg_over_time(qoemon_stream_impairment{{LABELS}}[{span}])", "instance", "stream"
    )
    of_culprit = f"qoemon_stream_impairment and {_SAME_STREAM} {_BLAMED}{{LABELS}}"

    def of_stream(name: str, query: str, summary: str, description: str) -> Rule:
        link = PAGE + "#stream={{ $labels.stream }}"
        texts = {"summary": f"{summary} for {_STREAM}", "description": description, "link": link}
        return alert(name, "warning", t.stream_for_seconds, query, **texts)

    unblamed, nobody = f"unless {_SAME_STREAM} {_BLAMED}", "No link is known to be at fault."
    damaged = (
        f"qoemon_stream_frame_mos < {t.poor_frame_mos}"
        f' and {_SAME_STREAM} {_BY_MODEL}{{model="narx"}} >= {t.good_mos}'
        f" unless qoemon_stream_picture_loss < {t.picture_loss}"
    )
    return [
        alert(
            "QoemonCallHurt",
            "warning",
            t.stream_for_seconds,
            f"min by ({GATEWAY}, {_CULPRIT}) (",
            f"  ({_LOW} or {_SAME_STREAM} {_DROPPED})",
            f"  * {_SAME_STREAM} group_left ({_CULPRIT}) sgn({_BLAMED}))",
            summary=f"{_WHOSE} brings MOS to {VALUE} in a call on {{{{ $labels.instance }}}}",
            description=main_cause(
                f"sum by (cause) ({of_culprit})", "instance", "call", "blame", "culprit"
            )
            + "The link shows who was hurt.",
            link=PAGE + "#call={{ $labels.call }}",
        ),
        of_stream("QoemonStreamMosLow", f"{_LOW} {unblamed}", f"MOS is {VALUE}", cause + nobody),
        of_stream(
            "QoemonStreamMosDropped",
            f"{_DROPPED} {unblamed}",
            f"MOS fell to {VALUE}",
            cause + nobody,
        ),
        of_stream(
            "QoemonPicturePoor",
            _lasting(t, "qoemon_stream_frame_mos", damaged),
            f"The picture scores {VALUE}",
            "The network is fine, so look at the sender's encoder and resolution.",
        ),
    ]
