"""What the sources that call a server have in common."""

import contextlib
import os
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

import aiohttp
from yarl import URL

REQUEST_SECONDS = 10.0
FAREWELL_SECONDS = 3.0
"""How long tidying up at a server may delay the exit."""


class RemoteFault(Exception):
    """The message is for the operator, so it holds no URL, secret or text of the server's."""

    retry_seconds: float | None = None
    """How long the server asked to be left alone."""


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Remote:
    def __init__(self, session: aiohttp.ClientSession, largest_answer: int) -> None:
        self._session = session
        self._largest_answer = largest_answer

    async def request(
        self, method: str, url: URL, headers: dict[str, str], body: str | None = None
    ) -> Answer:
        """Follows no redirect, since secrets are only for the servers that qoemon was given."""
        try:
            async with self._session.request(
                method, url, headers=headers, data=body, allow_redirects=False
            ) as response:
                content = bytearray()
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > self._largest_answer:
                        raise RemoteFault("its answer is too large")
                return Answer(response.status, response.headers, bytes(content))
        except TimeoutError:
            raise RemoteFault("it does not answer in time") from None
        except aiohttp.ClientSSLError:
            raise RemoteFault("its TLS or its certificate is not accepted") from None
        except aiohttp.ClientConnectorError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else None
            raise RemoteFault(f"it cannot be reached ({cause or 'no such host'})") from None
        except aiohttp.ClientError:
            raise RemoteFault("its answer is not whole HTTP") from None


@contextlib.asynccontextmanager
async def remote(largest_answer: int) -> AsyncIterator[Remote]:
    async with aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(REQUEST_SECONDS),
        connector=aiohttp.TCPConnector(force_close=True),
        headers={"Accept-Encoding": "identity"},
        auto_decompress=False,
    ) as session:
        yield Remote(session, largest_answer)
