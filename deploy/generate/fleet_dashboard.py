"""All gateways at once. Every figure but the worst streams comes from histograms and counters."""

from deploy.generate.alerts import GATEWAY
from deploy.generate.panels import (
    Json,
    dashboard,
    heatmap,
    lines,
    override,
    stat,
    steps,
    table,
    variable,
)
from deploy.generate.stream_dashboard import STREAM_UID, mos_field
from deploy.generate.thresholds import Thresholds
from qoemon.windows import WINDOW_SECONDS

_GATEWAYS = 'instance=~"$instance"'
_CHOSEN = f'{_GATEWAYS}, direction=~"$direction"'
_BLAME_COLOURS = {"gateway": "red", "sender": "orange", "receiver": "blue", "unknown": "gray"}
_CALL_LINK = "${__data.fields.Page:raw}/#call=${__data.fields.Call}"
_STREAM_LINK = (
    f"/d/{STREAM_UID}?var-stream=${{__data.fields.Stream}}"
    "&var-instance=${__data.fields.Gateway:percentencode}"
    "&${datasource:queryparam}&${__url_time_range}"
)


def _rate(metric: str, by: str = "", where: str = _CHOSEN) -> str:
    total = f"sum by ({by}) " if by else "sum"
    return f"{total}(rate({metric}{{{where}}}[$__rate_interval]))"


def _streams(metric: str, by: str) -> str:
    """A rate of windows, as the number of streams that it takes."""
    return f"{WINDOW_SECONDS} * {_rate(metric, by)}"


def _mean(histogram: str, by: str = "") -> str:
    return f"{_rate(f'{histogram}_sum', by)} / ({_rate(f'{histogram}_count', by)} > 0)"


def _poor_share(t: Thresholds, by: str = "") -> str:
    poor = _rate("qoemon_mos_bucket", by, f'{_CHOSEN}, le="{float(t.poor_mos)}"')
    return f"{poor} / ({_rate('qoemon_mos_count', by)} > 0)"


def _share_field(t: Thresholds) -> Json:
    return {"unit": "percentunit", "thresholds": steps("green", (t.poor_share, "red"))}


def fleet_dashboard(t: Thresholds) -> Json:
    variables = [
        variable("instance", "Gateway", "qoemon_build_info", several=True),
        variable("direction", "Direction", "qoemon_streams", several=True),
    ]
    return dashboard(
        "qoemon-fleet",
        "qoemon / Fleet",
        "3h",
        variables,
        (4, _figures(t)),
        (8, _harm()),
        (9, _culprits(t)),
        (9, _overview(t)),
        (8, _joins()),
        "By gateway and direction",
        (8, _split(t, "instance", "gateway") + _split(t, "direction", "direction")),
        "Pictures, and streams with no score",
        (8, _coverage()),
        "qoemon itself",
        (7, _input()),
        (7, _resources(t)),
    )


def _figures(t: Thresholds) -> list[Json]:
    def streams(state: str) -> str:
        return f'sum(qoemon_streams{{{_CHOSEN}, state="{state}"}})'

    down = f'sum(1 - up{{job="{t.job}", {_GATEWAYS}}})'
    own = "Poor minutes in the time range that were a gateway's own fault, summed over streams."
    minutes = (
        f'sum(increase(qoemon_poor_seconds_total{{{_CHOSEN}, blame="gateway"}}[$__range])) / 60'
    )
    poor = f"Share of windows that score {t.poor_mos} or less."
    return [
        stat("Gateway's fault", own, minutes, unit="m", thresholds=steps("green", (1, "red"))),
        stat("Poor", poor, _poor_share(t), decimals=1, **_share_field(t)),
        stat("Mean MOS", "1 is bad, 5 is excellent.", _mean("qoemon_mos"), **mos_field(t)),
        stat("Scored streams", "With a MOS now.", streams("scored")),
        stat("Unscored streams", "Muted, new, or without evidence.", streams("unscored")),
        stat("Monitors down", "Failed scrapes.", down, thresholds=steps("green", (1, "red"))),
    ]


def _harm() -> list[Json]:
    def minutes(title: str, about: str, name: str) -> Json:
        query = f"60 * {_rate(f'qoemon_{name}_seconds_total', 'blame')}"
        about += " In minutes an hour, summed over streams."
        panel = lines(title, about, {"{{blame}}": query}, stacked=True, unit="suffix: min/h")
        panel["fieldConfig"]["overrides"] = [
            override(blame, color={"mode": "fixed", "fixedColor": colour})
            for blame, colour in _BLAME_COLOURS.items()
        ]
        return panel

    freezes = {"{{blame}}": f"60 * {_rate('qoemon_freezes_total', 'blame')}"}
    return [
        minutes("Poor minutes, by whose fault", "Red is yours to fix.", "poor"),
        minutes("Outages", "Media was sent, and none arrived.", "outage"),
        minutes("Frozen pictures", "Outages included.", "frozen"),
        lines("Freezes", "How many begin in a minute.", freezes, stacked=True),
    ]


def _joins() -> list[Json]:
    def minutely(outcomes: str, by: str) -> str:
        return f"60 * {_rate('qoemon_joins_total', by, f'{_GATEWAYS}, {outcomes}')}"

    every = {"{{outcome}}": minutely('outcome!="declined"', "outcome")}
    bad = {"{{instance}}": minutely('outcome=~"failed|one way|no media"', "instance")}
    return [
        lines(
            "Joins, by how they went", "Attempts and SIP calls in a minute.", every, stacked=True
        ),
        lines("Joins that went wrong, by gateway", "Failed, one way or silent, in a minute.", bad),
    ]


