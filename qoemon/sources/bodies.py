"""Reads what is posted to a source, within limits of size and time."""

import asyncio
import zlib

from aiohttp import web
from aiohttp.http import HttpProcessingError

from qoemon.wire.rejected import Rejected

BODY_SECONDS = 5.0


async def read_body(request: web.Request, largest: int, source: str) -> bytes:
    """`largest` holds before and after inflating, which the application must leave to this."""
    too_large = Rejected(f"{source}_too_large")
    if (request.content_length or 0) > largest:
        raise too_large
    try:
        async with asyncio.timeout(BODY_SECONDS):
            body = await request.read()
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            body = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, largest + 1)
    except web.HTTPRequestEntityTooLarge as error:
        raise too_large from error
    except (OSError, HttpProcessingError, web.RequestPayloadError) as error:
        raise Rejected(f"{source}_incomplete") from error
    except zlib.error as error:
        raise Rejected(f"{source}_bad_json") from error
    if len(body) > largest:
        raise too_large
    return body
