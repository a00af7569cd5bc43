"""Addresses to listen on."""

import socket
from typing import NamedTuple

from qoemon.errors import UserError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.strip().rpartition(":")
        bracketed = host.startswith("[") and host.endswith("]")
        if not host or (":" in host and not bracketed) or not (port.isascii() and port.isdigit()):
            raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:5004 or [::1]:5004")
        if not 0 < int(port) < 65536:
            raise ValueError(f"the port of {text!r} is not between 1 and 65535")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def bind(self, kind: socket.SocketKind, purpose: str) -> socket.socket:
        """A bound socket that does not block."""
        bound = socket.socket(socket.AF_INET6 if ":" in self.host else socket.AF_INET, kind)
        try:
            if kind == socket.SOCK_STREAM:
                bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.bind(self)
            if kind == socket.SOCK_STREAM:
                bound.listen()
        except (OSError, TypeError) as error:
            bound.close()
            cause = error.strerror if isinstance(error, OSError) else "not a host name"
            raise UserError(f"cannot listen for {purpose} on {self}: {cause}") from error
        bound.setblocking(False)
        return bound
