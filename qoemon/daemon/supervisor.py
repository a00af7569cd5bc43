"""Keeps a source running, and knows when it is not."""

import asyncio
import logging
import time

from qoemon.errors import UserError
from qoemon.inputs import Missed
from qoemon.sources.base import Inlet, Source, Unavailable

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 5.0
log = logging.getLogger("qoemon")


class Supervisor:
    def __init__(self, source: Source, inlet: Inlet) -> None:
        self.source = source
        self.down_since: float | None = time.monotonic()
        self.tried = asyncio.Event()
        """The first attempt has ended in listening, or in a fault that may pass."""
        self._inlet = inlet
        self._notice_key = f"source {id(source)}"

    async def run(self) -> None:
        name, delay = self.source.name, _FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                await self.source.run(self._listening)
                problem = f"the {name} source stopped"
            except (UserError, Unavailable) as error:
                if isinstance(error, UserError) and not self.tried.is_set():
                    raise
                problem = str(error)
            except Exception as error:
                # Its text might quote a packet, so only debugging shows that.
                log.debug("the %s source failed", name, exc_info=True)
                problem = f"the {name} source failed with {type(error).__name__}"
            self.down_since = self.down_since or time.monotonic()
            self.tried.set()
            self._inlet.notices.set(self._notice_key, problem)
            self._inlet.counters.restarts[name] += 1
            lasted = time.monotonic() - began > _LONGEST_RETRY_SECONDS
            delay = _FIRST_RETRY_SECONDS if lasted else min(2 * delay, _LONGEST_RETRY_SECONDS)
            await asyncio.sleep(delay)

    def _listening(self) -> None:
        if self.tried.is_set() and self.down_since is not None:
            # What came while it was down is gone, and its gaps are not the calls'.
            now = self._inlet.clock.now()
            down_seconds = time.monotonic() - self.down_since
            self._inlet.take(Missed(now - down_seconds, self.source.name, now))
        self.down_since = None
        self._inlet.notices.set(self._notice_key, None)
        self.tried.set()
