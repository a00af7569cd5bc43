"""Lets new tracks through to their streams at a bounded rate, since that costs most of all.

A track that waits loses nothing for half a minute: its packets and reports are being counted.
"""

from collections.abc import Hashable, Iterator, Mapping, Sized

from qoemon.ledger import Track
from qoemon.rooms import guess

MOST_A_SECOND = 12_000
_EASY_LAG_SECONDS, _LEAST_SHARE = 1.0, 0.1
_MOST_COMPARED = 32


class Arrivals:
    def __init__(self, places: Mapping[Hashable, list[Track]]) -> None:
        """`places` has the tracks that have streams, by `guess.place_of`."""
        self._places, self._share = places, 1.0
        self._waiting: dict[tuple[Hashable, Hashable], dict[Track, None]] = {}
        """By what a stream's audio and video share, so that they go through together."""

    def note_lag(self, seconds: float) -> None:
        """The further the engine is behind the clock, the fewer go through."""
        self._share = max(min(1 - (seconds - _EASY_LAG_SECONDS), 1), _LEAST_SHARE)

    def let_through(self, changed: list[Track], placed: Sized) -> Iterator[Track | None]:
        """Call each second, and add to `placed` those that get a stream. None is for one held."""
        most = self._share * MOST_A_SECOND
        for track in changed:
            is_full = self._waiting or len(placed) >= most
            yield None if is_full and not track.has_stream and self._holds(track) else track
        for key in list(self._waiting):
            if len(placed) >= most:
                return
            yield from self._waiting.pop(key)

    def _holds(self, track: Track) -> bool:
        if not track.number:
            return False
        if (fact := track.described) is not None:
            key: tuple[Hashable, Hashable] = fact.source, fact.stream
        else:
            key = place, reporter = guess.place_of(track), track.reporter_cname
            beside = self._places.get(place, [])[-_MOST_COMPARED:]
            if reporter in [each.reporter_cname for each in beside]:
                return False
        self._waiting.setdefault(key, {})[track] = None
        return True
