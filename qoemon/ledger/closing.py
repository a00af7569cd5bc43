"""Says which streams' windows are complete, and copies their counters out as tables."""

from math import inf, isnan, nan
from typing import Any

import numpy as np

from qoemon.inputs import Vantage
from qoemon.ledger.account import Account
from qoemon.ledger.book import LONGEST_SPAN_SECONDS, Counted, Seen
from qoemon.ledger.index import Index
from qoemon.ledger.intake import WHOLE_AGAIN_SECONDS
from qoemon.ledger.lane import Lane
from qoemon.ledger.packets import AUDIO, VIDEO, Packets
from qoemon.ledger.told import READINGS
from qoemon.ledger.track import Bundle, Track, upstream_of
from qoemon.native import FloatTable, IntView, mixed
from qoemon.windows import GRACE_SECONDS, WINDOW_SECONDS

BY_PACKETS, BY_REPORTS, BY_GATEWAY, BY_BROWSER = range(4)
_REPORT_SECONDS = 8.0
_SUMMED = (Seen.PACKETS, Seen.MISSING, Seen.LATE, Seen.RESENT, Seen.NACKS)


def due_bundles(bundles: list[Bundle], end: float, now: float) -> list[Bundle]:
    """The streams whose next window ends then, but for calls in which some must wait."""
    due: list[Bundle] = []
    waiting = Index()
    for bundle in bundles:
        if bundle.next_end > end or waiting.get(_call_key(bundle)):
            continue
        if bundle.next_end < end or _must_wait(bundle, end, now):
            waiting.put(_call_key(bundle), 1)
        else:
            due.append(bundle)
    return [bundle for bundle in due if not waiting.get(_call_key(bundle))]


def _call_key(bundle: Bundle) -> int:
    return mixed(bundle.call, 0) | 1


def stale_bundles(bundles: list[Bundle], end: float) -> list[Bundle]:
    return [bundle for bundle in bundles if bundle.stale and bundle.next_end <= end]


def earliest_end(bundles: list[Bundle]) -> float:
    end = inf
    for bundle in bundles:
        end = min(end, bundle.next_end)
    return end


def _must_wait(bundle: Bundle, end: float, now: float) -> bool:
    awaited = False
    for track in bundle.tracks:
        awaited = awaited or _awaits_reading(track, end, now)
    for track in bundle.tracks if awaited else []:
        # Nothing more will come from the far side of an outage.
        if (packets := track.packets) is not None:
            packets.lane.look_for_outage(packets, now)
            if packets.book.value(packets.row, end, Seen.OUTAGE_SECONDS) > 1:
                return False
    return (awaited and now < end + LONGEST_SPAN_SECONDS) or now < bundle.held_until


def _awaits_reading(track: Track, end: float, now: float) -> bool:
    account, packets = track.account, track.packets
    if account is None or track.ended or now >= account.time + account.patience_seconds:
        return False
    if account.time >= end:  # but its last gaps may yet be repaired
        return account.time < end + 1 and account.open_lost > 0 and track.told is not None
    if packets is None or not packets.book.value(packets.row, end, Seen.PACKETS):
        return True
    # Where gaps have been showing all that the receiver reports, waiting only delays an alarm.
    gaps_tell = packets.book.value(packets.row, end, Seen.MISSING) > 0
    return not (packets.lane.ends_here or (gaps_tell and account.missed_at < account.time))


