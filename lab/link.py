"""One direction of a network link: when each packet comes out of it, if it does."""

import random
from dataclasses import dataclass

BASE_DELAY_SECONDS = 0.005
"""Each packet crosses two links, so a leg's round trip is four times this."""


@dataclass(frozen=True)
class Trouble:
    loss: float = 0
    """The share of packets dropped. 1 is a blackout."""
    burst: float = 1
    """The mean length of a run of drops, in packets. At 1 each drop is independent."""
    delay: float = 0
    """Seconds."""
    kbps: float = 0
    """The rate behind a drop-tail queue; 0 is no limit."""
    queue: float = 0.4
    """Seconds that the queue holds."""
    stall: tuple[float, float] | None = None
    """The shortest and longest time for which the link holds everything back."""
    stall_gap: tuple[float, float] = (0.2, 1.0)


class Link:
    def __init__(self, seed: str) -> None:
        self.trouble = Trouble()
        self.packets = self.drops = 0
        self._random = random.Random(seed)
        self._in_burst = False
        self._stall_from = self._stall_to = self._busy_until = self._last_out = 0.0

    def cross(self, now: float, size: int) -> float | None:
        """Packets come out in the order in which they went in."""
        trouble = self.trouble
        self.packets += 1
        if self._loses(trouble) or (trouble.kbps and self._busy_until - now > trouble.queue):
            self.drops += 1
            return None
        if trouble.kbps:
            now = self._busy_until = max(now, self._busy_until) + size * 8 / 1000 / trouble.kbps
        if trouble.stall:
            if now >= self._stall_to:
                self._stall_from = now + self._random.uniform(*trouble.stall_gap)
                self._stall_to = self._stall_from + self._random.uniform(*trouble.stall)
            if now >= self._stall_from:
                now = self._stall_to
        self._last_out = max(self._last_out, now + BASE_DELAY_SECONDS + trouble.delay)
        return self._last_out

    def _loses(self, trouble: Trouble) -> bool:
        chance = trouble.loss
        if trouble.burst > 1 and chance < 1:
            # Gilbert's two states, with the same mean loss.
            ending = 1 / trouble.burst
            chance = 1 - ending if self._in_burst else ending * chance / (1 - chance)
        self._in_burst = self._random.random() < chance
        return self._in_burst
