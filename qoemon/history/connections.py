"""Finds the call that a connection's facts belong to. They come before it, and after it."""

from collections import deque
from collections.abc import Iterable

from qoemon.export.ids import call_id, digest
from qoemon.history.batch import Batch, CallNews, Member
from qoemon.inputs import Connection
from qoemon.people import Call

PATIENCE_SECONDS = 30
_MOST_WAITING, _LONGEST_FACT = 10_000, 120


class Connections:
    def __init__(self) -> None:
        self.refused = 0
        self._calls: dict[str, dict[str, str | None]] = {}
        """By room, or by person where there is no room: the ids of calls, and their servers."""
        self._keys: dict[str, set[str]] = {}
        self._closing: deque[tuple[float, str]] = deque()
        self._waiting: dict[str, list[Connection]] = {}
        self._deadlines: deque[tuple[float, str]] = deque()
        self._ready: set[str] = set()

    def open(self, id_of_call: str, call: Call, member: Member) -> None:
        people = filter(None, (member.sender, member.receiver)) if member.told else ()
        for key in [call.room] if call.room else [name for _, name in people]:
            self._calls.setdefault(key, {})[id_of_call] = call.server
            self._keys.setdefault(id_of_call, set()).add(key)
            self._ready.add(key)

    def close(self, call: str, now: float) -> None:
        if call in self._keys:
            self._closing.append((now + PATIENCE_SECONDS, call))

    def take(self, connections: Iterable[Connection], now: float, news: Batch) -> None:
        for each in connections:
            if len(self._deadlines) < _MOST_WAITING:
                self._waiting.setdefault(key := each.room or _name(each), []).append(each)
                self._deadlines.append((each.time + PATIENCE_SECONDS, key))
                self._ready.add(key)
            else:
                self.refused += 1
        while self._deadlines and self._deadlines[0][0] <= now:
            self._ready.add(self._deadlines.popleft()[1])
        for key in self._ready & self._waiting.keys():
            if left := [c for c in self._waiting.pop(key) if not self._place(key, c, now, news)]:
                self._waiting[key] = left
        self._ready.clear()
        while self._closing and self._closing[0][0] <= now:
            for key in self._keys.pop(call := self._closing.popleft()[1], ()):
                del self._calls[key][call]
                if not self._calls[key]:
                    del self._calls[key]

    def _place(self, key: str, connection: Connection, now: float, news: Batch) -> bool:
        """False if it must wait."""
        given, time = connection.facts, connection.time
        facts = {k: v[:_LONGEST_FACT] if isinstance(v, str) else v for k, v in given.items()}
        told = (_name(connection), facts)
        # A call that has ended takes only word of why. All else is of the next call there.
        over = () if "ended" in facts else {call for _, call in self._closing}
        for call, server in reversed(self._calls.get(key, {}).items()):
            if call not in over and len({server, connection.server} - {None}) < 2:
                news.calls.setdefault(call, CallNews(0)).connections.append(told)
                return True
        if now < time + PATIENCE_SECONDS:
            return False
        if facts.get("failed"):
            # Not of the name, which anyone who sees the id could then test.
            call = call_id(time, digest(repr(time), str(len(news.calls)), size=5))
            place = (connection.room, None, connection.server)
            news.calls[call] = CallNews(time, place, connections=[told], closed=True)
        return True


def _name(connection: Connection) -> str:
    return connection.person.name or connection.person.key
