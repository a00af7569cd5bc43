"""The HTTP server to which gateways and browsers post, within limits of size, time and number.

It runs on llhttp's callbacks, with no task for a request. A post costs a quarter of what it does
in aiohttp, which gets only the connections that become WebSockets.
"""

import asyncio
import contextlib
import socket
import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from http.client import responses
from typing import NamedTuple, Protocol, cast

import httptools

from qoemon.address import Address
from qoemon.counters import Counters
from qoemon.http import IDLE_SECONDS, MOST_CONNECTIONS
from qoemon.wire.rejected import Rejected

BODY_SECONDS = 5
MOST_BODIES_OF_A_SIGNER = 8
_LARGEST_HEAD = 32 << 10
_MOST_UNREAD_BYTES = 16 << 10
"""Of earlier answers, when the next request comes."""
_STATUS = {
    **dict.fromkeys(("wrong_secret", "wrong_signature", "wrong_token"), 401),
    **dict.fromkeys(("foreign_origin", "from_browser"), 403),
    **{"too_large": 413, "too_fast": 429, "too_many_requests": 503},
}


class Answer(NamedTuple):
    status: int = 200
    body: bytes = b""


@dataclass(slots=True)
class Request:
    method: bytes
    path: bytes
    headers: dict[bytes, bytes]
    """By names in lower case. Those that came twice are joined by a comma."""
    peer: str
    source: str
    """The first word of the reasons for which it may be refused."""
    signer: Hashable = None
    """Whom its token speaks for, once that is known."""
    answer_headers: bytes = b""
    """Whole lines, which a refusal has too."""

    def text(self, header: bytes) -> str:
        return self.headers.get(header, b"").decode(errors="replace")


class Site(Protocol):
    name: str
    largest_body: int
    most_bodies: int
    """That are still arriving."""

    def admit(self, request: Request) -> Answer | Callable[[bytes], Answer]:
        """Answers at once, or gives what is to take the body. Both may raise `Rejected`."""

    def count_refusal(self, reason: str) -> None: ...


def status_of(rejection: Rejected) -> int:
    return _STATUS.get(rejection.reason.partition("_")[2], 400)


class Server:
    def __init__(
        self,
        site: Site,
        counters: Counters,
        most_connections: int = MOST_CONNECTIONS,
        websockets: Callable[[], asyncio.Protocol] | None = None,
    ) -> None:
        self.site, self.most, self.websockets = site, most_connections, websockets
        self._drops = counters.drops
        self.seconds = 0
        """Counts the time in which qoemon ran, so that its own stall times no client out."""
        self.active: OrderedDict[_Connection, int] = OrderedDict()
        """When each connection opened or was last answered, the oldest first."""
        self.arriving: dict[_Connection, int] = {}
        """Since when each unfinished body has been awaited."""

    async def run(self, address: Address, purpose: str, listening: Callable[[], None]) -> None:
        with address.bind(socket.SOCK_STREAM, purpose) as bound:
            listener = await asyncio.get_running_loop().create_server(
                lambda: _Connection(self), sock=bound.dup(), backlog=self.most // 2
            )
            try:
                listening()
                while True:
                    await asyncio.sleep(1)
                    self._time_out()
            finally:
                listener.close()
                for connection in list(self.active):
                    connection.abort()

    def add(self, connection: "_Connection") -> None:
        self.active[connection] = self.seconds
        if len(self.active) > self.most:
            self._drops["too_many_connections"] += 1
            next(iter(self.active)).abort()

    def _time_out(self) -> None:
        self.seconds += 1
        for connection, since in list(self.arriving.items()):
            if self.seconds - since > BODY_SECONDS:
                connection.refuse("incomplete")
        while self.active and self.seconds - next(iter(self.active.values())) > IDLE_SECONDS:
            next(iter(self.active)).abort()


