"""Has Janus forward the video of the publishers that fit the picture budget, and receives it."""

import asyncio
import contextlib
import hashlib
import math
import secrets
import socket
import struct
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from yarl import URL

from qoemon.address import Address
from qoemon.dialects.janus.follower import Follower, PublishedVideo
from qoemon.dialects.janus.schema import Id
from qoemon.inputs import Forwarded, Origin, Traffic
from qoemon.pictures.interface import PictureReading
from qoemon.sources.allowance import Allowance
from qoemon.sources.base import Inlet
from qoemon.sources.janus.api import LARGEST_ANSWER, Credentials, RoomRefusal, Videoroom
from qoemon.sources.keyframes import KeyframeNeed
from qoemon.sources.receiver import batches
from qoemon.sources.remote import FAREWELL_SECONDS, RemoteFault, remote
from qoemon.wire.columns import read
from qoemon.wire.datagrams import host_text

FORWARD = Origin("janus_forward", addressed=False)
RETRY_SECONDS = 30.0
"""Before a video is asked for again. After that long, its jump in sequence is no loss."""
_TICK_SECONDS, _FAULT_SECONDS, _SILENT_SECONDS = 0.5, 5.0, 20.0
_PLI = struct.Struct("!BBHII")  # RFC 4585 §6.3.1
_UNSEEN: tuple[list[PictureReading], float] = [], -math.inf
_NOTHING_ARRIVES = "Janus agrees to forward video, but none reaches the address janus_forward."


@dataclass(slots=True)
class _Forward:
    video: PublishedVideo
    heard_at: float
    id: int = 0
    rtcp_port: int = 0
    sender: str | None = None
    keyframe: KeyframeNeed = field(default_factory=KeyframeNeed)


