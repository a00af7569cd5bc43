"""WHEP's HTTP: an offer is posted, and the resource that this makes is deleted."""

import contextlib

from yarl import URL

from qoemon.sources.remote import Remote, RemoteFault

LARGEST_ANSWER = 256 << 10
_MOST_REDIRECTS = 3
_HINTS = {
    401: "it wants a valid whep_token",
    403: "it wants a valid whep_token",
    404: "it has no such stream now",
}


class Signalling:
    def __init__(self, remote: Remote, url: URL, token: str | None) -> None:
        self._remote = remote
        self._url = url
        # A user name and password in the URL take the token's place.
        has_user = url.user is not None or url.password is not None
        self._headers = {"Authorization": f"Bearer {token}"} if token and not has_user else {}
        self._resource: URL | None = None

    async def offer(self, sdp: str) -> str:
        """The answer."""
        url, headers = self._url, self._headers | {"Content-Type": "application/sdp"}
        for _ in range(1 + _MOST_REDIRECTS):
            status, location, body = await self._remote.request("POST", url, headers, sdp)
            target = self._on_our_server(url, location)
            if status in (200, 201):
                self._resource = target
                return body.decode(errors="replace")
            if status not in (307, 308):
                raise RemoteFault(_HINTS.get(status, f"it answers with HTTP status {status}"))
            if target is None:
                raise RemoteFault("it redirects to another server; give that one's URL")
            url = target
        raise RemoteFault("it redirects too often")

    async def delete(self) -> None:
        resource, self._resource = self._resource, None
        if resource is not None:
            with contextlib.suppress(RemoteFault):
                await self._remote.request("DELETE", resource, self._headers)

    def _on_our_server(self, base: URL, location: str | None) -> URL | None:
        """Where `location` points, unless that would take the token to another server."""
        ours = self._url
        with contextlib.suppress(ValueError):
            url = base.join(URL(location or ""))
            if location and (url.scheme, url.host, url.port) == (ours.scheme, ours.host, ours.port):
                return url.with_user(ours.user).with_password(ours.password)
        return None
