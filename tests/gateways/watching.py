"""Waits for what a daemon says of live calls."""

import time

from tests.support.daemon import wait_for

PATIENCE_SECONDS = 60


def streams_of(daemon, since=0.0, **wanted):
    """The streams with those fields whose latest window began after that time."""
    return [
        stream
        for stream in daemon.api()["streams"]
        if stream["time"] - 5 >= since and wanted.items() <= stream.items()
    ]


def wait_for_stream(daemon, condition=lambda stream: True, since=0.0, **wanted):
    """The first stream that the network model scores and that meets the condition."""

    def found():
        time.sleep(0.3)
        return next(filter(condition, streams_of(daemon, since, model="narx", **wanted)), None)

    try:
        stream = wait_for(found, PATIENCE_SECONDS, f"a stream with {wanted}")
    except AssertionError:
        print(daemon.api())
        raise
    print(*(stream[key] for key in ("source", "direction", "mos", "frame_mos", "reason")))
    print(" ", stream["video"], stream["audio"])
    return stream


def is_clean(stream):
    """A whole window with both tracks and no loss."""
    tracks = (stream["video"], stream["audio"])
    whole = all(track and (track["packets_expected"] or 0) >= 200 for track in tracks)
    return whole and not any(track["packets_lost"] for track in tracks)
