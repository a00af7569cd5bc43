"""Links, IP and tunnels. Each layer's reader moves past its header, and names the next layer.

A layer's name is its EtherType. Tunnels in UDP are known by their headers, so on any port, except
for those whose header could be anything.
"""

from typing import Final

from qoemon.wire.datagrams import IPV4_MAPPED
from qoemon.wire.dissect.fragments import Fragments
from qoemon.wire.dissect.framing import STUN_COOKIE
from qoemon.wire.dissect.offload import Offload
from qoemon.wire.dissect.packet import ENCRYPTED, TOO_DEEP, TURN_TLS, UNKNOWN_LINK, Packet
from qoemon.wire.dissect.tcp import Tcp
from qoemon.wire.dissect.tls import TURN_TLS_PORT
from qoemon.wire.frames import BY_ETHER_TYPE

_MOST_LAYERS = 24
_NOTHING, _ANY_IP, _PPP, _PROTOCOL = 0, 1, 2, 0x10000  # the last, plus an IP protocol's number
_IPV4, _IPV6, _ETHERNET, _MPLS, _MPLS_MULTICAST = 0x0800, 0x86DD, 0x6558, 0x8847, 0x8848
_VLAN, _OUTER_VLAN, _OLD_OUTER_VLAN, _PPPOE, _PPTP = 0x8100, 0x88A8, 0x9100, 0x8864, 0x880B
_ERSPAN, _ERSPAN_3, _VN_TAG = 0x88BE, 0x22EB, 0x8926
_HOP_BY_HOP, _IP_IN_IP, _TCP, _UDP, _IPV6_IN_IP, _ROUTING, _FRAGMENT = 0, 4, 6, 17, 41, 43, 44
_GRE, _ESP, _AH, _OPTIONS, _ETHER_IP, _MPLS_IN_IP, _ETHERNET_IN_IP = 47, 50, 51, 60, 97, 137, 143
_L2TP_PORT, _ESP_PORT, _GRE_PORT, _MPLS_PORT = 1701, 4500, 4754, 6635
_VXLAN_PORT, _LINUX_VXLAN_PORT = 4789, 8472
_SENT = 4
_NO_LINK_HEADER: Final[int] = BY_ETHER_TYPE
_MAPPED: Final[int] = IPV4_MAPPED