def _overview(t: Thresholds) -> list[Json]:
    # Scores start at 1, but a quantile in the lowest bucket is interpolated from 0.
    quantiles = {
        name: f"clamp_min(histogram_quantile({q}, {_rate('qoemon_mos_bucket', 'le')}) >= 0, 1)"
        for name, q in (("median", 0.5), ("worst 25%", 0.25), ("worst 5%", 0.05))
    }
    return [
        heatmap("MOS distribution", "Streams at each score.", _streams("qoemon_mos_bucket", "le")),
        lines("MOS percentiles", "The worst few move first.", quantiles, **mos_field(t)),
    ]


def _culprits(t: Thresholds) -> list[Json]:
    worst = (
        f"bottomk(20, min by ({GATEWAY}, stream, direction)"
        f" (avg_over_time(qoemon_stream_mos{{{_CHOSEN}}}[1m]))"
        " * on (instance, stream) group_left (reason, blame, call)"
        f" topk by (instance, stream) (1, qoemon_stream_info{{{_CHOSEN}}}))"
    )
    # A target with no qoemon_page has its page where it is scraped.
    worst = f'label_join({worst}, "page", ";", "qoemon_page", "instance")'
    worst = f'label_replace({worst}, "page", "http://$1", "page", ";(.*)")'
    worst = f'label_replace({worst}, "page", "$1", "page", "(.+);.*")'
    worst = f"min without (qoemon_page) ({worst})"
    headings = {"call": "Call", "stream": "Stream", "Value": "MOS", "reason": "Reason"}
    headings |= {"blame": "Fault", "direction": "Direction", "instance": "Gateway", "page": "Page"}
    cost = f"{_rate('qoemon_impairment_total', 'cause')} / scalar({_rate('qoemon_mos_count')})"
    return [
        table(
            "Worst streams",
            "Mean of the last minute of the time range. Click a call or a stream to open it.",
            worst,
            headings,
            override("Call", links=[{"title": "Open this call", "url": _CALL_LINK}]),
            override("Page", custom_hidden=True),
            override("Stream", links=[{"title": "Open this stream", "url": _STREAM_LINK}]),
            override(
                "MOS",
                custom_cellOptions={"type": "color-background"},
                color={"mode": "thresholds"},
                **mos_field(t),
            ),
        ),
        lines(
            "What costs most",
            "How much higher the mean MOS would be without each cause.",
            {"{{cause}}": f"{cost} > 0"},
            stacked=True,
        ),
    ]


def _split(t: Thresholds, label: str, name: str) -> list[Json]:
    legend = "{{" + label + "}}"
    shares, means = {legend: _poor_share(t, label)}, {legend: _mean("qoemon_mos", label)}
    return [
        lines(f"Poor share by {name}", "The dashed line alerts.", shares, **_share_field(t)),
        lines(f"Mean MOS by {name}", "Over all scored windows.", means, **mos_field(t)),
    ]


def _coverage() -> list[Json]:
    pictures = _streams("qoemon_frame_mos_bucket", "le")
    causes = {"{{cause}}": _streams("qoemon_windows_total", "cause")}
    reasons = {"{{reason}}": _streams("qoemon_unscored_windows_total", "reason")}
    return [
        heatmap("Picture distribution", "Streams at each picture score.", pictures),
        lines("Streams by main cause", "What costs each the most.", causes, stacked=True),
        lines("Streams with no score", "By the reason.", reasons, stacked=True),
    ]


def _input() -> list[Json]:
    def counter(title: str, about: str, name: str, label: str) -> Json:
        query = _rate(f"qoemon_{name}_total", label, _GATEWAYS)
        return lines(title, about, {"{{" + label + "}}": query}, unit="cps", noValue="none")

    return [
        counter("Input", "Datagrams, frames and events.", "input", "source"),
        counter("Drops", "Good input that qoemon could not take.", "drops", "reason"),
        counter("Rejects", "Input that was unreadable or refused.", "rejects", "reason"),
        counter("Restarts", "Parts that failed.", "restarts", "part"),
    ]


def _resources(t: Thresholds) -> list[Json]:
    process = f'job="{t.job}", {_GATEWAYS}'
    cpu = {
        "{{instance}} daemon": _rate("process_cpu_seconds_total", "instance", process),
        "{{instance}} decoders": _rate("qoemon_picture_cpu_seconds_total", "instance", _GATEWAYS),
    }
    memory = {"{{instance}}": f"process_resident_memory_bytes{{{process}}}"}
    capped = {"{{instance}}": f"qoemon_series_capped_streams{{{_GATEWAYS}}}"}
    sources = {"{{source}}": f"sum by (source) (1 - qoemon_source_up{{{_GATEWAYS}}})"}
    return [
        lines("CPU", "In cores. The daemon can use one.", cpu),
        lines("Memory", "Of the daemon, without its decoders.", memory, unit="bytes"),
        lines("Streams over the series cap", "They count in all but Worst streams.", capped),
        lines("Sources down", "Gateways on which a source cannot listen.", sources, decimals=0),
    ]
