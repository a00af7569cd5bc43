"""The client listener on a free port, with all that it gives the engine kept."""

import contextlib
import time
from ipaddress import ip_network
from types import SimpleNamespace

import aiohttp
import jwt

from qoemon.address import Address
from qoemon.clock import Clock
from qoemon.counters import Counters
from qoemon.dialects import livekit
from qoemon.dialects.browser.follower import Follower
from qoemon.http import MOST_CONNECTIONS
from qoemon.notices import Notices
from qoemon.sources.client.endpoint import ClientEndpoint
from qoemon.sources.client.gate import Gate
from qoemon.sources.client.intake import Intake
from qoemon.sources.client.tokens import Tokens
from qoemon.sources.pace import Pace
from tests.dialects.told import Told
from tests.gateways.servers import listening
from tests.support.daemon import free_port

SECRET = "s" * 64
TRACK = {"type": "inbound-rtp", "kind": "audio", "ssrc": 5, "packetsReceived": 50}
SAMPLE = {"time": 1, "room": "board", "participant": "Boss", "stats": [TRACK]}


def token(key=SECRET, algorithm="HS256", **claims):
    claims = {"room": "lobby", "participant": "Eve", "exp": time.time() + 600} | claims
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm)


def bearer(*arguments, **claims):
    return {"Authorization": f"Bearer {token(*arguments, **claims)}"}


@contextlib.asynccontextmanager
async def port(secret=None, origins=(), livekit_secret=None, proxies=(), most=MOST_CONNECTIONS):
    address, taken = Address("127.0.0.1", free_port()), []
    it = SimpleNamespace(take=taken.append, clock=Clock(), counters=Counters(), notices=Notices())
    it.pace = Pace()
    gate = Gate(origins, [ip_network(each) for each in proxies])
    follower = Follower(it.counters, 1000, trusted=False)
    intake = Intake(gate, Tokens(secret, livekit_secret), follower, it)
    source = ClientEndpoint(address, intake, livekit.Follower(it.counters, 1000), most)
    connector = aiohttp.TCPConnector(limit=0)
    async with listening(source), aiohttp.ClientSession(connector=connector) as http:

        async def post(headers=None, body=SAMPLE, method="POST", path="/stats"):
            content = {"json" if isinstance(body, dict | list) else "data": body}
            url = f"http://{address}{path}"
            async with http.request(method, url, headers=headers, **content) as it.response:
                return it.response.status

        def socket(protocol, path="/rtcstats", **options):
            return http.ws_connect(f"ws://{address}{path}", protocols=[protocol], **options)

        it.post, it.socket, it.address, it.taken = post, socket, address, taken
        it.told = lambda: intake.flush() or Told(taken)
        yield it
