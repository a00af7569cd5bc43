"""Hands a gateway's readings to the `Liveness` of their connections, and books what it finds."""

from math import inf, isnan, nan
from typing import Any

from qoemon.findings import FEEDBACK_STOPPED, SENT_NOT_RECEIVED, TRACKS_STOPPED, VIDEO_WITHHELD
from qoemon.inference.browser_viewer import LONGEST_SILENCE_SECONDS
from qoemon.inference.downlink_outage import FLOWING_SECONDS
from qoemon.inference.gateway_feedback import FeedbackVolume
from qoemon.inference.gateway_liveness import Liveness
from qoemon.inference.jitter_buffer import LEAST_OUTAGE_SECONDS
from qoemon.inference.spans import OUTAGE, SILENCE, WITHHELD, book_reading
from qoemon.ledger.closing import REPORT_SECONDS
from qoemon.ledger.packet import AUDIO, VIDEO
from qoemon.ledger.stats_deltas import StatsDeltas
from qoemon.ledger.track import Track
from qoemon.ledger.window_counters import Counted
from qoemon.readings import Reading, Vantage

_STEADY_SECONDS = 6.0
"""Janus works out a link's quality from reports up to half of this apart (rtcp.c)."""
_LEAST_QUALITY, _QUALITY_STEPS, _NOTHING_QUALITY = 20.0, 3.0, 10.0
"""Janus moves the quality a third of the way to the share that a report shows (rtcp.c). From 20
or more, a step toward under 10 shows that nothing came (`blackout-down`)."""
_TRICKLE_FACTOR = 4
"""A cut that falls on a reading leaves under a quarter of its packets (`blackout-up`)."""
_MOST_VIEWING_CONNECTIONS = 8
"""A bound on time."""
_VIEWER_FIGURES = (
    *(Reading.RTT_SECONDS, Reading.JITTER_SECONDS, Reading.NACKS),
    *(Reading.RECEIVER_LOST, Reading.LINK_QUALITY, Reading.LAST_REPORT),
)
"""What only a viewer's RTCP can move. Its STUN goes on when nothing reaches it."""
_SLOWEST_PACKET_RATE = 25.0
"""Fewer between two readings did not flow throughout. It is half of audio's (RFC 3551 §4.2)."""


class GatewayConnection:
    liveness: Liveness
    uplinks: list[Track]
    read_at: float

    def __init__(self) -> None:
        self.liveness, self.uplinks = Liveness(), []


class PersonsLinks:
    """The connections by which one person sends and views."""

    sending: Liveness | None
    viewing: list[Liveness]
    read_at: float

    def __init__(self) -> None:
        self.viewing = []


class GatewayTrack:
    described: Any
    connection: GatewayConnection
    person: PersonsLinks
    booked_seconds: float
    """Of its connection's outage or silence."""
    # Of an uplink:
    flowed_at: float = -inf
    poured_at: float = -inf
    """When it last had more than a trickle."""
    last_rise: float
    # Of a downlink:
    paused_at: float = -inf
    alive_until: float = nan
    feedback: FeedbackVolume | None
    is_unreached: bool
    """The viewer's reports show that none of it arrives."""


class GatewayConnections:
    _connections: dict[Any, GatewayConnection]
    _people: dict[Any, PersonsLinks]
    _swept_at: float = -inf

    def __init__(self) -> None:
        self._connections, self._people = {}, {}

    def take(self, track: Track, stats: StatsDeltas, time: float) -> None:
        own: GatewayTrack = track.inferred or GatewayTrack()
        if own.described is not track.described or stats.restarted:
            self._seat(track, own, stats.vantage == Vantage.GATEWAY_IN, time)
        own.connection.read_at = own.person.read_at = time
        liveness = own.connection.liveness
        if stats.vantage == Vantage.GATEWAY_IN:
            _take_uplink(own, stats, time)
            total = liveness.silence_seconds
            book_reading(stats, TRACKS_STOPPED, SILENCE, total - own.booked_seconds, 1.0)
        else:
            _take_downlink(own, stats, track.role == VIDEO, time)
            total = liveness.outage_seconds
            if stats.last(Reading.WITHHELD) == 1 and stats.before(Reading.WITHHELD) == 1:
                book_reading(stats, VIDEO_WITHHELD, WITHHELD, time - stats.since, 1.0)
            elif stats.last(Reading.MUTED) != 1:
                book_reading(stats, liveness.outage_rule, OUTAGE, total - own.booked_seconds, 1.0)
        own.booked_seconds = total

    def _seat(self, track: Track, own: GatewayTrack, sends: bool, time: float) -> None:
        if not 0 <= time - self._swept_at < LONGEST_SILENCE_SECONDS:
            self._sweep(time)
        it = own.described = track.described
        assert it is not None
        key, who = (it.source, it.transport or it.stream), it.sender if sends else it.receiver
        own.connection = self._connections[key] = self._connections.get(key) or GatewayConnection()
        name = it.source, it.server, it.room, who.key if who else key
        own.person = self._people[name] = self._people.get(name) or PersonsLinks()
        liveness = own.connection.liveness
        track.attach(own)
        if sends:
            own.person.sending = liveness
            kept = [each for each in own.connection.uplinks if each.number and each is not track]
            own.connection.uplinks = [*kept, track]
        elif liveness not in own.person.viewing:
            own.person.viewing = [liveness, *own.person.viewing[: _MOST_VIEWING_CONNECTIONS - 1]]

    def _sweep(self, time: float) -> None:
        self._swept_at, long_ago = time, time - LONGEST_SILENCE_SECONDS
        self._connections = {k: it for k, it in self._connections.items() if it.read_at > long_ago}
        self._people = {k: it for k, it in self._people.items() if it.read_at > long_ago}


