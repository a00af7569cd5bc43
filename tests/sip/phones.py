"""Made-up phone calls through a proxy and a relay, as a capture on their host shows them."""

import itertools
from dataclasses import dataclass, field, replace

from qoemon.simulate import T0
from tests.support import packets
from tests.support.packets import Datagram

GATEWAY = "192.0.2.100"
_NUMBERS = itertools.count(1)


@dataclass
class Phone:
    host: str
    uri: str
    """As in From, with any display name."""
    port: int = 4000
    relay_port: int = 0
    """Where it sends to, and what it is sent from."""
    sdp_host: str = ""
    attributes: str = "a=rtcp-rsize\r\n"
    agent: str = "Phone/1"
    report_tick: int = 200
    """Of each 250 packets, after which it sends RTCP."""
    ssrc: int = field(default_factory=lambda: next(_NUMBERS) * 7919)

    def __post_init__(self):
        self.relay_port = self.relay_port or 20_000 + 2 * (next(_NUMBERS) % 20_000)
        self.tag = f"tag{self.ssrc}"

    def sdp(self, direction="sendrecv", host=None, port=None):
        host = host or self.sdp_host or self.host
        return (
            f"v=0\r\no=- {self.ssrc} 1 IN IP4 {host}\r\ns=-\r\nc=IN IP4 {host}\r\nt=0 0\r\n"
            f"m=audio {port or self.port} RTP/AVP 0 101\r\na=rtpmap:0 PCMU/8000\r\n"
            f"a=rtpmap:101 telephone-event/8000\r\na=fmtp:101 0-15\r\na={direction}\r\n"
            f"{self.attributes}a=ptime:20\r\n"
        )


def ann(**fields):
    return Phone("192.0.2.1", '"Ann" <sip:1001@pbx.example>', **fields)


def ben(**fields):
    return Phone("192.0.2.2", "<sip:1002@pbx.example>", **fields)


def cy(**fields):
    return Phone("192.0.2.3", "<sip:1003@pbx.example>", **fields)


