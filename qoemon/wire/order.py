"""Puts frames in order of time, within a capture and across several.

Time goes back only from one batch to the next, where a new timeline begins. Frames with one time
keep their order, and nothing depends on where the input was cut.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from qoemon.wire.clockwork import Clockwork
from qoemon.wire.frames import Frames


def in_order(batches: Iterable[Frames]) -> Iterator[Frames]:
    """One capture's frames, with their times mended."""
    clock, waiting = Clockwork(), deque[Frames]()
    rest: Frames | None = None
    for batch in chain(batches, [None]):
        if parts := [part for part in (rest, batch) if part]:
            rest = Frames.join(parts, "offset")
        while rest:
            count = clock.mend(rest.time, rest.captured, rest.lane, batch is None)
            if count:
                _insert(waiting, _sorted(rest.select(slice(count))))
            rest = rest.select(slice(count, None))
            while waiting and (clock.stepped_back or waiting[0].time[-1] <= clock.settled):
                yield waiting.popleft()
            if not clock.stepped_back:
                rest = rest.copy()
                break
    yield from waiting


def merged(captures: Sequence[tuple[float, Iterator[Frames]]]) -> Iterator[Frames]:
    """Several ordered captures as one. Each comes with its first time, and is not read sooner."""
    unopened = deque(sorted(captures, key=lambda capture: capture[0]))
    heads: dict[Iterator[Frames], Frames] = {}
    while heads or unopened:
        ends = [head.time.item(-1) for head in heads.values()]
        if unopened and (not heads or unopened[0][0] < min(ends)):
            capture = unopened.popleft()[1]
            if first := next(capture, None):
                heads[capture] = first
            continue
        horizon, parts = min(ends), []
        for index, (capture, head) in enumerate(list(heads.items())):
            may_tie = index <= ends.index(horizon)
            count = np.searchsorted(head.time, horizon, "right" if may_tie else "left")
            parts += [head.select(slice(count))] if count else []
            if rest := head.select(slice(count, None)) or next(capture, None):
                heads[capture] = rest
            else:
                del heads[capture]
        yield parts[0] if len(parts) == 1 else _interleaved([part.copy() for part in parts])


def _insert(waiting: deque[Frames], batch: Frames) -> None:
    later: list[Frames] = []
    while waiting and waiting[-1].time[-1] > batch.time[0]:
        last = waiting.pop()
        count = np.searchsorted(last.time, batch.time[0], "right")
        later.insert(0, last.select(slice(count, None)).copy())
        if count:
            waiting.append(last.select(slice(count)))
    waiting.append(_interleaved([*later, batch]) if later else batch)


def _interleaved(parts: list[Frames]) -> Frames:
    return _sorted(Frames.join(parts, "offset"))


def _sorted(frames: Frames) -> Frames:
    if (frames.time[1:] >= frames.time[:-1]).all():
        return frames
    return frames.select(np.argsort(frames.time, kind="stable"))
