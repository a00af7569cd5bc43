"""What a browser posts: samples of `getStats()`, with the names of W3C's webrtc-stats."""

import json
from collections.abc import Iterable, Mapping
from itertools import islice
from math import nan
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from qoemon.dialects.browser import legacy
from qoemon.dialects.rows import UNREADABLE, short
from qoemon.wire.rejected import Rejected

MOST_SAMPLES = 1000
MOST_REPORTS = 5000
"""In one post."""
MOST_TAGS = 32
STALE_SECONDS = 30.0
"""An older sample is not scored."""

Word = Annotated[str, Meta(max_length=256)]
Ssrc = Annotated[int, Meta(ge=-(2**31), lt=2**32)]


class Limits(Struct, gc=False):
    cpu: float = nan
    bandwidth: float = nan


class Report(Struct, rename="camel", gc=False):
    """The fields that qoemon reads, of every type of report. Each browser lacks some."""

    type: str = ""
    id: str = ""
    timestamp: float = nan
    kind: str = ""
    media_type: str = ""
    ssrc: Ssrc | None = None
    rtx_ssrc: Ssrc | None = None
    fec_ssrc: Ssrc | None = None
    mid: Word | int | None = None
    codec_id: str = ""
    remote_id: str = ""
    track_id: str = ""
    media_source_id: Word = ""
    content_type: str = ""
    mime_type: Word = ""
    rid: Word | int | None = None
    active: bool = True

    packets_received: float = nan
    bytes_received: float = nan
    packets_sent: float = nan
    bytes_sent: float = nan
    packets_lost: float = nan
    nack_count: float = nan
    pli_count: float = nan
    retransmitted_packets_received: float = nan
    retransmitted_packets_sent: float = nan
    last_packet_received_timestamp: float = nan
    jitter: float = nan
    round_trip_time: float = nan

    frames_received: float = nan
    frames_decoded: float = nan
    frames_encoded: float = nan
    frame_width: float = nan
    frame_height: float = nan
    qp_sum: float = nan
    freeze_count: float = nan
    total_freezes_duration: float = nan
    total_pauses_duration: float = nan
    total_inter_frame_delay: float = nan
    total_squared_inter_frame_delay: float = nan
    quality_limitation_durations: Limits | None = None

    total_samples_received: float = nan
    concealed_samples: float = nan
    silent_concealed_samples: float = nan
    jitter_buffer_delay: float = nan
    jitter_buffer_emitted_count: float = nan
    estimated_playout_timestamp: float = nan

    selected_candidate_pair_id: str = ""
    selected: bool = False
    nominated: bool = False
    ice_state: str = ""
    dtls_state: str = ""
    ice_local_username_fragment: Word = ""
    local_candidate_id: str = ""
    current_round_trip_time: float = nan
    requests_sent: float = nan
    responses_received: float = nan
    candidate_type: str = ""
    protocol: str = ""
    relay_protocol: str = ""

    # What only the application knows.
    sender: Word | int | None = None
    """The sender's `participant`."""
    sender_name: Word | None = None
    publication: Word | None = None
    """The gateway's id of a track, which its sender and its viewers share."""
    cname: Word | None = None
    """Equal for the received tracks of one sender, where nothing names that sender."""
    muted: bool | None = None
    screen: bool = False
    shown_width: float = nan
    shown_height: float = nan


FIELDS = frozenset(each.encode_name for each in msgspec.structs.fields(Report))


class _Absent(list[Report]):
    """Stands for `stats` where a sample has none."""


class Sample(Struct, rename="camel", gc=False):
    time: Annotated[float, Meta(ge=0, le=1e14)]
    stats: list[Report] = field(default_factory=_Absent)
    room: Word | int | None = None
    participant: Word | int | None = None
    connection: Word | int | None = None
    state: str | None = None
    """The connection's `connectionState`."""
    name: Word | None = None
    """What to call the participant, if `participant` is only an id."""
    id: Word | int | None = None
    """The person's lasting id, if `participant` is only a name."""
    tags: dict[str, Any] | None = None
    rating: Annotated[float, Meta(ge=1, le=5)] | None = None
    # A file may give these two. The listener takes them from the request.
    address: Word | None = None
    user_agent: str = ""

    def __post_init__(self) -> None:
        self.time = in_seconds(self.time)
        if type(self.stats) is _Absent:
            if self.rating is None and self.state is None:
                raise ValueError("a sample needs stats, a state or a rating")
            self.stats = []


