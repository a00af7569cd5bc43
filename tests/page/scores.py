"""Made-up scores, for tests of what is done with scores."""

import numpy as np

from qoemon.bridge import Bridge
from qoemon.counters import Counters
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.status import Status
from qoemon.notices import Notices
from qoemon.pictures.interface import PictureReading
from qoemon.scoring.score import VIDEO_LOSS, Score, main_cause
from qoemon.tracking.windows import NO_MEDIA, Identity, StreamWindow, TrackWindow

BRIDGES = {}
CLEAN = 4.3
_FEATURES = np.array([0.02, 700_000, 0.06, 0.12, 3500, 0.4, 0, 0, 25])


def stream_id(number):
    return f"{number:010x}"


def score(number, end, mos=CLEAN, model="narx", picture=None, room=None, estimated=False):
    """`mos` may be the reason for having none, and `picture` a score or a status."""
    problem = mos if mos == NO_MEDIA else None
    lost = 0 if isinstance(mos, str) else max(0, round(10 * (CLEAN - mos)))
    video = TrackWindow(number, "h264", problem, "packets", 5, 500, lost, 700_000, 0.002)
    video.estimated = estimated
    identity = Identity("192.0.2.1:25000", "192.0.2.2:5000", f"user{number}@test", None, room, None)
    window = StreamWindow(stream_id(number), end, "capture", "uplink", identity, video)
    if picture is not None:
        named = isinstance(picture, str)
        window.picture = PictureReading(picture) if named else PictureReading("scored", picture)
    if isinstance(mos, str):
        return Score(window, mos)
    costs = {VIDEO_LOSS: max(0.0, CLEAN - mos)}
    return Score(
        window, main_cause(mos, costs), mos, model, costs, _FEATURES if model == "narx" else None
    )


def new_status():
    counters = Counters()
    counters.start_at_zero(["capture"])
    up = {"capture": True}
    board = Board(500)
    BRIDGES[board] = Bridge()
    return Status(board, Fleet(["capture"]), counters, Notices(), sources_up=lambda: up)


def publish(status, scores):
    """One tick of the daemon. Streams that are not among the scores end."""
    live = {stream.id for stream in status.board.windows(names=()).streams}
    ended = live - {each.window.stream for each in scores}
    status.apply(BRIDGES[status.board].update(list(ended), scores))
