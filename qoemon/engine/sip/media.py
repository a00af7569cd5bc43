"""Holds each answered call's audio against what its SDP promises, and gives the call's outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

from qoemon.dialects.hep import HEP
from qoemon.dialects.sip.calls import PhoneCall
from qoemon.dialects.sip.legs import Leg, Side
from qoemon.engine.sip.stand_ins import StandIns
from qoemon.findings import NEVER_CAME
from qoemon.inference import promised_audio
from qoemon.inference.promised_audio import FIRST_PACKET_SECONDS, Missing, Phone
from qoemon.ledger import Host, Track
from qoemon.ledger.closing import REPORT_SECONDS
from qoemon.rooms.state import state_of
from qoemon.rooms.streams import MOST_FOUND_GATEWAYS, Streams

CONNECTED, ONE_WAY, NO_MEDIA = "connected", "one way", "no media"
_LONGEST_SILENCE_SECONDS = 120.0
"""A call whose media was promised, and that is silent for so long, has ended with an unseen BYE."""
_LONGEST_UNSEEN_SECONDS = 4 * 3600.0
"""The same, for one on hold or one whose media cannot be seen."""
_CALLS_ON_TRUST = 2
"""Once more calls than this were answered through a relay, and none had media, it is not seen."""
_MOST_KNOWN = 1000
_SILENT_CODECS = {"cn", "g729", "g723", "amr", "amr-wb", "evs"}


@dataclass(slots=True)
class MediaCheck:
    """Of one call."""

    missing: dict[Side, tuple[Missing, list[Track]]] = field(default_factory=dict)
    """By speaker, with the tracks that it is booked on."""
    is_in_doubt: bool = False
    """The next second may bring an outage to light."""
    blind_until: float = -inf
    alive_at: float = -inf
    given_up_at: float = inf
    timed_out: bool = False
    _unheard_at: dict[Side, float] = field(default_factory=dict)

    def note_unheard(self, side: Side, speaker: Phone, listener: Phone) -> float:
        if (time := promised_audio.unheard_report(speaker, listener)) is None:
            self._unheard_at.pop(side, None)
            return inf
        if self._unheard_at.get(side, -inf) <= listener.heard_at:
            self._unheard_at[side] = time
        return self._unheard_at[side]


class PhoneMedia:
    def __init__(self, streams: Streams, host: Callable[[int], Host | None]) -> None:
        """`host` finds one that the registry knows."""
        self._streams, self._host = streams, host
        self._stand_ins = StandIns(streams)
        self._found_gateways = 0
        self._seen_by_packets: dict[int, bool] = {}
        """The hosts through which media was seen. False if only its reports were."""
        self._answered: dict[int, int] = {}
        self._reporting_software: set[bytes] = set()

    def expect(self, call: PhoneCall) -> None:
        """Takes a call as it is answered."""
        if (anchor := self._anchor(call.legs[0])) and len(self._answered) < _MOST_KNOWN:
            self._answered[anchor[0]] = self._answered.get(anchor[0], 0) + 1

    def _anchor(self, leg: Leg) -> tuple[int, bool] | None:
        """The gateway that the media must pass, and whether the signalling passed it too."""
        for side in (leg.callee, leg.caller):
            if side.relayed:
                return side.relayed[0].host or 0, side.relay_signals
            if self._is_gateway(side):
                return side.host, True
        return None

    def _is_gateway(self, side: Side) -> bool:
        if (audio := side.audio) is None or audio.host != side.host:
            return False
        return side.is_gateway or bool((host := self._host(side.host)) and host.is_gateway)

    def look_at(self, call: PhoneCall, check: MediaCheck, now: float) -> str | None:
        """Books what is missing. Returns the outcome, if it can be told at present."""
        found: dict[Side, tuple[Missing, list[Track]]] = {}
        outcomes: set[str | None] = set()
        check.is_in_doubt, patience = False, _LONGEST_UNSEEN_SECONDS
        for leg in call.legs:
            check.alive_at = max(check.alive_at, leg.changed_at)
            if leg.promises_audio():
                outcomes.add(outcome := self._look_at_leg(call, leg, check, found, now))
                patience = _LONGEST_SILENCE_SECONDS if outcome else patience
        check.given_up_at = check.alive_at + patience
        for side, (missing, tracks) in check.missing.items():
            if side not in found or found[side][1] != tracks:
                self._release(call, side, missing, tracks, now)
        check.missing = found
        if outcomes == {NO_MEDIA}:
            return NO_MEDIA
        if outcomes & {ONE_WAY, NO_MEDIA}:
            return ONE_WAY
        return CONNECTED if outcomes == {CONNECTED} else None

    def _look_at_leg(
        self,
        call: PhoneCall,
        leg: Leg,
        check: MediaCheck,
        found: dict[Side, tuple[Missing, list[Track]]],
        now: float,
    ) -> str | None:
        since = max(leg.changed_at, check.blind_until)
        parties = [side.state for side in (leg.caller, leg.callee) if side.state]
        tracks = [track for party in parties for track in party.sent + party.received]
        by_packets = any(track.rtp for track in tracks)
        if not tracks:
            return self._look_at_silence(call, leg, check, found, since, now)
        self._learn(leg, tracks, by_packets)
        phones = {side: self._phone(side, other, by_packets) for side, other in leg.sides()}
        count, both = 0, phones.values()
        for side, other in leg.sides():
            speaker, listener = phones[side], phones[other]
            check.alive_at = max(check.alive_at, speaker.sent_at, speaker.reported_at)
            check.is_in_doubt |= listener.heard_at < listener.reported_at
            if by_packets:
                missing = promised_audio.look_at_packets(speaker, listener, since, now)
            else:
                unheard_at = check.note_unheard(side, speaker, listener)
                missing = promised_audio.look_at_reports(speaker, listener, since, now, unheard_at)
            if missing is None:
                continue
            if missing.leg == "uplink" and self._is_gateway(side):
                # A gateway is silent while it records a message, and passes on others' outages.
                if missing.rule is not NEVER_CAME or side.is_gateway:
                    continue
                missing = missing._replace(leg="unknown")
            count += 1
            seen = speaker.sent if missing.leg == "uplink" else listener.received
            on = [t for t in seen if t.has_stream and (t.rtp if by_packets else t.loss)]
            on = [] if missing.leg == "uplink" and not by_packets else on
            found[side] = missing, self._book(call, leg, side, check, missing, on)
            for track in listener.received if missing.leg == "uplink" else ():
                track.hear(missing.until)
        if count:
            return ONE_WAY if count == 1 else NO_MEDIA
        reports_are_in = now - since > FIRST_PACKET_SECONDS + REPORT_SECONDS
        flows = all(it.sent_at > -inf and (reports_are_in or it.heard_at > -inf) for it in both)
        return CONNECTED if flows else None

    def _look_at_silence(
        self,
        call: PhoneCall,
        leg: Leg,
        check: MediaCheck,
        found: dict[Side, tuple[Missing, list[Track]]],
        since: float,
        now: float,
    ) -> str | None:
        """Of a leg with no track at all, which is no fault where qoemon cannot see media."""
        if check.alive_at > leg.changed_at:
            return CONNECTED  # both have stopped
        if leg.changed_at > leg.answered_at + FIRST_PACKET_SECONDS and not check.missing:
            return None  # it may have been moved out of sight
        if now - since < FIRST_PACKET_SECONDS or (anchor := self._anchor(leg)) is None:
            return None
        host, signals = anchor
        is_seen = host in self._seen_by_packets
        if not (is_seen or (signals and self._answered.get(host, inf) <= _CALLS_ON_TRUST)):
            return None
        if not self._seen_by_packets.get(host, call.source != HEP.source):
            both_report = all(self._reports(side) for side in (leg.caller, leg.callee))
            if not both_report or now - since < FIRST_PACKET_SECONDS + REPORT_SECONDS:
                return None
            if not is_seen:
                return NO_MEDIA  # too little to score a stream by
        # With both ways dead, the gateway's own firewall is as likely as either phone.
        missing = Missing(NEVER_CAME, "unknown", since, now)
        for side, other in leg.sides():
            if not other.is_gateway:
                found[side] = missing, self._book(call, leg, side, check, missing, [])
        return NO_MEDIA

    def _learn(self, leg: Leg, tracks: list[Track], by_packets: bool) -> None:
        if (anchor := self._anchor(leg)) is None or self._seen_by_packets.get(number := anchor[0]):
            return
        if len(self._seen_by_packets) < _MOST_KNOWN:
            self._seen_by_packets[number] = by_packets
        host, transport = self._host(number), tracks[0].transport
        is_new = host and not host.is_gateway and transport.source is not transport.destination
        if host and is_new and self._found_gateways < MOST_FOUND_GATEWAYS:
            self._found_gateways += 1
            self._streams.add_gateways([host])

    def _phone(self, side: Side, other: Side, by_packets: bool) -> Phone:
        sent, received = (side.state.sent, side.state.received) if side.state else ([], [])
        if other.state and not side.state:  # a B2BUA
            sent, received = other.state.received, other.state.sent
        elif other.state and not (by_packets and sent):
            # Reports make one track from end to end. Behind NAT, only the far end's port matches.
            sent = sent + other.state.received
        if other.state and not (received or side.relayed):
            received = other.state.sent
        formats = [each.formats.values() for each in (side.audio, other.audio) if each]
        codecs = [{it.codec for it in each} for each in formats]
        silent = bool(_SILENT_CODECS.intersection(*codecs))
        silent = silent or any("usedtx=1" in it.fmtp for each in formats for it in each)
        found = promised_audio.phone(sent, received, by_packets, self._reports(side), silent)
        if side.software and found.heard_at > -inf and len(self._reporting_software) < _MOST_KNOWN:
            self._reporting_software.add(side.software)
        return found

    def _reports(self, side: Side) -> bool:
        """By its SDP, or by what phones of its make have done in other calls."""
        return bool(side.audio and side.audio.names_rtcp) or (
            side.software in self._reporting_software
        )

    def _book(
        self,
        call: PhoneCall,
        leg: Leg,
        speaker: Side,
        check: MediaCheck,
        missing: Missing,
        tracks: list[Track],
    ) -> list[Track]:
        if not tracks:
            before, tracks = check.missing.get(speaker, (missing, []))
            if before.leg != missing.leg or not (tracks and all(t.stats for t in tracks)):
                tracks = self._stand_ins.make(call, leg, speaker, missing)
        for track in tracks:
            promised_audio.book_missing(track, missing)
        return tracks

    def _release(
        self, call: PhoneCall, speaker: Side, missing: Missing, tracks: list[Track], now: float
    ) -> None:
        """An outage that a BYE or a hold cut short lasted until then."""
        leg = next(each for each in call.legs if speaker in (each.caller, each.callee))
        until = leg.ended_at if leg.ended_at < inf else leg.changed_at
        for track in filter(lambda each: each.number, tracks):
            if not leg.promises_audio() and until < missing.until + REPORT_SECONDS:
                promised_audio.book_missing(track, missing._replace(until=min(until, now)))
            if (state := state_of(track)) is not None and missing.is_reported:
                state.hold(-inf)
            if track.stats is not None:
                track.leave(track.heard_at)
