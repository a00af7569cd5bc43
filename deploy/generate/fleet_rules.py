"""Alerts that wake someone: about a whole gateway, or all of them."""

from urllib.parse import quote

from deploy.generate.alerts import GATEWAY, PAGE, VALUE, Rule, alert, duration, main_cause, with_top
from deploy.generate.thresholds import Thresholds
from qoemon.windows import WINDOW_SECONDS


def _gateway_fault(t: Thresholds) -> Rule:
    span = duration(t.gateway_span_seconds)
    # It asks for no live stream, since an outage ends the calls that it hurts.
    scored = f'sum by ({GATEWAY}) (qoemon_streams{{state="scored"}})'
    streams = f"max_over_time({scored}[{span}:{WINDOW_SECONDS}s])"
    poor = f'increase(qoemon_poor_seconds_total{{blame="gateway"}}[{span}])'
    hurt = f'count_over_time(qoemon_stream_info{{LABELS,blame="gateway"}}[{span}])'
    cause = f"sum by (cause) (rate(qoemon_impairment_total{{LABELS}}[{span}]))"
    call = with_top(f"sum by (call) ({hurt})", ("instance",), '#call={{ label "call" . }}')
    return alert(
        "QoemonGatewayFault",
        "critical",
        t.gateway_for_seconds,
        f"sum by ({GATEWAY}) ({poor})",
        f"/ ({streams} > 0)",
        f">= {t.gateway_poor_seconds}",
        summary="The gateway {{ $labels.instance }}, or its network, is ruining calls",
        description=main_cause(cause, "instance")
        + 'Its average stream was poor for {{ printf "%.0f" $value }} s of the last '
        + f"{t.gateway_span_seconds}.",
        link=PAGE + call,
    )


def _bad_joins(t: Thresholds, name: str, outcomes: str, share: float, **texts: str) -> Rule:
    def joins(which: str) -> str:
        series = f"qoemon_joins_total{{{which}}}[{duration(t.joins_span_seconds)}]"
        return f"sum by ({GATEWAY}) (increase({series}))"

    bad, tried = joins(f'outcome=~"{outcomes}"'), joins('outcome!="declined"')
    lines = (bad, f"/ {tried} > {share}", f"and {bad} >= {t.fewest_bad_joins}")
    link = f"{PAGE}#where=outcome%3D{quote(outcomes.partition('|')[0])}&sort=recent"
    return alert(name, "critical", t.joins_for_seconds, *lines, **texts, link=link)


def fleet_rules(t: Thresholds) -> list[Rule]:
    now = f"[{duration(t.fleet_span_seconds)}]"
    past = f"[{duration(t.fleet_past_seconds)}] offset {duration(t.fleet_span_seconds)}"
    gateway, fleet = f"{GATEWAY}, direction", "direction, model"

    def rate(series: str, by: str, when: str) -> str:
        return f"sum by ({by}) (rate(qoemon_mos_{series}{when}))"

    def mean(when: str) -> str:
        return f"{rate('sum', fleet, when)} / {rate('count', fleet, when)}"

    def enough(by: str, when: str) -> str:
        return f"and {WINDOW_SECONDS} * {rate('count', by, when)} >= {t.fewest_streams}"

    def still_there(by: str) -> str:
        return f'and on ({by}) sum by ({by}) (qoemon_streams{{state="scored"}}) > 0'

    def cause(*labels: str) -> str:
        return main_cause(f"sum by (cause) (rate(qoemon_impairment_total{{LABELS}}{now}))", *labels)

    def blamed(by: str, which: str) -> str:
        series = f'qoemon_blamed_seconds_total{{direction="downlink",{which}}}'
        return f"sum by ({by}) (rate({series}{now}))"

    def not_by_senders(by: str) -> str:
        """One speaker can hurt a thousand viewers. Many bad senders show among the uplinks."""
        senders, others = (blamed(by, f'blame{sign}"sender"') for sign in ("=", "!="))
        return f"unless on ({by}) {senders} > {others}"

    poor = f'bucket{{le="{float(t.poor_mos)}"}}'
    return [
        _gateway_fault(t),
        alert(
            "QoemonPoorShareHigh",
            "critical",
            t.fleet_for_seconds,
            rate(poor, gateway, now),
            f"/ {rate('count', gateway, now)} > {t.poor_share}",
            enough(gateway, now),
            still_there(gateway),
            not_by_senders(gateway),
            summary="{{ $value | humanizePercentage }} of {{ $labels.direction }} call time is poor"
            " on {{ $labels.instance }}",
            description=cause("instance", "direction") + "Many streams suffer at once.",
            link=PAGE + "#when=live",
        ),
        alert(
            "QoemonFleetMosDropped",
            "critical",
            t.fleet_for_seconds,
            mean(past),
            f"- {mean(now)} > {t.fleet_drop_mos}",
            enough(fleet, now),
            enough(fleet, past),
            still_there("direction"),
            not_by_senders("direction"),
            summary=f"The mean {{{{ $labels.direction }}}} MOS of all gateways fell by {VALUE}",
            description=cause("direction") + "Look for what changed in the last minutes.",
        ),
        _bad_joins(
            t,
            "QoemonJoinsFailing",
            "failed",
            t.failed_join_share,
            summary="{{ $value | humanizePercentage }} of joins fail on {{ $labels.instance }}",
            description="Check TURN, certificates and the firewall, or the SIP status codes.",
        ),
        _bad_joins(
            t,
            "QoemonOneWayCalls",
            "one way|no media",
            t.one_way_share,
            summary="{{ $value | humanizePercentage }} of calls on {{ $labels.instance }} have"
            " media one way only, or none",
            description="Check NAT, the firewall, and the addresses in the SDP.",
        ),
    ]
