"""Takes HEP frames: RTCP for its tracks, and SIP for its SDP."""

import hmac

from qoemon.counters import Counters
from qoemon.tracking.descriptions import Descriptions
from qoemon.tracking.origin import Origin
from qoemon.tracking.rtcp_intake import Arrival, RtcpIntake
from qoemon.wire import hep
from qoemon.wire.rejected import Rejected
from qoemon.wire.rtcp import parse_rtcp
from qoemon.wire.rtcp_json import parse_rtcp_json
from qoemon.wire.sdp import parse_sip

HEP = Origin("hep")


class HepIntake:
    def __init__(
        self, rtcp: RtcpIntake, descriptions: Descriptions, key: bytes | None, counters: Counters
    ) -> None:
        self._rtcp = rtcp
        self._descriptions = descriptions
        self._key = key
        self._counters = counters

    def add(self, frame: bytes, time: float) -> None:
        """Windows go by `time`, since each agent has a clock of its own."""
        try:
            packet = hep.parse_hep(frame)
            if self._key is not None and not hmac.compare_digest(packet.key, self._key):
                raise Rejected("hep_wrong_key")
            if packet.protocol == hep.RTCP:
                self._add_rtcp(packet, time)
            elif packet.protocol == hep.SIP:
                call_id, sections = parse_sip(packet.payload())
                self._descriptions.add(sections, call_id, time)
        except Rejected as rejection:
            self._counters.rejects[rejection.reason] += 1

    def _add_rtcp(self, packet: hep.HepPacket, time: float) -> None:
        payload, flow = packet.payload(), packet.flow
        binary = bool(payload) and payload[0] >> 6 == 2
        compound = parse_rtcp(payload, len(payload)) if binary else parse_rtcp_json(payload)
        stamp = packet.agent_time or time
        flow_key = hash((flow, packet.call_id))
        self._rtcp.add(compound, Arrival(HEP, time, stamp, flow_key, lambda: flow, packet.call_id))
