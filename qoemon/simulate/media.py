"""What a browser's encoders make: frames, cut into packets."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from qoemon.simulate.links import Link, during
from qoemon.simulate.scenario import Camera, Microphone, Span
from qoemon.wire.columns import Flags, Floats, Ints, changes

AUDIO_PACKET_SECONDS, AUDIO_ALLOWANCE, SILENCE = 0.02, 60_000, 127
_MOST_PAYLOAD_BYTES, _PACING_SECONDS = 1170, 0.0003
_KEYFRAME_WEIGHT, _SIZE_SPREAD = 4, 0.15
_LOWER_LAYER_SHARE, _LEAST_BITRATE = 0.3, 30_000
_DTX_PACKETS, _DTX_BYTES = 20, 3
_TALK_SECONDS, _PAUSE_SECONDS, _ROOM_NOISE = (0.5, 4.0), (0.4, 3.0), 75


@dataclass
class Packets:
    """A track's packets in order of sequence number."""

    time: Floats
    """When it is first sent. `NEVER` where an SFU leaves a gap, for what it did not get."""
    taken: Floats
    """When its frame was captured."""
    size: Ints
    frame: Ints
    part: Ints
    marker: Flags
    key: Flags
    detail: Ints
    """The picture's height, or the audio's level in -dBov."""

    def __len__(self) -> int:
        return len(self.time)

    @property
    def ids(self) -> Ints:
        return self.frame << 12 | self.part

    def select(self, rows: Ints | Flags) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


def cut(counts: Ints) -> tuple[Ints, Ints, Flags]:
    """For frames of so many packets: each packet's frame, its place there, and its marker."""
    frame = np.repeat(np.arange(len(counts)), counts)
    part = np.arange(len(frame)) - (np.cumsum(counts) - counts)[frame]
    return frame, part, part == counts[frame] - 1


def packetise(frame_bytes: Ints, most: int = _MOST_PAYLOAD_BYTES) -> tuple[Ints, Ints, Flags, Ints]:
    """As `cut`, and each packet's size. Like libwebrtc, it makes a frame's packets about equal."""
    counts = -(-frame_bytes // most)
    frame, part, marker = cut(counts)
    return frame, part, marker, (frame_bytes[frame] + part) // counts[frame]


class Encoder:
    """A camera's frames, at the bit rates that its uplink seems to allow."""

    def __init__(self, camera: Camera, span: Span, uplink: Link, seed: int) -> None:
        self.camera, rng = camera, np.random.default_rng(seed)
        taken = np.arange(*span, 1 / camera.frame_rate)
        self.taken = taken + rng.uniform(0, 0.002, len(taken))
        steps_down = np.arange(camera.layers)[::-1]
        self.full_rates = camera.bitrate * _LOWER_LAYER_SHARE**steps_down
        allowed = np.maximum(uplink.estimate(self.taken) - AUDIO_ALLOWANCE, _LEAST_BITRATE)
        fitting = np.searchsorted(np.cumsum(self.full_rates), allowed)
        self.best = np.where(during(camera.off, self.taken), -1, np.maximum(fitting - 1, 0))
        """For each frame, the highest layer that is sent, or -1."""
        self._share = np.minimum(allowed / self.full_rates[0], 1)
        self._heights = camera.height >> steps_down
        self._weights = rng.lognormal(-(_SIZE_SPREAD**2) / 2, _SIZE_SPREAD, (3, len(taken)))
        payloads = [payload for frame in camera.clip or () for payload in frame]
        self.data = np.frombuffer(b"".join(payloads), np.uint8)
        self._clip_sizes = np.array([len(payload) for payload in payloads], np.int64)
        self._clip_counts = np.array([len(frame) for frame in camera.clip or ()], np.int64)
        self.keys = changes(self.best)

    def ask_for_keyframes(self, times: Floats) -> bool:
        """True if that changes anything."""
        frames = np.searchsorted(self.taken, times)
        frames = frames[frames < len(self.taken)]
        is_new = not self.keys[frames].all()
        self.keys[frames] = True
        return is_new

    def offsets(self, packets: Packets) -> Ints:
        """Where in `data` the clip has these packets' payloads."""
        starts = np.cumsum(self._clip_sizes) - self._clip_sizes
        return starts[self._clip_rows(packets.frame, packets.part)]

    def _clip_frames(self, frames: Ints) -> Ints:
        """A keyframe starts the loop again."""
        keys = np.flatnonzero(self.keys)
        return (frames - keys[np.searchsorted(keys, frames, "right") - 1]) % len(self._clip_counts)

    def _clip_rows(self, frames: Ints, parts: Ints) -> Ints:
        return (np.cumsum(self._clip_counts) - self._clip_counts)[self._clip_frames(frames)] + parts

    def packets(self, layer: int) -> Packets:
        frames = np.flatnonzero(self.best >= layer)
        keys, share = self.keys[frames], self._share[frames]
        if self.camera.clip:
            keys = self._clip_frames(frames) == 0
            row, part, marker = cut(self._clip_counts[self._clip_frames(frames)])
            size = self._clip_sizes[self._clip_rows(frames[row], part)]
        else:
            usual = self.full_rates[layer] * share / 8 / self.camera.frame_rate
            weight = self._weights[layer, frames] * np.where(keys, _KEYFRAME_WEIGHT, 1)
            row, part, marker, size = packetise((usual * weight).astype(np.int64) + 10)
        taken = self.taken[frames][row]
        time = np.maximum.accumulate(taken + 0.004 + 0.0001 * layer + part * _PACING_SECONDS)
        height = self._heights[layer] >> (share < 0.2)[row]
        return Packets(time, taken, size, frames[row], part, marker, keys[row], height)


def speech(microphone: Microphone, span: Span, red: bool, seed: int) -> Packets:
    """Opus at a varying bit rate, in packets of 20 ms."""
    rng = np.random.default_rng(seed)
    taken = np.arange(*span, AUDIO_PACKET_SECONDS)
    frame, muted = np.arange(len(taken)), during(microphone.muted, taken)
    usual = microphone.bitrate / 8 * AUDIO_PACKET_SECONDS
    quiet = muted | _paused(taken, seed) if microphone.pauses else muted
    size = (usual * rng.normal(1, 0.12, len(taken))).astype(np.int64)
    size = np.where(quiet, _DTX_BYTES, size) if microphone.dtx else np.where(muted, 32, size)
    if red:
        size += np.roll(size, 1) + 5
    level = np.select([muted, quiet], [SILENCE, _ROOM_NOISE], rng.integers(15, 60, len(taken)))
    time = taken + rng.uniform(0.001, 0.002, len(taken))
    first = frame == 0
    packets = Packets(time, taken, size, frame, np.zeros_like(frame), first, first, level)
    return packets.select(~quiet | (frame % _DTX_PACKETS == 0)) if microphone.dtx else packets


def _paused(times: Floats, seed: int) -> Flags:
    low, high = np.transpose([_TALK_SECONDS, _PAUSE_SECONDS])
    turns = int(len(times) * AUDIO_PACKET_SECONDS / low.sum()) + 1
    edges = np.cumsum(np.random.default_rng([seed, 1]).uniform(low, high, (turns, 2)))
    paused: Flags = np.searchsorted(edges, times - times[:1]) % 2 == 1
    return paused
