"""One peer connection: its tracks, which of them make a stream, and their readings."""

from collections.abc import Iterator
from math import nan

from qoemon.dialects.browser.follower.link import NO_REPORT, Link, Sending, rise
from qoemon.dialects.browser.follower.viewing import Received, Viewing
from qoemon.dialects.browser.schema import Limits, Report
from qoemon.dialects.rows import Rows
from qoemon.inputs import Described, Reading, Vantage

SOURCE = "client"
_COMMON = (
    *(Reading.PACKETS, Reading.PAYLOAD_BYTES, Reading.LOST, Reading.NACKS, Reading.REPAIRS),
    *(Reading.FRAMES, Reading.QP_SUM, Reading.OUTAGE_SECONDS),
    *(Reading.JITTER_SECONDS, Reading.RTT_SECONDS, Reading.WIDTH, Reading.HEIGHT),
    Reading.MUTED,
)
_OF_RECEIVERS = (
    *(Reading.SILENCE_SECONDS, Reading.FREEZES, Reading.FROZEN_SECONDS, Reading.SAMPLES),
    *(Reading.CONCEALED_SAMPLES, Reading.BUFFER_SECONDS, Reading.BUFFER_EMITTED),
    *(Reading.SHOWN_WIDTH, Reading.SHOWN_HEIGHT, Reading.SYNC_SECONDS, Reading.RESTS),
)
_OF_SENDERS = (Reading.CPU_LIMITED_SECONDS, Reading.BANDWIDTH_LIMITED_SECONDS)
_NO_LIMITS = Limits()


def new_rows() -> tuple[Rows, Rows]:
    return (
        Rows(SOURCE, Vantage.RECEIVER, *_COMMON, *_OF_RECEIVERS),
        Rows(SOURCE, Vantage.SENDER, *_COMMON, *_OF_SENDERS),
    )


class StatsTrack:
    told: Described
    received: Received
    """Of an outbound track, only its reports are kept here."""
    seen_at: float
    remote_lost: float = nan
    group: "Group | None"

    def __init__(self, told: Described, report: Report) -> None:
        self.told, self.received, self.seen_at = told, Received(report), told.time

    @property
    def report(self) -> Report:
        return self.received.report

    def leave_group(self) -> None:
        if self.group is not None:
            self.group.tracks.remove(self)
        self.group = None

    @property
    def unit(self) -> str:
        """The same for the simulcast layers of one source."""
        it = self.report
        return str(it.mid if it.mid is not None else it.media_source_id or it.ssrc)


