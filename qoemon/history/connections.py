"""Finds the call that a connection's facts belong to. They come before it, and after it."""

import heapq
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from qoemon.export.ids import call_id, digest
from qoemon.history.batch import Batch, CallChange, Facts, Member
from qoemon.history.dimensions import Dimensions
from qoemon.history.facts import CONNECTED
from qoemon.inputs import Connection
from qoemon.people import Call

PATIENCE_SECONDS = 30
"""An attempt that has no streams by then is a call of its own."""
_KEPT_SECONDS = 90
"""Other facts wait longer, since a join can take this long to fail."""
_RATING_SECONDS = 600
"""For this long after a call, its people can rate it."""
_DIALOG_SECONDS = 4 * 3600
_MOST_WAITING, _MOST_WAITING_IN_A_ROOM, _MOST_ENDED = 50_000, 2000, 50_000
_Key = tuple[str | None, str]
"""A tenant; and a room, a Call-ID or, where there is neither, a person."""


@dataclass(slots=True)
class _Known:
    """A call that facts can be placed in."""

    server: str | None
    keys: set[_Key] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    closed_at: float = math.inf
    kept_seconds: float = _RATING_SECONDS
    has_streams: bool = True
    tenant: str | None = None


@dataclass(slots=True)
class _Waiting:
    first: Connection
    last_time: float
    facts: Facts

    @property
    def is_a_call(self) -> bool:
        """Whether it makes a call though no stream ever comes."""
        failed = "failed" in self.facts or self.facts.get("outcome", CONNECTED) != CONNECTED
        return failed or self.first.call_id is not None

    @property
    def due(self) -> float:
        return self.first.time + (PATIENCE_SECONDS if self.is_a_call else _KEPT_SECONDS)


