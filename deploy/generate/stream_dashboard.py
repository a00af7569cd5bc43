"""One stream: its scores above, and below them what may explain them."""

from deploy.generate.panels import Json, dashboard, lines, steps, timeline, variable
from deploy.generate.thresholds import Thresholds

STREAM_UID = "qoemon-stream"


def mos_field(t: Thresholds) -> Json:
    colours = steps("red", (t.poor_mos, "orange"), (t.good_mos, "green"))
    return {"min": 1, "max": 5, "decimals": 2, "thresholds": colours}


def _series(name: str) -> str:
    return f'qoemon_stream_{name}{{instance="$instance", stream="$stream"}}'


def _value(name: str, by: str = "stream") -> str:
    """One line, even if the stream's direction became known along the way."""
    return f"max by ({by}) ({_series(name)})"


def stream_dashboard(t: Thresholds) -> Json:
    def by_kind(title: str, about: str, name: str, unit: str, factor: str = "") -> Json:
        return lines(title, about, {"{{kind}}": factor + _value(name, "kind")}, unit=unit)

    def single(title: str, about: str, name: str, unit: str) -> Json:
        return lines(title, about, {title: _value(name)}, unit=unit)

    blamed = (
        'max by (blame) (qoemon_stream_info{instance="$instance", stream="$stream", blame!=""})'
    )
    scores = lines(
        "Scores",
        "A gap means no score; Reason says why.",
        {"MOS": _value("mos"), "picture": _value("frame_mos")},
        **mos_field(t),
    )
    reason = timeline(
        "Reason",
        "What costs the stream most, or why it has no score.",
        "{{reason}}",
        _value("info", "reason"),
    )
    blame = timeline("Whose fault", "Absent while nothing hurts it.", "{{blame}}", blamed)
    method = timeline(
        "How it is scored",
        "emodel is audio alone. Estimated loss is inferred, not counted.",
        "{{direction}} {{model}} from {{evidence}}, estimated: {{estimated}}",
        _value("info", "direction, model, evidence, estimated"),
    )
    costs = lines(
        "Cost of each cause",
        "How much higher the MOS would be without it.",
        {"{{cause}}": _value("impairment", "cause")},
    )
    network = [
        by_kind("Loss", "After repair.", "loss_ratio", "percentunit"),
        by_kind("Jitter", "Interarrival jitter.", "jitter_seconds", "s"),
        single("Round trip", "Needs readable RTCP, or the gateway's word.", "rtt_seconds", "s"),
    ]
    size = {"width": _value("width_pixels"), "height": _value("height_pixels")}
    rates = {"sent": _value("frames_per_second"), "shown": _value("shown_frames_per_second")}
    stalls = {"frozen": _value("frozen_seconds"), "outage": _value("outage_seconds")}
    experience = [
        lines("Freezes and outages", "In each 5 s.", stalls, unit="s"),
        single("Concealed audio", "Lost or too late.", "concealed_ratio", "percentunit"),
        single("Delay", "One way, buffer included.", "delay_seconds", "s"),
    ]
    media = [
        by_kind("Bit rate", "Payload, as sent.", "bytes_per_second", "bps", "8 * "),
        lines("Frame rate", "As sent, and as the viewer could show it.", rates, unit="suffix: fps"),
        lines("Resolution", "In pixels, where an input tells it.", size, unit="none"),
    ]
    variables = [
        variable("instance", "Gateway", "qoemon_build_info", several=False),
        variable("stream", "Stream", 'qoemon_stream_info{instance="$instance"}', several=False),
    ]
    rows = (
        (9, [scores]),
        (7, [costs, reason, blame, method]),
        (7, experience),
        (7, network),
        (7, media),
    )
    return dashboard(STREAM_UID, "qoemon / Stream", "30m", variables, *rows)
