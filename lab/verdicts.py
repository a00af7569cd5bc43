"""What qoemon must get right of a real call. Each check gives None where it does not apply."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from lab.estimates import Estimate, Window
from qoemon.windows import WINDOW_SECONDS

POOR, GOOD = 2.5, 3.5
_BY_CAPTURE = ("capture", "uplink")
_HURT_FROZEN_SECONDS, _HURT_CONCEALED_RATIO = 1, 0.1
_BLAME = {"uplink": "sender", "downlink": "receiver", "gateway": "gateway"}


def _scored(estimate: Estimate, start: float, end: float) -> list[Window]:
    return [w for w in estimate.windows if start < w["time"] <= end and w["mos"] is not None]


def outage_is_named(estimate: Estimate) -> bool | None:
    if not (outage := estimate.recording.outage):
        return None
    start, end = outage
    if estimate.way == "events" and "down" in estimate.recording.troubled_links:
        # Janus's events show little of a dead viewer, but must not go on saying that all is well.
        return all(window["mos"] < GOOD for window in _scored(estimate, start + 10, end))
    soon = _scored(estimate, start, start + 10)
    return any(window["mos"] < POOR and "outage" in window["reason"] for window in soon)


def recovers(estimate: Estimate) -> bool | None:
    outage = estimate.recording.outage
    if not outage or estimate.recording.schedule["end"] < outage[1] + 20:
        return None
    last = _scored(estimate, outage[1], outage[1] + 20)[-1:]
    return any(window["mos"] >= GOOD for window in last)


def frozen_agrees(estimate: Estimate) -> bool | None:
    if estimate.way not in _BY_CAPTURE:
        return None
    ours, browser, error = estimate.frozen_seconds
    # A browser books a mute or a still screen as a freeze too.
    return ours <= 2 if estimate.recording.is_deliberate else error <= max(2, browser / 4)


def frames_agree(estimate: Estimate) -> bool | None:
    return estimate.frames_a_second.error <= 1 if estimate.way in _BY_CAPTURE else None


def concealed_agrees(estimate: Estimate) -> bool | None:
    return estimate.concealed_ratio.error <= 0.05 if estimate.way in _BY_CAPTURE else None


def deliberate_is_good(estimate: Estimate) -> bool | None:
    return estimate.lowest_mos >= GOOD if estimate.recording.is_deliberate else None


def clean_is_good(estimate: Estimate) -> bool | None:
    schedule = estimate.recording.schedule
    scored = _scored(estimate, 0, schedule.get("impaired_from") or schedule["end"])
    # A busy host can freeze a real browser too.
    whole = [w for w in scored if not estimate.got.frozen_seconds(w["time"] - 5, w["time"] + 1)]
    return all(window["mos"] >= GOOD for window in whole) if whole else None


def _is_hurt(estimate: Estimate, end: float) -> bool:
    got, start = estimate.got, end - WINDOW_SECONDS
    return (
        got.frozen_seconds(start, end) >= _HURT_FROZEN_SECONDS
        or got.concealed_ratio(start, end) >= _HURT_CONCEALED_RATIO
    )


def _hurt_ends(estimate: Estimate) -> list[int]:
    first, last = (int(time // WINDOW_SECONDS + 1) * WINDOW_SECONDS for time in estimate.got.span)
    return [end for end in range(first, last, WINDOW_SECONDS) if _is_hurt(estimate, end)]


def right_side_is_blamed(estimate: Estimate) -> Iterator[bool]:
    side = _BLAME.get(estimate.recording.schedule.get("side") or "")
    # Only many viewers show a gateway's fault, and no browser's word decides another's blame.
    if side and (estimate.way, side) != ("client", "gateway"):
        blamed = {window["time"]: window.get("blame") for window in estimate.windows}
        yield from (blamed.get(end) == side for end in _hurt_ends(estimate))


def unhurt_blames_nobody(estimate: Estimate) -> bool | None:
    if "paths" not in estimate.recording.schedule or _hurt_ends(estimate):
        return None
    return bool(estimate.windows) and not any(window.get("blame") for window in estimate.windows)


class Target(NamedTuple):
    text: str
    check: Callable[[Estimate], Iterator[bool] | bool | None]
    least_share: float = 1

    def results(self, estimate: Estimate) -> list[bool]:
        result = self.check(estimate)
        return [] if result is None else [result] if isinstance(result, bool) else list(result)


TARGETS = (
    Target("An outage scores under 2.5 within 10 s, and is named", outage_is_named),
    Target("The score is good within 20 s of its end", recovers),
    Target("Frozen seconds are within 2 s or 25%", frozen_agrees),
    Target("Frames shown are within 1 a second, in the mean window", frames_agree),
    Target("Concealed audio is within 5 points, in the mean window", concealed_agrees),
    Target("No mute, pause or screen share scores under 3.5", deliberate_is_good),
    Target("A clean link scores 3.5 or more", clean_is_good),
    Target("90% of a room's hurt windows blame the right side", right_side_is_blamed, 0.9),
    Target("A room's unhurt paths blame nobody", unhurt_blames_nobody),
)