def _take_uplink(own: GatewayTrack, stats: StatsDeltas, time: float) -> None:
    if not stats.changed(Reading.PACKETS):
        if stats.rise(Reading.HEARD):
            own.connection.liveness.hear_sender(time)
        else:
            _look_for_silence(own, stats.last(Reading.HEARD) > 0, time)
        return
    rise = stats.last(Reading.PACKETS) if stats.since == -inf else stats.rise(Reading.PACKETS)
    own.poured_at = time if rise >= own.last_rise // _TRICKLE_FACTOR else own.poured_at
    own.last_rise, own.flowed_at = rise, time
    own.connection.liveness.hear_sender(time)


def _look_for_silence(own: GatewayTrack, hears_rtcp: bool, time: float) -> None:
    """Nobody turns off camera and microphone in the same second, but a link does."""
    tracks = [it for it in own.connection.uplinks if it.number and not it.ended]
    last, poured_at, roles, liveness = -inf, -inf, 0, own.connection.liveness
    each: GatewayTrack
    track: Track
    for track in tracks:
        each = track.inferred
        if track.loss is not None and each.flowed_at >= track.loss.time:
            return
        last, poured_at = max(last, each.flowed_at), max(poured_at, each.poured_at)
    for track in tracks:
        each = track.inferred
        is_muted: bool = track.stats is not None and track.stats.last(Reading.MUTED) == 1
        roles |= track.role if each.flowed_at > poured_at - FLOWING_SECONDS and not is_muted else 0
    if hears_rtcp:  # which a sender that only rests goes on sending, at least for its video
        is_sudden: bool = roles & VIDEO != 0 and liveness.heard_at < last + FLOWING_SECONDS
        if not roles or time - liveness.heard_at < (
            LEAST_OUTAGE_SECONDS if is_sudden else REPORT_SECONDS
        ):
            return
        last = liveness.heard_at
    elif roles != AUDIO | VIDEO:
        return
    for viewing in own.person.viewing:  # whoever is heard as a viewer has a link that works
        if viewing is not liveness and last + LEAST_OUTAGE_SECONDS < viewing.heard_at < inf:
            liveness.silent_since = inf
            return
    liveness.note_silence(last, time)


def _take_downlink(own: GatewayTrack, stats: StatsDeltas, is_video: bool, time: float) -> None:
    if isnan(stats.last(Reading.LOST)):  # the viewer has not reported yet
        own.alive_until = nan
        return
    liveness, has_moved = own.connection.liveness, False
    if not stats.changed(Reading.PACKETS):
        own.paused_at, own.is_unreached = time, False
    for figure in _VIEWER_FIGURES:
        has_moved = has_moved or stats.changed(figure)
    sending = own.person.sending
    silent_since = inf if sending is None or sending is liveness else sending.silent_since
    if has_moved:
        liveness.hear_viewer(time)
        lost_more: bool = stats.changed(Reading.RECEIVER_LOST)
        if lost_more or stats.changed(Reading.LINK_QUALITY):
            # With nothing sent, there is nothing to get either.
            is_steady: bool = not lost_more and time - own.paused_at > _STEADY_SECONDS
            own.is_unreached = is_steady and _got_nothing(stats)
    elif time > own.paused_at and not stats.restarted:
        sent_seconds = min(
            time - stats.since, 1 + stats.rise(Reading.PACKETS) / _SLOWEST_PACKET_RATE
        )
        liveness.miss_viewer(time, sent_seconds, stats.last(Reading.LAST_REPORT) > 0, silent_since)
    # What a connection's own uplinks bring would hide the feedback.
    if (
        is_video
        and stats.last(Reading.HEARD) > 0
        and not (own.connection.uplinks or stats.restarted)
    ):
        feedback: FeedbackVolume = own.feedback or FeedbackVolume()
        own.feedback = feedback
        if feedback.has_stopped(stats, time, silent_since < inf):
            liveness.note_outage(FEEDBACK_STOPPED, feedback.fell_at, time)
    if own.is_unreached:
        liveness.note_outage(SENT_NOT_RECEIVED, time - _STEADY_SECONDS / 2, time)
    heard, own.alive_until = (
        liveness.alive_until(time) - own.alive_until,
        liveness.alive_until(time),
    )
    if heard > 0 and not stats.restarted:
        loss = stats.loss
        loss.counters.share(loss.row, stats.since, time, Counted.HEARD_SECONDS, heard, False)


def _got_nothing(stats: StatsDeltas) -> bool:
    quality, before = stats.last(Reading.LINK_QUALITY), stats.before(Reading.LINK_QUALITY)
    toward = _QUALITY_STEPS * quality - (_QUALITY_STEPS - 1) * before
    return before > _LEAST_QUALITY and toward < _NOTHING_QUALITY
