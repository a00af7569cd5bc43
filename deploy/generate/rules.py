"""Prometheus's recording and alerting rules, and among them those about qoemon itself."""

from deploy.generate.alerts import PAGE, Rule, alert, duration
from deploy.generate.fleet_rules import fleet_rules
from deploy.generate.stream_rules import stream_rules
from deploy.generate.thresholds import Thresholds

BLINDING_DROPS = (
    "socket_overflow",
    "ring_overflow",
    "overload",
    "too_many_streams",
    "too_many_tracks",
)
"""The drops that leave real calls unscored. The others cost a picture score, or only noise."""

_WEEK_SECONDS = 7 * 24 * 3600


def rule_groups(t: Thresholds) -> list[Rule]:
    groups = {"streams": stream_rules(t), "fleet": fleet_rules(t), "health": _of_qoemon(t)}
    for rule in (rule for rules in groups.values() for rule in rules if "alert" in rule):
        rule["annotations"]["runbook_url"] = f"{t.runbook_url}#{rule['alert'].lower()}"
    return [{"name": f"qoemon-{name}", "rules": rules} for name, rules in groups.items()]


def _of_qoemon(t: Thresholds) -> list[Rule]:
    streams = "sum by (instance, source) (qoemon_streams)"
    # The fewest streams in the hour around this time last week.
    usual = f"min_over_time({streams}[1h:5m] offset {duration(_WEEK_SECONDS - 1800)})"
    up = f'up{{job="{t.job}"}}'
    return [
        alert(
            "QoemonInputSilent",
            "warning",
            t.silent_for_seconds,
            f"{streams} == 0",
            f"and max_over_time({streams}[{duration(t.lately_busy_seconds)}:1m])"
            f" >= {t.fewest_streams}",
            f"and on (source) avg by (source) ({usual}) >= {t.fewest_streams}",
            f"unless {usual} < {t.fewest_streams}",
            summary="qoemon on {{ $labels.instance }} sees no calls by {{ $labels.source }}",
            description="It was busy lately, and this hour was busy a week ago.",
        ),
        alert(
            "QoemonDroppingInput",
            "warning",
            t.dropping_for_seconds,
            f'rate(qoemon_drops_total{{reason=~"{"|".join(BLINDING_DROPS)}"}}[2m]) > 0',
            summary="qoemon on {{ $labels.instance }} keeps dropping input: {{ $labels.reason }}",
            description="Some calls go unscored. The calls themselves are not harmed.",
        ),
        alert(
            "QoemonHistoryDown",
            "warning",
            t.down_for_seconds,
            "qoemon_history_up == 0",
            summary="qoemon on {{ $labels.instance }} cannot write its history",
            description="Scores go on, but these calls may not be found later.",
            link=PAGE,
        ),
        alert(
            "QoemonSourceDown",
            "critical",
            t.down_for_seconds,
            "qoemon_source_up == 0",
            summary="qoemon on {{ $labels.instance }} cannot listen by {{ $labels.source }}",
            description="Its status page and its log say why.",
            link=PAGE,
        ),
        alert(
            "QoemonDown",
            "critical",
            t.down_for_seconds,
            f"{up} == 0",
            summary="qoemon on {{ $labels.instance }} does not answer Prometheus",
            description="No alert about that gateway's calls can fire.",
        ),
        alert(
            "QoemonNotScraped",
            "warning",
            t.unscraped_for_seconds,
            f"absent({up})",
            summary=f"Prometheus has no target with the job {t.job}",
            description="Check the scrape configuration, or the PodMonitor's labels.",
        ),
    ]
