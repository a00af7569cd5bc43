"""Tells what each new RTP track is: audio, video, or another track's retransmissions."""

import numpy as np

from qoemon.tracking.classify import classify_by_packets
from qoemon.tracking.descriptions import Descriptions
from qoemon.tracking.headers import Headers
from qoemon.tracking.repairs import commonest_original, originals
from qoemon.tracking.track_log import TrackLog
from qoemon.tracking.windows import WINDOW_SECONDS

_FEWEST_MATCHES = 3


def identify(
    log: TrackLog, strays: list[Headers], end: float, descriptions: Descriptions
) -> Headers:
    """Returns all retransmissions, under their originals' numbers."""
    rows, by_number = log.rows, {track.number: track for track in log.tracks}
    could_be_video = log.spread([t.kind != "audio" and m.repairs is None for t, m in log.pairs()])
    new = [media.payload_type is None and media.repairs is None for media in log.media]
    # Older packets would repeat frames that are no longer in the log.
    suspects = rows.select(log.spread(new) & (rows.time >= end - WINDOW_SECONDS))
    suspects = Headers.join([suspects, *strays])
    suspects = suspects.select(~suspects.filler)
    repeats = originals(rows, could_be_video & ~rows.filler, suspects)
    own = suspects.track[suspects.track > 0]

    usual_type = log.spread([-1 if m.payload_type is None else m.payload_type for m in log.media])
    usual_count = np.add.reduceat(rows.payload_type == usual_type, log.starts, dtype=np.int64)
    for index in np.flatnonzero(4 * usual_count < log.sizes).tolist():
        track, media = log.tracks[index], log.media[index]
        recent = slice(*np.searchsorted(own, (track.number, track.number + 1)))
        if new[index]:
            number, matches = commonest_original(repeats[recent], suspects.timestamp[recent])
            if matches >= _FEWEST_MATCHES:
                media.repairs = by_number.get(number)
            # A probe repeats a frame or two many times: too few to tie, but no track of its own.
            if matches or recent.stop - recent.start < 2:
                continue
        if media.repairs is None:
            classify_by_packets(track, rows.select(log.span(index)), descriptions)

    original = log.spread([media.repairs.number if media.repairs else 0 for media in log.media])
    # Too few to tie two tracks together may still each fill a gap.
    unknown = [t.number for t, m in log.pairs() if m.payload_type is None and m.repairs is None]
    tied = (original > 0) & ~rows.filler
    stray = np.isin(suspects.track, [0, *unknown]) & (repeats > 0)
    resent = Headers.join([rows.select(tied), suspects.select(stray)])
    resent.track = np.concatenate([original[tied], repeats[stray]])
    return resent
