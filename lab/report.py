"""Prints what the judge finds: each miss, a table of the targets, and a run's windows."""

from collections import Counter
from collections.abc import Iterator, Mapping

from lab.estimates import Run, Window
from lab.truth import WAYS
from lab.verdicts import Result, Target
from qoemon.windows import WINDOW_SECONDS

COLUMNS = (*WAYS, "joined", "uplink")


def misses(target: Target, results: list[Result]) -> Iterator[str]:
    for each, count in Counter(each for each in results if not each.held).items():
        times = f" (×{count})" * (count > 1)
        yield f"{target.name:9}{each.way:8}{each.subject}{times}: {each.detail}"


def table(results: Mapping[Target, list[Result]]) -> Iterator[str]:
    """A star marks a target that is missed."""
    ways = [way for way in COLUMNS if any(r.way == way for each in results.values() for r in each)]
    yield f"{'':62}{'needs':>5}" + "".join(f"{way:>10} " for way in ways)
    for target, found in results.items():
        line = f"{target.name:9}{target.text:53}{target.least_share:5.0%}"
        for way in ways:
            own = [each for each in found if each.way == way]
            share = f"{sum(each.held for each in own)}/{len(own)}" if own else "-"
            line += f"{share:>10}{'*' if target.is_missed(own) else ' '}"
        yield line


def windows(run: Run) -> Iterator[str]:
    """Times are seconds from the start. After each slash is what the viewer's browser says."""
    recording, start = run.recording, run.recording.schedule["start"]
    steps = (f"{s['time'] - start:.0f} s {s['set']}" for s in recording.schedule["steps"])
    yield f"== {recording.name} by {run.way}: {'; '.join(steps) or 'nothing was done'}"
    for stream, ends in sorted(run.ends.items(), key=lambda item: str(item[1])):
        own = [each for each in run.windows if each["stream"] == stream]
        ssrcs = {(each[kind] or {}).get("ssrc") for each in own for kind in ("video", "audio")}
        yield f"{ends.sender} > {ends.receiver}, {own[-1]['direction']}, SSRCs {ssrcs - {None}}"
        yield "  end  mos   frozen s   frames a s  concealed%  lost% v/a   kb/s  rtt ms"
        yield from (_window(run, each).replace("nan", "  -") for each in own)


def _window(run: Run, window: Window) -> str:
    def ours(path: str) -> float:
        kind, _, name = path.rpartition(".")
        value = ((window[kind] or {}) if kind else window).get(name)
        return float("nan" if value is None else value)

    span, ends = (window["time"] - WINDOW_SECONDS, window["time"]), run.ends[window["stream"]]
    frozen = frames = concealed = float("nan")
    for got in (each for each in run.recording.paths if (each.sender, each.receiver) == ends):
        frozen, concealed = got.frozen_seconds(*span), got.concealed_ratio(*span)
        frames = got.frames(*span) / WINDOW_SECONDS
    blame = (
        window["blame"] and f"{run.blamed(window)} as {window['blame']}: {window['blame_detail']}"
    )
    rules = dict.fromkeys(each["rule"] for each in window.get("findings") or ())
    return (
        f"{span[1] - run.recording.schedule['start']:5.0f}{ours('mos'):5.1f}"
        f"{ours('video.frozen_seconds'):6.1f}/{frozen:4.1f}"
        f"{ours('video.shown_frame_rate'):8.1f}/{frames:4.1f}"
        f"{100 * ours('audio.concealed_ratio'):8.0f}/{100 * concealed:3.0f}"
        f"{100 * ours('video.loss_ratio'):7.0f}/{100 * ours('audio.loss_ratio'):3.0f}"
        f"{ours('video.bitrate') / 1000:7.0f}{1000 * ours('rtt_seconds'):8.0f}  "
    ) + "; ".join(filter(None, (window["reason"], blame, *rules)))
