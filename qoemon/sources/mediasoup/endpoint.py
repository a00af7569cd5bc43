"""Where qoemon.cjs posts. Each answer says which videos to forward."""

import msgspec

from qoemon.address import Address
from qoemon.dialects.mediasoup.follower import Follower
from qoemon.dialects.mediasoup.schema import LARGEST_BODY
from qoemon.dialects.mediasoup.tracks import SOURCE
from qoemon.sources.base import Inlet
from qoemon.sources.http_server import Answer
from qoemon.sources.mediasoup.forwards import Forwards
from qoemon.sources.own_traffic import OwnTraffic
from qoemon.sources.posts import PostListener

_NO_WORKER_SECONDS = 30.0
_NO_WORKER = "The mediasoup module sees no worker: call watch() before createWorker()."
_UNNAMED = "mediasoup's people are named by address: put a peerId in each transport's appData."


def module_listener(
    address: Address,
    secret: str | None,
    follower: Follower,
    forwards: Forwards | None,
    own: OwnTraffic,
    inlet: Inlet,
) -> PostListener:
    began = inlet.clock.now()
    saw_worker = False

    def take(body: bytes, _poster: str) -> Answer:
        nonlocal saw_worker
        post, inputs = follower.take(body, now := inlet.clock.now(), inlet.sheds)
        for each in inputs:
            inlet.take(each)
        own.set_pipe_ports(post.pipe_ports, now)
        saw_worker |= post.workers > 0
        idle = not saw_worker and now > began + _NO_WORKER_SECONDS
        inlet.notices.set("mediasoup_workers", _NO_WORKER if idle else None)
        named = {process.named for process in follower.processes.values()}
        inlet.notices.set("mediasoup_names", _UNNAMED if False in named else None)
        answer = forwards.answer(post, now) if forwards else {}
        return Answer(200, msgspec.json.encode(answer | {"roundSeconds": follower.round_seconds}))

    return PostListener(SOURCE, address, secret, LARGEST_BODY, take, inlet.counters)
