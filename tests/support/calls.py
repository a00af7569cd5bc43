"""Single tracks that a test can edit packet by packet, and an engine to replay them through."""

import math
import random
from dataclasses import dataclass, field, replace

import numpy as np

from qoemon.counters import Counters
from qoemon.engine import Engine, Options
from qoemon.inputs import Origin, Traffic
from qoemon.scoring.scorer import Scorer
from qoemon.simulate import T0
from qoemon.simulate import tracks as simulated
from qoemon.simulate.links import NEVER
from qoemon.simulate.media import packetise
from qoemon.sources.file import Captures
from qoemon.sources.input_file import InputFile
from qoemon.windows import KINDS, NO_MEDIA
from qoemon.wire.datagrams import Datagrams, Flow, host_number
from tests.support import packets
from tests.support.packets import Datagram

CAPTURE, MIRROR = Origin("capture"), Origin("udp", addressed=False)
SENDER, RECEIVER = "192.0.2.1", "192.0.2.2"


@dataclass
class Packet:
    time: float
    sequence: int
    timestamp: int
    size: int
    marker: bool
    lost: bool = False


@dataclass
class Track:
    """One sender's audio or video, with what its receiver would report of it."""

    ssrc: int
    clock_rate: int
    payload_type: int
    port: int
    sent: list[Packet]
    hosts: tuple[str, str] = (SENDER, RECEIVER)
    cname: str | None = "sender@example.org"
    receiver_cname: str | None = "receiver@example.org"
    receiver_ssrc: int = 0x7777
    lost_offset: int = 0
    rtcp_port_step: int = 1

    def losing(self, ratio, start=0.0, end=math.inf, seed=0):
        """With one seed, a higher ratio loses the same packets and more."""
        rng = random.Random(seed * 2**32 + self.ssrc)
        sent = [
            replace(p, lost=(rng.random() < ratio and start <= p.time - T0 < end) or p.lost)
            for p in self.sent
        ]
        return replace(self, sent=sent)

    @property
    def lost(self):
        """As a receiver counts: between the first packet that it got and the last."""
        return self._simulated().counts(np.array([NEVER])).lost.item()

    def _simulated(self):
        rows = ((p.time - T0, p.size, p.marker, p.lost) for p in self.sent)
        script = simulated.Script(*map(np.array, zip(*rows, strict=True)))
        return simulated.SentTrack.given(
            "video", script, self.ssrc, self.payload_type, self.clock_rate
        )

    def datagram(self, time, payload, port_step=0, back=False):
        ends = [
            (self.hosts[0], self.port + 20_000 + port_step),
            (self.hosts[1], self.port + port_step),
        ]
        return Datagram(time, *ends[:: -1 if back else 1], payload)

    def rtp(self, at_sender=False):
        """Payloads are noise, as under SRTP."""
        noise = random.Random(self.ssrc).randbytes(4000)
        found = []
        for p in self.sent if at_sender else (p for p in self.sent if not p.lost):
            payload = noise[p.sequence * 7 % 2000 :][: p.size]
            fields = p.sequence, p.timestamp, payload, self.payload_type, p.marker
            found.append(self.datagram(p.time, packets.rtp(self.ssrc, *fields)))
        return found

    def retransmissions(self, delay=0.05):
        """Each lost packet again, on an SSRC of its own."""
        lost = enumerate((p for p in self.sent if p.lost), 500)
        sent = [Packet(p.time + delay, n, p.timestamp, p.size + 2, p.marker) for n, p in lost]
        rtx = replace(self, ssrc=self.ssrc + 1000, payload_type=self.payload_type + 1, sent=sent)
        return rtx.rtp()

    def rtcp(self, interval=5.0, phase=0.3, sender_reports=True, rtt=0.04):
        first, track, found = self.sent[0], self._simulated(), []
        times = np.arange(first.time + phase, self.sent[-1].time + 0.5, interval)
        columns = times, *track.sent_by(times - T0), *track.counts(times - T0)
        for time, *sent, got, row, lost, _ in zip(*(c.tolist() for c in columns), strict=True):
            if sender_reports:
                ticks = first.timestamp + round((time - first.time) * self.clock_rate)
                report = packets.sender_report(self.ssrc, time, ticks, *sent)
                found.append(self._report(time, report, self.ssrc, self.cname))
            if got:
                counts = self.sent[row].sequence, lost + self.lost_offset, self.clock_rate // 250
                echo = sender_reports * (packets.ntp(time) >> 16), 655
                block = packets.block(self.ssrc, *counts, *echo)
                report = packets.receiver_report(self.receiver_ssrc, block)
                receiver = self.receiver_ssrc, self.receiver_cname
                found.append(self._report(time + rtt + 0.01, report, *receiver, back=True))
        return found

    def _report(self, time, report, ssrc, cname, back=False):
        name = packets.sdes(ssrc, cname) if cname else b""
        return self.datagram(time, report + name, self.rtcp_port_step, back)


