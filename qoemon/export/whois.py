"""Tells root, or the daemon's own user, on this host whose stream an id is."""

import asyncio
import contextlib
import json
import logging
import os
import socket
import struct
from collections.abc import AsyncIterator

from qoemon.errors import UserError
from qoemon.export.board import Board

_TIMEOUT_SECONDS = 5.0
log = logging.getLogger("qoemon")


def _name(port: int) -> str:
    """In Linux's abstract namespace, so that it needs no writable folder."""
    return f"\0qoemon-whois-{port}"


@contextlib.asynccontextmanager
async def answering(board: Board, port: int) -> AsyncIterator[None]:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            peer = writer.get_extra_info("socket")
            _, uid, _ = struct.unpack(
                "3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            )
            if uid in (0, os.geteuid()):
                line = await asyncio.wait_for(reader.readline(), _TIMEOUT_SECONDS)
                identity = board.identity(line.decode().strip())
                writer.write(json.dumps(identity and identity._asdict()).encode())

    with contextlib.ExitStack() as stack:
        sock = stack.enter_context(socket.socket(socket.AF_UNIX))
        try:
            sock.bind(_name(port))
        except OSError:
            log.warning("qoemon whois will not reach this daemon: another has port %d", port)
        else:
            stack.callback((await asyncio.start_unix_server(answer, sock=sock.dup())).close)
        yield


def ask(stream: str, port: int) -> dict[str, str | None]:
    with socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(_TIMEOUT_SECONDS)
        try:
            sock.connect(_name(port))
        except OSError as error:
            raise UserError(f"no qoemon with HTTP port {port} runs here") from error
        try:
            sock.sendall(stream.encode(errors="replace") + b"\n")
            identity: dict[str, str | None] | None = json.load(sock.makefile("rb"))
        except (OSError, ValueError) as error:
            raise UserError("the daemon answers only root and its own user") from error
    if identity is None:
        raise UserError(f"no live or recent stream has the id {stream}")
    return identity