class Closed:
    """One window of some streams."""

    tables: dict[tuple[int, int], Any]
    """By role and way, where any stream has such evidence. Column 0 is 1 for those that do."""
    codecs: dict[int, Any]
    videos: dict[int, Track]
    """By place, those whose codec can be read."""
    numbers: Any
    """Columns of row, upstream, call, sender, receiver, fresh and screen."""
    _end: float
    _now: float
    _count: int
    _dropped: set[str]

    def __init__(self, bundles: list[Bundle], end: float, now: float, dropped: set[str]) -> None:
        """`dropped` has the sources of which qoemon missed some input in the window."""
        self._end, self._now, self._count, self._dropped = end, now, len(bundles), dropped
        self.tables, self.videos = {}, {}
        self.codecs = {role: np.full(self._count, None) for role in (AUDIO, VIDEO)}
        self.numbers = np.zeros((7, self._count), np.int64)
        for bundle in bundles:
            for track in bundle.tracks:
                if (packets := track.packets) is not None:
                    heard_until = min(now, max(packets.lane.heard_at, packets.lane.back.heard_at))
                    packets.lane.look_for_outage(packets, now)
                    if (source := upstream_of(track)) is not None and source.packets is not None:
                        packets.look_for_starving(source.packets, now)
                        packets.redundancy = max(packets.redundancy, source.packets.redundancy)
                    packets.settle(now if packets.lane.heard_at > end else heard_until)
                    packets.frames.book_damage(min(end, max(packets.advanced_at, end - 60)))
        for way in range(4):
            self._fill(bundles, VIDEO, way)
            self._fill(bundles, AUDIO, way)
        self._number(bundles)

    def _number(self, bundles: list[Bundle]) -> None:
        rows: IntView = self.numbers.reshape(-1)
        count = self._count
        for place in range(count):
            bundle: Bundle = bundles[place]
            upstream, stream = bundle.upstream(), bundle.stream
            assert stream is not None
            sender = bundle.sender
            if upstream is not None and (above := upstream.stream) is not None:
                stream.upstream, sender = above, upstream.sender
                stream.sender = above.sender
            else:
                stream.upstream = upstream = None
            rows[place], rows[count + place] = bundle.row, -1 if upstream is None else upstream.row
            rows[2 * count + place], rows[3 * count + place] = bundle.call, sender
            rows[4 * count + place], rows[5 * count + place] = bundle.receiver, bundle.fresh
            bundle.fresh, bundle.next_end = False, self._end + WINDOW_SECONDS
            for track in bundle.tracks:
                if track.codec is not None:
                    self.codecs[track.role][place] = track.codec
                if track.described is not None and track.described.screen:
                    rows[6 * count + place] = 1
                if (packets := track.packets) is not None:
                    packets.note_closed(self._end)
                if (account := track.account) is not None:
                    account.book.note_closed(account.row, self._end)

    def _fill(self, bundles: list[Bundle], role: int, way: int) -> None:
        """Of simulcast layers the largest counts. Tracks that follow one another add up."""
        out: FloatTable = np.zeros((0, 0))
        place = -1
        for bundle in bundles:
            place += 1
            best: Track | None = None
            most = -1.0
            for track in bundle.tracks:
                if track.role == role and (weight := self._weight(track, way)) > most:
                    best, most = track, weight
            if best is None:
                continue
            if not len(out):
                width = Seen.LIVE_SECONDS + 1 if way == BY_PACKETS else Counted.READINGS + READINGS
                out = self.tables[role, way] = np.zeros((width, self._count)).T
            out[place, 0] = 1
            for track in bundle.tracks:
                if track.role == role and self._weight(track, way) >= 0:
                    self._add(out, place, track, best, way)
            if way == BY_PACKETS:
                self._describe_packets(out, place, best)
            else:
                self._describe_account(out, place, best)

    def _weight(self, track: Track, way: int) -> float:
        """Below 0 if the track has no such evidence."""
        packets, account, told = track.packets, track.account, track.told
        if way == BY_PACKETS:
            if packets is None or packets.shape is not None:
                return -1
            stalled = packets.book.value(packets.row, self._end, Seen.OUTAGE_SECONDS)
            size = packets.book.value(packets.row, self._end, Seen.BYTES)
            return size + stalled + 1 / (2 + max(self._now - packets.advanced_at, 0.0))
        own = BY_REPORTS
        if told is not None:
            own = BY_BROWSER if told.vantage in (Vantage.SENDER, Vantage.RECEIVER) else BY_GATEWAY
        if own != way or (account is None and (track.sender is None or packets is not None)):
            return -1
        if account is None:
            return 0
        stalled = account.book.value(account.row, self._end, Counted.OUTAGE_SECONDS)
        count = account.book.value(account.row, self._end, Counted.EXPECTED)
        return count + stalled / 10 + 0.1 / (2 + max(self._now - account.flowed_at, 0.0))

    def _add(self, out: FloatTable, place: int, track: Track, best: Track, way: int) -> None:
        packets, lead = track.packets, best.packets
        if way == BY_PACKETS and packets is not None and lead is not None:
            overlap = min(packets.advanced_at, lead.advanced_at)
            if track is best or overlap < max(packets.first_at, lead.first_at) + 0.1:
                packets.book.close(packets.row, self._end, out, place)
        elif way != BY_PACKETS and (account := track.account) is not None:
            other = best.account
            assert other is not None
            overlap = min(account.flowed_at, other.flowed_at)
            apart = way == BY_REPORTS and overlap < max(account.began_at, other.began_at) + 0.1
            if track is best or apart:
                account.book.close(account.row, self._end, out, place)

    def _describe_packets(self, out: FloatTable, place: int, track: Track) -> None:
        packets = track.packets
        assert packets is not None
        lane, end, payloads = packets.lane, self._end, packets.payloads
        # One of the two is no journey at all.
        rtt = lane.back.rtt_seconds if isnan(lane.rtt_seconds) else lane.rtt_seconds
        rtt = lane.back.rtt_seconds if lane.back.rtt_seconds > rtt else rtt
        out[place, Seen.SSRC], out[place, Seen.CLOCK_RATE] = track.ssrc, packets.clock_rate
        out[place, Seen.BUFFER_SECONDS] = packets.playout.buffer_seconds
        out[place, Seen.RTT_SECONDS] = rtt
        out[place, Seen.REPAIRS] = packets.playout.adaptive = packets.asks_for_repairs()
        out[place, Seen.DROPPED] = bool(self._dropped) and track.origin.source in self._dropped
        out[place, Seen.ANSWERED] = lane.is_answered(end)
        out[place, Seen.STALLS_SHOW] = lane.shows_stalls()
        out[place, Seen.UNHEARD] = self._is_unheard(track, packets.flowing_since)
        out[place, Seen.FORWARDED] = not lane.addressed
        start = max(end - WINDOW_SECONDS, packets.first_at)
        out[place, Seen.LIVE_SECONDS] = min(end, self._now) - start
        paused = packets.first_at < end < packets.advanced_at + 2 * WINDOW_SECONDS
        out[place, Seen.PAUSED] = paused and not out[place, Seen.PACKETS]
        if payloads is not None:
            out[place, Seen.CUT] = end - packets.cut_at < WHOLE_AGAIN_SECONDS
            if payloads.codec:
                self.videos[place] = track
        if lane.encrypted and lane.totals_end != end:
            _sum_lane(lane, end)
        for column in range(5):
            out[place, Seen.ALL_PACKETS + column] = lane.totals[column]

    def _describe_account(self, out: FloatTable, place: int, track: Track) -> None:
        account, sender, told = track.account, track.sender, track.told
        out[place, Counted.SSRC] = nan if track.ssrc < 0 else track.ssrc
        out[place, Counted.PACKET_BYTES] = nan if sender is None else sender.packet_bytes
        out[place, Counted.JITTER_SECONDS] = out[place, Counted.RTT_SECONDS] = nan
        if account is None:
            assert sender is not None
            sends = sender.sending_since > self._end - WINDOW_SECONDS - _REPORT_SECONDS
            out[place, Counted.UNREPORTED] = sends and sender.time > self._end - WINDOW_SECONDS
            out[place, Counted.UNHEARD] = sends and self._is_unheard(track, sender.sending_since)
            return
        out[place, Counted.JITTER_SECONDS] = _jitter_seconds(track, account)
        out[place, Counted.RTT_SECONDS] = account.rtt_seconds
        out[place, Counted.REPAIRS] = account.asks or told is not None or track.lane.is_browser
        out[place, Counted.CLOCK_RATE] = track.clock_rate
        out[place, Counted.MISSES] = account.missed_at > account.time - 2 * WINDOW_SECONDS
        if told is not None:
            out[place, Counted.VANTAGE] = told.vantage
            told.mark_unknown(out, place)

    def _is_unheard(self, track: Track, sending_since: float) -> bool:
        """Whether the receiver has said twice that it hears no one, and once well after a start."""
        lane = track.sender_lane
        if lane is None or lane.unheard_until < track.lane.unheard_until:
            lane = track.lane
        since = max(lane.unheard_from + GRACE_SECONDS, sending_since + 2)
        return lane.unheard_until > max(since, self._end - WINDOW_SECONDS - _REPORT_SECONDS)


def _jitter_seconds(track: Track, account: Account) -> float:
    if track.told is not None or isnan(account.jitter):
        return account.jitter
    return account.jitter / track.clock_rate if track.clock_rate else nan


def _sum_lane(lane: Lane, end: float) -> None:
    lane.totals_end = end
    packets: Packets
    for place in range(5):
        column: int = _SUMMED[place]
        lane.totals[place] = 0
        for packets in lane.media:
            if packets.role == VIDEO:
                lane.totals[place] += packets.book.value(packets.row, end, column)


def expired(tracks: list[Track | None], now: float) -> list[Track]:
    """Those that have ended or fallen idle, and whose last window has been closed."""
    found = []
    for track in tracks:
        if track is None or track.expires_at(now) > now:
            continue
        bundle = track.bundle
        if bundle is None or bundle.next_end - WINDOW_SECONDS > track.last_heard():
            found.append(track)
    return found