class Forwards:
    name = FORWARD.source

    def __init__(
        self,
        api: str,
        credentials: Credentials,
        address: Address,
        follower: Follower,
        allowance: Allowance,
        inlet: Inlet,
    ) -> None:
        self._api = URL(api, encoded=True)
        self._credentials = credentials
        self._address = address
        self._follower = follower
        self._allowance = allowance
        self._inlet = inlet
        self._salt = secrets.token_bytes(16)
        self._forwards: dict[int, _Forward] = {}
        """By SSRC, the oldest first."""
        self._tried_at: dict[int, float] = {}
        self._untidy_rooms: set[Id] = set()
        """Those that may hold a forward to us that is not in `_forwards`."""
        self._surveyed = False

    async def run(self, listening: Callable[[], None]) -> None:
        with self._address.bind(socket.SOCK_DGRAM, "Janus's forwards") as sock:
            async with remote(LARGEST_ANSWER) as server:
                rooms = Videoroom(server, self._api, self._credentials, self._address)
                # A Janus that is down is a notice: restarting qoemon would not mend it.
                listening()
                try:
                    async with asyncio.TaskGroup() as group:
                        group.create_task(self._receive(sock))
                        group.create_task(self._manage(rooms, sock))
                finally:
                    await self._stop_all(rooms)

    async def _receive(self, sock: socket.socket) -> None:
        async for datagrams in batches(sock, self.name, self._inlet):
            ssrcs = read(datagrams.data, datagrams.offset + 8, 4)
            ours = np.isin(ssrcs, list(self._forwards))
            # Janus opens each forward with a packet of SSRC 0, to get through NATs.
            if strays := int(np.count_nonzero(~ours & (ssrcs != 0))):
                self._inlet.counters.rejects["janus_stray_forward"] += strays
            datagrams = datagrams.select(ours)
            found, rows = np.unique(ssrcs[ours], return_index=True)
            for ssrc, row in zip(found.tolist(), rows.tolist(), strict=True):
                forward = self._forwards[ssrc]
                forward.heard_at = datagrams.time.item(row)
                forward.sender = forward.sender or host_text(datagrams.flow(row).source)
            self._inlet.take(Traffic(FORWARD, datagrams))

    async def _manage(self, rooms: Videoroom, sock: socket.socket) -> None:
        while True:
            self._review(sock)
            try:
                if not self._surveyed:  # for what a qoemon that was killed left behind
                    self._untidy_rooms.update(await rooms.occupied_rooms())
                    self._surveyed = True
                    self._say(None)
                await self._tidy(rooms)
                await self._start_one(rooms)
            except RemoteFault as fault:
                self._say(f"Janus's API gives no forwards, so no picture scores: {fault}.")
                self._surveyed &= isinstance(fault, RoomRefusal)
            await rooms.leave()
            await asyncio.sleep(_TICK_SECONDS if self._surveyed else _FAULT_SECONDS)

    def _review(self, sock: socket.socket) -> None:
        """Lets go of the forwards that are done, and asks the rest for the keyframes needed."""
        now = self._inlet.clock.now()
        videos = self._videos(now)
        if self._allowance.is_exceeded(len(self._forwards), now):
            self._let_go(next(reversed(self._forwards)))
        for ssrc, forward in list(self._forwards.items()):
            video = videos.get(ssrc)
            if video is None or video.simulcast != forward.video.simulcast:
                self._let_go(ssrc)
            elif video.described.track != forward.video.described.track:
                forward.video = video
                self._tie(video, ssrc, now)
            elif now - forward.heard_at > _SILENT_SECONDS:
                self._let_go(ssrc)
                if forward.sender is None:
                    self._inlet.notices.set("janus_forward", _NOTHING_ARRIVES)
            elif forward.sender is not None and forward.rtcp_port:
                self._inlet.notices.set("janus_forward", None)
                # Janus asks for no keyframe by itself when a forward starts.
                watched = self._inlet.watched.get(video.described.stream)
                pictures, damaged_at = (
                    ([watched.picture], watched.damaged_at) if watched else _UNSEEN
                )
                if forward.keyframe.is_due(now, pictures, damaged_at):
                    with contextlib.suppress(OSError):
                        request = _PLI.pack(0x81, 206, 2, 1, ssrc)
                        sock.sendto(request, (forward.sender, forward.rtcp_port))

    async def _start_one(self, rooms: Videoroom) -> None:
        now = self._inlet.clock.now()
        if not self._allowance.has_room(len(self._forwards), now):
            return
        videos = self._videos(now)
        self._tried_at = {ssrc: at for ssrc, at in self._tried_at.items() if ssrc in videos}
        waiting = [ssrc for ssrc in videos if ssrc not in self._forwards]
        for ssrc in sorted(waiting, key=lambda ssrc: self._tried_at.get(ssrc, -math.inf)):
            if now - self._tried_at.get(ssrc, -math.inf) < RETRY_SECONDS:
                return
            self._tie(video := videos[ssrc], ssrc, now)
            # Its packets may come before the answer, and the answer may never come.
            forward = self._forwards[ssrc] = _Forward(video, now)
            made = None
            try:
                made = await rooms.forward(video, ssrc)
            finally:
                if made is None:
                    self._let_go(ssrc)
            if made is not None:
                forward.id, forward.rtcp_port = made
                self._allowance.note_start(now)
                self._say(None)
            return

    def _let_go(self, ssrc: int) -> None:
        self._untidy_rooms.add(self._forwards.pop(ssrc).video.room)
        self._tried_at[ssrc] = self._inlet.clock.now()

    async def _tidy(self, rooms: Videoroom) -> None:
        """Stops each forward to us that is not wanted."""
        wanted = {forward.id for forward in self._forwards.values()}
        for room in list(self._untidy_rooms):
            # A room that refuses this refused to forward too.
            with contextlib.suppress(RoomRefusal):
                for publisher, forward_id in await rooms.forwards_to_us(room):
                    if forward_id not in wanted:
                        await rooms.stop(room, publisher, forward_id)
            self._untidy_rooms.remove(room)

    async def _stop_all(self, rooms: Videoroom) -> None:
        for ssrc in list(self._forwards):
            self._let_go(ssrc)
        with contextlib.suppress(RemoteFault, TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                await self._tidy(rooms)
                await rooms.leave()

    def _videos(self, now: float) -> dict[int, PublishedVideo]:
        return {self._ssrc(video): video for video in self._follower.published_videos(now)}

    def _ssrc(self, video: PublishedVideo) -> int:
        """The same each time that a video is forwarded, and not one that others can guess."""
        name = repr((video.described.stream, video.mid)).encode()
        return int.from_bytes(hashlib.blake2b(name, digest_size=4, key=self._salt).digest()) or 1

    def _tie(self, video: PublishedVideo, ssrc: int, now: float) -> None:
        self._inlet.take(
            Forwarded(now, video.described.source, video.described.track, FORWARD, ssrc)
        )

    def _say(self, problem: str | None) -> None:
        self._inlet.notices.set("janus_api", problem)
