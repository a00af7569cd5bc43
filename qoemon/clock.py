"""Unix time that never steps."""

import time


class Clock:
    """Agrees with the wall clock at the start, and from then on follows the monotonic one."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def ahead_of_wall(self) -> float:
        """What to add to a time that the kernel stamped just now."""
        return self.now() - time.time()
