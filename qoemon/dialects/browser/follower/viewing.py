"""Turns a browser's books into what its viewer suffered, when it happened.

A browser books a freeze only once it has ended, and books a mute or a still screen as one too.
Here a stop counts as it goes, and only with a sign that the sender did not mean it.
"""

from math import inf, sqrt

from qoemon.dialects.browser.follower.link import Link, rise
from qoemon.dialects.browser.schema import Report

_FLOWING_RATE = 4.0
"""Packets or frames a second. Silence under DTX and a still screen stay below it."""
_TOGETHER_SECONDS = 0.5
"""Nobody turns off camera and microphone within this of each other, but a link does."""
_STOPPED_SECONDS, _OUTAGE_SECONDS = 0.8, 2.0
_LONGEST_SILENCE_SECONDS = 60.0
_HEAVY_LOSS_RATIO = 0.1
_BLANK_FRAME_BYTES = 100
_STALL_SECONDS = 1.5
"""A gap this short, with no lasting fall in the rate, was a stall and no pause."""


class Received:
    """One inbound track. Its first fields are of the latest interval."""

    report: Report
    before: Report
    packets: float = 0.0
    lost: float = 0.0
    quiet_seconds: float = 0.0
    """Since its last packet."""
    usual_rate: float = 0.0
    hurt_ago: float = inf
    """Seconds since it lost a packet, or was heard to break."""
    sent: float = 0.0
    unseen_reports: int = 0
    """Sender reports since it fell quiet that told of more packets."""

    def __init__(self, report: Report) -> None:
        self.report = self.before = report

    def add(self, report: Report, remote: Report | None, seconds: float) -> None:
        before = self.before = self.report
        self.report = report
        self.packets = rise(report.packets_received, before.packets_received)
        self.lost = rise(report.packets_lost, before.packets_lost)
        asked = report.nack_count > before.nack_count
        self.hurt_ago = 0.0 if self.lost or asked else self.hurt_ago + seconds
        sent: float = remote.packets_sent if remote else 0.0
        if self.packets:
            tail: float = (report.timestamp - report.last_packet_received_timestamp) / 1000
            self.quiet_seconds = tail if 0 < tail < seconds else 0.0
            rate = self.packets / max(seconds - self.quiet_seconds, 0.2)
            self.usual_rate, self.unseen_reports = max(rate, self.usual_rate / 2), 0
        else:
            self.quiet_seconds += seconds
            self.unseen_reports += sent > self.sent
        self.sent = sent

    def is_starved(self) -> bool:
        return self.lost > _HEAVY_LOSS_RATIO * (self.lost + self.packets)

    def is_missed(self) -> bool:
        # The first report may count what was sent before the stop.
        return self.unseen_reports >= 2


class Sound:
    """The samples of one interval."""

    played: float
    concealed: float
    silent: float
    audible: float
    """Concealed, and not silent."""
    concealed_seconds: float

    def measure(self, new: Report, old: Report, seconds: float) -> None:
        self.played = rise(new.total_samples_received, old.total_samples_received)
        self.concealed = min(rise(new.concealed_samples, old.concealed_samples), self.played)
        silent = rise(new.silent_concealed_samples, old.silent_concealed_samples)
        self.silent = min(silent, self.concealed)
        self.audible = self.concealed - self.silent
        self.concealed_seconds = seconds * self.concealed / max(self.played, 1.0)


