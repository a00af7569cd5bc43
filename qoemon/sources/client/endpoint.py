"""Where browsers send statistics, and LiveKit its webhooks. Besides, it serves only the script."""

from collections.abc import Callable
from functools import partial
from importlib import resources

from qoemon.address import Address
from qoemon.dialects import livekit
from qoemon.dialects.browser.follower import SOURCE
from qoemon.dialects.browser.schema import parse_samples
from qoemon.http import MOST_CONNECTIONS
from qoemon.sources.client.backlog import Backlog
from qoemon.sources.client.intake import LARGEST_BODY, Client, Intake
from qoemon.sources.client.sockets import Sockets
from qoemon.sources.client.tokens import digest_of
from qoemon.sources.http_server import Answer, Request, Server
from qoemon.wire.rejected import Rejected

_LEAST_BYTES = 4_000
"""What a post counts for, however small."""
_TAKEN = Answer()
_SHED = Answer(202)
"""No error, since a browser would send its samples again after one."""
_COME_LATER = b"Retry-After: 10\r\nAccess-Control-Expose-Headers: Retry-After\r\n"
"""Any later, and the people of a room that is taken back would return too far apart."""
_PREFLIGHT = b"""\
Access-Control-Allow-Methods: POST\r
Access-Control-Allow-Headers: Authorization, Content-Type\r
Access-Control-Allow-Private-Network: true\r
Access-Control-Max-Age: 7200\r
"""
_OF_THE_SCRIPT = b"""\
Content-Type: text/javascript; charset=utf-8\r
Cache-Control: max-age=3600\r
Access-Control-Allow-Origin: *\r
Cross-Origin-Resource-Policy: cross-origin\r
X-Content-Type-Options: nosniff\r
"""


class ClientEndpoint:
    name = SOURCE
    largest_body = LARGEST_BODY
    most_bodies = 256

    def __init__(
        self,
        address: Address,
        intake: Intake,
        webhooks: livekit.Follower,
        most_connections: int = MOST_CONNECTIONS,
    ) -> None:
        """`most_connections` holds for HTTP, and again for WebSockets."""
        self._address, self._intake, self._inlet = address, intake, intake.inlet
        self._webhooks, self._most = webhooks, most_connections
        self._backlog = Backlog(SOURCE, intake.inlet, intake.flush)
        self._sockets = Sockets(intake, most_connections)
        self._script = Answer(200, resources.files(__package__).joinpath("qoemon.js").read_bytes())

    async def run(self, listening: Callable[[], None]) -> None:
        async with self._sockets.serving() as websockets:
            server = Server(self, self._inlet.counters, self._most, websockets)
            with self._backlog.holding_the_engine():
                await server.run(self._address, "browsers' statistics", listening)

    def count_refusal(self, reason: str) -> None:
        self._intake.count_refusal(reason)

    def admit(self, request: Request) -> Answer | Callable[[bytes], Answer]:
        match request.path, request.method:
            case b"/stats", b"POST":
                self._admit_page(request)
                return self._admit_post(request)
            case b"/stats", b"OPTIONS":
                self._admit_page(request)
                request.answer_headers += _PREFLIGHT
                return _TAKEN
            case b"/qoemon.js", b"GET" | b"HEAD":
                request.answer_headers = _OF_THE_SCRIPT
                return self._script
            case b"/livekit", b"POST":
                request.source, token = livekit.SOURCE, request.text(b"authorization")
                digest = self._intake.tokens.webhook_digest(token.removeprefix("Bearer "))
                return partial(self._take_webhook, digest)
            case b"/stats" | b"/qoemon.js" | b"/livekit", _:
                return Answer(405)
        if request.path.startswith(b"/rtcstats"):  # a proxy has kept the Upgrade header back
            raise Rejected("client_bad_protocol")
        return Answer(404)

    def _admit_page(self, request: Request) -> None:
        request.answer_headers = b"Vary: Origin\r\n"
        if (origin := request.headers.get(b"origin")) is not None:
            self._intake.gate.admit(origin.decode(errors="replace"))
            request.answer_headers += b"Access-Control-Allow-Origin: %s\r\n" % origin

    def _admit_post(self, request: Request) -> Callable[[bytes], Answer]:
        named = (b"authorization", b"x-forwarded-for", b"user-agent")
        client = self._intake.client(request.peer, *map(request.text, named))
        request.signer = client.signer
        return partial(self._take_post, request, client)

    def _take_post(self, request: Request, client: Client, body: bytes) -> Answer:
        now = self._inlet.clock.now()
        if client.signer:
            self._charge(client.signer, len(body))
        if self._intake.sheds(client, body, now):
            request.answer_headers += _COME_LATER
            return _SHED
        if self._backlog.may_read_now():
            self._read(client, body, now)
        else:
            self._backlog.add(now, len(body), partial(self._read_late, client, body, now))
        return _TAKEN

    def _read_late(self, client: Client, body: bytes, arrived_at: float) -> None:
        if not self._intake.sheds(client, body, arrived_at):
            self._read(client, body, arrived_at)

    def _read(self, client: Client, body: bytes, arrived_at: float) -> None:
        samples, malformed = parse_samples(body)
        if malformed:
            self._inlet.counters.rejects["client_bad_sample"] += malformed - (not samples)
            if not samples:
                raise Rejected("client_bad_sample")
        if samples and not client.signer:
            first = samples[0]
            tenant = str((first.tags or {}).get("tenant"))[:256]
            self._charge((tenant, first.room, first.participant or first.connection), len(body))
        self._intake.take(client, samples, arrived_at)

    def _charge(self, poster: tuple[object, ...], size: int) -> None:
        if not self._intake.gate.allows(poster, max(size, _LEAST_BYTES), self._inlet.clock.now()):
            raise Rejected("client_too_fast")

    def _take_webhook(self, digest: str, body: bytes) -> Answer:
        if digest_of(body) != digest:
            raise Rejected("livekit_wrong_signature")
        for each in self._webhooks.take(body, self._inlet.clock.now()):
            self._inlet.take(each)
        self._intake.works(livekit.SOURCE)
        return _TAKEN
