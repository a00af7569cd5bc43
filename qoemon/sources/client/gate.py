"""Who may post statistics, for whom, and how much."""

import re
import time
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from qoemon.dialects.rows import LONGEST_TEXT
from qoemon.wire.rejected import Rejected

BYTES_A_SECOND = 200_000
BURST_BYTES = 2_000_000
LEAST_BYTES = 4_000
"""What a post counts for, however small."""
_MOST_POSTERS = 50_000
_LONGEST_TOKEN = 4096
_LEEWAY_SECONDS = 60
_LOCAL_PAGE = re.compile(r"https?://(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?")


class Claims(NamedTuple):
    room: str
    participant: str
    expires: float


@dataclass(slots=True)
class _Allowance:
    bytes: float
    at: float


class Gate:
    def __init__(self, secret: str | None, origins: Collection[str]) -> None:
        self._secret = secret
        self._origins = frozenset(origins)
        self._allowances: dict[Hashable, _Allowance] = {}
        self._verified = lru_cache(maxsize=20_000)(self._verify)

    def admits(self, origin: str) -> bool:
        return origin in self._origins if self._origins else bool(_LOCAL_PAGE.fullmatch(origin))

    def claims(self, authorization: str) -> Claims | None:
        """None if there is no secret."""
        if self._secret is None:
            return None
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or len(token) > _LONGEST_TOKEN or not token.isascii():
            raise Rejected("client_wrong_token")
        claims = self._verified(token.strip())
        if claims.expires + _LEEWAY_SECONDS < time.time():
            raise Rejected("client_wrong_token")
        return claims

    def charge(self, poster: Hashable, size: int, now: float) -> None:
        # Last in the table is the latest heard.
        left = self._allowances.pop(poster, None) or _Allowance(BURST_BYTES, now)
        self._allowances[poster] = left
        if len(self._allowances) > _MOST_POSTERS:
            del self._allowances[next(iter(self._allowances))]
        left.bytes, left.at = min(left.bytes + (now - left.at) * BYTES_A_SECOND, BURST_BYTES), now
        if left.bytes < (cost := max(size, LEAST_BYTES)):
            raise Rejected("client_too_fast")
        left.bytes -= cost

    def _verify(self, token: str) -> Claims:
        import jwt  # it loads cryptography, which costs memory

        assert self._secret is not None
        try:
            told = jwt.decode(
                token,
                self._secret,
                algorithms=["HS256"],
                leeway=_LEEWAY_SECONDS,
                options={"require": ["exp"], "verify_aud": False},
            )
        except jwt.PyJWTError as error:
            raise Rejected("client_wrong_token") from error
        names = told.get("room"), told.get("participant", told.get("sub"))
        # Cut short, two names could become one.
        if not all(
            type(each) in (str, int) and 0 < len(str(each)) <= LONGEST_TEXT for each in names
        ):
            raise Rejected("client_wrong_token")
        return Claims(str(names[0]), str(names[1]), int(told["exp"]))
