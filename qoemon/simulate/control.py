"""Who sends which RTCP and STUN on a leg, and when."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qoemon.simulate import layouts, rtcp
from qoemon.simulate.capture import Capture, noise, words
from qoemon.simulate.links import NEVER, during, mix
from qoemon.simulate.rtp import PROBE_SSRC, TAG_BYTES, has_transport_cc, probe_trips
from qoemon.simulate.scenario import Span
from qoemon.simulate.tracks import SentTrack, Trips, happened_by
from qoemon.simulate.truth import Leg
from qoemon.wire.columns import Floats, changes

_LAST_PACKET_SECONDS = 0.02
_GATEWAY_CNAME = "gateway"
_VIEWER_SSRCS = {"video": 1, "audio": 0xFA17FA17}
_BROWSER_REPORT_SECONDS = {"video": 1.0, "audio": 5.0}
_GATEWAY_REPORT_SECONDS, _SILENT_TRACK_SECONDS = 1.0, 5.0
_GATEWAY_FEEDBACK_SECONDS, _REMB_SECONDS = 0.2, 0.2
_PROBE_NACKS, _NACK_TIMER_SECONDS, _KEYFRAME_WAIT_SECONDS = 100, 0.02, 0.2
_ALERT = bytes.fromhex("15fefd0001000000000001001a") + bytes(26)
_ENCRYPTED_ALERT = bytes.fromhex("2f5ac10013") + bytes(19)
_STUN_SECONDS, _WORRIED_STUN_SECONDS, _STUN_COOKIE = 2.5, 0.0625, 0x2112A442


class _Messages(NamedTuple):
    forward: bool
    """With the media, or against it."""
    trips: Trips
    part: rtcp.Part


def control_of(leg: Leg) -> Capture:
    messages = [each for each in _Schedule(leg).messages() if len(each.trips.sent)]
    if leg.room.encrypted:
        messages = list(_encrypted(messages))
        publishes = leg.person.camera or leg.person.microphone
        if leg.is_uplink or not (leg.room.sfu.one_transport and publishes):
            messages += [*_stun(leg), *_hang_up(leg)]
    return Capture.join(_captured(leg, each) for each in messages)


def _trips(leg: Leg, times: Floats, forward: bool) -> Trips:
    arrival = (leg.link if forward else leg.back).cross(times)
    return Trips(np.zeros(len(times), np.int64), times, arrival)


class _Schedule:
    def __init__(self, leg: Leg) -> None:
        self._leg, self._rng = leg, np.random.default_rng(leg.seed + 3)
        self._reports = {
            track: _trips(leg, self._times(stream.span, track.kind, leg.is_uplink), True)
            for stream in leg.streams
            for track in stream.tracks
        }

    def messages(self) -> Iterator[_Messages]:
        leg = self._leg
        for stream in leg.streams:
            cname = (
                stream.sender.name if leg.is_uplink else leg.room.sfu.cname or stream.sender.name
            )
            for track in stream.tracks:
                trips = self._reports[track]
                report = rtcp.sender_reports(track, leg.room.start, trips.sent)
                names = rtcp.Part.repeated(layouts.sdes(track.ssrc, cname), len(trips.sent))
                yield _Messages(True, trips, rtcp.compound(report, names))
                yield from self._requests(track)
                if not leg.room.encrypted:
                    trips = _trips(leg, np.array([stream.span[1] + _LAST_PACKET_SECONDS]), True)
                    goodbye = layouts.receiver_report(track.ssrc, 0) + layouts.bye(track.ssrc)
                    yield _Messages(True, trips, rtcp.Part.repeated(goodbye, 1))
        for reporter in dict.fromkeys(map(self._reporter, leg.tracks)):
            tracks = [track for track in leg.tracks if self._reporter(track) == reporter]
            times = self._times(leg.span, tracks[0].kind, not leg.is_uplink)
            if leg.room.encrypted and not leg.is_uplink:
                deaf = [(start + _SILENT_TRACK_SECONDS, end) for start, end in leg.link.outages]
                times = times[~during(deaf, times)]
            report = self._report(tracks, times)
            if not leg.room.encrypted:  # A browser that only receives gives no name.
                cname = _GATEWAY_CNAME if leg.is_uplink else leg.person.name
                names = rtcp.Part.repeated(layouts.sdes(reporter, cname), len(times))
                report = rtcp.compound(report, names)
            yield _Messages(False, _trips(leg, times, False), report)
        if leg.room.encrypted:
            yield self._congestion_feedback()
        if leg.room.sfu.asked_for_probes and not leg.is_uplink and len(leg.probes):
            yield from self._requests_for_probes()

    def _reporter(self, track: SentTrack) -> int:
        if self._leg.is_uplink:
            return track.ssrc * 2_654_435_761 % 2**32
        return _VIEWER_SSRCS[track.kind]

    def _times(self, span: Span, kind: str, by_browser: bool) -> Floats:
        """A gateway's are steady."""
        usual = _BROWSER_REPORT_SECONDS[kind] if by_browser else _GATEWAY_REPORT_SECONDS
        interval = self._leg.room.report_seconds or usual
        return rtcp.report_times(span, interval, 0.5 if by_browser else 0.002, self._rng)

    def _report(self, tracks: list[SentTrack], times: Floats) -> rtcp.Part:
        about = []
        for track in tracks:
            data, heard = rtcp.blocks(track, self._leg.room.start, times, self._reports[track])
            if not self._leg.is_uplink:  # A browser leaves out a track that has gone quiet.
                before = happened_by(track.arrival, times - _SILENT_TRACK_SECONDS)
                heard &= happened_by(track.arrival, times) > before
            about.append((data, heard))
        return rtcp.receiver_reports(self._reporter(tracks[0]), len(times), about)

    def _requests(self, track: SentTrack) -> Iterator[_Messages]:
        leg, reporter = self._leg, self._reporter(track)
        requests = []
        if len(track.nacks.sent):  # What is asked for at one time goes in one packet.
            asks = track.nacks.select(np.lexsort((track.nacks.row, track.nacks.sent)))
            starts = changes(asks.sent)
            asked = starts.sum(), starts.cumsum() - 1, track.first_sequence + asks.row
            requests.append((asks.select(starts), rtcp.nacks(reporter, track.ssrc, *asked)))
        if count := len(track.keyframe_requests.sent):
            part = rtcp.Part.repeated(layouts.pli(reporter, track.ssrc), count)
            requests.append((track.keyframe_requests, part))
        for trips, part in requests:
            if not (leg.is_uplink or leg.room.sfu.reduced_size):
                videos = [each for each in leg.tracks if each.kind == "video"]
                part = rtcp.compound(self._report(videos, trips.sent), part)
            yield _Messages(False, trips, part)

    def _requests_for_probes(self) -> Iterator[_Messages]:
        """The viewer wants a keyframe for as long as probes come, and each lost probe again."""
        leg, reporter = self._leg, _VIEWER_SSRCS["video"]
        arrival = probe_trips(leg).arrival
        times = np.arange(*leg.span, _KEYFRAME_WAIT_SECONDS)
        lately = happened_by(arrival, times) > happened_by(arrival, times - _SILENT_TRACK_SECONDS)
        requests = rtcp.Part.repeated(layouts.pli(reporter, PROBE_SSRC), int(lately.sum()))
        yield _Messages(False, _trips(leg, times[lately], False), requests)

        noticed = np.minimum.accumulate(arrival[::-1])[::-1]
        lost = np.flatnonzero(noticed < arrival)
        pause = np.ceil(leg.person.rtt_seconds / _NACK_TIMER_SECONDS)
        ticks = np.ceil(noticed[lost, None] / _NACK_TIMER_SECONDS) + pause * np.arange(_PROBE_NACKS)
        sent, numbers = _NACK_TIMER_SECONDS * ticks.ravel(), lost.repeat(_PROBE_NACKS)
        order = np.lexsort((numbers, sent))
        if len(order := order[sent[order] < leg.span[1]]):
            starts = changes(sent[order])
            asked = int(starts.sum()), starts.cumsum() - 1, numbers[order]
            trips = _trips(leg, sent[order][starts], False)
            yield _Messages(False, trips, rtcp.nacks(reporter, PROBE_SSRC, *asked))

    def _congestion_feedback(self) -> _Messages:
        """Sent only for intervals in which something came, and as long as that needs."""
        leg = self._leg
        counted = [track for track in leg.tracks if has_transport_cc(leg, track)]
        period = _GATEWAY_FEEDBACK_SECONDS if leg.is_uplink else leg.person.browser.feedback_seconds
        period = period if counted else _REMB_SECONDS
        tracks = counted or [track for track in leg.tracks if track.kind == "video"]
        arrivals = [each for track in tracks for each in (track.arrival, track.resent.arrival)]
        times = np.arange(leg.span[0] + period, leg.span[1], period)
        times += self._rng.uniform(0, 0.002, len(times))
        count = np.diff(happened_by(np.concatenate([[], *arrivals]), times), prepend=0)
        times, count = times[count > 0], count[count > 0]
        reporter = self._reporter(leg.tracks[-1 if leg.is_uplink else 0])
        if counted:
            part = rtcp.opaque(
                205, 15, reporter, np.minimum(6 + (count + count // 7 + 1) // 4, 300)
            )
        else:
            part = rtcp.opaque(206, 15, 1, np.full(len(times), 5 + min(len(tracks), 255)))
        return _Messages(False, _trips(leg, times, False), part)


def _encrypted(messages: list[_Messages]) -> Iterator[_Messages]:
    """SRTCP leaves 8 bytes clear, and counts the packets of each sender's SSRC."""
    senders = [each.part.data[0, 4:8].tobytes() for each in messages]
    sent: dict[bytes, list[Floats]] = {sender: [] for sender in senders}
    for sender, each in zip(senders, messages, strict=True):
        sent[sender].append(each.trips.sent)
    for sender, (forward, trips, part) in zip(senders, messages, strict=True):
        index = happened_by(np.concatenate(sent[sender]), trips.sent)
        size, places = part.present.sum(1), (trips.sent * 1e6).astype(np.int64)
        hidden = noise(places, int(size.max()))
        hidden[:, :8] = part.data[:, :8]
        body = rtcp.Part(hidden, np.arange(hidden.shape[1]) < size[:, None])
        trailer = np.hstack([words(1 << 31 | index), noise(places + 1, TAG_BYTES)])
        yield _Messages(forward, trips, rtcp.compound(body, rtcp.Part.of(trailer)))


def _stun(leg: Leg) -> Iterator[_Messages]:
    """Binding requests and their answers. A browser that gets no answer asks much faster."""
    start, end = leg.span
    worried = [
        np.arange(max(since, start) + _STUN_SECONDS, min(until, end), _WORRIED_STUN_SECONDS)
        for since, until in leg.link.outages + leg.back.outages
        if leg.person.browser.checks_faster
    ]
    shortest, longest = leg.person.browser.consent_seconds
    pauses = np.random.default_rng(leg.seed).uniform(shortest, longest, int(end / shortest) + 1)
    steady = start - 0.04 + np.append(0, np.cumsum(pauses))
    browser = np.concatenate([steady[steady < end], *worried])
    period = leg.room.sfu.stun_seconds
    gateway = np.zeros(0) if period is None else np.arange(start - 0.02, end, min(period, end))
    users = leg.ice_users
    for forward, times, user in (
        (leg.is_uplink, browser, users),
        (not leg.is_uplink, gateway, users[::-1]),
    ):
        ids = mix((times * 1e6).astype(np.int64), leg.seed, forward)
        name = np.frombuffer(":".join(user).encode().ljust(20, b"\0"), np.uint8)
        # The rest is one attribute that a reader may ignore, in place of the integrity check.
        request = [
            words(0x0001_0050, _STUN_COOKIE, ids >> 32, ids, 7, 0x0006_0011),
            np.tile(name, (len(times), 1)),
            words(np.full(len(times), 0x8022_0034), *[0x2020_2020] * 13),
        ]
        asked = _trips(leg, times, forward)
        yield _Messages(forward, asked, rtcp.Part.of(np.hstack(request)))
        answer = words(
            0x0101_002C, _STUN_COOKIE, ids >> 32, ids, 7, 0x8022_0028, *[0x2020_2020] * 10
        )
        answered = _trips(leg, asked.arrival + 0.0002, not forward)
        yield _Messages(not forward, answered, rtcp.Part.of(answer))


def _hang_up(leg: Leg) -> Iterator[_Messages]:
    """The browser's DTLS alert. In DTLS 1.3 the gateway answers with its own."""
    dtls13 = leg.person.browser.dtls13
    alert = rtcp.Part.of(np.frombuffer(_ENCRYPTED_ALERT if dtls13 else _ALERT, np.uint8)[None])
    trips = _trips(leg, np.array([leg.span[1] + _LAST_PACKET_SECONDS]), leg.is_uplink)
    yield _Messages(leg.is_uplink, trips, alert)
    if dtls13:
        yield _Messages(not leg.is_uplink, _trips(leg, trips.arrival, not leg.is_uplink), alert)


def _captured(leg: Leg, messages: _Messages) -> Capture:
    forward, trips, (data, present) = messages
    time = leg.seen(trips.sent, trips.arrival, forward)
    seen = rtcp.Part(data, present & (time < NEVER)[:, None])
    return seen.captured(leg.flow, leg.room.start + time, back=not forward)
