"""Shares out the places of a table, so that no tenant can take them all."""

from collections import Counter
from collections.abc import Hashable

_TIMES_THE_FREE = 4


class Places:
    """A tenant may hold four times as many places as are still free.

    One alone can fill four fifths of the table, and a newcomer finds room after several have tried.
    These are the dynamic thresholds of Choudhury and Hahne, by which switches share their buffers.
    """

    def __init__(self, total: int) -> None:
        self._free = total
        self._held = Counter[Hashable]()

    def has_room(self, tenant: Hashable, pending: int = 0) -> bool:
        """`pending` places are about to be added. Where nobody has a tenant, all can be used."""
        free, held = self._free - pending, self._held[tenant] + pending
        if tenant is None and len(self._held) <= (None in self._held):
            return free > 0
        return held < _TIMES_THE_FREE * free

    def add(self, tenant: Hashable, count: int) -> None:
        """A negative count gives places back."""
        self._free -= count
        self._held[tenant] += count
        if not self._held[tenant]:
            del self._held[tenant]