class _Heading(Sample, gc=False):
    stats: list[Report] = field(default_factory=list, name="")


def tags_from(given: object) -> dict[str, str]:
    """Those whose values are text, numbers or truth values. The tenant is never cut off."""
    if not isinstance(given, Mapping):
        return {}
    usable = (
        (short(key), short(value if isinstance(value, str) else json.dumps(value)))
        for key, value in {"tenant": None, **given}.items()
        if isinstance(value, str | int | float)
    )
    return {key: value for key, value in islice(usable, MOST_TAGS) if key and value}


def in_seconds(unix_time: float) -> float:
    """JavaScript's own unit is the millisecond, and it is easily left so."""
    return unix_time / 1000 if unix_time > 1e11 else unix_time


_POST = msgspec.json.Decoder(list[Sample] | Sample)
_HEADINGS = msgspec.json.Decoder(list[_Heading] | _Heading)
_OF_OLD_TRACKS = (
    *("frames_decoded", "frame_width", "frame_height", "freeze_count", "total_freezes_duration"),
    *("total_pauses_duration", "total_samples_received", "concealed_samples"),
    *("silent_concealed_samples", "jitter_buffer_delay", "jitter_buffer_emitted_count"),
    "frames_received",
)


def parse_samples(body: bytes) -> tuple[list[Sample], int]:
    """The samples, and how many could not be read."""
    # An empty report takes 200 times its three bytes in memory.
    if len(body) > 3 * MOST_REPORTS and body.count(b"{") > MOST_REPORTS:
        raise Rejected("client_too_large")
    try:
        posted = _POST.decode(body)
    except UNREADABLE:
        return _leniently(body)
    return _few(posted if isinstance(posted, list) else [posted]), 0


def parse_headings(body: bytes) -> list[Sample]:
    """The samples without their reports, for a third of the cost. Empty if any is malformed."""
    try:
        posted = _HEADINGS.decode(body)
    except UNREADABLE:
        return []
    return _few(posted if isinstance(posted, list) else [posted])


def _few(items: list[Any]) -> list[Any]:
    if len(items) > MOST_SAMPLES:
        raise Rejected("client_too_large")
    return items


def _leniently(body: bytes) -> tuple[list[Sample], int]:
    try:
        posted = json.loads(body)  # it takes NaN, and half a surrogate pair
    except (ValueError, RecursionError) as error:
        raise Rejected("client_bad_json") from error
    items, samples = _few(posted if isinstance(posted, list) else [posted]), []
    for item in items:
        try:
            stats = item.get("stats", [])
            bare = item | {"stats": []} if "stats" in item else item
            sample = msgspec.convert(bare, Sample, strict=False)
            if len(stats) <= MOST_REPORTS and isinstance(stats, list | dict):
                sample.stats = reports_from(stats.values() if isinstance(stats, dict) else stats)
                samples.append(sample)
        except (*UNREADABLE, TypeError, AttributeError):
            continue
    return samples, len(items) - len(samples)


def reports_from(entries: Iterable[Any]) -> list[Report]:
    """A null is a field that is missing, and a report that makes no sense costs only itself."""
    reports = []
    for entry in entries:
        try:
            known = {name: value for name, value in entry.items() if value is not None}
            is_old = known.get("type") in legacy.TYPES
            for each in legacy.standard_reports(known) if is_old else [known]:
                reports.append(msgspec.convert(each, Report, strict=False))
        except (*UNREADABLE, AttributeError, TypeError, ValueError, OverflowError):
            continue
    return reports


def add_old_track(report: Report, track: Report) -> None:
    """Older Safari and Chromium keep these figures in a report of the type `track`."""
    for name in _OF_OLD_TRACKS:
        if getattr(report, name) != getattr(report, name):
            setattr(report, name, getattr(track, name))
