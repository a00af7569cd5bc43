"""Scores recorded input, as the daemon would have scored it."""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from qoemon.counters import Counters
from qoemon.engine import Engine, Options
from qoemon.errors import UserError
from qoemon.inputs import Origin, Traffic
from qoemon.sources.file import Captures, is_capture
from qoemon.sources.input_file import InputFile
from qoemon.sources.logs import Logs, is_log
from qoemon.windows import NO_MEDIA, Update

FILE = Origin("file")
_LONGEST_DELAY_SECONDS = 90.0
"""No window is scored later than this after its end, however slow its reports."""


class Analysis:
    def __init__(self, files: Sequence[InputFile], counters: Counters) -> None:
        for file in files:
            if not (is_capture(file.head) or is_log(file.head)):
                raise UserError(
                    f"{file.name} is not a pcap or pcapng capture, nor JSON from Janus or a browser"
                    if file.head
                    else f"{file.name} is empty or cannot be unpacked"
                )
        self._counters = counters
        self._captures = Captures([each for each in files if is_capture(each.head)], counters)
        logs = [each for each in files if not is_capture(each.head)]
        self._logs = Logs(logs, counters, Options().max_streams)

    @property
    def warnings(self) -> list[str]:
        """Complete once all has been read."""
        return self._captures.warnings + self._logs.warnings

    def updates(self, engine: Engine) -> Iterator[Update]:
        """In order of time. Windows in which a stream sent nothing are left out."""
        order = _Order()
        for now in self._feed(engine):
            if now == math.inf:
                yield from order.settle(engine.finish(), now)
            else:
                yield from order.settle(engine.advance(now), now - _LONGEST_DELAY_SECONDS)

    def _feed(self, engine: Engine) -> Iterator[float]:
        """Gives each time up to which the engine has all input. A timeline ends at infinity."""
        posts, now = iter(self._logs), -math.inf
        post = next(posts, None)

        def posts_until(end: float) -> Iterator[float]:
            nonlocal post, now
            while post is not None and post.time <= end:
                now = max(now, post.time)
                for each in self._logs.inputs(post, now):
                    engine.take(each)
                yield now
                post = next(posts, None)

        for datagrams, begins_timeline in self._captures:
            if begins_timeline:
                yield math.inf
            self._counters.inputs[FILE.source] += len(datagrams)
            engine.take(Traffic(FILE, datagrams))
            yield from posts_until(end := datagrams.time.item(-1))
            yield end
        yield from posts_until(math.inf)
        yield math.inf


class _Order:
    """A call that waits for slow reports is scored after later windows of other calls."""

    def __init__(self) -> None:
        self._waiting: list[tuple[float, int, Update]] = []
        self._numbers = itertools.count()
        self._latest = -math.inf

    def settle(self, updates: Iterable[Update], until: float) -> Iterator[Update]:
        for ended, windows, connections in updates:
            if ended or connections:
                self._hold(self._latest, Update(ended, None, connections))
            if windows and (sent := windows.select(windows["problem"] != NO_MEDIA)):
                self._latest = max(self._latest, end := sent["end"].item(0))
                self._hold(end, Update([], sent))
        yield Update([])  # a pause, for whoever shows progress
        while self._waiting and self._waiting[0][0] <= until:
            yield heapq.heappop(self._waiting)[-1]
        if until == math.inf:
            self._latest = -math.inf

    def _hold(self, time: float, update: Update) -> None:
        heapq.heappush(self._waiting, (time, next(self._numbers), update))
