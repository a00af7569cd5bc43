"""One peer connection: its tracks, which of them make a stream, and their readings."""

from collections.abc import Iterable, Iterator
from math import isnan, nan
from operator import attrgetter

from qoemon.dialects.browser.schema import Limits, Report
from qoemon.dialects.rows import Rows
from qoemon.inputs import Described, Person
from qoemon.readings import Reading, Vantage

SOURCE = "client"
NO_REPORT = Report()
_COMMON = (
    *(Reading.PAIR_ID, Reading.PAIR_BYTES_RECEIVED, Reading.STUN_REQUESTS_SENT),
    *(Reading.STUN_RESPONSES_RECEIVED, Reading.DISCONNECTED),
    *(Reading.PACKETS, Reading.PAYLOAD_BYTES, Reading.LOST, Reading.NACKS, Reading.REPAIRS),
    *(Reading.FRAMES, Reading.QP_SUM, Reading.JITTER_SECONDS, Reading.RTT_SECONDS),
    *(Reading.WIDTH, Reading.HEIGHT, Reading.MUTED, Reading.KEYFRAME_REQUESTS),
)
_OF_RECEIVERS = (
    *(Reading.FRAMES_RECEIVED, Reading.FREEZE_COUNT, Reading.FREEZE_SECONDS, Reading.PAUSE_SECONDS),
    *(Reading.INTER_FRAME_SECONDS, Reading.SQUARED_INTER_FRAME_SECONDS, Reading.SAMPLES),
    *(Reading.CONCEALED_SAMPLES, Reading.SILENT_CONCEALED_SAMPLES, Reading.REMOTE_PACKETS_SENT),
    *(Reading.LAST_PACKET_AGE_SECONDS, Reading.BUFFER_SECONDS, Reading.BUFFER_EMITTED),
    *(Reading.SHOWN_WIDTH, Reading.SHOWN_HEIGHT, Reading.SYNC_SECONDS),
)
_OF_SENDERS = (Reading.CPU_LIMITED_SECONDS, Reading.BANDWIDTH_LIMITED_SECONDS)
_NO_LIMITS = Limits()
_SHAPE_TOLERANCE = 0.04
"""Encoders round a layer's width and height."""


def new_rows() -> tuple[Rows, Rows]:
    return (
        Rows(SOURCE, Vantage.RECEIVER, *_COMMON, *_OF_RECEIVERS),
        Rows(SOURCE, Vantage.SENDER, *_COMMON, *_OF_SENDERS),
    )


class SelectedPair:
    """Of one sample."""

    report: Report
    cells: tuple[float, ...]
    """As each row begins."""

    def __init__(self, transport: Report, stats: list[Report], disconnected: bool) -> None:
        """Firefox marks the pair itself, and older Safari only as nominated."""
        pairs = [each for each in stats if each.type == "candidate-pair"]
        chosen = [each for each in pairs if each.id == transport.selected_candidate_pair_id]
        chosen = chosen or [each for each in pairs if each.selected]
        chosen = chosen or [each for each in pairs if each.nominated]
        it = self.report = max(chosen, key=attrgetter("bytes_received")) if chosen else NO_REPORT
        counts = it.bytes_received, it.requests_sent, it.responses_received
        self.cells = (hash(it.id) & 0xFFFFFF, *counts, disconnected)


class StatsTrack:
    described: Described
    report: Report
    """Only while its sample is read. Freeing it later, out of the CPU's cache, costs far more."""
    seen_at: float
    group: "Group | None"
    unit: str
    """The same for the simulcast layers of one source."""
    sender: Person | None
    """Of a received track."""
    origin: str | int | None
    """Equal for the tracks that the page says are of one sender."""
    looks: int
    """A hash of what else its description was made from."""
    frames_decoded: float
    width: float
    height: float
    rid: str | int | None

    def __init__(self, described: Described, it: Report, others: Iterable["StatsTrack"]) -> None:
        self.described, self.seen_at, self.report = described, described.time, it
        self.group = self.sender = self.origin = None
        self.looks, self.frames_decoded, self.rid = 0, nan, it.rid
        self.width, self.height = it.frame_width, it.frame_height
        self.unit = self._unit(it, others)

    def leave_group(self) -> None:
        if self.group is not None:
            self.group.tracks.remove(self)
        self.group = None

    def _unit(self, it: Report, others: Iterable["StatsTrack"]) -> str:
        if it.mid is not None:
            return str(it.mid)
        if self.described.direction == "downlink":
            return str(it.ssrc)
        if it.media_source_id or it.track_id:
            return it.media_source_id or it.track_id
        for other in others if self.described.kind == "video" else ():
            if self._is_layer_of(other):
                return other.unit
        return str(it.ssrc)

    def _is_layer_of(self, other: "StatsTrack") -> bool:
        """With no id to go by, layers are pictures of one shape in other sizes, or have rids."""
        it = other.described
        if (it.direction, it.kind, it.screen) != ("uplink", "video", self.described.screen):
            return False
        across, down = self.width * other.height, self.height * other.width
        if abs(across - down) < _SHAPE_TOLERANCE * down and self.width != other.width:
            return True
        return self.rid is not None and other.rid not in (None, self.rid)