def video(seconds=30, bitrate=700_000, frame_rate=25, keyframe_seconds=10, start=0.0, **fields):
    rng, frames = random.Random(1), range(round(seconds * frame_rate))
    first_sequence, base = fields.pop("sequence", 1000), fields.pop("timestamp", 1_234_567)
    frames_a_keyframe = round(keyframe_seconds * frame_rate)
    usual = bitrate / 8 / frame_rate * frames_a_keyframe / (frames_a_keyframe + 7)
    weights = [8 if frame % frames_a_keyframe == 0 else rng.uniform(0.8, 1.2) for frame in frames]
    frame, part, marker, size = packetise((usual * np.array(weights)).astype(int), 1200)
    times = T0 + start + frame / frame_rate + 0.001 + part * 1e-5
    timestamps = base + np.rint(frame * 90_000 / frame_rate).astype(int)
    columns = times, first_sequence + np.arange(len(frame)), timestamps, size, marker
    sent = list(map(Packet, *(column.tolist() for column in columns)))
    defaults = {"ssrc": 0x1111, "clock_rate": 90_000, "payload_type": 96, "port": 5000}
    return Track(sent=sent, **defaults | fields)


def audio(seconds=30, bitrate=32_000, packet_rate=50, start=0.0, **fields):
    fields = {"ssrc": 0x2222, "clock_rate": 48_000, "payload_type": 111, "port": 5002} | fields
    first_sequence, base = fields.pop("sequence", 7000), fields.pop("timestamp", 987_654_321)
    sent = [
        Packet(
            T0 + start + number / packet_rate + 0.002,
            first_sequence + number,
            base + round(number * fields["clock_rate"] / packet_rate),
            round(bitrate / 8 / packet_rate),
            False,
        )
        for number in range(round(seconds * packet_rate))
    ]
    return Track(sent=sent, **fields)


def traffic(evidence, *tracks):
    """What a monitor sees: `packets`, `reports`, `receiver-reports`, or `both`."""
    found = []
    for track in tracks:
        if evidence in ("packets", "both"):
            found += track.rtp()
        if evidence != "packets":
            found += track.rtcp(sender_reports=evidence != "receiver-reports")
    return in_order(found)


def in_order(*lists):
    return sorted((datagram for found in lists for datagram in found), key=lambda d: d.time)


def batch(datagrams):
    ends = {(d.source, d.destination): None for d in datagrams}
    index = {pair: number for number, pair in enumerate(ends)}
    flows = [Flow(host_number(a[0]), a[1], host_number(b[0]), b[1]) for a, b in ends]
    rows = [index[d.source, d.destination] for d in datagrams]
    return Datagrams.of([d.time for d in datagrams], [d.payload for d in datagrams], flows, rows)


def played(engine, datagrams, origin=CAPTURE):
    """The updates, with the datagrams' own time as the clock."""
    engine.take(Traffic(origin, datagrams))
    return engine.advance(np.max(datagrams.time, initial=-math.inf))


def captured(file, name="x"):
    """The batches of an open capture."""
    return Captures([InputFile(file, name)])


class Fields:
    """One row of `Windows`, by attribute: `score.mos`, `score.video.packets_lost`."""

    def __init__(self, windows, place, prefix=""):
        self._windows, self._place, self._prefix = windows, place, prefix

    def __getattr__(self, name):
        if name in ("video", "audio", "features", "costs"):
            absent = name in KINDS and not self._windows[f"{name}.present"][self._place]
            return None if absent else Fields(self._windows, self._place, f"{name}.")
        value = self._windows[self._prefix + name].item(self._place)
        return None if value != value else value


class Score(Fields):
    def __init__(self, windows, place):
        super().__init__(windows, place)
        stream = windows.streams[place]
        self.stream, self.identity, self.call = stream.id, stream.identity, stream.call
        self.sender, self.receiver = stream.sender, stream.receiver
        self.upstream = stream.upstream and stream.upstream.id


@dataclass
class Replay:
    """An engine, with all that it has put out. Windows with no media at all are left out."""

    engine: Engine
    counters: Counters
    scores: list = field(default_factory=list)
    ended: list = field(default_factory=list)

    @classmethod
    def start(cls, pictures=None, **options):
        counters = Counters()
        return cls(Engine(Scorer(None), Options(**options), counters, pictures), counters)

    def take(self, updates):
        for ended, windows, _ in updates:
            self.ended += [stream.id for stream in ended]
            places = np.flatnonzero(windows["problem"] != NO_MEDIA).tolist() if windows else []
            self.scores += [Score(windows, place) for place in places]
        return self

    def feed(self, datagrams, origin=CAPTURE):
        """Takes `Datagrams`, or a list of `Datagram`."""
        datagrams = batch(datagrams) if isinstance(datagrams, list) else datagrams
        return self.take(played(self.engine, datagrams, origin))

    def finish(self):
        return self.take(self.engine.finish())

    @property
    def streams(self):
        found = {}
        for score in self.scores:
            found.setdefault(score.stream, []).append(score)
        return list(found.values())

    @property
    def mos(self):
        return [score.mos for score in self.scores if score.mos is not None]

    def lost(self, kind):
        tracks = (getattr(score, kind) for score in self.scores)
        return sum(track.packets_lost or 0 for track in tracks if track)


def replay(datagrams, origin=CAPTURE, **options):
    return Replay.start(**options).feed(datagrams, origin).finish()
