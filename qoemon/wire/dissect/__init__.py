"""From captured frames to the datagrams that their senders wrote.

`links` takes off links, IP and tunnels. `fragments`, `offload` and `tcp` undo what cut datagrams
up or joined them. Their state follows the frames alone, so no result depends on a batch's bounds.
"""

from collections import Counter

from qoemon.native import FloatView, IntView, address_of, prefetch
from qoemon.wire.columns import FETCH_AHEAD
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.dissect.links import Links
from qoemon.wire.dissect.packet import Packet
from qoemon.wire.frames import Frames

_USUAL_HEADERS_BYTES = 14 + 20 + 8


class Dissector:
    _packet: Packet
    _links: Links

    def __init__(self, sees_every_fragment: bool = False) -> None:
        self._packet = Packet()
        self._links = Links(sees_every_fragment)

    def datagrams(self, frames: Frames) -> Datagrams:
        """Takes frames in order of time."""
        packet, links = self._packet, self._links
        times: FloatView = frames.time
        offsets: IntView = frames.offset
        captured: IntView = frames.captured
        link_types: IntView = frames.link_type
        outgoing: IntView = frames.outgoing
        packet.begin_batch(frames.data, len(frames))
        address: int = address_of(frames.data)
        for row in range(len(times)):
            ahead = address + offsets[min(row + FETCH_AHEAD, len(times) - 1)]
            prefetch(ahead)
            prefetch(ahead + _USUAL_HEADERS_BYTES)
            packet.time, packet.outgoing = times[row], outgoing[row]
            packet.end = offsets[row] + captured[row]
            links.read(packet, link_types[row], offsets[row])
        return packet.end_batch()

    def take_unread(self) -> tuple[Counter[str], Counter[str]]:
        """Packets, and bytes, that could not be read since the last call, by `wire.unread`."""
        return self._packet.take_unread()

    def media_ports(self) -> list[int]:
        """A port of each TCP connection that carries media, whose segments are needed whole."""
        return self._links.tcp.media_ports()
