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


def place_of(call: Call) -> str:
    return digest(call.key, size=5)


def call_id(began: float, place: str = "") -> str:
    """Ids sort by time."""
    return f"{int(min(max(began, 0), 2**32 - 1)):08x}{place}"


def began_and_place(call: str) -> tuple[int, str]:
    return int(call[:8], 16), call[8:]


def participant_id(call: Call | None, person: Participant) -> str:
    """Differs from room to room, so that nobody can be followed through them."""
    return digest(call.key if call else "", person.key)


def culprit_id(stream: Stream, blame: str | None) -> str | None:
    """Equal for all the streams that one link hurts: a participant's id, or else a stream's."""
    if blame not in ("sender", "receiver"):
        return None
    at = stream.upstream or stream if blame == "sender" else stream
    person = at.sender or stream.sender if blame == "sender" else at.receiver
    return participant_id(stream.call, person) if person else at.id


class CallIds:
    def __init__(self, interrupted: Mapping[str, int] | None = None, now: float = 0.0) -> None:
        """`interrupted` tells, by place, when the calls began that the last daemon left going."""
        self._interrupted = interrupted or {}
        self._resuming_until = now + _RESUMING_SECONDS
        self._resumed: dict[str, int] = {}

    def of(self, call: Call, time: float) -> str:
        place, began = place_of(call), int(call.began)
        may_resume = place in self._interrupted and call.began < self._resuming_until
        if may_resume and self._resumed.setdefault(place, call.number) == call.number:
            began = self._interrupted[place]
        days = max(time - began, 0) // LONGEST_CALL_SECONDS
        return call_id(began + days * LONGEST_CALL_SECONDS, place)

    def of_all(self, windows: Windows) -> list[str | None]:
        calls, ends = [stream.call for stream in windows.streams], windows["end"].tolist()
        each = list(zip(calls, ends, strict=True))
        ids = {(call, end): self.of(call, end) for call, end in dict.fromkeys(each) if call}
        return [ids[call, end] if call else None for call, end in each]
