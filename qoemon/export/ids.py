"""The ids of calls and participants. They say nothing of names, and outlive a restart."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from qoemon.people import Call, Participant, Stream
from qoemon.windows import Windows

LONGEST_CALL_SECONDS = 86_400
"""A call that lasts longer goes on under a new id, so that its first days can be forgotten."""
_RESUMING_SECONDS = 60


def digest(*texts: str, size: int = 4) -> str:
    return hashlib.blake2b("\0".join(texts).encode(), digest_size=size).hexdigest()


def place_of(key: str) -> str:
    return digest(key, size=5)


def call_id(began: float, place: str = "") -> str:
    """Ids sort by time."""
    return f"{int(min(max(began, 0), 2**32 - 1)):08x}{place}"


def began_and_place(call: str) -> tuple[int, str]:
    return int(call[:8], 16), call[8:]


def participant_id(call: str, person: Participant) -> str:
    """Differs from call to call, so that nobody can be followed through them."""
    return digest(call, person.key)


def culprit_id(stream: Stream, call: str, blame: str | None) -> str | None:
    """Equal for all the streams that one link hurts: a participant's id, or else a stream's."""
    if blame not in ("sender", "receiver"):
        return None
    at = stream.upstream or stream if blame == "sender" else stream
    person = stream.sender or at.sender if blame == "sender" else at.receiver
    return participant_id(call, person) if person else at.id


class Interrupted(NamedTuple):
    """A call that the last daemon left going, with its streams and participants at that time."""

    call: str
    streams: frozenset[str]
    people: frozenset[str]

    def goes_on_in(self, streams: list[Stream]) -> bool:
        """A new meeting in the same room has other streams, and mostly other people."""
        ends = (who for each in streams for who in (each.sender, each.receiver) if who)
        people = {participant_id(self.call, who) for who in ends}
        same_stream = any(each.id in self.streams for each in streams)
        return same_stream or 2 * len(people & self.people) > len(people)


class CallIds:
    def __init__(
        self, interrupted: Mapping[str, Interrupted] | None = None, now: float = 0.0
    ) -> None:
        """`interrupted` is by place."""
        self._interrupted = interrupted or {}
        self._resuming_until = now + _RESUMING_SECONDS
        self._resumed: dict[tuple[int, str], str | None] = {}
        self._ended: set[str] = set()
        self.stepped_at = self.shift = 0.0
        """When, on the engine's clock, the wall clock last stepped; and `Clock.shift` since."""

    def of(self, call: Call, time: float) -> str:
        place, began = place_of(call.key), int(max(call.began, self.stepped_at) + self.shift)
        if not self.stepped_at and (earlier := self._resumed.get((call.number, call.key))):
            began, place = began_and_place(earlier)
        days = max(time - began, 0) // LONGEST_CALL_SECONDS
        return call_id(began + days * LONGEST_CALL_SECONDS, place)

    def end(self, call: str, time: float) -> None:
        """The next meeting in the place of a resumed call is another."""
        if time < self._resuming_until:
            self._ended.add(call)

    def of_all(self, windows: Windows) -> list[str]:
        calls = calls_of(windows)
        if self._interrupted:
            self._resume(calls, windows.streams)
        pairs = list(zip(calls, windows["end"].tolist(), strict=True))
        ids = {pair: self.of(*pair) for pair in dict.fromkeys(pairs)}
        return [ids[pair] for pair in pairs]

    def _resume(self, calls: list[Call], streams: list[Stream]) -> None:
        new = defaultdict(list)
        for call, stream in zip(calls, streams, strict=True):
            if call.began < self._resuming_until and (call.number, call.key) not in self._resumed:
                new[call.number, call.key].append(stream)
        for (number, key), own in new.items():
            left = self._interrupted.get(place_of(key))
            goes_on = left and left.call not in self._ended and left.goes_on_in(own)
            self._resumed[number, key] = left.call if left and goes_on else None


def calls_of(windows: Windows) -> list[Call]:
    """A stream with no call is one of its own, each day."""
    return [stream.call or Call(-1, stream.id, 0) for stream in windows.streams]