class Group:
    """The tracks of one stream."""

    name: str
    tracks: list[StatsTrack]
    is_guess: bool
    """Its sound and its picture may be two people's, whose clocks say nothing of lip sync."""

    def __init__(self, name: str) -> None:
        self.name, self.tracks, self.is_guess = name, [], False

    def lacks(self, kind: str) -> bool:
        return all(each.described.kind != kind for each in self.tracks)

    def receive(
        self, pair: SelectedPair, time: float, reports: dict[str, Report], rows: Rows
    ) -> None:
        tracks: list[StatsTrack] = [each for each in self.tracks if each.seen_at == time]
        sounds = [each.report for each in tracks if each.described.kind == "audio"]
        sound = sounds[0] if sounds and not self.is_guess else NO_REPORT
        for track in tracks:
            it, decodes = track.report, track.report.frames_decoded >= 0
            late_ms: float = sound.estimated_playout_timestamp - it.estimated_playout_timestamp
            moving: bool = it.frames_decoded > track.frames_decoded
            track.frames_decoded, track.report = it.frames_decoded, NO_REPORT
            age_ms: float = 0 if isnan(it.timestamp) else it.timestamp
            age_ms -= it.last_packet_received_timestamp
            rows.add(
                *(track.described.track, time, *pair.cells, it.packets_received),
                *(it.bytes_received, it.packets_lost, it.nack_count),
                *(it.retransmitted_packets_received, it.frames_decoded, it.qp_sum),
                *(_seconds(it.jitter), _seconds(pair.report.current_round_trip_time)),
                _pixels(it.frame_width) if decodes else nan,
                _pixels(it.frame_height) if decodes else nan,
                *(nan if it.muted is None else it.muted, it.pli_count, it.frames_received),
                *(it.freeze_count, it.total_freezes_duration, it.total_pauses_duration),
                *(it.total_inter_frame_delay, it.total_squared_inter_frame_delay),
                *(it.total_samples_received, it.concealed_samples, it.silent_concealed_samples),
                reports.get(it.remote_id, NO_REPORT).packets_sent,
                age_ms / 1000 if it.last_packet_received_timestamp > 0 else nan,
                *(it.jitter_buffer_delay, it.jitter_buffer_emitted_count),
                _pixels(it.shown_width) if decodes else nan,
                _pixels(it.shown_height) if decodes else nan,
                late_ms / 1000 if moving and -10_000 < late_ms < 10_000 else nan,
            )

    def send(self, pair: SelectedPair, time: float, reports: dict[str, Report], rows: Rows) -> None:
        for track in [each for each in self.tracks if each.seen_at == time]:
            it, rtt = track.report, pair.report.current_round_trip_time
            remote = reports.get(it.remote_id, NO_REPORT)
            track.width, track.height, track.report = it.frame_width, it.frame_height, NO_REPORT
            limits = it.quality_limitation_durations or _NO_LIMITS
            rows.add(
                *(track.described.track, time, *pair.cells, it.packets_sent, it.bytes_sent),
                *(remote.packets_lost, it.nack_count, it.retransmitted_packets_sent),
                *(it.frames_encoded, it.qp_sum, _seconds(remote.jitter)),
                _seconds(remote.round_trip_time if remote.round_trip_time > 0 else rtt),
                *(_pixels(it.frame_width), _pixels(it.frame_height)),
                *(bool(it.muted) or not it.active, it.pli_count, limits.cpu, limits.bandwidth),
            )


def group(tracks: list[StatsTrack]) -> None:
    """Gives a stream to each track of one direction that has none yet."""
    tracks = sorted(tracks, key=lambda each: (len(each.unit), each.unit))
    for sender in dict.fromkeys(each.origin for each in tracks if not each.group):
        theirs = [each for each in tracks if each.origin == sender]
        units = {each.unit: each for each in reversed(theirs)}
        firsts = [each for each in theirs if units[each.unit] is each]
        for one, other in _pairs([each for each in firsts if not each.described.screen]):
            first, second = (other, one) if other.group else (one, other)
            first.group = first.group or Group(one.unit)
            _join(first.group, first)
            if not second.group and first.group.lacks(second.described.kind):
                _join(first.group, second)
        for track in theirs:
            _join(track.group or units[track.unit].group or Group(track.unit), track)
        kinds = [each.described.kind for each in firsts if not each.described.screen]
        for track in theirs if len(kinds) > len(set(kinds)) else ():
            assert track.group is not None
            track.group.is_guess = True


def _pairs(units: list[StatsTrack]) -> Iterator[tuple[StatsTrack, StatsTrack]]:
    """Applications add each person's sound and picture together, so the order of mids tells."""
    free = [each for each in units if not each.group or len(each.group.tracks) < 2]
    audios = [each for each in free if each.described.kind == "audio"]
    videos = [each for each in free if each.described.kind == "video"]
    if len(audios) == len(videos):
        yield from zip(audios, videos, strict=True)
        return
    while len(free) > 1:
        one = free.pop(0)
        if one.described.kind == "audio" and free[0].described.kind == "video":
            yield one, free.pop(0)


def _join(group: Group, track: StatsTrack) -> None:
    track.group = group
    if track not in group.tracks:
        group.tracks.append(track)


def _seconds(value: float) -> float:
    return value if 0 <= value < 30 else nan


def _pixels(value: float) -> float:
    return value if 1 <= value <= 16384 else nan
