"""Prints estimates beside `getStats()`, and a verdict on each target."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from lab.estimates import Estimate
from lab.verdicts import TARGETS

HEADING = (
    f"{'qoemon / browser':27}{'by':8}{'lowest MOS':>10}{'frozen s':>15}"
    f"{'frames a s':>15}{'concealed %':>15}"
)


def row(estimate: Estimate) -> str:
    pairs = (
        (estimate.frozen_seconds, 1),
        (estimate.frames_a_second, 1),
        (estimate.concealed_ratio, 100),
    )
    cells = "".join(f"{pair.ours * by:8.1f} /{pair.browser * by:5.1f}" for pair, by in pairs)
    figures = f"{estimate.lowest_mos:10.1f}{cells}".replace("nan", "  -")
    return f"{estimate.got.name:27}{estimate.way:8}{figures}"


def verdicts(estimates: list[Estimate]) -> Iterator[str]:
    for target in TARGETS:
        by_way: dict[str, list[tuple[str, bool]]] = defaultdict(list)
        for estimate in estimates:
            by_way[estimate.way] += [(estimate.got.name, ok) for ok in target.results(estimate)]
        if any(by_way.values()):
            yield target.text
        for way, results in by_way.items():
            if results:
                held = sum(ok for _, ok in results)
                word = "held" if held >= target.least_share * len(results) else "MISSED"
                misses = ", ".join(dict.fromkeys(name for name, ok in results if not ok))
                yield f"  {word:7}{way:8}{held:3} of {len(results):<4}{misses}".rstrip()
    captured = [each for each in estimates if each.way == "capture"]
    for text, errors in (
        ("frames a second", [each.frames_a_second.error for each in captured]),
        ("points of concealed audio", [100 * each.concealed_ratio.error for each in captured]),
    ):
        if known := [error for error in errors if not math.isnan(error)]:
            yield f"By capture, the mean window errs by {fmean(known):.2f} {text}"
