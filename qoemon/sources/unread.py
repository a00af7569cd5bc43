"""Tells the operator what live capture sees and cannot read, and how much."""

import math
from collections import Counter

from qoemon.sources.base import Inlet
from qoemon.wire.unread import UNREAD

_PERIOD_SECONDS = 10.0
_MAY_BE_NO_CALL = ("media_like_tls", "encrypted_tunnel")
"""Any busy host has some of these, so they are told only if they outnumber what is read."""


class UnreadNotices:
    def __init__(self, interface: str, inlet: Inlet) -> None:
        self._interface, self._inlet = interface, inlet
        self._unread, self._read = Counter[str](), 0
        self._since = inlet.clock.now()

    def add(self, unread: Counter[str], read: int, now: float) -> None:
        self._inlet.counters.rejects.update(unread)
        self._unread += unread
        self._read += read
        if (seconds := now - self._since) < _PERIOD_SECONDS:
            return
        for reason, what in UNREAD.items():
            count, text = self._unread[reason], None
            if count > max(seconds, self._read if reason in _MAY_BE_NO_CALL else 0):
                # Roughly, since a notice is logged whenever it changes.
                rate = 10 ** int(math.log10(count / seconds))
                amount = f"{rate} to {10 * rate} packets a second on {self._interface}"
                text = f"{amount} cannot be read: they {what}."
            self._inlet.notices.set(f"{reason} on {self._interface}", text)
        self._unread, self._read, self._since = Counter(), 0, now
