"""The SFU: which packets each viewer is sent, and under what numbers."""

from dataclasses import dataclass, field, replace

import numpy as np

from qoemon.simulate.habits import Habits
from qoemon.simulate.links import NEVER, Link, during
from qoemon.simulate.media import AUDIO_ALLOWANCE, AUDIO_PACKET_SECONDS, SILENCE, Encoder, Packets
from qoemon.simulate.scenario import Person, Span
from qoemon.simulate.tracks import SentTrack
from qoemon.wire.columns import Floats, Ints, changes

_DECISION_SECONDS = 0.5
_FORWARDING_SECONDS = 0.0002
_PROBE_SECONDS, _PROBE_RUN_SECONDS, _PROBE_PERIOD_SECONDS = 0.015, 0.5, 5.0


def choose_layers(
    encoder: Encoder, viewer: Person, span: Span, link: Link, feeds: int, sfu: Habits
) -> tuple[Ints, Floats]:
    """For each frame, the layer that is sent or -1; and the times at which it wants more."""
    first = encoder.taken[0]
    decided = first + (encoder.taken - first) // _DECISION_SECONDS * _DECISION_SECONDS
    ideal = np.minimum(encoder.best, viewer.best_layer)
    ideal[(decided < span[0]) | (encoder.taken >= span[1]) | during(viewer.hides, decided)] = -1
    if not sfu.lowers_layers:
        return ideal, np.zeros(0)
    allowed = link.estimate(decided) / feeds - AUDIO_ALLOWANCE
    fitting = np.searchsorted(encoder.full_rates, allowed) - 1
    chosen = np.minimum(ideal, fitting if sfu.pauses else np.maximum(fitting, 0))
    return chosen, decided[chosen < ideal]


def probe_times(span: Span, wanting: Floats, sfu: Habits) -> Floats:
    """At the start, and while the viewer lacks layers: Jitsi steadily, the others in runs."""
    if sfu.probes is None:
        return np.zeros(0)
    time = np.arange(span[0] + 0.1, span[1], _PROBE_SECONDS)
    last_wanted = np.append(-NEVER, np.sort(wanting))[np.searchsorted(np.sort(wanting), time)]
    short = time - last_wanted < _DECISION_SECONDS
    short |= sfu.keeps_probing
    if sfu.probes != "copies":
        short &= time % _PROBE_PERIOD_SECONDS < _PROBE_RUN_SECONDS
    return time.compress(short | (time < span[0] + _PROBE_RUN_SECONDS))


def video_for(
    layers: list[SentTrack], chosen: Ints, frame_step: int
) -> tuple[SentTrack, int, Packets] | None:
    """The first packet's track and row, and all that is sent on."""
    rows = [
        np.flatnonzero(
            (chosen[each.packets.frame] == (each.layer or 0))
            & (each.packets.key | (each.packets.frame % frame_step == 0))
        )
        for each in layers
    ]
    used = [(track, found) for track, found in zip(layers, rows, strict=True) if len(found)]
    if not used:
        return None
    parts = [_passed_on(track, found) for track, found in used]
    track, found = used[int(np.argmin([part.frame[0] for part in parts]))]
    if len(parts) == 1:
        return track, int(found[0]), parts[0]
    joined = Packets.join(parts)
    return track, int(found[0]), joined.select(np.argsort(joined.frame, kind="stable"))


def audio_for(track: SentTrack, span: Span, sfu: Habits) -> tuple[SentTrack, int, Packets] | None:
    taken, silent = track.packets.taken, track.packets.detail == SILENCE
    since = taken - np.maximum.accumulate(np.where(changes(silent), taken, 0))
    dropped = silent & (since + AUDIO_PACKET_SECONDS > sfu.silence_seconds)
    if sfu.drops_dtx:
        dropped |= np.diff(track.packets.frame, append=0) > 1
    rows = np.flatnonzero(during([span], taken) & ~dropped)
    return (track, int(rows[0]), _passed_on(track, rows)) if len(rows) else None


def without_red(sent_on: Packets, plain: Packets) -> Packets:
    return replace(sent_on, size=plain.size[np.searchsorted(plain.frame, sent_on.frame)])


def _passed_on(track: SentTrack, rows: Ints) -> Packets:
    time = np.minimum(track.got[rows] + _FORWARDING_SECONDS, NEVER)
    return replace(track.packets.select(rows), time=time)


@dataclass
class Numbering:
    """Of one viewer's tracks, which it must be given in order of their start."""

    sfu: Habits
    rng: np.random.Generator
    _slots: list[tuple[SentTrack, float]] = field(default_factory=list)

    def track(self, source: SentTrack, row: int, packets: Packets, until: float) -> SentTrack:
        ssrc, rtx_ssrc, sequence = self.rng.integers(2**16, 2**32 - 1, 3).tolist()
        sequences = {"from one": 1, "random": sequence, "kept": source.first_sequence + row}
        track = SentTrack(source.kind, packets, ssrc, source.payload_type, content=source.content)
        track.first_sequence = sequences[self.sfu.sequences]
        kept = self.sfu.timestamps == "kept"
        track.timestamp_offset = (
            source.timestamp_offset if kept else -int(track.ticks(packets.taken[:1])[0])
        )
        if source.rtx_ssrc:
            track.rtx_ssrc = ssrc + 1 if self.sfu.ssrcs == "adjacent" else rtx_ssrc
        if self.sfu.ssrcs == "slots":
            self._take_slot(track, until)
        return track

    def _take_slot(self, track: SentTrack, until: float) -> None:
        for slot in self._slots:
            former, free_from = slot
            if former.kind == track.kind and free_from <= track.span[0]:
                self._slots.remove(slot)
                track.ssrc, track.rtx_ssrc = former.ssrc, former.rtx_ssrc
                track.first_sequence = former.first_sequence + len(former.packets)
                track.timestamp_offset = former.timestamp_offset
                break
        self._slots.append((track, until))
