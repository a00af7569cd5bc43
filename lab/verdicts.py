"""What qoemon must get right of a real call. A path's check gives None where it does not apply."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from lab.estimates import Estimate, Run, Window, lowest_mos
from lab.truth import GATEWAY
from qoemon.windows import WINDOW_SECONDS

POOR, GOOD = 2.5, 3.5
_BY_CAPTURE = ("capture", "uplink")
_HURT_FROZEN_SECONDS, _HURT_CONCEALED_RATIO, _HURT_PHONE_LOSS = 1, 0.1, 0.05
_LONG_FROZEN_SECONDS = 8


class Result(NamedTuple):
    subject: str
    """The name of a call or of a path."""
    way: str
    held: bool
    detail: str


def _blames(run: Run, windows: list[Window]) -> str:
    counts = Counter(
        f"{run.blamed(each) or 'nobody'} as {each['blame']} ({each['blame_detail']})"
        for each in windows
        if each["blame"]
    )
    return "blames " + (", ".join(f"{text} ×{n}" for text, n in counts.items()) or "nobody")


def calm_is_good(run: Run) -> Iterator[Result]:
    if not run.recording.culprits:
        lowest = lowest_mos(run.windows)
        held = lowest >= GOOD and not any(window["blame"] for window in run.windows)
        reason = next((each["reason"] for each in run.windows if each["mos"] == lowest), "no score")
        detail = f"lowest {lowest:.2f} ({reason}), {_blames(run, run.windows)}"
        yield Result(run.recording.name, run.way, held, detail)


def innocent_is_not_blamed(run: Run) -> Iterator[Result]:
    """Until the trouble begins, everyone is innocent."""
    recording = run.recording
    if culprits := recording.culprits:
        began = recording.schedule["impaired_from"]
        wrong = [
            each
            for each in run.windows
            if (name := run.blamed(each)) and (name not in culprits or each["time"] <= began)
        ]
        since = f"from {began - recording.schedule['start']:.0f} s"
        detail = f"{_blames(run, wrong)}; it was {' and '.join(sorted(culprits))}, {since}"
        yield Result(recording.name, run.way, not wrong, detail)


def _hurt_ends(estimate: Estimate) -> list[int]:
    """Of the windows in which the viewer was plainly hurt."""
    got, schedule = estimate.got, estimate.recording.schedule
    first, last = (int(time // WINDOW_SECONDS + 1) * WINDOW_SECONDS for time in got.span)
    ends = range(first, last, WINDOW_SECONDS)
    if got.video or got.audio:
        return [
            end
            for end in ends
            if got.frozen_seconds(end - WINDOW_SECONDS, end) >= _HURT_FROZEN_SECONDS
            or got.concealed_ratio(end - WINDOW_SECONDS, end) >= _HURT_CONCEALED_RATIO
        ]
    troubles = estimate.recording.troubles_on(got)
    if not any(each.get("loss", 0) >= _HURT_PHONE_LOSS or "kbps" in each for each in troubles):
        return []
    start, stop = schedule["impaired_from"] + WINDOW_SECONDS, schedule["impaired_to"]
    return [end for end in ends if start <= end <= stop]


def culprit_is_named(run: Run) -> Iterator[Result]:
    """Of each culprit who plainly hurt a viewer."""
    hurt = [each.got for each in run.estimates if _hurt_ends(each)]
    named = {run.blamed(window) for window in run.windows}
    for culprit in sorted(run.recording.culprits):
        if any(culprit in (got.sender, got.receiver, GATEWAY) for got in hurt):
            detail = f"{_blames(run, run.windows)}; it was {culprit}"
            yield Result(run.recording.name, run.way, culprit in named, detail)


def long_freeze_is_poor(estimate: Estimate) -> bool | None:
    if estimate.way == "uplink" or not estimate.recording.culprits:
        return None
    is_long = estimate.frozen_seconds.browser >= _LONG_FROZEN_SECONDS
    return estimate.lowest_mos < POOR if is_long else None


def frozen_agrees(estimate: Estimate) -> bool | None:
    _, browser, error = estimate.frozen_seconds
    if math.isnan(browser) or not estimate.recording.troubles_on(estimate.got):
        return None
    return error <= max(2, browser / 4)


def no_freeze_is_invented(estimate: Estimate) -> bool | None:
    ours, browser, _ = estimate.frozen_seconds
    if math.isnan(browser) or estimate.recording.troubles_on(estimate.got):
        return None
    # A browser books a mute or a still screen as a freeze too.
    return not ours > 2 + (0 if estimate.recording.is_deliberate else browser)


def _scored(estimate: Estimate, start: float, end: float) -> list[Window]:
    return [w for w in estimate.windows if start < w["time"] <= end and w["mos"] is not None]


def _outage(estimate: Estimate) -> tuple[float, float] | None:
    recording = estimate.recording
    return recording.outage if recording.troubles_on(estimate.got) else None


def outage_is_named(estimate: Estimate) -> bool | None:
    if not (outage := _outage(estimate)):
        return None
    start, end = outage
    if estimate.way in ("events", "hep") and estimate.got.receiver in estimate.recording.culprits:
        # Reports show little of a dead viewer, but must not go on saying that all is well.
        return all(window["mos"] < GOOD for window in _scored(estimate, start + 10, end))
    soon = _scored(estimate, start, start + 10)
    return any(window["mos"] < POOR and "outage" in window["reason"] for window in soon)


def recovers(estimate: Estimate) -> bool | None:
    outage = _outage(estimate)
    if not outage or estimate.recording.schedule["end"] < outage[1] + 20:
        return None
    last = _scored(estimate, outage[1], outage[1] + 20)[-1:]
    return any(window["mos"] >= GOOD for window in last)


def frames_agree(estimate: Estimate) -> bool | None:
    applies = estimate.way in _BY_CAPTURE and estimate.got.video
    return estimate.frames_a_second.error <= 1 if applies else None


def concealed_agrees(estimate: Estimate) -> bool | None:
    # A browser books a paused track as concealed.
    is_known = estimate.got.audio and not estimate.recording.is_deliberate
    applies = is_known and estimate.way in _BY_CAPTURE
    return estimate.concealed_ratio.error <= 0.05 if applies else None


def good_before_trouble(estimate: Estimate) -> bool | None:
    if not estimate.recording.culprits:
        return None
    scored = _scored(estimate, 0, estimate.recording.schedule["impaired_from"])
    return all(window["mos"] >= GOOD for window in scored) if scored else None


def right_side_is_blamed(estimate: Estimate) -> Iterator[bool]:
    culprits = estimate.recording.culprits
    # Only many viewers show a gateway's fault, and no browser's word decides another's blame.
    if culprits and not (estimate.way == "client" and GATEWAY in culprits):
        blamed = {window["time"]: estimate.run.blamed(window) for window in estimate.windows}
        yield from (blamed.get(end) in culprits for end in _hurt_ends(estimate))


def unhurt_blames_nobody(estimate: Estimate) -> bool | None:
    recording = estimate.recording
    if not recording.culprits or recording.troubles_on(estimate.got) or _hurt_ends(estimate):
        return None
    return bool(estimate.windows) and not any(window["blame"] for window in estimate.windows)


def _of_paths(
    check: Callable[[Estimate], Iterator[bool] | bool | None],
) -> Callable[[Run], Iterator[Result]]:
    def results(run: Run) -> Iterator[Result]:
        for each in run.estimates:
            result = check(each)
            for held in [] if result is None else [result] if isinstance(result, bool) else result:
                yield Result(each.got.name, each.way, held, "" if held else each.summary)

    return results


class Target(NamedTuple):
    name: str
    text: str
    results: Callable[[Run], Iterator[Result]]
    least_share: float = 1

    def is_missed(self, results: Iterable[Result]) -> bool:
        held = [each.held for each in results]
        return sum(held) < self.least_share * len(held)


MAIN_TARGETS = (
    Target("calm", "A calm call stays at 3.5 or more, and blames nobody", calm_is_good),
    Target("innocent", "A troubled call blames no innocent", innocent_is_not_blamed),
    Target("poor", "A path frozen for 8 s or more is poor", _of_paths(long_freeze_is_poor)),
    Target("frozen", "Troubled paths: frozen within 2 s or 25%", _of_paths(frozen_agrees), 0.85),
    Target("culprit", "Whoever hurt a viewer is named", culprit_is_named, 0.85),
)
TARGETS = (
    *MAIN_TARGETS,
    Target("outage", "An outage is named, and poor, within 10 s", _of_paths(outage_is_named)),
    Target("recovers", "The score is good within 20 s of its end", _of_paths(recovers)),
    Target("invented", "Other paths: no freeze is invented", _of_paths(no_freeze_is_invented)),
    Target("frames", "Frames shown are within 1 a second", _of_paths(frames_agree), 0.85),
    Target("audio", "Concealed audio is within 5 points", _of_paths(concealed_agrees), 0.85),
    Target("before", "A path is good until the trouble begins", _of_paths(good_before_trouble)),
    Target("windows", "A hurt window names the culprit", _of_paths(right_side_is_blamed), 0.9),
    Target("unhurt", "An unhurt path blames nobody", _of_paths(unhurt_blames_nobody)),
)