class Links:
    tcp: Tcp
    _fragments: Fragments
    _offload: Offload
    _at: int
    _ip_end: int
    """Where the innermost IP packet ends, by its header."""
    _fragmented: bool

    def __init__(self, sees_every_fragment: bool) -> None:
        self.tcp, self._offload = Tcp(), Offload()
        self._fragments = Fragments(sees_every_fragment)

    def read(self, packet: Packet, link_type: int, at: int) -> int:
        """Reads a frame down to its datagrams. Returns how many layers it had."""
        layer, count = self._link(packet, link_type, at), 0
        while layer != _NOTHING and self._at < packet.end:
            if (count := count + 1) > _MOST_LAYERS:
                packet.unread(TOO_DEEP, 1, packet.end - self._at)
                break
            if layer == _IPV4:
                layer = self._ipv4(packet, self._at)
            elif layer == _PROTOCOL + _UDP:
                layer = self._udp(packet, self._at)
            elif layer >= _PROTOCOL:
                layer = self._in_ip(packet, layer - _PROTOCOL, self._at)
            else:
                layer = self._under_ip(packet, layer, self._at)
        if packet.borrowed:
            packet.give_back()
        return count

    def _next(self, layer: int, at: int) -> int:
        self._at = at
        return layer

    def _link(self, packet: Packet, link_type: int, at: int) -> int:
        if link_type >= _NO_LINK_HEADER:
            return self._next(_ether_type(link_type - _NO_LINK_HEADER), at)
        if link_type == 1:
            return self._next(_ether_type(packet.half(at + 12)), at + 14)
        if link_type == 113:  # Linux's "any"
            packet.outgoing = packet.half(at) == _SENT
            return self._next(_ether_type(packet.half(at + 14)), at + 16)
        if link_type == 276:  # its second version
            packet.outgoing = packet.byte(at + 10) == _SENT
            return self._next(_ether_type(packet.half(at)), at + 20)
        if link_type in (12, 14, 101, 228, 229):
            return self._next(_ANY_IP, at)
        if link_type in (0, 108):  # BSD's loopback
            return self._next(_ANY_IP, at + 4)
        if link_type in (9, 50, 51):
            return self._next(_PPPOE if link_type == 51 else _PPP, at)
        packet.unread(UNKNOWN_LINK, 1, packet.end - at)
        return _NOTHING

    def _under_ip(self, packet: Packet, layer: int, at: int) -> int:
        if layer == _IPV6:
            return self._ipv6(packet, at)
        if layer == _ETHERNET:
            return self._next(_ether_type(packet.half(at + 12)), at + 14)
        if layer in (_VLAN, _OUTER_VLAN, _OLD_OUTER_VLAN):
            return self._next(_ether_type(packet.half(at + 2)), at + 4)
        if layer == _VN_TAG:
            return self._next(_ether_type(packet.half(at + 4)), at + 6)
        if layer == _ANY_IP:
            return _IPV6 if packet.byte(at) >> 4 == 6 else _IPV4
        if layer == _PPPOE:
            return self._next(_PPP, at + 6)
        if layer in (_PPP, _PPTP):
            at += 2 if packet.half(at) == 0xFF03 else 0
            at += 1 if packet.byte(at) == 0 else 0  # the protocol's first byte may be left out
            protocol = packet.byte(at)
            return self._next(_ANY_IP if protocol in (0x21, 0x57) else _NOTHING, at + 1)
        if layer in (_MPLS, _MPLS_MULTICAST):
            return self._mpls(packet, at)
        return _NOTHING

    def _mpls(self, packet: Packet, at: int) -> int:
        if not packet.byte(at + 2) & 1:
            return self._next(_MPLS, at + 4)
        # Nothing names what is under the last label: IP, or Ethernet after a control word or none.
        first = packet.byte(at + 4) >> 4
        if first in (4, 6):
            return self._next(_ANY_IP, at + 4)
        has_word = first == 0 and _is_ethernet(packet, at + 8)
        return self._next(_ETHERNET, at + 8 if has_word else at + 4)

    def _ipv4(self, packet: Packet, at: int) -> int:
        first, fragment = packet.word(at), packet.word(at + 4)
        start = at + 4 * (first >> 24 & 15)
        if first >> 28 != 4 or start < at + 20 or start > packet.end:
            return _inner_tag(packet, at, _IPV4)
        packet.source_high = packet.destination_high = 0
        packet.source_low = packet.word(at + 12) | _MAPPED
        packet.destination_low = packet.word(at + 16) | _MAPPED
        self._bound(packet, at, first & 0xFFFF)
        protocol = packet.byte(at + 9)
        if fragment & 0x3FFF:
            offset, more = 8 * (fragment & 0x1FFF), fragment & 0x2000 != 0
            return self._fragment(packet, protocol, start, fragment >> 16, offset, more)
        return self._next(_PROTOCOL + protocol, start)

    def _ipv6(self, packet: Packet, at: int) -> int:
        if packet.byte(at) >> 4 != 6:
            return _inner_tag(packet, at, _IPV6)
        packet.source_high, packet.source_low = packet.long(at + 8), packet.long(at + 16)
        packet.destination_high, packet.destination_low = packet.long(at + 24), packet.long(at + 32)
        self._bound(packet, at + 40, packet.half(at + 4))
        return self._next(_PROTOCOL + packet.byte(at + 6), at + 40)

    def _bound(self, packet: Packet, at: int, length: int) -> int:
        # TCP's offload can leave the length at 0. A short frame is padded past it.
        self._ip_end = at + length if length else packet.end
        packet.end, self._fragmented = min(packet.end, self._ip_end), False
        return packet.end

    def _fragment(
        self, packet: Packet, protocol: int, at: int, identity: int, offset: int, more: bool
    ) -> int:
        size, self._fragmented = self._ip_end - at, True
        whole = self._fragments.add(packet, identity << 8 | protocol, at, size, offset, more)
        if whole > 0:
            self._ip_end, at = whole, 0
        return self._next(_PROTOCOL + protocol if whole else _NOTHING, at)

    def _in_ip(self, packet: Packet, protocol: int, at: int) -> int:
        if protocol == _TCP:
            self.tcp.read(packet, at, self._ip_end)
        elif protocol in (_HOP_BY_HOP, _ROUTING, _OPTIONS):
            return self._next(_PROTOCOL + packet.byte(at), at + 8 + 8 * packet.byte(at + 1))
        elif protocol == _FRAGMENT:
            inner, place, identity = packet.byte(at), packet.half(at + 2), packet.word(at + 4)
            if place & 0xFFF9 == 0:
                return self._next(_PROTOCOL + inner, at + 8)
            return self._fragment(packet, inner, at + 8, identity, place & 0xFFF8, place & 1 != 0)
        elif protocol == _GRE:
            return self._gre(packet, at)
        elif protocol in (_IP_IN_IP, _IPV6_IN_IP):
            return _ANY_IP
        elif protocol in (_ETHER_IP, _ETHERNET_IN_IP):
            return self._next(_ETHERNET, at + 2 if protocol == _ETHER_IP else at)
        elif protocol == _MPLS_IN_IP:
            return _MPLS
        elif protocol == _AH:
            return self._next(_PROTOCOL + packet.byte(at), at + 8 + 4 * packet.byte(at + 1))
        elif protocol == _ESP:
            packet.unread(ENCRYPTED, 1, self._ip_end - at)
        return _NOTHING

    def _gre(self, packet: Packet, at: int) -> int:
        """RFC 2784, 2890 and 2637; and ERSPAN, whose type I is type II's with no numbering."""
        flags, layer = packet.half(at), _ether_type(packet.half(at + 2))
        numbered = flags >> 12 & 1
        at += 4 * (1 + (flags >> 15) + (flags >> 13 & 1) + numbered + (flags >> 7 & 1))
        if layer == _ERSPAN:
            return self._mirrored(packet, _ETHERNET, at + 8 * numbered)
        if layer == _ERSPAN_3:
            last = packet.half(at + 10)
            inner = _ANY_IP if last >> 10 & 31 == 2 else _ETHERNET
            return self._mirrored(packet, inner, at + 12 + 8 * (last & 1))
        return self._next(layer, at)

    def _mirrored(self, packet: Packet, layer: int, at: int) -> int:
        packet.outgoing = -1
        return self._next(layer, at)

    def _udp(self, packet: Packet, at: int) -> int:
        ports, size = packet.word(at), packet.half(at + 4) - 8
        packet.source_port, packet.destination_port = ports >> 16, ports & 0xFFFF
        at += 8
        first = packet.byte(at)
        if first >> 6 != 2 or (first == 0x88 and _is_vxlan_port(ports & 0xFFFF)):
            if layer := self._udp_tunnel(packet, at, size):
                return layer
            if (reason := _encryption(packet, at, size)) >= 0:
                packet.unread(reason, 1, size)
                return _NOTHING
        if self._fragmented:
            packet.emit(at, size)
        else:
            self._offload.emit(packet, at, size)
        return _NOTHING

    def _udp_tunnel(self, packet: Packet, at: int, size: int) -> int:
        first, second, third = packet.byte(at), packet.byte(at + 1), packet.half(at + 2)
        port = packet.destination_port
        if packet.word(at + 4) == STUN_COOKIE:
            return _NOTHING
        if port == _GRE_PORT and first & 0x4F == 0:
            return self._next(_PROTOCOL + _GRE, at)
        if port == _MPLS_PORT and first < 0x40:
            return self._next(_MPLS, at)
        if first & 0x7F == 0x08 and _is_ethernet(packet, at + 8):  # VXLAN
            return self._next(_ETHERNET, at + 8)
        if first & 0xFC == 0x0C and 1 <= third <= 3:  # VXLAN-GPE
            return self._next(_ETHERNET if third == 3 else _ANY_IP, at + 8)
        if first < 0x40 and second & 0x3F == 0 and third in (_ETHERNET, _IPV4, _IPV6):  # Geneve
            return self._next(third, at + 8 + 4 * first)
        if first == 1 and second <= 1 and third == 1:
            return self._tzsp(packet, at + 4)
        if first & 0xF8 == 0x30 and second == 0xFF and third == size - 8:
            return self._gtp(packet, at)
        if first == 0x45 and third == size:  # foo-over-UDP
            return self._next(_IPV4, at)
        if _has_port(packet, _L2TP_PORT) and first & 0xB6 == 0 and second == 2:
            return self._next(_PPP, at + 6 + (2 if first & 0x40 else 0) + (4 if first & 8 else 0))
        return _NOTHING

    def _tzsp(self, packet: Packet, at: int) -> int:
        """Tag 0 pads, tag 1 ends, and every other has a length."""
        while at < packet.end and (tag := packet.byte(at)) != 1:
            at += 2 + packet.byte(at + 1) if tag else 1
        return self._mirrored(packet, _ETHERNET, at + 1)

    def _gtp(self, packet: Packet, at: int) -> int:
        """GTP-U (3GPP TS 29.281 §5). Each extension's last byte says whether another follows."""
        flags = packet.byte(at)
        at += 12 if flags & 7 else 8
        while flags & 4 and packet.byte(at - 1) and packet.byte(at):
            at += 4 * packet.byte(at)
        return self._next(_ANY_IP, at)