class Group:
    """The tracks of one stream."""

    name: str
    tracks: list[StatsTrack]
    _viewing: Viewing
    _sending: Sending

    def __init__(self, name: str) -> None:
        self.name, self.tracks = name, []
        self._viewing, self._sending = Viewing(), Sending()

    def lacks(self, kind: str) -> bool:
        return all(each.told.kind != kind for each in self.tracks)

    def receive(self, link: Link, time: float, seconds: float, rows: Rows) -> None:
        seen = self._viewing
        tracks: list[StatsTrack] = [each for each in self.tracks if each.seen_at == time]
        by_kind = {each.told.kind: each.received for each in tracks}
        if seconds:
            seen.add(link, by_kind.get("audio"), by_kind.get("video"), seconds)
        sound = by_kind["audio"].report if "audio" in by_kind else NO_REPORT
        rtt = _seconds(link.pair.current_round_trip_time)
        for track in tracks:
            it, decodes = track.received.report, track.received.report.frames_decoded >= 0
            late_ms: float = sound.estimated_playout_timestamp - it.estimated_playout_timestamp
            moving = it.frames_decoded > track.received.before.frames_decoded
            rows.add(
                track.told.track,
                time,
                it.packets_received,
                it.bytes_received,
                it.packets_lost,
                it.nack_count,
                it.retransmitted_packets_received,
                it.frames_decoded,
                it.qp_sum,
                seen.outage_seconds,
                _seconds(it.jitter),
                rtt,
                _pixels(it.frame_width) if decodes else nan,
                _pixels(it.frame_height) if decodes else nan,
                nan if it.muted is None else it.muted,
                seen.silence_seconds,
                seen.freezes if decodes else nan,
                seen.frozen_seconds if decodes else nan,
                it.total_samples_received,
                seen.concealed_samples if it.concealed_samples >= 0 else nan,
                it.jitter_buffer_delay,
                it.jitter_buffer_emitted_count,
                _pixels(it.shown_width) if decodes else nan,
                _pixels(it.shown_height) if decodes else nan,
                late_ms / 1000 if moving and -10_000 < late_ms < 10_000 else nan,
                seen.rests,
            )

    def send(self, link: Link, time: float, reports: dict[str, Report], rows: Rows) -> None:
        tracks = [each for each in self.tracks if each.seen_at == time]
        remotes = [reports.get(each.report.remote_id, NO_REPORT) for each in tracks]
        sent = lost = 0.0
        for track, remote in zip(tracks, remotes, strict=True):
            sent += rise(track.report.packets_sent, track.received.before.packets_sent)
            lost += rise(remote.packets_lost, track.remote_lost)
            track.remote_lost = remote.packets_lost
        self._sending.add(link, sent, lost)
        for track, remote in zip(tracks, remotes, strict=True):
            it, rtt = track.report, link.pair.current_round_trip_time
            limits = it.quality_limitation_durations or _NO_LIMITS
            rows.add(
                *(track.told.track, time, it.packets_sent, it.bytes_sent, remote.packets_lost),
                *(it.nack_count, it.retransmitted_packets_sent, it.frames_encoded),
                *(it.qp_sum, self._sending.outage_seconds, _seconds(remote.jitter)),
                _seconds(remote.round_trip_time if remote.round_trip_time > 0 else rtt),
                *(_pixels(it.frame_width), _pixels(it.frame_height)),
                *(bool(it.muted) or not it.active, limits.cpu, limits.bandwidth),
            )


def group(tracks: list[StatsTrack]) -> None:
    """Gives a stream to each track of one direction that has none yet."""
    tracks = sorted(tracks, key=lambda each: (len(each.unit), each.unit))
    for sender in dict.fromkeys(each.report.sender for each in tracks if not each.group):
        theirs = [each for each in tracks if each.report.sender == sender]
        units = {each.unit: each for each in reversed(theirs)}
        firsts = [each for each in theirs if units[each.unit] is each]
        for one, other in _pairs([each for each in firsts if not each.told.screen]):
            first, second = (other, one) if other.group else (one, other)
            first.group = first.group or Group(one.unit)
            _join(first.group, first)
            if not second.group and first.group.lacks(second.told.kind):
                _join(first.group, second)
        for track in theirs:
            _join(track.group or units[track.unit].group or Group(track.unit), track)


def _pairs(units: list[StatsTrack]) -> Iterator[tuple[StatsTrack, StatsTrack]]:
    """Applications add each person's sound and picture together, so the order of mids tells."""
    free = [each for each in units if not each.group or len(each.group.tracks) < 2]
    audios = [each for each in free if each.told.kind == "audio"]
    videos = [each for each in free if each.told.kind == "video"]
    if len(audios) == len(videos):
        yield from zip(audios, videos, strict=True)
        return
    while len(free) > 1:
        one = free.pop(0)
        if one.told.kind == "audio" and free[0].told.kind == "video":
            yield one, free.pop(0)


def _join(group: Group, track: StatsTrack) -> None:
    track.group = group
    if track not in group.tracks:
        group.tracks.append(track)


def _seconds(value: float) -> float:
    return value if 0 <= value < 30 else nan


def _pixels(value: float) -> float:
    return value if 1 <= value <= 16384 else nan
