"""The WebSockets on which rtcstats sends statistics, in Jitsi's dialect or in version 5."""

import asyncio
import contextlib
import re
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable
from dataclasses import dataclass

from aiohttp import WSCloseCode, WSMsgType, web

from qoemon.dialects.browser.rtcstats import Rtcstats
from qoemon.dialects.browser.schema import MOST_SAMPLES, STALE_SECONDS, Sample
from qoemon.dialects.places import Places
from qoemon.http import SILENT
from qoemon.sources.client.intake import LARGEST_BODY, Client, Intake
from qoemon.sources.http_server import status_of
from qoemon.wire.rejected import Rejected

MOST_OF_A_TOKEN = 8
_PATH = "/rtcstats/"
_PROTOCOL = re.compile(r"(3\.\d+_(?:STANDARD|LEGACY))|rtcstats#5\.\d+")
_LEAST_BYTES = 400
"""What a message counts for, however small."""
_HELD_FOR_A_SOCKET, _LEAST_HELD = 50, 10
"""Of the reports that are kept between messages: on average at most, and at least."""
_BATCH_SECONDS = 1.0
_PING_SECONDS = 40.0
_RECONNECT_SECONDS = 600.0
"""Jitsi tries for this long, and then goes on with differences from what it sent before."""
_LEFT = (WSCloseCode.OK, WSCloseCode.GOING_AWAY, 3001)  # the last is Jitsi's own
# Jitsi sends nothing before this. It keeps what is not acknowledged, up to 1,000 entries, and
# sends that again on a new socket. So nothing is acknowledged, and a restarted qoemon catches up.
_GO_AHEAD = {"type": "sn", "body": {"value": 0, "state": "initial"}}


@dataclass(slots=True)
class _Session:
    """Jitsi's can outlast its socket, and even has two if it is back before the old one is dead."""

    reader: Rtcstats
    holder: Hashable
    size: int = 0
    sockets: int = 0
    expires: float = 0.0