def _ether_type(value: int) -> int:
    """Smaller values are lengths."""
    return value if value >= 0x0600 else _NOTHING


def _inner_tag(packet: Packet, at: int, named: int) -> int:
    """Of two VLAN tags, Linux's ring leaves the second in place, and names what is under it."""
    return _VLAN if packet.half(at + 2) == named else _NOTHING


def _is_ethernet(packet: Packet, at: int) -> bool:
    inner = packet.half(at + 12)
    return inner in (_IPV4, _IPV6, _VLAN, _OUTER_VLAN, _MPLS, _PPPOE)


def _is_vxlan_port(port: int) -> bool:
    """Its group policy flag makes VXLAN begin as RTP does."""
    return port in (_VXLAN_PORT, _LINUX_VXLAN_PORT)


def _has_port(packet: Packet, port: int) -> bool:
    return port in (packet.source_port, packet.destination_port)


def _encryption(packet: Packet, at: int, size: int) -> int:
    """The reason why a datagram's media cannot be read, or -1."""
    first = packet.word(at)
    if first >> 16 == 0x17FE and _has_port(packet, TURN_TLS_PORT):
        return TURN_TLS
    wireguard = first == 0x04000000 and size >= 32
    in_esp = packet.source_port == packet.destination_port == _ESP_PORT and first != 0
    return ENCRYPTED if wireguard or in_esp else -1