class Viewing:
    """One stream at its viewer. The first fields only rise."""

    outage_seconds: float = 0.0
    silence_seconds: float = 0.0
    frozen_seconds: float = 0.0
    freezes: int = 0
    rests: int = 0
    concealed_samples: float = 0.0
    _gap_booked: float = 0.0
    _freeze_booked: float = 0.0
    _still_seconds: float = 0.0
    _undecoded_seconds: float = 0.0
    _frame_rate: float = 0.0
    _blank_ago: float = inf
    _held_samples: float = 0.0
    _last_concealed_seconds: float = 0.0
    _is_sure: bool = False
    _was_resting: bool = False
    """In the last interval that had frames."""

    def add(
        self, link: Link, audio: Received | None, video: Received | None, seconds: float
    ) -> None:
        wanted = [each for each in (audio, video) if each and not each.report.muted]
        sound, was_cut = Sound(), self._gap_booked > 0
        if audio and not audio.report.muted:
            sound.measure(audio.report, audio.before, seconds)
        cut: bool = self._book_gap(link, wanted, sound) or was_cut
        if audio:
            self._book_sound(audio, sound, cut)
        frozen = self._book_picture(video, audio, cut, seconds) if video else 0.0
        # An outage may begin and end between two samples. Its concealment fades to silence.
        both = min(sound.concealed_seconds, frozen)
        if not cut and both >= _OUTAGE_SECONDS and 0 < sound.audible < sound.concealed / 3:
            self.outage_seconds += both
            self.concealed_samples += 0 if audio and audio.is_starved() else sound.silent
        self._last_concealed_seconds = sound.concealed_seconds

    def _book_gap(self, link: Link, wanted: list[Received], sound: Sound) -> bool:
        """True while nothing comes, against the sender's will."""
        quiet = inf if wanted else 0.0
        for track in wanted:
            quiet = min(quiet, track.quiet_seconds)
        if quiet < _STOPPED_SECONDS:
            if self._gap_booked:
                self._add_gap(sound.concealed_seconds)
            self._gap_booked = 0.0
            return False
        stopped, missed = 0, False
        for track in wanted:
            is_last: bool = track.quiet_seconds - quiet <= _TOGETHER_SECONDS
            stopped += is_last and track.usual_rate >= _FLOWING_RATE
            missed = missed or track.is_missed()
        # A gateway with nothing to send still reports each second or so.
        unheard = stopped and link.silent_seconds >= max(_OUTAGE_SECONDS, quiet - 1.5)
        self._is_sure = bool(link.is_dead() or unheard or missed)
        if not self._is_sure and (stopped < 2 or quiet > _LONGEST_SILENCE_SECONDS):
            self._gap_booked = 0.0
            return False
        if not self._gap_booked and not wanted[0].report.last_packet_received_timestamp > 0:
            self._add_gap(self._last_concealed_seconds)
        self._add_gap(max(quiet - self._gap_booked, 0.0))
        self._gap_booked = quiet
        return True

    def _add_gap(self, seconds: float) -> None:
        if self._is_sure:
            self.outage_seconds += seconds
        else:
            self.silence_seconds += seconds

    def _book_sound(self, audio: Received, sound: Sound, cut: bool) -> None:
        held, self._held_samples = self._held_samples, 0.0
        if audio.report.muted:
            return
        # Concealment fades to silence in a long burst, but comfort noise is called silent too.
        if cut or audio.is_starved():
            self.concealed_samples += held + sound.concealed
        elif audio.quiet_seconds <= 0.1:
            self.concealed_samples += held + sound.audible
            audio.hurt_ago = 0.0 if sound.audible > 0.05 * sound.played else audio.hurt_ago
        elif audio.quiet_seconds < 2 * _STALL_SECONDS:  # a stall and a mute begin alike
            self._held_samples = held + sound.audible

    def _book_picture(
        self, video: Received, audio: Received | None, cut: bool, seconds: float
    ) -> float:
        """Gives the seconds that it added."""
        new, old = video.report, video.before
        if new.muted or not new.frames_decoded >= 0:
            return 0.0
        if frames := rise(new.frames_decoded, old.frames_decoded):
            count: float
            told: float
            count, told = _freezes(new, old, frames)
            told = min(told, self._still_seconds + 2 * seconds)
            hurt_ago = min(video.hurt_ago, audio.hurt_ago if audio else inf)
            if not (cut or self._was_unwanted(video, told / max(count, 1), hurt_ago, seconds)):
                self._was_resting = told > _STOPPED_SECONDS * max(count, 1)
                self.rests += self._was_resting
                count = told = 0.0
            else:
                self._was_resting = False
            owed = max(told - self._freeze_booked, 0.0)
            self.freezes += max(int(min(count, frames)) - bool(self._freeze_booked), 0)
            blank = rise(new.bytes_received, old.bytes_received) < _BLANK_FRAME_BYTES * frames
            self._blank_ago = 0.0 if blank else self._blank_ago + seconds
            self._frame_rate = max(frames / seconds, self._frame_rate / 2)
            self._still_seconds = video.quiet_seconds
            self._freeze_booked = self._undecoded_seconds = 0.0
        else:
            self._still_seconds += seconds
            if not self._is_unwanted(video, cut or bool(audio and audio.is_starved()), seconds):
                self.rests += 1
                return 0.0
            owed = min(self._still_seconds - self._freeze_booked, seconds + _OUTAGE_SECONDS)
            self.freezes += not self._freeze_booked
            self._freeze_booked += owed
        self.frozen_seconds += owed
        return owed

    def _is_unwanted(self, video: Received, link_is_bad: bool, seconds: float) -> bool:
        """Of a picture that stands still now."""
        if rise(video.report.bytes_received, video.before.bytes_received):
            self._undecoded_seconds += seconds
            stuck = self._undecoded_seconds > _OUTAGE_SECONDS + seconds
            if stuck or self._freeze_booked or video.hurt_ago <= self._still_seconds:
                return True
        # A camera that was off before the trouble began is still off.
        was_on = self._freeze_booked or video.quiet_seconds < 2 * seconds + _OUTAGE_SECONDS
        return video.is_missed() or bool(link_is_bad and was_on)

    def _was_unwanted(self, video: Received, gap: float, hurt_ago: float, seconds: float) -> bool:
        """Of the freezes that a browser has just booked, which lasted `gap` on average."""
        if self._freeze_booked:
            return True
        if gap <= _STALL_SECONDS:
            frames = rise(video.report.frames_decoded, video.before.frames_decoded)
            steady = frames / seconds >= max(_FLOWING_RATE, self._frame_rate / 2)
            steady = steady and not self._was_resting  # or else this gap is its last rest
            # After a mute's black frames, an encoder takes a moment over the first real one.
            steady = steady and self._blank_ago > _OUTAGE_SECONDS
            return steady or hurt_ago < self._still_seconds + 2 * seconds
        # A camera comes back with next to no packets lost.
        short = self._still_seconds < 2 * _OUTAGE_SECONDS
        return video.lost > video.packets / 2 or (short and hurt_ago == 0)


def _freezes(new: Report, old: Report, frames: float) -> tuple[float, float]:
    """How many ended, and their seconds. If a browser does not count them, the longest gap."""
    if new.total_freezes_duration >= 0:
        paused = rise(new.total_pauses_duration, old.total_pauses_duration)
        frozen = rise(new.total_freezes_duration, old.total_freezes_duration)
        return rise(new.freeze_count, old.freeze_count) + (paused > 0), frozen + paused
    total = rise(new.total_inter_frame_delay, old.total_inter_frame_delay)
    squares = rise(new.total_squared_inter_frame_delay, old.total_squared_inter_frame_delay)
    frames = max(frames, 1)
    mean = total / frames
    longest = mean + sqrt(max(squares - total * mean, 0) * (frames - 1) / frames)
    return (1, longest) if longest >= max(3 * mean, mean + 0.15) else (0, 0.0)
