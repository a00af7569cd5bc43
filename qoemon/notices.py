"""What the operator should know right now. Shown by the API, and logged when new."""

import logging
import time

_LOG_AGAIN_SECONDS = 600.0
log = logging.getLogger("qoemon")


class Notices:
    """Keys are fixed words. Texts hold no name, secret or client address."""

    def __init__(self) -> None:
        self.current: dict[str, str] = {}
        self._logged: dict[str, tuple[str, float]] = {}

    def set(self, key: str, text: str | None) -> None:
        """None takes the notice down."""
        if text is None:
            self.current.pop(key, None)
            return
        last_text, last_time = self._logged.get(key, (None, 0.0))
        returned = key not in self.current and time.monotonic() - last_time > _LOG_AGAIN_SECONDS
        if text != last_text or returned:
            log.warning("%s", text)
            self._logged[key] = (text, time.monotonic())
        self.current[key] = text
