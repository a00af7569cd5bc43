"""One peer connection: its tracks, which of them make a stream, and their readings."""

from collections.abc import Iterable, Iterator
from math import isnan, nan
from operator import attrgetter

from qoemon.dialects.browser.schema import Limits, Report, Sample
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
_GIVEN_UP = ("disconnected", "failed")
_NO_SIZE = (nan, nan)
_NO_LIMITS = Limits()
_SHAPE_TOLERANCE = 0.04
"""Encoders round a layer's width and height."""


def new_rows() -> tuple[Rows, Rows]:
    return (
        Rows(Vantage.RECEIVER, *_COMMON, *_OF_RECEIVERS),
        Rows(Vantage.SENDER, *_COMMON, *_OF_SENDERS),
    )


class Stats:
    """The reports of one sample, sorted out in one pass."""

    by_id: dict[str, Report]
    received: list[Report]
    sent: list[Report]
    transport: Report
    pair: Report
    """The selected one."""
    progress: float = 0.0
    """It rises in any second, even on a dead link."""
    pair_cells: tuple[float, ...]
    """As each row begins."""
    rtt_seconds: float

    def __init__(self, sample: Sample) -> None:
        self.by_id, self.received, self.sent, self.transport = {}, [], [], NO_REPORT
        pairs: list[Report] = []
        for it in sample.stats:
            self.by_id[it.id], kind = it, it.type
            if kind == "inbound-rtp":
                self.received.append(it)
                self.progress += _count(it.packets_received) + _count(it.total_samples_received)
            elif kind == "outbound-rtp":
                self.sent.append(it)
                self.progress += _count(it.packets_sent)
            elif kind == "candidate-pair":
                pairs.append(it)
                self.progress += _count(it.requests_sent)
            elif kind == "transport" and self.transport is NO_REPORT:
                self.transport = it
        self.by_id.pop("", None)
        it = self.pair = _selected(pairs, self.transport)
        given_up: bool = sample.state in _GIVEN_UP or self.transport.ice_state in _GIVEN_UP
        counts = it.bytes_received, it.requests_sent, it.responses_received
        self.pair_cells = (hash(it.id) & 0xFFFFFF, *counts, given_up)
        self.rtt_seconds = _seconds(it.current_round_trip_time)


def _selected(pairs: list[Report], transport: Report) -> Report:
    """Firefox marks the pair itself, and older Safari only as nominated."""
    chosen = [each for each in pairs if each.id == transport.selected_candidate_pair_id]
    chosen = chosen or [each for each in pairs if each.selected]
    chosen = chosen or [each for each in pairs if each.nominated] or [NO_REPORT]
    return chosen[0] if len(chosen) == 1 else max(chosen, key=attrgetter("bytes_received"))


class StatsTrack:
    described: Described
    number: int
    is_audio: bool
    is_received: bool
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
        self.number, self.is_audio = described.track, described.kind == "audio"
        self.is_received = described.direction == "downlink"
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
        if self.is_received:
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
    read_at: float = nan
    is_guess: bool
    """Its sound and its picture may be two people's, whose clocks say nothing of lip sync."""

    def __init__(self, name: str) -> None:
        self.name, self.tracks, self.is_guess = name, [], False

    def lacks(self, kind: str) -> bool:
        return all(each.described.kind != kind for each in self.tracks)

    def receive(self, stats: Stats, time: float, cells: list[object]) -> None:
        sound = NO_REPORT
        for track in self.tracks:
            if track.is_audio and track.seen_at == time and not self.is_guess:
                sound = track.report
                break
        for track in self.tracks:
            if track.seen_at != time:
                continue
            it = track.report
            frames: float = it.frames_decoded
            late_ms: float = sound.estimated_playout_timestamp - it.estimated_playout_timestamp
            moving: bool = frames > track.frames_decoded
            decodes: bool = frames >= 0
            track.frames_decoded, track.report = frames, NO_REPORT
            cells += track.number, time
            cells += stats.pair_cells
            cells += it.packets_received, it.bytes_received, it.packets_lost, it.nack_count
            cells += it.retransmitted_packets_received, it.frames_decoded, it.qp_sum
            cells += _seconds(it.jitter), stats.rtt_seconds
            cells += (_pixels(it.frame_width), _pixels(it.frame_height)) if decodes else _NO_SIZE
            cells += nan if it.muted is None else it.muted, it.pli_count, it.frames_received
            cells += it.freeze_count, it.total_freezes_duration, it.total_pauses_duration
            cells += it.total_inter_frame_delay, it.total_squared_inter_frame_delay
            cells += it.total_samples_received, it.concealed_samples, it.silent_concealed_samples
            cells += stats.by_id.get(it.remote_id, NO_REPORT).packets_sent, _packet_age(it)
            cells += it.jitter_buffer_delay, it.jitter_buffer_emitted_count
            cells += (_pixels(it.shown_width), _pixels(it.shown_height)) if decodes else _NO_SIZE
            cells.append(late_ms / 1000 if moving and -10_000 < late_ms < 10_000 else nan)

    def send(self, stats: Stats, time: float, cells: list[object]) -> None:
        for track in self.tracks:
            if track.seen_at != time:
                continue
            it, remote = track.report, stats.by_id.get(track.report.remote_id, NO_REPORT)
            rtt: float = remote.round_trip_time
            track.width, track.height, track.report = it.frame_width, it.frame_height, NO_REPORT
            limits = it.quality_limitation_durations or _NO_LIMITS
            cells += track.number, time
            cells += stats.pair_cells
            cells += it.packets_sent, it.bytes_sent, remote.packets_lost, it.nack_count
            cells += it.retransmitted_packets_sent, it.frames_encoded, it.qp_sum
            cells += _seconds(remote.jitter), _seconds(rtt) if rtt > 0 else stats.rtt_seconds
            cells += _pixels(it.frame_width), _pixels(it.frame_height)
            cells += bool(it.muted) or not it.active, it.pli_count, limits.cpu, limits.bandwidth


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


def _packet_age(it: Report) -> float:
    """In seconds."""
    now: float = it.timestamp
    last: float = it.last_packet_received_timestamp
    return ((0 if isnan(now) else now) - last) / 1000 if last > 0 else nan


def _count(value: float) -> float:
    return value if value > 0 else 0.0


def _seconds(value: float) -> float:
    return value if 0 <= value < 30 else nan


def _pixels(value: float) -> float:
    return value if 1 <= value <= 16384 else nan
