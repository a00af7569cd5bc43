"""Unix time that never steps."""

import time


class Clock:
    """Agrees with the wall clock at the start, and from then on follows the monotonic one."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self.shift = 0.0
        """What to add to a time before it is shown or stored: the wall clock's steps so far."""

    def now(self) -> float:
        return time.monotonic() + self._offset

    def shown(self) -> float:
        return self.now() + self.shift

    def ahead_of_wall(self) -> float:
        """What to add to a time that the kernel stamped just now."""
        return self.now() - time.time()
