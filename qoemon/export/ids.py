"""The ids of calls and participants. They say nothing of names, and outlive a restart."""

import hashlib
from collections.abc import Mapping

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


class CallIds:
    def __init__(self, interrupted: Mapping[str, str] | None = None, now: float = 0.0) -> None:
        """`interrupted` has, by place, the calls that the last daemon left going."""
        self._interrupted = interrupted or {}
        self._resuming_until = now + _RESUMING_SECONDS
        self._ended: dict[str, float] = {}
        self.stepped_at = self.shift = 0.0
        """When, on the engine's clock, the wall clock last stepped; and `Clock.shift` since."""

    def of(self, call: Call, time: float) -> str:
        place, began = place_of(call.key), int(max(call.began, self.stepped_at) + self.shift)
        earlier = None if self.stepped_at else self._interrupted.get(place)
        if earlier and call.began < self._ended.get(earlier, self._resuming_until):
            began, place = began_and_place(earlier)
        days = max(time - began, 0) // LONGEST_CALL_SECONDS
        return call_id(began + days * LONGEST_CALL_SECONDS, place)

    def end(self, call: str, time: float) -> None:
        """The next meeting in the place of a resumed call is another."""
        if time < self._resuming_until:
            self._ended[call] = time

    def of_all(self, windows: Windows) -> list[str]:
        pairs = list(zip(calls_of(windows), windows["end"].tolist(), strict=True))
        ids = {pair: self.of(*pair) for pair in dict.fromkeys(pairs)}
        return [ids[pair] for pair in pairs]


def calls_of(windows: Windows) -> list[Call]:
    """A stream with no call is one of its own, each day."""
    return [stream.call or Call(-1, stream.id, 0) for stream in windows.streams]
