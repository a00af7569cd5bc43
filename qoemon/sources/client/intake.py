"""What posts and WebSockets share: who a request is from, and the way from there to the engine."""

from typing import NamedTuple

from aiohttp import web

from qoemon.dialects.browser.follower import Follower
from qoemon.dialects.browser.schema import Sample
from qoemon.sources.base import Inlet
from qoemon.sources.client.gate import Gate
from qoemon.sources.client.tokens import Claims, Tokens
from qoemon.wire.rejected import Rejected

LARGEST_BODY = 512 << 10
_STATUS = {
    **dict.fromkeys(("client_wrong_token", "livekit_wrong_signature"), 401),
    "client_foreign_origin": 403,
    **dict.fromkeys(("client_too_large", "livekit_too_large"), 413),
    "client_too_fast": 429,
    "client_too_many_requests": 503,
}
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

    @property
    def signer(self) -> tuple[str | None, str | None, str] | None:
        return self.claims.signer if self.claims else None


class Intake:
    def __init__(self, gate: Gate, tokens: Tokens, follower: Follower, inlet: Inlet) -> None:
        self.gate, self.tokens, self.inlet, self._follower = gate, tokens, inlet, follower
        self._working: set[str] = set()

    def client(self, request: web.Request, token: str = "") -> Client:
        headers = request.headers
        scheme, _, bearer = headers.get("Authorization", "").partition(" ")
        claims = self.tokens.claims(token or (bearer.strip() if scheme.lower() == "bearer" else ""))
        hops = ",".join(headers.getall("X-Forwarded-For", ()))
        address = self.gate.client_address(request.remote or "", hops)
        return Client(claims, address, headers.get("User-Agent", "")[:256])

    def take(self, client: Client, samples: list[Sample], poster: str = "") -> None:
        self.works("client")
        for sample in samples:
            sample.address, sample.user_agent = client.address, client.user_agent
            if client.claims:
                client.claims.impose(sample)
        for each in self._follower.take(samples, self.inlet.clock.now(), poster, client.signer):
            self.inlet.take(each)

    def works(self, source: str) -> None:
        if source not in self._working:
            self._working.add(source)
            self.inlet.notices.set(_notice(source), None)

    def refusal(self, rejection: Rejected, headers: dict[str, str] | None = None) -> web.Response:
        reason = rejection.reason
        self.inlet.counters.rejects[reason] += 1
        # Strangers can knock too, so a refusal is worth a notice only while nobody gets in.
        if reason in _ADVICE and (source := reason.partition("_")[0]) not in self._working:
            self.inlet.notices.set(_notice(source), _ADVICE[reason])
        refusal = web.Response(status=_STATUS.get(reason, 400), text=reason, headers=headers)
        refusal.force_close()
        return refusal


def _notice(source: str) -> str:
    return "client_stats" if source == "client" else source
