"""Watches one WHEP stream, and connects again whenever it ends."""

import asyncio
import contextlib
import itertools
import random
from collections.abc import Callable

from yarl import URL

from qoemon.inputs import HungUp, Missed, Negotiated, Origin, Traffic
from qoemon.pictures.feed import UNREADABLE
from qoemon.pictures.interface import PictureReading
from qoemon.sources.base import Inlet
from qoemon.sources.keyframes import KeyframeNeed
from qoemon.sources.remote import FAREWELL_SECONDS, RemoteFault, remote
from qoemon.sources.whep.signalling import LARGEST_ANSWER, Signalling
from qoemon.sources.whep.viewer import Viewer

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 30.0
LONGEST_ASKED_WAIT_SECONDS = 600.0
SILENT_SECONDS = 15.0
_BATCH_SECONDS = 0.1
_STALL_SECONDS = 1.0


class Whep:
    name = "whep"

    def __init__(
        self, number: int, url: str, token: str | None, wants_pictures: bool, inlet: Inlet
    ) -> None:
        """`number` names the stream in logs, since any part of a URL may be a secret."""
        self._number = number
        self._url = URL(url, encoded=True)
        self._token = token
        self._wants_pictures = wants_pictures
        self._inlet = inlet
        self._attempts = itertools.count()

    async def run(self, listening: Callable[[], None]) -> None:
        clock, delay = self._inlet.clock, FIRST_RETRY_SECONDS
        async with remote(LARGEST_ANSWER) as server:
            signalling = Signalling(server, self._url, self._token)
            # A server that is down is a notice: restarting qoemon would not mend it.
            listening()
            while True:
                began, asked = clock.now(), None
                try:
                    await self._attend(signalling)
                except RemoteFault as fault:
                    self._say(f"WHEP stream {self._number} is not being watched: {fault}.")
                    asked = fault.retry_seconds
                self._inlet.counters.restarts[self.name] += 1
                if clock.now() - began > LONGEST_RETRY_SECONDS:
                    delay = FIRST_RETRY_SECONDS
                wait = delay * random.uniform(0.8, 1.0)
                if asked is not None:
                    wait = min(max(asked, FIRST_RETRY_SECONDS), LONGEST_ASKED_WAIT_SECONDS)
                await asyncio.sleep(wait)
                delay = min(2 * delay, LONGEST_RETRY_SECONDS)

    async def _attend(self, signalling: Signalling) -> None:
        inlet, viewer = self._inlet, Viewer(self._inlet.clock)
        key, name = f"{self._number}/{next(self._attempts)}", f"{self._url.host}{self._url.path}"
        origin = Origin(self.name, addressed=False, viewer=key, name=name)
        try:
            answer, is_offer = await signalling.offer(await viewer.offer())
            if is_offer:
                await signalling.answer(await viewer.answer(answer))
            else:
                await viewer.accept(answer)
            inlet.take(Negotiated(inlet.clock.now(), answer))
            await self._watch(viewer, origin)
        finally:
            inlet.take(HungUp(inlet.clock.now(), origin))
            leaving = asyncio.create_task(_leave(signalling, viewer))
            try:
                await asyncio.shield(leaving)
            finally:
                await leaving  # even if cancelled, or aiortc's threads would keep the process alive

    async def _watch(self, viewer: Viewer, origin: Origin) -> None:
        inlet, keyframe = self._inlet, KeyframeNeed()
        began = now = inlet.clock.now()
        while now - max(viewer.media_at, began) < SILENT_SECONDS:
            await asyncio.sleep(_BATCH_SECONDS)
            before, now = now, inlet.clock.now()
            drops = viewer.take_drops()
            inlet.counters.drops["socket_overflow"] += drops
            # Packets are timed as they are read, so after a stall their times are wrong.
            if drops or now - before > _STALL_SECONDS:
                inlet.take(Missed(before, self.name, now))
                began = now
            datagrams = viewer.take()
            inlet.counters.inputs[self.name] += len(datagrams)
            inlet.take(Traffic(origin, datagrams))
            if viewer.is_closed:
                raise RemoteFault("the connection ended")
            if viewer.media_at >= before:
                self._say(None)
            if viewer.has_video:
                watched = inlet.watched.get(origin.viewer or "")
                # Until its codec is known, it may be waiting for a first keyframe too.
                picture = watched.picture if watched else PictureReading(UNREADABLE)
                pictures = [picture] if self._wants_pictures else []
                if keyframe.is_due(now, pictures, viewer.damaged_at):
                    await viewer.ask_for_keyframe()
        raise RemoteFault(
            "no media comes" if viewer.is_connected else "ICE or DTLS does not connect"
        )

    def _say(self, problem: str | None) -> None:
        self._inlet.notices.set(f"whep {self._number}", problem)


async def _leave(signalling: Signalling, viewer: Viewer) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(signalling.delete(), FAREWELL_SECONDS)
    await viewer.close()