class _Connection(asyncio.Protocol):
    """httptools calls the methods whose names begin with `on_`."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        """None once no more requests are wanted."""
        self._request = Request(b"", b"", {}, "", server.site.name)
        self._take: Callable[[bytes], Answer] | None = None
        """Set while a body is awaited."""
        self._url, self._keeps_alive = b"", False
        self._headers: dict[bytes, bytes] = {}
        self._body = bytearray()
        self._bytes_of_request = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._peer: str = (transport.get_extra_info("peername") or ("",))[0]
        self._server.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._take is not None:
            self._server.site.count_refusal(f"{self._request.source}_incomplete")
        self._leave()

    def abort(self) -> None:
        self.connection_lost(None)
        self._transport.abort()

    def _leave(self) -> None:
        self._parser = self._take = None
        self._server.active.pop(self, None)
        self._server.arriving.pop(self, None)

    def data_received(self, data: bytes) -> None:
        if self._parser is None:
            return None
        self._bytes_of_request += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            return self._upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserCallbackError:
            raise
        except httptools.HttpParserError:
            return self.refuse("incomplete") if self._take else self._answer_last(Answer(400))
        if self._take is not None:
            self._await_body()
        elif self._bytes_of_request > _LARGEST_HEAD:
            self._answer_last(Answer(431))
        return None

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) in self._headers:
            value = self._headers[name][-1024:] + b"," + value
        self._headers[name] = value.rstrip()

    def on_headers_complete(self) -> None:
        if self._parser is None or self._parser.should_upgrade():
            return None
        if self._transport.get_write_buffer_size() > _MOST_UNREAD_BYTES:
            return self.abort()
        site, headers, path = self._server.site, self._headers, self._url.partition(b"?")[0]
        self._request = Request(self._parser.get_method(), path, headers, self._peer, site.name)
        self._keeps_alive = self._parser.should_keep_alive()
        length = int(headers.get(b"content-length", b"")[-20:] or 0)  # llhttp has checked it
        try:
            admitted = site.admit(self._request)
        except Rejected as rejection:
            return self._refuse(rejection)
        if isinstance(admitted, Answer):
            has_body = length or b"transfer-encoding" in headers
            return self._answer_last(admitted) if has_body else self._answer(admitted)
        if length > site.largest_body:
            return self.refuse("too_large")
        self._take = admitted
        if b"expect" in headers:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return None

    def on_body(self, part: bytes) -> None:
        if self._take is not None:
            self._body += part
            if len(self._body) > self._server.site.largest_body:
                self.refuse("too_large")

    def on_message_complete(self) -> None:
        if self._parser is None or self._parser.should_upgrade():
            return
        take, body = self._take, bytes(self._body)
        self._take, self._url, self._headers, self._body = None, b"", {}, bytearray()
        self._bytes_of_request = 0
        self._server.arriving.pop(self, None)
        if take is not None:
            try:
                self._answer(take(self._inflated(body)))
            except Rejected as rejection:
                self._refuse(rejection)

    def _inflated(self, body: bytes) -> bytes:
        request, largest = self._request, self._server.site.largest_body
        if request.headers.get(b"content-encoding", b"identity").lower() != b"identity":
            try:
                body = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, largest + 1)
            except zlib.error as error:
                raise Rejected(f"{request.source}_bad_json") from error
            if len(body) > largest:
                raise Rejected(f"{request.source}_too_large")
        return body

    def _await_body(self) -> None:
        server, signer = self._server, self._request.signer
        if self._bytes_of_request > 2 * server.site.largest_body:  # in chunks' heads or trailers
            self.refuse("too_large")
        elif self not in server.arriving:
            own = sum(each._request.signer == signer for each in server.arriving) if signer else 0
            if len(server.arriving) >= server.site.most_bodies or own >= MOST_BODIES_OF_A_SIGNER:
                self.refuse("too_many_requests")
            else:
                server.arriving[self] = server.seconds

    def _upgrade(self, rest: bytes) -> None:
        """llhttp stops after such a head, so that is read again by whoever goes on."""
        if self._parser is None:
            return None
        method, headers = self._parser.get_method(), self._headers
        if method == b"CONNECT":
            return self._answer_last(Answer(405))
        reader: asyncio.Protocol = self
        websockets = self._server.websockets
        if websockets and method == b"GET" and headers[b"upgrade"].lower() == b"websocket":
            self._leave()
            self._transport.set_protocol(reader := websockets())
            reader.connection_made(self._transport)
        else:  # Java offers HTTP/2 in this way, also with a post
            self._parser = httptools.HttpRequestParser(self)
            del headers[b"upgrade"]
        head = [b"%s %s HTTP/1.1" % (method, self._url), *map(b": ".join, headers.items())]
        self._url, self._headers, self._bytes_of_request = b"", {}, 0
        return reader.data_received(b"\r\n".join([*head, b"", rest]))

    def refuse(self, why: str) -> None:
        self._refuse(Rejected(f"{self._request.source}_{why}"))

    def _refuse(self, rejection: Rejected) -> None:
        self._server.site.count_refusal(rejection.reason)
        self._answer_last(Answer(status_of(rejection), rejection.reason.encode()))

    def _answer(self, answer: Answer) -> None:
        """Connections stay open, which saves CPU, until they fill half of their table."""
        server = self._server
        if self._keeps_alive and len(server.active) <= server.most // 2:
            self._write(answer, b"keep-alive")
            server.active[self] = server.seconds
            server.active.move_to_end(self)
        else:
            self._write(answer, b"close")
            self._parser = None
            self._transport.close()

    def _answer_last(self, answer: Answer) -> None:
        """The client closes. To close on a body that is still coming would destroy the answer."""
        if self._parser is not None:
            self._parser, self._take, self._body = None, None, bytearray()
            self._server.arriving.pop(self, None)
            self._write(answer, b"close")
            with contextlib.suppress(OSError):
                self._transport.write_eof()

    def _write(self, answer: Answer, connection: bytes) -> None:
        request, (status, body) = self._request, answer
        self._transport.write(
            b"HTTP/1.1 %d %s\r\nConnection: %s\r\nContent-Length: %d\r\n%s\r\n%s"
            % (
                *(status, responses[status].encode(), connection, len(body)),
                *(request.answer_headers, b"" if request.method == b"HEAD" else body),
            )
        )
