"""What posts and WebSockets share: who a request is from, and the way from there to the engine."""

import asyncio
from typing import NamedTuple

from qoemon.dialects.browser.follower import Follower
from qoemon.dialects.browser.schema import Sample, parse_headings
from qoemon.sources.base import Inlet
from qoemon.sources.client.gate import Gate
from qoemon.sources.client.tokens import Claims, Tokens

LARGEST_BODY = 512 << 10
_BATCH_SECONDS = 0.1
"""The engine takes many posts' readings at once for little more than it takes one's."""
_ADVICE = {
    "client_wrong_token": "Browsers post with a token that is missing, expired, or signed with "
    "neither client_stats_secret nor livekit_secret.",
    "client_foreign_origin": "Browsers post from a page that is not in client_stats_origins.",
    "livekit_wrong_signature": "LiveKit's webhooks are not signed with livekit_secret.",
}


class Client(NamedTuple):
    claims: Claims | None
    address: str | None
    user_agent: str
    signer: tuple[str | None, str | None, str] | None
    """The one person whom its token speaks for."""


class Intake:
    def __init__(self, gate: Gate, tokens: Tokens, follower: Follower, inlet: Inlet) -> None:
        self.gate, self.tokens, self.inlet, self._follower = gate, tokens, inlet, follower
        self._working: set[str] = set()
        self._flush_timer: asyncio.TimerHandle | None = None

    def client(self, peer: str, authorization: str, forwarded_for: str, user_agent: str) -> Client:
        scheme, _, bearer = authorization.partition(" ")
        claims = self.tokens.claims(bearer.strip() if scheme.lower() == "bearer" else "")
        address = self.gate.client_address(peer, forwarded_for)
        return Client(claims, address, user_agent[:256], claims and claims.signer)

    def sheds(self, client: Client, body: bytes, now: float) -> bool:
        """Whether a post need not be read, since all of it is of rooms that are shed."""
        if not self.inlet.counters.shed_calls:
            return False
        # A person's token says all, unless the post may give a tenant, a rating or an end.
        is_plain = client.signer and (client.signer[0] or b'"tenant"' not in body)
        if is_plain and not any(word in body for word in (b'"closed"', b'"failed"', b'"rating"')):
            return not self._wanted(client, [Sample(now, [])], now)
        headings = parse_headings(body)
        return bool(headings) and not self._wanted(client, headings, now)

    def take(self, client: Client, samples: list[Sample], now: float, poster: str = "") -> None:
        self._follower.read(self._wanted(client, samples, now), now, poster, client.signer)

    def _wanted(self, client: Client, samples: list[Sample], now: float) -> list[Sample]:
        self.works("client")
        if self._flush_timer is None:
            self._flush_timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.flush)
        for sample in samples:
            sample.address, sample.user_agent = client.address, client.user_agent
            if client.claims:
                client.claims.impose(sample)
        if not self.inlet.counters.shed_calls:
            return samples
        return [each for each in samples if not self._follower.skips(each, now, self.inlet.sheds)]

    def flush(self) -> None:
        self._flush_timer = None
        for each in self._follower.outbox.take(self.inlet.clock.now()):
            self.inlet.take(each)

    def works(self, source: str) -> None:
        if source not in self._working:
            self._working.add(source)
            self.inlet.notices.set(_notice(source), None)

    def count_refusal(self, reason: str) -> None:
        self.inlet.counters.rejects[reason] += 1
        # Strangers can knock too, so a refusal is worth a notice only while nobody gets in.
        if reason in _ADVICE and (source := reason.partition("_")[0]) not in self._working:
            self.inlet.notices.set(_notice(source), _ADVICE[reason])


def _notice(source: str) -> str:
    return "client_stats" if source == "client" else source
