"""Whom a token speaks for: qoemon's own, rtcstats's, and LiveKit's access tokens."""

import base64
import hashlib
import time
import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from qoemon.dialects.browser.schema import Sample, tags_from
from qoemon.dialects.rows import LONGEST_TEXT, short
from qoemon.wire.rejected import Rejected

_LONGEST_TOKEN = 8000
_LEEWAY_SECONDS = 60


class Claims(NamedTuple):
    room: str | None
    participant: str | None
    """Like the room, None in a token for a whole site, whose browsers name themselves."""
    name: str | None
    id: str | None
    tags: Mapping[str, str]
    expires: float

    @property
    def signer(self) -> tuple[str | None, str | None, str] | None:
        """The one person whom it speaks for."""
        if self.participant is None:
            return None
        return self.tags.get("tenant"), self.room, self.participant

    def impose(self, sample: Sample) -> None:
        if self.participant is not None:
            sample.room, sample.participant, sample.name, sample.id = self[:4]
        if self.tags:
            sample.tags = {**self.tags, **(sample.tags or {}), **self.tags}


class Tokens:
    def __init__(self, secret: str | None, livekit_secret: str | None = None) -> None:
        self._secret, self._livekit_secret = secret, livekit_secret
        self._verified = lru_cache(maxsize=20_000)(self._verify)

    def claims(self, token: str) -> Claims | None:
        """None if there is no secret."""
        if self._secret is None and self._livekit_secret is None:
            return None
        claims = self._verified(token)
        if claims.expires + _LEEWAY_SECONDS < time.time():
            raise Rejected("client_wrong_token")
        return claims

    def webhook_digest(self, token: str) -> str:
        """What `digest_of` gives for the body that LiveKit signed."""
        digest = _decoded(token, self._livekit_secret).get("sha256")
        if not isinstance(digest, str):
            raise Rejected("livekit_wrong_signature")
        return digest

    def _verify(self, token: str) -> Claims:
        if signed := _decoded(token, self._secret):
            tags, expires = tags_from(signed.get("tags")), float(signed["exp"])
            if signed.get("any_room") is True:
                return Claims(None, None, None, None, tags, expires)
            theirs = _part(signed, "rtcstats")
            room = signed.get("room", theirs.get("conference"))
            lasting = signed.get("sub", theirs.get("user"))
            participant = signed.get("participant", lasting)
        elif signed := _decoded(token, self._livekit_secret):
            tags, expires = tags_from(signed.get("attributes")), float(signed["exp"])
            grant = _part(signed, "video")
            room = grant.get("room") if grant.get("roomJoin") is True else None
            participant = lasting = signed.get("sub")
        else:
            raise Rejected("client_wrong_token")
        room, participant = _key(room), _key(participant)
        if room is None or participant is None:
            raise Rejected("client_wrong_token")
        name = short(name) if isinstance(name := signed.get("name"), str) else None
        return Claims(room, participant, name, _key(lasting), tags, expires)


def digest_of(body: bytes) -> str:
    return base64.b64encode(hashlib.sha256(body).digest()).decode()


def _decoded(token: str, secret: str | None) -> dict[str, Any]:
    """Empty unless that secret signed it and it is valid now."""
    import jwt  # it loads cryptography, which costs memory

    if secret is None or len(token) > _LONGEST_TOKEN or not token.isascii():
        return {}
    try:
        # The settings judge a key's length, and many backends give a number as `sub`.
        with warnings.catch_warnings(action="ignore"):
            return jwt.decode(
                token,
                secret,
                algorithms=["HS256"],
                leeway=_LEEWAY_SECONDS,
                options={"require": ["exp"], "verify_aud": False, "verify_sub": False},
            )
    except (jwt.PyJWTError, OverflowError, RecursionError):
        return {}


def _part(claims: dict[str, Any], name: str) -> dict[str, Any]:
    return part if isinstance(part := claims.get(name), dict) else {}


def _key(value: object) -> str | None:
    """A long one is not cut short, since two could then become one."""
    fits = type(value) in (str, int) and 0 < len(str(value)) <= LONGEST_TEXT
    return str(value) if fits else None
