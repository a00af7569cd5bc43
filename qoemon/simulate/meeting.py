"""Plays a room out: every uplink, then the SFU, then every downlink."""

import zlib
from collections.abc import Iterator
from itertools import chain

import numpy as np

from qoemon.simulate import control, forwarding, rtp
from qoemon.simulate.capture import CLIENTS, Capture
from qoemon.simulate.links import Link, during
from qoemon.simulate.media import Encoder, speech
from qoemon.simulate.playout import GIVE_UP_SECONDS
from qoemon.simulate.scenario import Person, Room, Span
from qoemon.simulate.tracks import SentTrack, Trips
from qoemon.simulate.truth import Leg, Stream
from qoemon.wire.columns import Floats, Ints, changes
from qoemon.wire.datagrams import Flow, host_number

_BROWSER_KEEPS_SECONDS, _BROWSER_RESENDS = 1.0, 10
_BROWSER_PROBES = np.array([0.01, 0.02, 0.06, 0.1])
_MOST_PASSES = 6
_VP8, _H264, _OPUS, _RED = 96, 102, 111, 63


class Meeting:
    """What happened in a room. Equal rooms give equal meetings."""

    def __init__(self, room: Room) -> None:
        self.room = room
        self._seed = zlib.crc32(repr((room.name, room.start, room.host, room.seed)).encode())
        self.uplinks: list[Leg] = []
        self.downlinks: list[Leg] = []
        for number, person in enumerate(room.people):
            self._connect(person, self._seed << 20 | number << 4)
        self._encoders = {
            leg.person.name: Encoder(leg.person.camera, leg.span, leg.link, leg.seed)
            for leg in self.uplinks
            if leg.person.camera
        }
        self._layers = dict(chain.from_iterable(map(self._choose_layers, self.downlinks)))
        # A request for a keyframe changes what is sent, so the room is played again with it.
        for _ in range(_MOST_PASSES):
            for leg in self.uplinks:
                self._publish(leg)
            for leg in self.downlinks:
                self._forward(leg)
            if not self._pass_on_requests():
                break

    @property
    def legs(self) -> list[Leg]:
        return [leg for leg in self.uplinks + self.downlinks if leg.streams]

    @property
    def streams(self) -> list[Stream]:
        return [stream for leg in self.legs for stream in leg.streams]

    def stream(self, sender: str, receiver: str | None = None) -> Stream:
        """By names. With no receiver, the sender's uplink."""
        return next(
            each
            for each in self.streams
            if (each.sender.name, each.receiver and each.receiver.name) == (sender, receiver)
        )

    def capture(self, media: bool = True) -> Capture:
        """What passes the gateway's interface; without media, the RTCP and STUN alone."""
        parts = [rtp.media_of(leg) for leg in self.legs if media]
        return Capture.join(parts + [control.control_of(leg) for leg in self.legs])

    def _connect(self, person: Person, seed: int) -> None:
        room, rng = self.room, np.random.default_rng(seed)
        span = person.joins + rng.uniform(0, 0.05), min(person.leaves, room.seconds)
        shared = [(trouble, self._seed) for trouble in room.gateway]
        up, down = (
            Link([(t, own) for t in troubles] + more, person.rtt_seconds / 2, room.seconds, own)
            for troubles, more, own in (
                (person.uplink, [], seed + 2),
                (person.downlink, shared, seed + 8),
            )
        )
        for start, end in up.outages:
            if end - start > room.sfu.gives_up_seconds:
                span = span[0], min(span[1], start + room.sfu.gives_up_seconds)
        host = host_number(person.host) if person.host else CLIENTS + int(rng.integers(2**22))
        flows = [
            Flow(host, port, host_number(room.host), room.sfu.port or gateway_port)
            for port, gateway_port in rng.integers(32_768, 61_000, (2, 2)).tolist()
        ]
        if person.camera or person.microphone:
            self.uplinks.append(Leg(room, person, True, span, flows[0], up, down, seed))
        if person.watches:
            flow = flows[not room.sfu.one_transport].reversed()
            self.downlinks.append(Leg(room, person, False, span, flow, down, up, seed + 1))

    def _feeds(self, leg: Leg) -> list[tuple[Leg, Span]]:
        """The uplinks that a viewer gets, and when, in order of their start."""
        shared = (
            (feed, (max(feed.span[0], leg.span[0]), min(feed.span[1], leg.span[1])))
            for feed in self.uplinks
            if feed.person is not leg.person
        )
        return sorted((each for each in shared if each[1][0] < each[1][1]), key=lambda e: e[1])

    def _choose_layers(self, leg: Leg) -> Iterator[tuple[tuple[Leg, Leg], Ints]]:
        feeds, wanting = self._feeds(leg), [np.zeros(0)]
        for feed, span in feeds:
            if encoder := self._encoders.get(feed.person.name):
                chosen, short = forwarding.choose_layers(
                    encoder, leg.person, span, leg.link, len(feeds), self.room.sfu
                )
                encoder.keys |= changes(chosen) & (chosen >= 0)
                wanting.append(short)
                yield (feed, leg), chosen
        leg.probes = forwarding.probe_times(leg.span, np.concatenate(wanting), self.room.sfu)

    def _publish(self, leg: Leg) -> None:
        person, red, rng = leg.person, self.room.sfu.red, np.random.default_rng(leg.seed)
        numbers = iter(rng.integers(2**16, 2**32, 20).tolist())
        audio, videos = None, []
        if person.microphone:
            packets = speech(person.microphone, leg.span, red, leg.seed)
            audio = SentTrack("audio", packets, next(numbers), _RED if red else _OPUS)
        if encoder := self._encoders.get(person.name):
            for layer in range(encoder.best.max() + 1):
                track = SentTrack("video", encoder.packets(layer), next(numbers), _VP8)
                track.rtx_ssrc = next(numbers)
                track.layer = layer if encoder.camera.layers > 1 else None
                if encoder.camera.clip:
                    track.payload_type, track.content = _H264, encoder
                videos.append(track)
            leg.probes = leg.span[0] + _BROWSER_PROBES
        leg.streams = [Stream(self.room, person, None, leg.span, videos, audio)]
        for track in leg.tracks:
            track.first_sequence, track.timestamp_offset = next(numbers) % 2**15, next(numbers)
        _deliver(leg, _BROWSER_KEEPS_SECONDS, _BROWSER_RESENDS)

    def _forward(self, leg: Leg) -> None:
        sfu = self.room.sfu
        numbering, leg.streams = forwarding.Numbering(sfu, np.random.default_rng(leg.seed)), []
        for feed, span in self._feeds(leg):
            source = feed.streams[0]
            sound = source.audio and forwarding.audio_for(source.audio, span, sfu)
            audio = numbering.track(*sound, span[1]) if sound else None
            if audio and source.audio and sfu.reports_worst_loss:
                source.audio.copies.append(audio)
            if audio and feed.person.microphone and sfu.strips_red:
                plain = speech(feed.person.microphone, feed.span, False, feed.seed)
                audio.packets = forwarding.without_red(audio.packets, plain)
                audio.payload_type = _OPUS
            picture = source.videos and forwarding.video_for(
                source.videos, self._layers[feed, leg], leg.person.frame_step
            )
            videos = [numbering.track(*picture, span[1])] if picture else []
            if audio or videos:
                leg.streams.append(Stream(self.room, feed.person, leg.person, span, videos, audio))
        _deliver(leg, sfu.keeps_seconds, sfu.most_resends)

    def _pass_on_requests(self) -> bool:
        """True if an encoder is asked for a keyframe that it did not send."""
        wanted: dict[str, list[Floats]] = {name: [np.zeros(0)] for name in self._encoders}
        troubled = {leg.person.name for leg in self.uplinks if leg.link.troubles}
        for leg in self.downlinks:
            for stream in (each for each in leg.streams if each.videos):
                hurt = leg.link.troubles or stream.sender.name in troubled
                requests = _requests(stream.shown.asks if hurt else np.zeros(0), leg.back)
                wanted[stream.sender.name].append(requests.arrival)
                # It also asks at the start, and once after a video has stopped, to no effect.
                stops = [start + GIVE_UP_SECONDS for start, _ in stream.unwatched]
                idle = np.array([stream.span[0] + 0.1, *stops])
                idle = idle[during([stream.span], idle)]
                both = Trips.join([requests, _requests(idle, leg.back)])
                stream.videos[0].keyframe_requests = both.select(np.argsort(both.sent))
        changed = False
        for leg in self.uplinks:
            if leg.streams[0].videos:
                # Viewers who ask together are passed on once.
                times = np.sort(np.concatenate(wanted[leg.person.name]))
                times = times[(np.diff(times, prepend=-1) > 0.1) & (times < leg.span[1])]
                requests = leg.streams[0].videos[-1].keyframe_requests = _requests(times, leg.back)
                changed |= self._encoders[leg.person.name].ask_for_keyframes(requests.arrival)
        return changed


def _requests(times: Floats, link: Link) -> Trips:
    return Trips(np.zeros(len(times), np.int64), times, link.cross(times))


def _deliver(leg: Leg, keeps_seconds: float, most_resends: int) -> None:
    tracks = leg.tracks
    leg.link.load([each.packets.time for each in tracks], [each.packets.size for each in tracks])
    for track in tracks:
        track.deliver(leg.link)
        if track.kind == "video" or leg.room.sfu.audio_rtx:
            track.repair(leg.link, leg.back, keeps_seconds, most_resends)
