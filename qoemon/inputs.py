"""All that a source can tell the engine. Every time is on the engine's clock."""

from collections.abc import Hashable, Mapping
from typing import Literal, NamedTuple

from qoemon.readings import Readings
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.sdp import Kind

Direction = Literal["uplink", "downlink", "unknown"]


class Origin(NamedTuple):
    source: str
    """The way in, as a fixed word for labels."""
    addressed: bool = True
    """Addresses are those of the call. False on a mirror port, where they are the mirror's."""
    viewer: str | None = None
    """Set where qoemon is itself the receiver: names the connection, which is one stream."""
    name: str | None = None
    """What that viewer watches."""


class Traffic(NamedTuple):
    """UDP payloads in order of time: RTP, RTCP, STUN, HEP or SIP, in TURN or not."""

    origin: Origin
    datagrams: Datagrams


class Person(NamedTuple):
    key: str
    """The same for all of one participant's tracks in a room, and after qoemon restarts."""
    name: str | None = None


class Described(NamedTuple):
    """What a gateway or a browser says of a track. It is given again when any of it changes."""

    time: float
    source: str
    track: int
    """Unique within the source, and never used again."""
    stream: str
    """Equal for the tracks of one stream, simulcast layers too, and after qoemon restarts."""
    kind: Kind
    direction: Direction
    server: str | None = None
    room: str | None = None
    sender: Person | None = None
    receiver: Person | None = None
    """None on an uplink, whose receiver is the gateway."""
    publication: Hashable | None = None
    """Equal for an uplink track and the downlink tracks that carry it on."""
    ssrc: int | None = None
    repair_ssrcs: tuple[int, ...] = ()
    codec: str | None = None
    has_rtx: bool | None = None
    screen: bool = False
    ice_user: str | None = None
    """The client's ICE username fragment, which its STUN requests show in a capture."""
    trusted: bool = True
    """False from a browser, which speaks only for its own end of the leg."""
    tenant: str | None = None
    """Two tenants' rooms of one name are two calls."""
    transport: Hashable | None = None
    """Equal for the tracks of one connection, within the source."""
    call_id: str | None = None


class Endpoint(NamedTuple):
    """A gateway's word on whose captured media is whose, where it has no statistics to give.

    It is given again, whole, when any of it changes, and with no SSRC or address once it has left.
    """

    time: float
    source: str
    person: Person
    server: str | None = None
    room: str | None = None
    tenant: str | None = None
    call_id: str | None = None
    connection: str = ""
    """Tells apart one person's sessions in a room."""
    ssrcs: tuple[int, ...] = ()
    """That it sends. One of them shows its address, and so all that goes to and from there."""
    addresses: tuple[tuple[int, int], ...] = ()
    """Its own hosts and ports, as the gateway sees them. Hosts are as `host_number` gives them."""
    gateway_ports: tuple[tuple[int, int], ...] = ()
    """The gateway's hosts and ports that serve it alone."""
    peer: Person | None = None
    """Who sends all that it gets, as in a phone call."""


class Left(NamedTuple):
    """A described track has ended."""

    time: float
    source: str
    track: int


class Forwarded(NamedTuple):
    """RTP of this SSRC from that origin is a copy of the described track's."""

    time: float
    source: str
    track: int
    origin: Origin
    ssrc: int


class Connection(NamedTuple):
    """What is known of how a person's connection went. The engine passes it on to history."""

    time: float
    source: str
    server: str | None
    room: str | None
    person: Person
    facts: Mapping[str, str | float]
    """Such as `failed`, `ended`, `outcome`, `status_code`, `numbers`, `browser` and `tag.KEY`."""
    tenant: str | None = None
    call_id: str | None = None


class Negotiated(NamedTuple):
    time: float
    sdp: str


class HungUp(NamedTuple):
    """The connection of an origin's `viewer` has ended."""

    time: float
    origin: Origin


class GatewayHosts(NamedTuple):
    time: float
    hosts: frozenset[int]


class Missed(NamedTuple):
    """qoemon itself lost some of a source's input from `time` on. Gaps then are not the calls'."""

    time: float
    source: str
    until: float
    ratio: float = 1.0
    """Of the source's input in the last few seconds."""


class Stalled(NamedTuple):
    """Input was held up, so that the spacing of reports means nothing."""

    time: float
    until: float


Fact = Described | Endpoint | Left | Forwarded | Connection | Negotiated | HungUp
Input = Traffic | Readings | Fact | GatewayHosts | Missed | Stalled
