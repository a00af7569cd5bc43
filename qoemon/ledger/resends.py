"""What a gateway has lately sent a viewer again, of one video."""

from math import inf
from typing import Annotated

from qoemon.native import mixed

KEYFRAME_WAIT_SECONDS = 3.0
"""libwebrtc asks for a keyframe after so long without a frame (video_receive_stream2.cc)."""
GIVE_UP_SECONDS = 3.25
"""And by then it has one."""
_REMEMBERED_RESENDS = 32
_ASKS_AGAIN_SECONDS = 0.08
"""It waits 0.1 s or a round trip. A copy that is sent sooner is of another packet of the frame."""
_OLDEST_KEPT_SECONDS = 0.3


class Resends:
    sent_at: float = -inf
    oldest_due: float
    """Of the frames sent again of late, the one that had been awaited longest."""
    stuck_since: float = inf
    """When a frame was due that the viewer still asks for, and no longer gets."""
    outage_until: float = -inf
    """The end of an outage further on, if no keyframe has passed since."""
    _oldest_at: float = -inf
    _ticks: Annotated[list[int], _REMEMBERED_RESENDS]
    _times: Annotated[list[float], _REMEMBERED_RESENDS]

    def take(self, time: float, ticks: int, due: float, round_trip: float) -> bool:
        """False if the frame's last copy was still on its way when this one was asked for."""
        place = mixed(ticks, 0) >> 32 & (_REMEMBERED_RESENDS - 1)
        waited = time - self._times[place]
        if self._ticks[place] == ticks and _ASKS_AGAIN_SECONDS < waited < round_trip:
            return False
        self._ticks[place], self._times[place], self.sent_at = ticks, time, time
        if due <= self.oldest_due or time - self._oldest_at > _OLDEST_KEPT_SECONDS:
            self.oldest_due, self._oldest_at = due, time
        return True

    def note_keyframe(self) -> None:
        self.stuck_since, self.outage_until = inf, -inf
