"""A listener to which a gateway posts what it knows. It serves nothing else."""

import base64
import hmac
from collections.abc import Callable
from dataclasses import dataclass

from qoemon.address import Address
from qoemon.counters import Counters
from qoemon.sources.http_server import Answer, Request, Server
from qoemon.wire.rejected import Rejected


@dataclass
class PostListener:
    name: str
    address: Address
    secret: str | None
    largest_body: int
    take: Callable[[bytes, str], Answer]
    """It gets a body and its poster's address, and may raise `Rejected`."""
    counters: Counters
    most_bodies: int = 8
    """Each gateway sends one at a time."""

    async def run(self, listening: Callable[[], None]) -> None:
        await Server(self, self.counters).run(self.address, f"{self.name} events", listening)

    def admit(self, request: Request) -> Answer | Callable[[bytes], Answer]:
        if request.method != b"POST":
            return Answer(405)
        if self.secret is not None:
            if not hmac.compare_digest(_password(request), self.secret.encode()):
                request.answer_headers = b'WWW-Authenticate: Basic realm="qoemon"\r\n'
                raise Rejected(f"{self.name}_wrong_secret")
        elif b"origin" in request.headers:  # any web page can make a browser post to loopback
            raise Rejected(f"{self.name}_from_browser")
        return lambda body: self.take(body, request.peer)

    def count_refusal(self, reason: str) -> None:
        if reason.endswith("too_many_requests"):
            self.counters.drops["too_many_connections"] += 1
        else:
            self.counters.rejects[reason] += 1


def _password(request: Request) -> bytes:
    """That of HTTP basic authentication. The user name does not matter."""
    _, _, credentials = request.text(b"authorization").partition(" ")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
