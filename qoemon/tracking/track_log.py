"""The logged packets of a window, sorted to their tracks."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qoemon.tracking.headers import Headers
from qoemon.tracking.track import Media, Track
from qoemon.wire.columns import changes, group


class TrackLog:
    """Logged packets by track, then by arrival."""

    def __init__(self, rows: Headers, tracks: list[Track]) -> None:
        self.rows, self.tracks = rows, tracks
        self.media: list[Media] = [track.media for track in tracks if track.media]
        self.starts = np.flatnonzero(changes(rows.track))
        self.sizes = np.diff(self.starts, append=len(rows))

    @classmethod
    def of(cls, batches: list[Headers], known: Mapping[int, Track]) -> "TrackLog":
        """Empties `batches`, since a window of packets is too large to hold twice."""
        rows = Headers.join(batches)
        batches.clear()
        order, starts = group(rows.track << 24)
        tracks = [known.get(number) for number in rows.track[order[starts]].tolist()]
        alive = np.array([track is not None for track in tracks], np.bool_)
        alive = np.repeat(alive, np.diff(starts, append=len(order)))
        return cls(rows.select(order[alive]), [track for track in tracks if track])

    def spread(self, of_track: ArrayLike) -> NDArray[Any]:
        """A value of each track, on each of its rows."""
        return np.repeat(of_track, self.sizes)

    def only(self, wanted: list[bool]) -> "TrackLog":
        tracks = [track for track, keep in zip(self.tracks, wanted, strict=True) if keep]
        return TrackLog(self.rows.select(self.spread(wanted)), tracks)

    def pairs(self) -> Iterator[tuple[Track, Media]]:
        return zip(self.tracks, self.media, strict=True)

    def span(self, index: int) -> slice:
        return slice(self.starts[index], self.starts[index] + self.sizes[index])
