"""Describes the RTP streams of producers and consumers, and passes their counters on."""

from dataclasses import dataclass, field
from math import inf, nan

from qoemon.counters import Counters
from qoemon.dialects.mediasoup import notes
from qoemon.dialects.mediasoup.losses import OwnLoss
from qoemon.dialects.mediasoup.schema import Consumer, Stream, Track, Transport, Who
from qoemon.dialects.rows import Outbox, Rows
from qoemon.inputs import Connection, Described, Person
from qoemon.readings import Reading, Vantage

SOURCE = "mediasoup"
_HEADER_BYTES_IN, _HEADER_BYTES_OUT = 24, 36
"""RTP's header with the usual extensions. mediasoup counts them, and a codec's rate does not."""
_BOTH = (Reading.PACKETS, Reading.PAYLOAD_BYTES, Reading.LOST, Reading.REPAIRS, Reading.NACKS)
_BOTH_WAYS = (*_BOTH, Reading.RTT_SECONDS, Reading.HEARD, Reading.MUTED)
_OUT = (Reading.KEYFRAME_REQUESTS, Reading.LAST_REPORT, Reading.WITHHELD)


@dataclass(slots=True)
class RtpStream:
    number: int
    described: Described | None = None
    bytes: int = 0
    rise_bytes: int = 0
    """Between its last two readings."""
    time: float = -inf
    loss: OwnLoss | None = None


@dataclass(slots=True)
class TrackState:
    """Of a producer or a consumer."""

    streams: dict[int, RtpStream] = field(default_factory=dict)
    noted: notes.Notes = field(default_factory=notes.Notes)
    most_layers: int = 0
    sends_all_layers: bool = False
    height: float | None = None
    """Of a producer's largest layer, once its picture has been decoded."""


class Tracks:
    def __init__(self, counters: Counters, most: int) -> None:
        self.used = 0
        """Transports, producers, consumers and their RTP streams share one cap."""
        self._most, self._drops = most, counters.drops
        self._in = Rows(Vantage.GATEWAY_IN, *_BOTH_WAYS, Reading.JITTER_SECONDS)
        self._out = Rows(Vantage.GATEWAY_OUT, *_BOTH_WAYS, *_OUT)
        self.outbox = Outbox(SOURCE, self._in, self._out)

    def admits(self) -> bool:
        if self.used >= self._most:
            self._drops["mediasoup_too_many_tracks"] += 1
            return False
        self.used += 1
        return True

    def end(self, state: TrackState) -> None:
        self.used -= 1 + len(state.streams)
        self.outbox.ended += [stream.number for stream in state.streams.values()]

    def read(
        self, state: TrackState, track: Track, transport: Transport, place: Connection, now: float
    ) -> None:
        for stats in track.streams:
            if (stream := state.streams.get(stats.ssrc)) is None:
                if not self.admits():
                    continue
                stream = state.streams[stats.ssrc] = RtpStream(next(self.outbox.numbers))
            described = _described(stream.number, stats, track, transport, place, now)
            if stream.described is None or described[1:] != stream.described[1:]:
                stream.described = described
                self.outbox.facts.append(described)
            head = stream.number, place.time, stats.packet_count
            rtt = stats.round_trip_time / 1000 or nan
            if isinstance(track, Consumer):
                # Until the viewer's first report, its figures are 0 whatever happens.
                if stream.loss is None and (stats.round_trip_time or stats.packets_lost):
                    stream.loss = OwnLoss()
                if stream.loss:
                    stream.loss.note(_signed(stats.packets_lost), track, stream.time, place.time)
                self._out.cells += (
                    *head,
                    _payload_bytes(stats, _HEADER_BYTES_OUT),
                    stream.loss.count if stream.loss else nan,
                    0,
                    stats.packets_repaired,  # what was asked for in vain has not been mended
                    rtt,
                    transport.bytes_received,
                    track.paused or track.producer_paused,
                    stats.pli_count,
                    stats.round_trip_time,  # its fraction differs in every report
                    bool(track.layers and track.layers.withheld),
                )
            else:
                self._in.cells += (
                    *head,
                    _payload_bytes(stats, _HEADER_BYTES_IN),
                    _signed(stats.packets_lost),
                    # Without RTX, what was repaired has been taken off the loss already.
                    stats.packets_repaired if stats.rtx_ssrc else 0,
                    stats.nack_packet_count,
                    rtt,
                    transport.bytes_received,
                    track.paused,
                    stats.jitter / track.clock_rate if track.clock_rate else nan,
                )
            stream.rise_bytes = 0 if track.paused else stats.byte_count - stream.bytes
            stream.bytes, stream.time = stats.byte_count, place.time


def person(who: Who) -> Person:
    return Person(who.id, who.name or who.id)


def _described(
    number: int, stats: Stream, track: Track, transport: Transport, place: Connection, now: float
) -> Described:
    source, consumed = track.source, isinstance(track, Consumer)
    leg = transport.id if consumed else (place.tenant, place.room)
    return Described(
        now,
        SOURCE,
        number,
        repr((leg, source.sender.id, source.screen, source.place)),
        source.kind,
        "downlink" if consumed else "uplink",
        server=place.server,
        room=place.room,
        sender=person(source.sender),
        receiver=place.person if consumed else None,
        publication=track.producer_id if isinstance(track, Consumer) else track.id,
        ssrc=stats.ssrc,
        repair_ssrcs=(stats.rtx_ssrc,) if stats.rtx_ssrc else (),
        codec=track.mime_type.partition("/")[2].lower() or None,
        has_rtx=bool(stats.rtx_ssrc),
        screen=source.screen,
        tenant=place.tenant,
        transport=transport.id,
    )


def _payload_bytes(stats: Stream, header_bytes: int) -> int:
    return max(stats.byte_count - header_bytes * stats.packet_count, 0)


def _signed(lost: float) -> float:
    """A viewer that got a packet twice reports less than no loss, which mediasoup wraps."""
    return (lost + 2**23) % 2**24 - 2**23 if abs(lost) < 2**53 else 0.0
