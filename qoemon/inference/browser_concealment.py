"""How much of the sound that a browser concealed was damage.

An SFU that drops DTX makes a browser conceal each pause in speech, and nothing is amiss. There,
concealment counts only as far as packets were lost or late. Where DTX arrives, a pause is comfort
noise and no concealment, so all of it counts.
"""

from math import exp, inf

from qoemon.inference.inbound_track import InboundTrack
from qoemon.inference.jitter_buffer import LEAST_OUTAGE_SECONDS
from qoemon.readings import Reading

_AUDIO_FRAME_SECONDS, _SLACK_FRAMES = 0.02, 3
"""Browsers send 20 ms in a packet, and some phones three times that (RFC 7587 §4.2)."""
_JITTER_GAIN, _CALM_JITTER_SECONDS = 16, 0.01
"""A late packet adds a sixteenth of that to the jitter (RFC 3550 §6.4.1). Calm calls stay under
3 ms, and a stall of 0.4 s gives over 14 (`clean`, `stalls-down`)."""
_FLOWING_AUDIO_SECONDS = 0.1
"""Audio with no longer a wait is not in DTX, whose packets are 0.4 s apart (RFC 6716 §2.1.9)."""
_HABIT_SECONDS = 30.0
"""Pauses are remembered this long. In `clean-ignoredtx` four or five fall in that time."""


class BrowserConcealment:
    has_cause: bool
    """In the last interval, packets were lost or late."""
    _held: float
    """Seconds that the next sample may yet explain."""
    _deficit: float
    _unsent: float
    _unsent_concealed: float
    """Seconds of late for which no packet was sent, and how many of them were concealed."""

    def forget(self) -> None:
        self._held = 0.0

    def take(
        self, audio: InboundTrack, concealed: float, heard: float, is_cut: bool, seconds: float
    ) -> float:
        """Takes and returns seconds. `heard` is the part of `concealed` that a listener notices."""
        held, self._held = self._held, 0.0
        if is_cut:
            return held + heard
        unsent = seconds - (audio.packets + audio.lost) * _AUDIO_FRAME_SECONDS
        gets_dtx: bool = self._learn(max(unsent, 0.0), concealed, seconds)
        most = self._explained(audio, concealed, seconds)
        self.has_cause = most > 0
        has_no_pause: bool = unsent < _AUDIO_FRAME_SECONDS and not held
        if has_no_pause or (gets_dtx and audio.quiet_seconds <= _FLOWING_AUDIO_SECONDS):
            most = inf
        counted = min(held + heard, most)
        # A stall and a mute begin alike.
        waits: bool = gets_dtx and audio.quiet_seconds < 2 * LEAST_OUTAGE_SECONDS
        self._held = min(held + heard - counted, inf if waits else heard)
        return counted

    def _learn(self, unsent: float, concealed: float, seconds: float) -> bool:
        """Says whether DTX arrives."""
        fade = exp(-seconds / _HABIT_SECONDS)
        self._unsent = self._unsent * fade + unsent
        self._unsent_concealed = self._unsent_concealed * fade + min(concealed, unsent)
        return self._unsent > LEAST_OUTAGE_SECONDS and self._unsent_concealed < self._unsent / 2

    def _explained(self, audio: InboundTrack, concealed: float, seconds: float) -> float:
        """The most concealment that the loss and the lateness of this interval could cause."""
        stats, slack = audio.stats, _SLACK_FRAMES * _AUDIO_FRAME_SECONDS
        # A packet that came, and was concealed as well, came late. A pause may be counted late too.
        surplus = audio.packets * _AUDIO_FRAME_SECONDS + concealed - seconds + self._deficit
        self._deficit = min(max(surplus, -1.0), 0.0)
        is_jittery: bool = stats.last(Reading.JITTER_SECONDS) > _CALM_JITTER_SECONDS
        late = 2 * max(surplus - slack, 0.0)
        late += _JITTER_GAIN * stats.rise(Reading.JITTER_SECONDS) * is_jittery
        return late + slack * (audio.lost + stats.rise(Reading.NACKS))
