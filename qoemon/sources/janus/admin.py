"""Asks Janus's admin API about the calls that began before qoemon, since events never repeat."""

import asyncio
from collections.abc import Callable

import msgspec
from msgspec.structs import replace
from yarl import URL

from qoemon.dialects.janus.follower import Follower
from qoemon.dialects.janus.schema import HandleInfo, Sdps
from qoemon.sources.base import Inlet
from qoemon.sources.janus.api import LARGEST_ANSWER, Json, Refusal, expected_shape, post
from qoemon.sources.remote import Remote, RemoteFault, remote

_TICK_SECONDS, _FAULT_SECONDS = 0.5, 10.0
_BETWEEN_REQUESTS_SECONDS = 0.002
_MOST_IDS = 100_000
_WRONG_SECRET, _NO_SUCH_SESSION_OR_HANDLE = 403, (458, 459)


class AdminApi:
    """It only reads: `list_sessions`, `list_handles` and `handle_info`."""

    name = "janus_admin"

    def __init__(self, url: str, secret: str | None, follower: Follower, inlet: Inlet) -> None:
        self._url, self._secret = URL(url, encoded=True), secret
        self._follower, self._inlet = follower, inlet
        self._asked: set[int] = set()
        """Handles that stay unknown though they were asked for, as another Janus's do."""
        self._surveyed = False
        self._subscriptions: list[tuple[HandleInfo, str]] = []
        """They wait until the members whom they name are known."""

    async def run(self, listening: Callable[[], None]) -> None:
        async with remote(LARGEST_ANSWER) as janus:
            # A Janus that is down is a notice: restarting qoemon would not mend it.
            listening()
            while True:
                try:
                    await self._catch_up(janus)
                except RemoteFault as fault:
                    refused = isinstance(fault, Refusal) and fault.code == _WRONG_SECRET
                    cause = "it wants another janus_admin_secret" if refused else fault
                    problem = f"Janus's admin API does not name the calls under way: {cause}."
                    self._inlet.notices.set(self.name, problem)
                    await asyncio.sleep(_FAULT_SECONDS)
                else:
                    self._inlet.notices.set(self.name, None)
                    await asyncio.sleep(_TICK_SECONDS)

    async def _catch_up(self, janus: Remote) -> None:
        unknown = self._follower.unnegotiated()
        sessions = {session: name for session, handle, name in unknown if handle not in self._asked}
        try:
            ours = [name for it, name in sessions.items() if await self._ask_of(janus, it, name)]
            if ours and not self._surveyed:
                # Whoever only watches may have joined in a session that has no media.
                for session in await self._ids(janus, "sessions"):
                    if session not in sessions:
                        await self._ask_of(janus, session, ours[0])
                self._surveyed = True
        finally:
            while self._subscriptions:
                self._recall(*self._subscriptions.pop())
        self._asked = {handle for _, handle, _ in unknown}

    async def _ask_of(self, janus: Remote, session: int, server: str) -> bool:
        """False if this Janus has no such session."""
        handles = await self._ids(janus, "handles", session)
        for handle in handles:
            if answer := await self._ask(janus, "handle_info", session, handle):
                with expected_shape():
                    info = msgspec.convert(answer["info"], HandleInfo)
                if info.subscribes:
                    self._subscriptions.append((replace(info, sdps=Sdps()), server))
                    info = replace(info, plugin_specific={})
                self._recall(info, server)
        return bool(handles)

    def _recall(self, info: HandleInfo, server: str) -> None:
        for each in self._follower.recall(info, server, self._inlet.clock.now()):
            self._inlet.take(each)

    async def _ids(self, janus: Remote, what: str, *path: int) -> list[int]:
        answer = await self._ask(janus, f"list_{what}", *path)
        with expected_shape():
            return msgspec.convert(answer.get(what, []), list[int])[:_MOST_IDS]

    async def _ask(self, janus: Remote, request: str, *path: int) -> Json:
        """Empty if the session or the handle has gone."""
        await asyncio.sleep(_BETWEEN_REQUESTS_SECONDS)
        self._inlet.counters.inputs[self.name] += 1
        try:
            return await post(
                janus, self._url, {"janus": request, "admin_secret": self._secret}, *path
            )
        except Refusal as refusal:
            if refusal.code in _NO_SUCH_SESSION_OR_HANDLE:
                return {}
            raise
