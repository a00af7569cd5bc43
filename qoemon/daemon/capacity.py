"""Works out how many streams fit in the CPU time that the daemon gets.

It goes by measurement alone, since a quota, a busy host and a slow core each give less than a
whole core, and since a stream costs ten times as much by one way in as by another.
"""

from collections import deque
from dataclasses import astuple, dataclass
from typing import Protocol

from qoemon.windows import WINDOW_SECONDS

FEWEST_STREAMS = 100
"""So few cost less than an idle daemon does, so shedding them would gain nothing."""
_SATURATED, _AFTER_SHEDDING, _ROOMY, _AFTER_RESUMING, _PLAINLY_BUSY = 0.9, 0.7, 0.6, 0.8, 0.5
"""Shares of the time in which the daemon has work to do."""
_DEEPEST_CUT = 0.25
"""A few seconds may hold more than their share of the work, so no one cut goes deeper."""
_ARRIVING_SHARE = 0.25
"""While new streams take more of the time, admitting them more slowly is the remedy."""
_BEHIND_SECONDS, _FAR_BEHIND_SECONDS = 1.0, 10.0
_URGENT_SECONDS = 2
_CALM_SECONDS = 4 * WINDOW_SECONDS
"""In this time, calls that were resumed have shown what they cost."""
_LONGEST_CALM_SECONDS = 160


@dataclass(slots=True)
class _Use:
    wall_seconds: float = 0.0
    cpu_seconds: float = 0.0
    resting_wall_seconds: float = 0.0
    resting_cpu_seconds: float = 0.0
    placing_cpu_seconds: float = 0.0
    scored_seconds: float = 0.0
    """How far the engine's time moved on."""
    stream_seconds: float = 0.0

    @property
    def busy_seconds(self) -> float:
        """The sources work while the engine rests, and get the CPU no faster than it does."""
        working = self.wall_seconds - self.resting_wall_seconds
        working_cpu = max(self.cpu_seconds - self.resting_cpu_seconds, 1e-9)
        return min(working * self.cpu_seconds / working_cpu, self.wall_seconds)

    def is_saturated(self, is_behind: bool) -> bool:
        """On a busy host a few late wake-ups inflate `busy_seconds`, so it takes a second sign."""
        working = max(self.wall_seconds - self.resting_wall_seconds, self.cpu_seconds)
        is_plain = is_behind or working > _PLAINLY_BUSY * self.wall_seconds
        return is_plain and self.busy_seconds > _SATURATED * self.wall_seconds

    @property
    def load(self) -> float:
        """The share of its time that the daemon needs, once these streams have been placed."""
        return self.busy_seconds * (1 - self.placing_share) / max(self.scored_seconds, 1e-9)

    @property
    def placing_share(self) -> float:
        return self.placing_cpu_seconds / max(self.cpu_seconds, 1e-9)

    @property
    def streams(self) -> float:
        return self.stream_seconds / self.wall_seconds

    @property
    def cores(self) -> float:
        """What the daemon gets while it has work."""
        return self.cpu_seconds / max(self.busy_seconds, 1e-9)


class Shedder(Protocol):
    @property
    def kept_streams(self) -> int: ...
    def shed_down_to(self, streams: int) -> None: ...
    def resume_up_to(self, streams: int) -> None: ...


class Capacity:
    def __init__(self, shedder: Shedder) -> None:
        self._shedder, self._use = shedder, _Use()
        self._seconds: deque[_Use] = deque(maxlen=_LONGEST_CALM_SECONDS)
        self._saturated: list[_Use] = []
        """The latest of those, if the daemon had no time to spare in them."""
        self._calm_seconds, self._has_resumed = _CALM_SECONDS, False
        self._streams_a_core = 0.0
        """As measured when the last overload began, before anything was shed."""

    def add(self, wall_seconds: float, cpu_seconds: float) -> None:
        self._use.wall_seconds += wall_seconds
        self._use.cpu_seconds += cpu_seconds

    def add_rest(self, wall_seconds: float, cpu_seconds: float) -> None:
        """The part of what was added in which the engine had nothing to do."""
        self._use.resting_wall_seconds += wall_seconds
        self._use.resting_cpu_seconds += cpu_seconds

    def add_placing(self, cpu_seconds: float) -> None:
        """The part that went on new streams, which passes."""
        self._use.placing_cpu_seconds += cpu_seconds

    def move_on(self, scored_seconds: float) -> None:
        self._use.scored_seconds += scored_seconds

    def revise(self, has_shed: bool, lag_seconds: float, is_filling: bool) -> None:
        """Call often. `is_filling` if input is about to be dropped."""
        if (second := self._use).wall_seconds < 1:
            return
        second.stream_seconds, self._use = self._shedder.kept_streams * second.wall_seconds, _Use()
        self._seconds.append(second)
        if not second.is_saturated(lag_seconds > _BEHIND_SECONDS):
            self._saturated.clear()
            if has_shed and len(self._seconds) >= self._calm_seconds:
                use = _sum(list(self._seconds)[-2 * WINDOW_SECONDS :])
                if use.busy_seconds < _ROOMY * use.wall_seconds:
                    self._resume(use)
            return
        self._saturated = [*self._saturated[-WINDOW_SECONDS:], second]
        # The first may be a stall, which is over. Work comes in bursts, as windows close, so it
        # takes a whole window to show a shortage.
        use, is_urgent = _sum(self._saturated[1:]), is_filling or lag_seconds > _FAR_BEHIND_SECONDS
        has_lasted = use.wall_seconds >= (_URGENT_SECONDS if is_urgent else WINDOW_SECONDS)
        # A daemon that is catching up fast is busy too.
        is_losing = use.load > _SATURATED and use.placing_share < _ARRIVING_SHARE
        if has_lasted and (is_losing or (is_urgent and use.scored_seconds < use.wall_seconds)):
            self._shed(use, has_shed)

    def _shed(self, use: _Use, has_shed: bool) -> None:
        if not has_shed:
            self._streams_a_core = use.streams / max(use.load * use.cores, 1e-9)
        share = max(_AFTER_SHEDDING / max(use.load, 1), _DEEPEST_CUT)
        self._shedder.shed_down_to(max(round(share * use.streams), FEWEST_STREAMS))
        self._decided(resumes=False)

    def _resume(self, use: _Use) -> None:
        """Skipping shed calls has a cost too, so the first estimate is low while few are kept."""
        by_load = use.streams * _AFTER_RESUMING / max(use.load, 1e-9)
        by_cost = use.streams + (_AFTER_RESUMING - use.load) * use.cores * self._streams_a_core
        self._shedder.resume_up_to(round(max(by_load, by_cost)))
        self._decided(resumes=True)

    def _decided(self, resumes: bool) -> None:
        """Each time that calls are resumed and soon shed again, the next try waits longer."""
        if self._has_resumed:
            has_failed = not resumes and len(self._seconds) <= _CALM_SECONDS
            longer = min(2 * self._calm_seconds, _LONGEST_CALM_SECONDS)
            self._calm_seconds = longer if has_failed else _CALM_SECONDS
        self._has_resumed = resumes
        self._saturated.clear()
        self._seconds.clear()


def _sum(uses: list[_Use]) -> _Use:
    return _Use(*map(sum, zip(*map(astuple, uses), strict=True)))