@dataclass
class Dialog:
    """With no `proxy`, the two phones signal to each other. Times count from T0."""

    caller: Phone = field(default_factory=ann)
    callee: Phone = field(default_factory=ben)
    call_id: str = "call-1"
    proxy: str | None = GATEWAY
    relay: str | None = GATEWAY
    advertised: str | None = None
    """The relay's address in SDP, if it is not its own."""
    sent: list = field(default_factory=list)
    sequence: int = 1

    def send(self, time, first, method, author, direction=None, headers="", **how):
        """One message from a phone, on each hop. `only` keeps one of the two."""
        is_request, callee = not first.startswith("SIP"), how.get("callee", self.callee)
        other = callee if author is self.caller else self.caller
        asker, asked = (author, other) if is_request else (other, author)
        called = self.callee.uri if asked is callee else asked.uri
        to_tag = "" if how.get("initial") else f";tag={asked.tag}"
        hops = [(author.host, self.proxy), (self.proxy, other.host)]
        for hop, ends in enumerate(hops if self.proxy else [(author.host, other.host)]):
            vias = f"Via: SIP/2.0/UDP {asker.host};branch=z9hG4bK{self.sequence}\r\n"
            if self.proxy and hop == is_request:
                vias = f"Via: SIP/2.0/UDP {self.proxy};branch=z9hG4bK{callee.tag}\r\n{vias}"
            anchor = (self.advertised or self.relay, other.relay_port) if hop and self.relay else ()
            body = author.sdp(direction, *anchor) if direction else ""
            text = (
                f"{first}\r\n{vias}Max-Forwards: 70\r\nFrom: {asker.uri};tag={asker.tag}\r\n"
                f"To: {called}{to_tag}\r\nCall-ID: {self.call_id}\r\n"
                f"CSeq: {self.sequence} {method}\r\nContact: <sip:phone@{author.host}>\r\n"
                f"User-Agent: {author.agent}\r\nAllow: INVITE,ACK,BYE,CANCEL,OPTIONS,REFER\r\n"
                f"{how.get('forwarded', headers) if hop else headers}"
                f"Content-Length: {len(body)}\r\n\r\n{body}"
            )
            if how.get("only", hop) == hop:
                ports = ((host, 5060) for host in ends)
                self.sent.append(Datagram(T0 + time + hop / 1000, *ports, text.encode()))
        return self

    def invite(self, time=0.0, direction="sendrecv", headers="", **how):
        target = self.callee.uri.partition("<")[2].rstrip(">")
        first = f"INVITE {target} SIP/2.0"
        return self.send(time, first, "INVITE", self.caller, direction, headers, initial=1, **how)

    def reply(self, time, status, direction=None, headers="", reason="Words", **how):
        author = how.get("callee", self.callee)
        return self.send(
            time, f"SIP/2.0 {status} {reason}", "INVITE", author, direction, headers, **how
        )

    def request(self, time, method, author=None, direction=None, headers="", **how):
        self.sequence += method != "ACK"
        first = f"{method} sip:phone SIP/2.0"
        return self.send(time, first, method, author or self.caller, direction, headers, **how)

    def set_up(self, time=0.0, **invite):
        self.invite(time, **invite).reply(time + 0.01, 100, only=1).reply(time + 0.05, 180)
        return self.reply(time + 0.2, 200, "sendrecv").request(time + 0.21, "ACK")

    def reinvite(self, time, offer, answer):
        self.request(time, "INVITE", direction=offer).reply(time + 0.01, 200, answer)
        return self.request(time + 0.02, "ACK")

    def hang_up(self, time, author=None):
        other = self.caller if author is self.callee else self.callee
        self.request(time, "BYE", author)
        return self.send(time + 0.01, "SIP/2.0 200 OK", "BYE", other)

    def _carry(self, time, speaker, payload, step, arrives=True, ssrc=None):
        listener = self.callee if speaker is self.caller else self.caller
        source, target = (speaker.host, speaker.port + step), (listener.host, listener.port + step)
        if not self.relay:
            self.sent.append(Datagram(T0 + time, source, target, payload))
        elif arrives:
            inward, outward = ((self.relay, it.relay_port + step) for it in (speaker, listener))
            self.sent.append(Datagram(T0 + time, source, inward, payload))
            self.sent.append(Datagram(T0 + time + 1e-4, outward, target, payload))

    def talk(self, start, end, *speakers, muted=(0, 0), dead=(0, 0), deaf=(0, 0), reports=True):
        """The spans are the caller's: it sends nothing, nothing of it arrives, it gets nothing."""
        ticks = range(round(start * 50), round(end * 50))
        for speaker in speakers or (self.caller, self.callee):
            listener = self.callee if speaker is self.caller else self.caller
            is_caller, count, heard = speaker is self.caller, 0, None
            their_count = 0
            for tick in ticks:
                time = tick / 50
                is_muted, is_dead, is_deaf = (a <= time < b for a, b in (muted, dead, deaf))
                if not (is_caller and is_muted):
                    count += 1
                    stamp = tick * 160 + speaker.ssrc
                    rtp = packets.rtp(speaker.ssrc, ticks[0] + count, stamp, bytes(160), 0)
                    self._carry(time, speaker, rtp, 0, not (is_caller and is_dead))
                their_count += is_caller or not is_muted
                hears = not is_deaf if is_caller else not (is_dead or is_muted)
                if hears and (not speakers or listener in speakers):
                    heard = ticks[0] + their_count
                if reports and tick % 250 == speaker.report_tick:
                    blocks = [packets.block(listener.ssrc, heard)] if heard else []
                    counts = tick * 160 + speaker.ssrc, ticks[0] + count, 160 * (ticks[0] + count)
                    report = packets.sender_report(speaker.ssrc, T0 + time, *counts, *blocks)
                    report += packets.sdes(speaker.ssrc, f"cname {speaker.ssrc}")
                    self._carry(time, speaker, report, 1, not (is_caller and is_dead))
        return self


def in_order(*dialogs):
    return sorted((d for each in dialogs for d in each.sent), key=lambda d: d.time)


def by_hep(datagrams):
    """As Kamailio and rtpengine send it: all SIP, and the RTCP that comes in."""
    found = []
    for d in datagrams:
        is_sip = d.source[1] == 5060
        if is_sip or (d.source[1] % 2 and d.destination[0] == GATEWAY):
            frame = packets.hep(d.source, d.destination, d.payload, d.time, 1 if is_sip else 5)
            found.append(d._replace(payload=frame))
    return found


def behind_b2bua(headers="", caller_headers="", **callers):
    """Two dialogs, each between a phone and the gateway."""
    near = replace(ben(), host=GATEWAY, port=30_000, agent="PBX")
    far = replace(ann(), host=GATEWAY, port=30_002, agent="PBX")
    first = Dialog(ann(**callers), near, "call-1", None, None)
    second = Dialog(far, ben(), "call-2", None, None)
    first.invite(0, headers=caller_headers)
    second.set_up(0.02, headers=headers)
    first.reply(0.25, 200, "sendrecv")
    return first, second
