"""Has mediasoup forward the video of the producers that fit the picture budget, and receives it."""

import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

import numpy as np

from qoemon.address import Address
from qoemon.dialects.mediasoup.follower import Follower, flowing_videos
from qoemon.dialects.mediasoup.schema import Post
from qoemon.dialects.mediasoup.tracks import SOURCE
from qoemon.inputs import Forwarded, Origin, Traffic
from qoemon.sources.allowance import Allowance
from qoemon.sources.base import Inlet
from qoemon.sources.keyframes import KeyframeNeed
from qoemon.sources.receiver import batches
from qoemon.wire.columns import read

FORWARD = Origin("mediasoup_forward", addressed=False)
RETRY_SECONDS = 30.0
_SILENT_SECONDS = 20.0
_NOTHING_ARRIVES = "mediasoup was asked to forward video, but none reaches qoemon's UDP port."


@dataclass(slots=True)
class _Forward:
    heard_at: float
    ssrc: int | None = None
    track: int | None = None
    arrived: bool = False
    keyframe: KeyframeNeed = field(default_factory=KeyframeNeed)


class Forwards:
    name = FORWARD.source

    def __init__(
        self, address: Address, follower: Follower, allowance: Allowance, inlet: Inlet
    ) -> None:
        self._address, self._follower = address, follower
        self._allowance, self._inlet = allowance, inlet
        self._forwards: dict[tuple[str, str], _Forward] = {}
        """By process and producer, the oldest first."""
        self._ended: dict[tuple[str, str], tuple[float, int | None]] = {}
        """When each ended lately, and its SSRC."""

    async def run(self, listening: Callable[[], None]) -> None:
        with self._address.bind(socket.SOCK_DGRAM, "mediasoup's forwards") as sock:
            listening()
            async for datagrams in batches(sock, self.name, self._inlet):
                # A sender report has its SSRC four bytes before RTP has.
                is_rtcp = read(datagrams.data, datagrams.offset + 1, 1) >> 3 == 200 >> 3
                ssrcs = read(datagrams.data, datagrams.offset + np.where(is_rtcp, 4, 8), 4)
                forwards = {each.ssrc: each for each in self._forwards.values() if each.ssrc}
                ours = np.isin(ssrcs, list(forwards))
                # A forward goes on until the module's next post.
                late = np.isin(ssrcs, [ssrc for _, ssrc in self._ended.values() if ssrc])
                if strays := int(np.count_nonzero(~ours & ~late)):
                    self._inlet.counters.rejects["mediasoup_stray_forward"] += strays
                for ssrc in np.unique(ssrcs[ours & ~is_rtcp]).tolist():
                    forwards[ssrc].heard_at, forwards[ssrc].arrived = datagrams.time.item(-1), True
                self._inlet.take(Traffic(FORWARD, datagrams.select(ours & ~is_rtcp)))

    def answer(self, post: Post, now: float) -> dict[str, object]:
        """Starts at most one forward, so that the budget shows its cost before the next."""
        self._review(now)
        process = self._follower.processes.get(post.process)
        keyframes, may_start = [], self._allowance.has_room(len(self._forwards), now)
        for name, video, described in flowing_videos(process) if process and post.pictures else ():
            key = post.process, name
            if may_start and key not in self._forwards and key not in self._ended:
                self._forwards[key], may_start = _Forward(now), False
                self._allowance.note_start(now)
            if (forward := self._forwards.get(key)) is None or name not in post.forwards:
                continue
            if (forward.ssrc, forward.track) != (tie := (post.forwards[name], described.track)):
                if forward.ssrc is None:  # mediasoup asks for the first keyframe by itself
                    forward.keyframe.note_request(now)
                forward.ssrc, forward.track = tie
                self._inlet.take(Forwarded(now, SOURCE, described.track, FORWARD, forward.ssrc))
            if watched := self._inlet.watched.get(described.stream):
                if watched.picture.height and video.sends_all_layers:
                    video.height = watched.picture.height
                if forward.keyframe.is_due(now, [watched.picture], watched.damaged_at):
                    keyframes.append(name)
        wanted = [name for owner, name in self._forwards if owner == post.process]
        return {"port": self._address.port, "forward": wanted, "keyframes": keyframes}

    def _review(self, now: float) -> None:
        """Lets go of the forwards that are done, and of the newest if the budget is exceeded."""
        self._ended = {k: v for k, v in self._ended.items() if now - v[0] < RETRY_SECONDS}
        if self._allowance.is_exceeded(len(self._forwards), now):
            self._forwards[next(reversed(self._forwards))].heard_at = -inf
        for key, forward in list(self._forwards.items()):
            process = self._follower.processes.get(key[0])
            is_open = process is not None and key[1] in process.videos
            if forward.arrived:
                self._inlet.notices.set(self.name, None)
            if not is_open or now - forward.heard_at > _SILENT_SECONDS:
                self._ended[key] = now, self._forwards.pop(key).ssrc
                if is_open and not forward.arrived and forward.heard_at > -inf:
                    self._inlet.notices.set(self.name, _NOTHING_ARRIVES)
