"""Where Janus's sample event handler posts."""

from qoemon.address import Address
from qoemon.dialects.janus.follower import SOURCE, Follower
from qoemon.dialects.janus.schema import LARGEST_BODY
from qoemon.sources.base import Inlet
from qoemon.sources.http_server import Answer
from qoemon.sources.posts import PostListener


def event_listener(
    address: Address, secret: str | None, follower: Follower, inlet: Inlet
) -> PostListener:
    def take(body: bytes, poster: str) -> Answer:
        now = inlet.clock.now()
        follower.read(body, now, poster, inlet.sheds if inlet.counters.shed_calls else None)
        for each in follower.outbox.take(now):
            inlet.take(each)
        return Answer()

    return PostListener(SOURCE, address, secret, LARGEST_BODY, take, inlet.counters)
