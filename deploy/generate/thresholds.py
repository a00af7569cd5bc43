"""Every number that an alert depends on. After a change, run `python -m deploy.generate`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    job: str = "qoemon"
    """The `job` label of qoemon's targets."""
    runbook_url: str = "docs/alerts.md"
    """Where the people on call can read that file."""

    poor_mos: float = 2.5
    """A multiple of 0.25, since it must be a bound of the histogram."""
    good_mos: float = 3.5
    poor_frame_mos: float = 2.0

    # A stream's condition must hold for a share of a span, and then go on doing so.
    stream_span_seconds: int = 120
    stream_span_share: float = 0.75
    stream_for_seconds: int = 60
    stream_drop_mos: float = 1.0
    stream_past_seconds: int = 900
    stream_least_past_seconds: int = 180

    fewest_streams: int = 20
    """Among fewer, one person's bad Wi-Fi would speak for the gateway."""
    poor_share: float = 0.25
    fleet_drop_mos: float = 0.5
    fleet_span_seconds: int = 120
    fleet_for_seconds: int = 180
    fleet_past_seconds: int = 3600

    silent_for_seconds: int = 600
    lately_busy_seconds: int = 3 * 3600
    dropping_for_seconds: int = 300
    down_for_seconds: int = 300
    unscraped_for_seconds: int = 900
