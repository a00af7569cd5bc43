"""The WebSockets on which rtcstats sends statistics, in Jitsi's dialect or in version 5."""

import asyncio
import contextlib
import re
import secrets
from collections import Counter
from collections.abc import Hashable

from aiohttp import WSCloseCode, WSMsgType, web

from qoemon.dialects.browser.rtcstats import Rtcstats
from qoemon.dialects.browser.schema import MOST_SAMPLES, STALE_SECONDS, Sample
from qoemon.dialects.places import Places
from qoemon.sources.client.intake import LARGEST_BODY, Client, Intake
from qoemon.wire.rejected import Rejected

MOST_OF_A_TOKEN = 8
_PROTOCOL = re.compile(r"(3\.\d+_(?:STANDARD|LEGACY))|rtcstats#5\.\d+")
_LEAST_BYTES = 400
"""What a message counts for, however small."""
_BATCH_SECONDS = 1.0
_PING_SECONDS = 40.0
_RECONNECT_SECONDS = 600.0
"""Jitsi tries for this long, and then goes on with differences from what it sent before."""
_LEFT = (WSCloseCode.OK, WSCloseCode.GOING_AWAY, 3001)  # the last is Jitsi's own
# Jitsi sends nothing before this. It keeps what is not acknowledged, up to 1,000 entries, and
# sends that again on a new socket. So nothing is acknowledged, and a restarted qoemon catches up.
_GO_AHEAD = {"type": "sn", "body": {"value": 0, "state": "initial"}}


class Sockets:
    def __init__(self, intake: Intake, most: int) -> None:
        self.open: set[web.RequestHandler] = set()
        self._intake, self._most, self._places = intake, most, Places(most)
        self._of_signers = Counter[Hashable]()
        self._interrupted: dict[Hashable, tuple[float, Rtcstats]] = {}
        """Jitsi's sessions that may come back, the oldest first."""
        self._live: dict[Hashable, Rtcstats] = {}

    async def serve(self, request: web.Request) -> web.StreamResponse:
        try:
            if (origin := request.headers.get("Origin")) is not None:
                self._intake.gate.admit(origin)
            client = self._intake.client(request, request.query.get("rtcstats-token", ""))
            protocol = _PROTOCOL.fullmatch(request.headers.get("Sec-WebSocket-Protocol", ""))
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
            return self._intake.refusal(rejection)
        self._count(holder, client.signer, 1)
        self.open.add(request.protocol)
        try:
            with contextlib.suppress(ConnectionError):
                await socket.prepare(request)
                await self._follow(request, socket, client, by_jitsi=bool(protocol[1]))
        finally:
            self._count(holder, client.signer, -1)
            self.open.discard(request.protocol)
        return socket

    def abort_all(self) -> None:
        for handler in list(self.open):
            if handler.transport is not None:
                handler.transport.abort()

    def _count(self, holder: Hashable, signer: Hashable, change: int) -> None:
        self._places.add(holder, change)
        self._of_signers[signer] += change
        if not self._of_signers[signer]:
            del self._of_signers[signer]

    async def _follow(
        self, request: web.Request, socket: web.WebSocketResponse, client: Client, by_jitsi: bool
    ) -> None:
        session = request.query.get("statsSessionId", "")[:64] if by_jitsi else ""
        key = client.signer, (name := session or secrets.token_hex(8))
        # A browser that changed networks is back before its old socket is seen to be dead.
        _, waiting = self._interrupted.pop(key, (0, None))
        reader = self._live[key] = self._live.get(key) or waiting or Rtcstats(by_jitsi)
        batch = _Batch(self._intake, client, request, name)
        try:
            if by_jitsi:
                await socket.send_json(_GO_AHEAD)
            await self._read(socket, reader, batch, client.signer or key)
            batch.add(reader.close() if socket.close_code in _LEFT else [])
        finally:
            batch.flush()
            self._live.pop(key, None)
            if session and socket.close_code not in _LEFT:
                self._keep(key, reader)

    async def _read(
        self, socket: web.WebSocketResponse, reader: Rtcstats, batch: "_Batch", poster: Hashable
    ) -> None:
        inlet, gate = self._intake.inlet, self._intake.gate
        async for message in socket:
            if message.type is WSMsgType.ERROR:
                is_large = getattr(message.data, "code", 0) == WSCloseCode.MESSAGE_TOO_BIG
                inlet.counters.rejects["client_too_large" if is_large else "client_incomplete"] += 1
                return
            # A message holds differences, so none can be spared. A fast sender is made to wait.
            while not gate.allows(poster, max(len(message.data), _LEAST_BYTES), inlet.clock.now()):
                inlet.counters.rejects["client_too_fast"] += 1
                await asyncio.sleep(0.25)
            try:
                batch.add(reader.samples_of_message(message.data))
            except Rejected as rejection:
                inlet.counters.rejects[rejection.reason] += 1
            await asyncio.sleep(0)  # a long backlog must not hold up the rest of the daemon

    def _keep(self, key: Hashable, reader: Rtcstats) -> None:
        now, waiting = self._intake.inlet.clock.now(), self._interrupted
        waiting.pop(key, None)
        waiting[key] = now, reader
        while (
            len(waiting) > self._most or next(iter(waiting.values()))[0] < now - _RECONNECT_SECONDS
        ):
            del waiting[next(iter(waiting))]


class _Batch:
    """Gathers a second of samples, to tell the present from a backlog that is sent again."""

    def __init__(self, intake: Intake, client: Client, request: web.Request, session: str) -> None:
        self._intake, self._client, self._session = intake, client, session
        self._room = request.query.get("room") or request.match_info.get("room")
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
            self._intake.take(self._client, samples, poster=self._session)
