"""WHEP's HTTP: an offer is posted, and the resource that this makes is deleted."""

import contextlib
import email.utils
import time
from typing import NamedTuple

from yarl import URL

from qoemon.sources.remote import Answer, Remote, RemoteFault

LARGEST_ANSWER = 256 << 10
_MOST_REDIRECTS = 5
_REDIRECTS, _COUNTER_OFFER = (301, 302, 307, 308), 406
_HINTS = {
    401: "it wants a valid whep_token",
    403: "it wants a valid whep_token",
    404: "it has no such stream now",
    409: "nobody is publishing it now",
}


class Reply(NamedTuple):
    sdp: str
    is_offer: bool
    """The server declined ours, and waits for an `answer` to its own."""


class Signalling:
    def __init__(self, remote: Remote, url: URL, token: str | None) -> None:
        self._remote = remote
        self._url = url
        self._token = token
        self._resource: URL | None = None

    async def offer(self, sdp: str) -> Reply:
        answer, location = await self._send("POST", self._url, sdp)
        countered = answer.status == _COUNTER_OFFER and answer.body.startswith(b"v=0")
        if answer.status not in (200, 201) and not (countered and location):
            raise _refusal(answer)
        self._resource = location
        return Reply(answer.body.decode(errors="replace"), countered)

    async def answer(self, sdp: str) -> None:
        assert self._resource is not None
        answer, _ = await self._send("PATCH", self._resource, sdp)
        if answer.status not in (200, 204):
            raise _refusal(answer)

    async def delete(self) -> None:
        resource, self._resource = self._resource, None
        if resource is not None:
            with contextlib.suppress(RemoteFault):
                await self._send("DELETE", resource, None)

    async def _send(self, method: str, url: URL, sdp: str | None) -> tuple[Answer, URL | None]:
        """The answer at the end of any redirects, and its `Location`."""
        ours = self._url
        for _ in range(1 + _MOST_REDIRECTS):
            headers = {} if sdp is None else {"Content-Type": "application/sdp"}
            # Secrets go only to the server that was configured. A password takes the token's place.
            if (url.scheme, url.host, url.port) == (ours.scheme, ours.host, ours.port):
                url = url.with_user(ours.user).with_password(ours.password)
                if self._token and ours.user is None and ours.password is None:
                    headers["Authorization"] = f"Bearer {self._token}"
            answer = await self._remote.request(method, url, headers, sdp)
            location = _located(url, answer.headers.get("Location"))
            if answer.status not in _REDIRECTS:
                return answer, location
            if location is None:
                raise RemoteFault("it redirects to a URL that is not valid, or not as secure")
            url = location
        raise RemoteFault("it redirects too often")


def _located(base: URL, location: str | None) -> URL | None:
    with contextlib.suppress(ValueError):
        url = base.with_user(None).join(URL(location or ""))
        if location and url.host and url.port and url.scheme in ("https", base.scheme):
            return url
    return None


def _refusal(answer: Answer) -> RemoteFault:
    fault = RemoteFault(_HINTS.get(answer.status, f"it answers with HTTP status {answer.status}"))
    when = answer.headers.get("Retry-After", "").strip()
    with contextlib.suppress(ValueError, OverflowError):
        if when.isdigit():
            fault.retry_seconds = float(when)
        else:
            fault.retry_seconds = email.utils.parsedate_to_datetime(when).timestamp() - time.time()
    return fault
