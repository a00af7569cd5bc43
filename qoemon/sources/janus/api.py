"""The videoroom's requests about forwards, over Janus's HTTP transport."""

import contextlib
import json
import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

from yarl import URL

from qoemon.address import Address
from qoemon.dialects.janus.follower import PublishedVideo
from qoemon.dialects.janus.schema import Id
from qoemon.sources.remote import Remote, RemoteFault

LARGEST_ANSWER = 8 << 20
_NO_SUCH_ROOM_OR_FEED = (426, 428)
_HINTS = {
    403: "it wants another janus_api_secret",
    429: "it wants janus_admin_key or janus_room_secret",
    433: "it wants another janus_admin_key or janus_room_secret",
    460: "it has no videoroom plugin",
}
Json = dict[str, Any]


class Credentials(NamedTuple):
    api_secret: str | None = None
    admin_key: str | None = None
    room_secret: str | None = None


class Refusal(RemoteFault):
    def __init__(self, code: int) -> None:
        super().__init__(_HINTS.get(code, f"it answers with error {code}"))
        self.code = code


class RoomRefusal(Refusal):
    """Other rooms may still allow it."""


class Videoroom:
    def __init__(self, remote: Remote, url: URL, credentials: Credentials, to: Address) -> None:
        self._remote = remote
        self._url = url
        self._credentials = credentials
        self._to = to
        self._session: int | None = None
        self._handle: int | None = None

    async def occupied_rooms(self) -> list[Id]:
        listed = await self._ask({"request": "list"})
        with expected_shape():
            rooms = [each["room"] for each in listed["list"] if each["num_participants"]]
            return [room for room in rooms if isinstance(room, int | str)]

    async def forward(self, video: PublishedVideo, ssrc: int) -> tuple[int, int] | None:
        """The forward's id and the port that takes its RTCP. None if the video has gone."""
        host, port = self._to
        stream = {"mid": video.mid, "port": port, "rtcp_port": port, "ssrc": ssrc}
        answer = await self._ask(
            {"request": "rtp_forward", "room": video.room, "publisher_id": video.publisher}
            | {"host": host, "streams": [stream | {"simulcast": video.simulcast}]}
        )
        with expected_shape():
            for made in answer.get("forwarders", ()):
                return int(made["stream_id"]), int(made.get("local_rtcp_port", 0)) & 0xFFFF
        return None

    async def stop(self, room: Id, publisher: Id, forward: int) -> None:
        request = {"request": "stop_rtp_forward", "room": room, "publisher_id": publisher}
        await self._ask(request | {"stream_id": forward})

    async def forwards_to_us(self, room: Id) -> list[tuple[Id, int]]:
        """The publisher and the id of each, whether this process or an earlier one asked."""
        listed = await self._ask({"request": "listforwarders", "room": room})
        with expected_shape():
            return [
                (publisher["publisher_id"], int(each["stream_id"]))
                for publisher in listed.get("publishers", ())
                for each in publisher["forwarders"]
                if (each.get("host"), each.get("port")) == self._to
            ]

    async def leave(self) -> None:
        """Forwards outlive the session that asked for them, so none is kept alive."""
        session, self._session, self._handle = self._session, None, None
        if session is not None:
            with contextlib.suppress(RemoteFault):
                await self._post({"janus": "destroy"}, session)

    async def _ask(self, body: Json) -> Json:
        """The plugin's answer; empty if the room or the publisher has gone."""
        keys = {"admin_key": self._credentials.admin_key, "secret": self._credentials.room_secret}
        body |= {key: value for key, value in keys.items() if value is not None}
        with expected_shape():
            if self._session is None:
                self._session = int((await self._post({"janus": "create"}))["data"]["id"])
            if self._handle is None:
                attach = {"janus": "attach", "plugin": "janus.plugin.videoroom"}
                self._handle = int((await self._post(attach, self._session))["data"]["id"])
            message = {"janus": "message", "body": body}
            answer = await self._post(message, self._session, self._handle)
            data = dict(answer["plugindata"]["data"])
            if (code := int(data.get("error_code", 0))) and code not in _NO_SUCH_ROOM_OR_FEED:
                raise RoomRefusal(code)
            return {} if code else data

    async def _post(self, message: Json, *path: int) -> Json:
        secret = {"apisecret": self._credentials.api_secret}
        return await post(self._remote, self._url, message | secret, *path)


async def post(remote: Remote, base: URL, message: Json, *path: int) -> Json:
    """One request to either of Janus's APIs. Fields that are None are left out."""
    message = {key: value for key, value in message.items() if value is not None}
    message |= {"transaction": secrets.token_hex(6)}
    url = base.joinpath(*map(str, path)).with_query(base.query) if path else base
    headers = {"Content-Type": "application/json"}
    status, _, body = await remote.request("POST", url, headers, json.dumps(message))
    if status != 200:
        raise RemoteFault(f"it answers with HTTP status {status}")
    with expected_shape():
        if (answer := dict(json.loads(body)))["janus"] == "error":
            raise Refusal(int(answer["error"]["code"]))
        return answer


@contextlib.contextmanager
def expected_shape() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise RemoteFault("its answer is not that of Janus 1") from None
