"""Opens HEP frames: RTCP as the datagrams that an agent saw, and SIP."""

import hmac
from typing import NamedTuple

from qoemon.counters import Counters
from qoemon.dialects.rtcp_json import rtcp_of_json
from qoemon.inputs import Origin
from qoemon.wire import hep
from qoemon.wire.datagrams import Datagrams
from qoemon.wire.rejected import Rejected

HEP = Origin("hep")


class Opened(NamedTuple):
    rtcp: Datagrams
    notes: list[tuple[str | None, float]]
    """Each one's Call-ID, and its time on the agent's clock."""
    sip: list[tuple[bytes, int, float]]
    """Each message, with the host that sent it and its time."""


def open_frames(frames: Datagrams, key: bytes | None, counters: Counters) -> Opened:
    """Windows go by the frames' own times, since each agent has a clock of its own."""
    times, payloads, flows, notes, sip = [], [], [], [], []
    for frame, time in frames.timed_payloads():
        try:
            packet = hep.parse_hep(frame)
            if key is not None and not hmac.compare_digest(packet.key, key):
                raise Rejected("hep_wrong_key")
            if packet.protocol == hep.SIP:
                sip.append((packet.payload(), packet.flow.source, time))
            elif packet.protocol == hep.RTCP:
                payload = packet.payload()
                binary = bool(payload) and payload[0] >> 6 == 2
                if payload := payload if binary else rtcp_of_json(payload):
                    payloads.append(payload)
                    times.append(time)
                    flows.append(packet.flow)
                    notes.append((packet.call_id, packet.agent_time or time))
        except Rejected as rejection:
            counters.rejects[rejection.reason] += 1
    return Opened(Datagrams.of(times, payloads, flows, range(len(flows))), notes, sip)
