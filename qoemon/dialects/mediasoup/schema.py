"""One post of qoemon.cjs. Where mediasoup's API has a field, its name and meaning hold."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from qoemon.dialects.rows import UNREADABLE
from qoemon.wire.rejected import Rejected

LARGEST_BODY = 8 << 20
MOST_TRANSPORTS = 20_000
"""In one post. The module reads a twenty-fifth of its transports for each, or up to 800."""
MOST_LAYERS = 8

Word = Annotated[str, Meta(max_length=128)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=2.0**53)]
Ssrc = Annotated[int, Meta(ge=0, lt=2**32)]
Port = Annotated[int, Meta(ge=0, lt=2**16)]
Layer = Annotated[int, Meta(ge=0, lt=MOST_LAYERS)]


class Who(Struct, frozen=True, gc=False):
    id: Word
    name: Word | None = None


class Source(Struct, frozen=True, gc=False):
    """A producer, as all its consumers know it too."""

    kind: Literal["audio", "video"]
    sender: Who
    screen: bool = False
    place: Count = 0
    """Among that sender's producers of one kind. Those of one place are one stream."""
    scales: Annotated[
        tuple[Annotated[float, Meta(ge=1, le=1000)], ...], Meta(max_length=MOST_LAYERS)
    ] = ()
    """How many times smaller than the camera's picture each spatial layer is."""


class Stream(Struct, rename="camel", gc=False):
    """`getStats()` of one RTP stream. Bytes include RTP headers."""

    ssrc: Ssrc
    packet_count: Count
    """A producer's includes the retransmissions that it needed. A consumer's includes none."""
    byte_count: Count
    packets_lost: float = 0
    """A producer's is counted by mediasoup. A consumer's is what its viewer last reported."""
    packets_repaired: Count = 0
    nack_packet_count: Count = 0
    pli_count: Count = 0
    rtx_ssrc: Ssrc | None = None
    jitter: Amount = 0
    """In ticks of the RTP clock. Only a producer has it."""
    round_trip_time: Amount = 0
    """In milliseconds, and 0 until a report has come."""


class Layers(Struct, gc=False):
    """Spatial layers."""

    current: Layer | None = None
    preferred: Layer | None = None
    offered: Layer | None = None
    """The highest up to `preferred` that reaches mediasoup."""
    withheld: bool = False
    """mediasoup sends none, since the viewer's bandwidth has no room for the lowest."""


class Track(Struct, rename="camel", kw_only=True, gc=False):
    id: Word
    source: Source
    mime_type: Word = ""
    clock_rate: Count = 0
    paused: bool = False
    streams: Annotated[tuple[Stream, ...], Meta(max_length=MOST_LAYERS)] = ()


class Producer(Track, rename="camel", gc=False):
    layers_sent: Count = 0


class Consumer(Track, rename="camel", gc=False):
    producer_id: Word | None = None
    """None if the producer came through a pipe, from another process."""
    producer_paused: bool = False
    layers: Layers | None = None
    holes: Count = 0
    """Sequence numbers that mediasoup never sent: the sender's loss, and switches of layer."""
    sender_loses: bool = False
    """The sender's transport has lost packets in the last few seconds."""


class Transport(Struct, rename="camel", gc=False):
    """It lists all its producers and consumers, so one that is missing has closed."""

    id: Word
    clock: Amount
    room: Word
    person: Who
    unnamed: bool = False
    tenant: Word | None = None
    tags: Annotated[dict[Word, Word], Meta(max_length=16)] = {}
    address: Word | None = None
    protocol: Word | None = None
    ice_state: Word | None = None
    """None unless it is a WebRTC transport."""
    dtls_state: Word | None = None
    bytes_received: Count = 0
    """Of all kinds, so it rises while the far end is there."""
    producers: tuple[Producer, ...] = ()
    consumers: tuple[Consumer, ...] = ()


class Post(Struct, rename="camel"):
    mediasoup: Literal[1]
    """The version of this format."""
    process: Word
    clock: Amount
    """Seconds on a clock that never steps."""
    server: Word | None = None
    workers: Count = 1
    transports: Annotated[list[Raw], Meta(max_length=MOST_TRANSPORTS)] = []
    closed: Annotated[list[Word], Meta(max_length=MOST_TRANSPORTS)] = []
    pipe_ports: Annotated[list[Port], Meta(max_length=2**16)] = []
    pictures: bool = False
    """Whether the module forwards video when it is asked to."""
    forwards: Annotated[dict[Word, Ssrc], Meta(max_length=1024)] = {}
    """By producer."""


_POST, _TRANSPORT = msgspec.json.Decoder(Post), msgspec.json.Decoder(Transport)


def parse_post(body: bytes) -> tuple[Post, list[Transport]]:
    """The post, and those of its transports that can be read."""
    if len(body) > LARGEST_BODY:
        raise Rejected("mediasoup_too_large")
    try:
        post = _POST.decode(body)
    except UNREADABLE as error:
        raise Rejected("mediasoup_bad_json") from error
    transports = []
    for each in post.transports:
        try:
            transports.append(_TRANSPORT.decode(each))
        except UNREADABLE:
            continue
    return post, transports