class Connections:
    def __init__(self, dimensions: Dimensions, key: str) -> None:
        """The key keeps anyone who sees a call's id from testing a guess at a name."""
        self.refused = 0
        self._dimensions, self._key = dimensions, key
        self._known: dict[str, _Known] = {}
        self._calls: dict[_Key, dict[str, _Known]] = {}
        self._expiries: list[tuple[float, str]] = []
        self._waiting: dict[_Key, dict[tuple[str | None, str], _Waiting]] = {}
        self._waiting_count = 0
        self._deadlines: list[tuple[float, int, _Key]] = []
        self._numbers = itertools.count()
        self._opened: set[_Key] = set()

    def open(self, id_of_call: str, call: Call, member: Member) -> None:
        names = [who[1] for who in (member.sender, member.receiver) if who]
        place = call.room or call.call_id
        if not (place or member.is_named):
            return
        known = self._known.setdefault(id_of_call, _Known(call.server))
        known.server, known.tenant, known.closed_at = call.server, call.tenant, math.inf
        known.names.update(names)
        known.kept_seconds = _RATING_SECONDS if call.room or not place else PATIENCE_SECONDS
        # A gateway may not know the tenant that its browsers give.
        for key in itertools.product({call.tenant, None}, [place] if place else names):
            self._calls.setdefault(key, {})[id_of_call] = known
            known.keys.add(key)
            self._opened.add(key)

    def close(self, call: str, now: float) -> None:
        if known := self._known.get(call):
            known.closed_at = now
            heapq.heappush(self._expiries, (now + known.kept_seconds, call))

    def take(self, connections: Iterable[Connection], now: float, batch: Batch) -> None:
        for key in self._opened & self._waiting.keys():
            for who, waiting in list(self._waiting[key].items()):
                if self._place(key, waiting, batch):
                    self._drop(key, who)
        self._opened.clear()
        for each in connections:
            self._take(each, batch)
        while self._deadlines and self._deadlines[0][0] <= now:
            self._give_up(heapq.heappop(self._deadlines)[-1], now, batch)
        while self._expiries and (self._expiries[0][0] <= now or len(self._expiries) > _MOST_ENDED):
            expiry, call = heapq.heappop(self._expiries)
            if (known := self._known.get(call)) and known.closed_at + known.kept_seconds <= expiry:
                for key in self._known.pop(call).keys:
                    del self._calls[key][call]
                    if not self._calls[key]:
                        del self._calls[key]

    def _take(self, connection: Connection, batch: Batch) -> None:
        time, name = connection.time, _name(connection)
        key = connection.tenant, connection.room or connection.call_id or name
        who = connection.server, name
        facts = self._dimensions.facts(
            connection.facts, time, (connection.tenant, connection.room, name)
        )
        facts |= {"note_time": time} if "note" in facts else {}
        if self._place(key, arrived := _Waiting(connection, time, facts), batch):
            return
        waiting = self._waiting.get(key, {}).get(who)
        if waiting and waiting.due <= time and not connection.call_id:
            # From a file, a second attempt can come before the time for the first has run out.
            self._give_up(key, time, batch)
            waiting = None
        if waiting:
            due = waiting.due
            waiting.last_time, waiting.facts = time, waiting.facts | facts
            if due == waiting.due:
                return
        elif (
            self._waiting_count >= _MOST_WAITING
            or len(self._waiting.get(key, ())) >= _MOST_WAITING_IN_A_ROOM
        ):
            self.refused += 1
            return
        else:
            self._waiting.setdefault(key, {})[who] = waiting = arrived
            self._waiting_count += 1
        heapq.heappush(self._deadlines, (waiting.due, next(self._numbers), key))

    def _drop(self, key: _Key, who: tuple[str | None, str]) -> None:
        self._waiting_count -= 1
        del self._waiting[key][who]
        if not self._waiting[key]:
            del self._waiting[key]

    def _place(self, key: _Key, waiting: _Waiting, batch: Batch) -> bool:
        """False if no call is there for it."""
        first, name = waiting.first, _name(waiting.first)
        fitting = [
            (call, known)
            for call, known in reversed(self._calls.get(key, {}).items())
            if len({known.server, first.server} - {None}) < 2
            and (known.tenant == first.tenant or name in known.names)
        ]
        # A call that has ended takes only word of how it went. All else is of the next call there.
        afterwards = first.call_id or not waiting.facts.keys().isdisjoint(("ended", "rating"))
        fitting.sort(key=lambda each: each[1].tenant != first.tenant)
        own = [call for call, known in fitting if afterwards and name in known.names]
        own += [call for call, known in fitting if known.closed_at == math.inf or first.call_id]
        if own:
            known = self._known[own[0]]
            time = {} if name in known.names else {"time": first.time}
            change = batch.calls.setdefault(own[0], CallChange(0))
            change.connections.append((name, waiting.facts | time))
            if not known.has_streams:
                change.time = waiting.last_time
                change.closed |= "ended" in waiting.facts
        return bool(own)

    def _give_up(self, key: _Key, now: float, batch: Batch) -> None:
        """Stops waiting for streams. A failed join is then a call, and so is a SIP dialog."""
        here = self._waiting.get(key, {})
        due = any(each.is_a_call and each.due <= now for each in here.values())
        over = {who: it for who, it in here.items() if (due if it.is_a_call else it.due <= now)}
        attempts = [each for each in over.values() if each.is_a_call]
        for who in over:
            self._drop(key, who)
        is_over = any("ended" in each.facts or "failed" in each.facts for each in attempts)
        for each in attempts:
            first = each.first
            began = min(it.first.time for it in attempts if first.call_id or it is each)
            who = ("", "") if first.call_id else (first.server or "", _name(first))
            call = call_id(began, digest(self._key, repr(key), *who, size=5))
            change = batch.calls.setdefault(
                call, CallChange(began, closed=is_over or not first.call_id)
            )
            change.time = max(change.time, each.last_time)
            change.place, change.tenant = (first.room, first.call_id, first.server), first.tenant
            change.gateway = self._dimensions.gateway(first.server, began)
            change.tags = self._dimensions.of_call(first.tenant, began)
            change.connections.append((_name(first), each.facts))
            if not change.closed and call not in self._known:
                known = _Known(None, {key}, kept_seconds=_DIALOG_SECONDS, has_streams=False)
                known.tenant = first.tenant
                self._known[call] = self._calls.setdefault(key, {})[call] = known
                self.close(call, began)


def _name(connection: Connection) -> str:
    return connection.person.name or connection.person.key