class Sockets:
    def __init__(self, intake: Intake, most: int) -> None:
        self._intake, self._places = intake, Places(most)
        self._of_signers = Counter[Hashable]()
        self._sessions: dict[Hashable, _Session] = {}
        self._memory = Places(_HELD_FOR_A_SOCKET * most)

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[Callable[[], asyncio.Protocol]]:
        """Gives what takes over a connection that asks to become a WebSocket."""
        server = web.Server(self._serve, access_log=None, logger=SILENT, lingering_time=0)
        forgetting = asyncio.create_task(self._forget_expired())
        try:
            yield server
        finally:
            forgetting.cancel()
            for handler in server.connections:
                if handler.transport is not None:
                    handler.transport.abort()
            await server.shutdown(1)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        """The connection closes after any answer, since nothing else limits or times it."""
        answer = await self._upgrade(request)
        answer.force_close()
        return answer

    async def _upgrade(self, request: web.BaseRequest) -> web.StreamResponse:
        if not f"{request.path}/".startswith(_PATH):
            return web.Response(status=404)
        headers, token = request.headers, request.query.get("rtcstats-token")
        try:
            if (origin := headers.get("Origin")) is not None:
                self._intake.gate.admit(origin)
            client = self._intake.client(
                request.remote or "",
                f"Bearer {token}" if token else headers.get("Authorization", ""),
                headers.get("X-Forwarded-For", ""),
                headers.get("User-Agent", ""),
            )
            protocol = _PROTOCOL.fullmatch(headers.get("Sec-WebSocket-Protocol", ""))
            socket = web.WebSocketResponse(
                protocols=[protocol[0]] if protocol else (),
                timeout=1,
                heartbeat=_PING_SECONDS,
                compress=False,
                max_msg_size=LARGEST_BODY,
            )
            if protocol is None or not socket.can_prepare(request).ok:
                raise Rejected("client_bad_protocol")
            holder = (client.claims and client.claims.tags.get("tenant")) or client.address
            is_greedy = client.signer and self._of_signers[client.signer] >= MOST_OF_A_TOKEN
            if is_greedy or not self._places.has_room(holder):
                raise Rejected("client_too_many_requests")
        except Rejected as rejection:
            self._intake.count_refusal(rejection.reason)
            return web.Response(status=status_of(rejection), text=rejection.reason)
        self._count(holder, client.signer, 1)
        try:
            with contextlib.suppress(ConnectionError):
                await socket.prepare(request)
                await self._follow(request, socket, client, holder, by_jitsi=bool(protocol[1]))
        finally:
            self._count(holder, client.signer, -1)
        return socket

    def _count(self, holder: Hashable, signer: Hashable, change: int) -> None:
        self._places.add(holder, change)
        self._of_signers[signer] += change
        if not self._of_signers[signer]:
            del self._of_signers[signer]

    async def _follow(
        self,
        request: web.BaseRequest,
        socket: web.WebSocketResponse,
        client: Client,
        holder: Hashable,
        by_jitsi: bool,
    ) -> None:
        given = request.query.get("statsSessionId", "")[:64] if by_jitsi else ""
        key = client.signer, (name := given or secrets.token_hex(8))
        session = self._sessions.setdefault(key, _Session(Rtcstats(by_jitsi), holder))
        session.sockets += 1
        batch, may_return = _Batch(self._intake, client, request, name), bool(given)
        try:
            if by_jitsi:
                await socket.send_json(_GO_AHEAD)
            if await self._read(socket, session, batch, client.signer or key):
                batch.add(session.reader.close())
                may_return = False
        finally:
            batch.flush()
            session.sockets -= 1
            session.expires = self._intake.inlet.clock.now() + _RECONNECT_SECONDS
            if not (session.sockets or (may_return and session.size)):
                self._forget(key)

    async def _read(
        self, socket: web.WebSocketResponse, session: _Session, batch: "_Batch", poster: Hashable
    ) -> bool:
        """True if the session is over, and false if only its socket is."""
        inlet, gate = self._intake.inlet, self._intake.gate
        while (message := await socket.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            # A message holds differences, so none can be spared. A fast sender is made to wait.
            while not gate.allows(poster, max(len(message.data), _LEAST_BYTES), inlet.clock.now()):
                inlet.counters.rejects["client_too_fast"] += 1
                await asyncio.sleep(0.25)
            try:
                batch.add(session.reader.samples_of_message(message.data))
            except Rejected as rejection:
                inlet.counters.rejects[rejection.reason] += 1
            growth = _LEAST_HELD + session.reader.size() - session.size
            if growth > 0 and not self._memory.has_room(session.holder, growth):
                inlet.counters.rejects["client_too_many_requests"] += 1
                return True
            self._memory.add(session.holder, growth)
            session.size += growth
            await asyncio.sleep(0)  # a long backlog must not hold up the rest of the daemon
        if message.type is WSMsgType.ERROR:
            is_large = getattr(message.data, "code", 0) == WSCloseCode.MESSAGE_TOO_BIG
            inlet.counters.rejects["client_too_large" if is_large else "client_incomplete"] += 1
        return message.type is WSMsgType.CLOSE and message.data in _LEFT

    async def _forget_expired(self) -> None:
        while True:
            await asyncio.sleep(5)
            now = self._intake.inlet.clock.now()
            for key, session in list(self._sessions.items()):
                if not session.sockets and session.expires < now:
                    self._forget(key)

    def _forget(self, key: Hashable) -> None:
        session = self._sessions.pop(key)
        self._memory.add(session.holder, -session.size)


class _Batch:
    """Gathers a second of samples, to tell the present from a backlog that is sent again."""

    def __init__(
        self, intake: Intake, client: Client, request: web.BaseRequest, session: str
    ) -> None:
        self._intake, self._client, self._session = intake, client, session
        self._room = request.query.get("room") or request.path[len(_PATH) :] or None
        self._participant = request.query.get("participant")
        self._samples: list[Sample] = []

    def add(self, samples: list[Sample]) -> None:
        if samples and not self._samples:
            asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.flush)
        for sample in samples:
            sample.room = sample.room or self._room
            sample.participant = sample.participant or self._participant
            # Every page numbers its connections alike.
            sample.connection = f"{sample.connection} {self._session}"
        self._samples += samples

    def flush(self) -> None:
        samples, self._samples = self._samples, []
        if not samples:
            return
        if samples[-1].time - samples[0].time > STALE_SECONDS or len(samples) > MOST_SAMPLES:
            self._intake.inlet.counters.drops["client_stale_samples"] += len(samples)
        else:
            self._intake.take(self._client, samples, self._intake.inlet.clock.now(), self._session)
