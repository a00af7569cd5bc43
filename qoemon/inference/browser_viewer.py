"""One stream at a browser that views it: its outages, and the sound that it had to conceal."""

from math import inf
from typing import Any

from qoemon.findings import BROWSER_CONCEALMENT, ICE_UNANSWERED, SENT_NOT_RECEIVED, TRACKS_STOPPED
from qoemon.inference.browser_concealment import BrowserConcealment
from qoemon.inference.browser_freezes import FLOWING_RATE, STOPPED_SECONDS, BrowserFreezes
from qoemon.inference.candidate_pair import BROWSER_OUTAGE_SECONDS, CandidatePair
from qoemon.inference.downlink_outage import FLOWING_SECONDS
from qoemon.inference.inbound_track import FEWEST_MISSED, InboundTrack
from qoemon.inference.jitter_buffer import LEAST_OUTAGE_SECONDS
from qoemon.readings import Reading

LONGEST_SILENCE_SECONDS = 60.0
"""Every gateway has given up on a dead link by then (Jitsi, reference.conf)."""
_AUDIBLE_SHARE, _OUTAGE_AUDIBLE_SHARE = 0.05, 1 / 3
"""Sound breaks when the first is concealed. In an outage, concealment fades to silence, and less
than the second is audible (`blackout-down`)."""


class BrowserViewer:
    # Of the last interval:
    outage_seconds: float
    outage_rule: Any
    confirmed_seconds: float
    """Of a silence before it, which has now turned out to be an outage."""
    concealed_samples: float
    lost_audio_seconds: float
    """Sound alone was sent, and none of it came."""
    picture: BrowserFreezes
    _played: float
    _concealed: float
    _silent: float
    # Of earlier ones:
    _gap_booked: float
    suspect_seconds: float
    """Tracks that stop together may have been paused together, so it takes a second sign."""
    _sound: BrowserConcealment
    _last_concealed_seconds: float
    _is_sure: bool

    def __init__(self) -> None:
        self.picture, self._sound = BrowserFreezes(), BrowserConcealment()

    def take(
        self,
        pair: CandidatePair,
        audio: InboundTrack | None,
        video: InboundTrack | None,
        seconds: float,
    ) -> None:
        self.outage_seconds = self.confirmed_seconds = self.concealed_samples = 0.0
        self._played = self._concealed = self._silent = 0.0
        if audio is not None and not audio.is_muted:
            self._played = audio.stats.rise(Reading.SAMPLES)
            self._concealed = min(audio.stats.rise(Reading.CONCEALED_SAMPLES), self._played)
            self._silent = min(audio.stats.rise(Reading.SILENT_CONCEALED_SAMPLES), self._concealed)
        concealed_seconds = seconds * self._concealed / max(self._played, 1.0)
        wanted = [each for each in (audio, video) if each and not each.is_muted]
        was_cut: bool = self._gap_booked > 0
        is_cut: bool = self._take_gap(pair, wanted, concealed_seconds) or was_cut
        if audio is not None:
            self._take_sound(audio, is_cut, seconds)
        self.picture.take(video, audio, is_cut, seconds)
        if is_cut and not self._is_sure:  # the outage will stand for both, if it is confirmed
            self.picture.seconds = self.picture.freezes = self.concealed_samples = 0
        self.lost_audio_seconds = 0.0
        if audio is not None and not is_cut and not audio.is_muted and audio.is_missed():
            self.lost_audio_seconds = seconds
        # An outage may begin and end between two samples.
        both = min(concealed_seconds, self.picture.seconds)
        fades: bool = 0 < self._concealed - self._silent < _OUTAGE_AUDIBLE_SHARE * self._concealed
        if not is_cut and self._sound.has_cause and both >= BROWSER_OUTAGE_SECONDS and fades:
            self.outage_seconds, self.outage_rule = both, BROWSER_CONCEALMENT
            self.concealed_samples += 0 if audio and audio.is_starved() else self._silent
        self._last_concealed_seconds = concealed_seconds

    def _take_gap(
        self, pair: CandidatePair, wanted: list[InboundTrack], concealed_seconds: float
    ) -> bool:
        """True while nothing comes, against the sender's will."""
        quiet = inf if wanted else 0.0
        for track in wanted:
            quiet = min(quiet, track.quiet_seconds)
        if quiet < STOPPED_SECONDS:
            for track in wanted if self._gap_booked and not self._is_sure else []:
                if track.lost > FEWEST_MISSED:
                    self._is_sure, self.outage_rule = True, TRACKS_STOPPED
            self._add_gap(concealed_seconds if self._gap_booked else 0.0)
            self._gap_booked = self.suspect_seconds = 0.0
            return False
        stopped, missed = 0, False
        for track in wanted:
            is_last: bool = track.quiet_seconds - quiet <= FLOWING_SECONDS
            stopped += is_last and track.usual_rate >= FLOWING_RATE
            missed = missed or track.is_missed()
        # A gateway with nothing to send still reports each second or so.
        least = max(BROWSER_OUTAGE_SECONDS, quiet - LEAST_OUTAGE_SECONDS)
        is_dead: bool = pair.is_dead() or (stopped > 0 and pair.silent_seconds >= least)
        self._is_sure = is_dead or missed
        self.outage_rule = ICE_UNANSWERED if is_dead else SENT_NOT_RECEIVED
        if not self._is_sure and (stopped < 2 or quiet > LONGEST_SILENCE_SECONDS):
            self._gap_booked = self.suspect_seconds = 0.0
            return False
        if not (self._is_sure or pair.is_known):  # nothing shows that the link is alive
            self._is_sure, self.outage_rule = True, TRACKS_STOPPED
        first: InboundTrack = wanted[0]
        if not self._gap_booked and not first.dates_packets():
            self._add_gap(self._last_concealed_seconds)
        self._add_gap(max(quiet - self._gap_booked, 0.0))
        self._gap_booked = quiet
        return True

    def _add_gap(self, seconds: float) -> None:
        if self._is_sure:
            self.outage_seconds += seconds
            self.confirmed_seconds += self.suspect_seconds
            self.suspect_seconds = 0.0
        else:
            self.suspect_seconds += seconds

    def _take_sound(self, audio: InboundTrack, is_cut: bool, seconds: float) -> None:
        if audio.is_muted:
            self._sound.forget()
            return
        # Concealment fades to silence in a long burst, but comfort noise is called silent too.
        heard = self._concealed - (0.0 if is_cut or audio.is_starved() else self._silent)
        rate = max(self._played, 1.0) / seconds
        counted = self._sound.take(audio, self._concealed / rate, heard / rate, is_cut, seconds)
        self.concealed_samples = counted * rate
        if self.concealed_samples > _AUDIBLE_SHARE * self._played:
            audio.hurt_ago = 0.0
