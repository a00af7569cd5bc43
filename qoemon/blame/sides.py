"""Which side a stream's damage points to."""

from math import isnan, nan
from typing import Any

from qoemon.blame.damage import (
    Column,
    Damage,
    counted_damage,
    felt_damage,
    on_own_leg,
    seen_damage,
)
from qoemon.blame.spread import LEAST_PEOPLE_OF_A_CALL, Poll, Sites, Votes
from qoemon.blame.words import Fault
from qoemon.native import TableRow, fmax, known_or
from qoemon.windows import Windows, upstream_places

_FAINT = 0.4
_UNKNOWN_DAMAGE = Damage(nan, nan, nan, nan)


class _Sender:
    uplinks: Votes
    viewers: Votes
    """Of its streams whose uplink is clean."""
    has_bad_link: bool

    def __init__(self) -> None:
        self.uplinks, self.viewers = Votes(), Votes()


class _Receiver:
    feeds: Votes
    """Of those whose uplink is clean."""
    seen_feeds: Votes
    """The same, as the gateway's side saw them."""
    all_feeds: Votes
    as_sender: _Sender | None

    def __init__(self) -> None:
        self.feeds, self.seen_feeds, self.all_feeds = Votes(), Votes(), Votes()


class _Room:
    """One call."""

    server: str | None
    uplinks: Sites
    downlinks: Sites
    browsers: Votes

    def __init__(self, server: str | None) -> None:
        self.server, self.uplinks, self.downlinks, self.browsers = server, Sites(), Sites(), Votes()


class Path:
    """One stream's way from its sender to its viewer, in one window."""

    up: bool
    down: bool
    by_browser: bool
    relayed: bool
    upstream: int
    """Its place, or -1."""
    felt: Damage
    seen: Damage
    """Only this may decide the blame of another stream."""
    inherited: float
    """The worst on its uplink, or NaN if that is not seen."""
    passed_on: float
    """The same without the uplink's round trip, or 0."""
    lately: float
    """What it has inherited, in this window or the last."""
    own_leg: float
    own: float
    """What is left for the viewer's link to answer for."""
    # Its votes, or NaN:
    as_feed: float = nan
    as_seen_feed: float = nan
    as_viewer: float = nan
    sender: _Sender
    receiver: _Receiver
    room: _Room

    def weigh(self, window: TableRow, of_uplink: Damage, before: float) -> None:
        """`before` is what it inherited one window ago."""
        felt = self.felt
        self.inherited = of_uplink.worst()
        self.passed_on = known_or(of_uplink.worst_passed_on(), 0)
        not_its_own = of_uplink
        # Where the uplink is captured too, a hole that a downlink has there is not the viewer's.
        if not isnan(self.inherited):
            not_its_own = counted_damage(window)
            not_its_own.take_worse(of_uplink)
        self.own_leg, self.relayed = on_own_leg(window), window.has(Column.LEG_MAY_BE_RELAYED)
        self.own = fmax(felt.beyond(not_its_own), self.own_leg)
        # A browser's picture also stands still when its decoder stalls, or the SFU sends none.
        if self.by_browser and not fmax(felt.worst_but_stalls(), self.own_leg) >= _FAINT:
            self.own = 0
        # A sender's round trip explains delay, and no loss or stall.
        self.lately = self.passed_on if self.own >= 1 else self.inherited
        # A freeze reaches the viewer, and its reports reach us, after it left the uplink.
        self.lately = fmax(self.lately, before / 2)
        if self.down and self.lately < 1:
            seen_own = self.seen.beyond(of_uplink)
            self.as_feed, self.as_viewer = self.own, known_or(seen_own, felt.beyond(of_uplink))
            self.as_seen_feed = nan if isnan(self.inherited) else seen_own

    def damage(self) -> float:
        """The worst on its way."""
        return fmax(self.inherited, self.felt.worst())

    def damage_but_stalls(self) -> float:
        return fmax(self.inherited, self.felt.worst_but_stalls())


def paths_of(windows: Windows, window: TableRow) -> list[Path]:
    paths: list[Path] = []
    places: list[int] = upstream_places(windows)
    evidence: list[str] = windows["evidence"].tolist()
    for direction in windows["direction"].tolist():
        path, window.at = Path(), len(paths)
        path.up, path.down = direction == "uplink", direction == "downlink"
        path.upstream, path.by_browser = places[window.at], evidence[window.at] == "client"
        path.felt = felt_damage(window)
        path.seen = seen_damage(window) if path.by_browser else path.felt
        paths.append(path)
    return paths


def uplink_damage(paths: list[Path], path: Path) -> Damage:
    if path.upstream < 0:
        return _UNKNOWN_DAMAGE
    above: Path = paths[path.upstream]
    return above.seen


class Sides:
    _uplinks: Poll
    _downlinks: Poll

    def __init__(self) -> None:
        self._uplinks, self._downlinks = Poll(), Poll()

    def count(self, paths: list[Path], window: TableRow, streams: list[Any]) -> None:
        """Takes the votes of a batch's paths, once each has been weighed."""
        window.at = 0
        self._uplinks.move_to(window.get(Column.END))
        self._downlinks.move_to(window.get(Column.END))
        rooms = _group(paths, window, streams)
        for path in paths:
            _vote_on_people(path)
        for path in paths:
            # Someone whose uplink is bad has a bad link, and their feedback cannot be read.
            as_sender = path.receiver.as_sender
            if as_sender is not None and as_sender.has_bad_link:
                path.as_seen_feed = nan
            path.receiver.seen_feeds.add(path.as_seen_feed)
        for place in range(len(paths)):
            _vote_in_room(paths[place], streams[place])
        for room in rooms:
            self._uplinks.add(room.server, room.uplinks.votes)
            self._downlinks.add(room.server, room.downlinks.votes)

    def fault(self, path: Path) -> int:
        room, own, lately = path.room, path.own, path.lately
        browsers, feeds, viewers = room.browsers, path.receiver.feeds, path.sender.viewers
        unseen: bool = isnan(path.seen.worst())
        # Browsers alone cannot tell a gateway's fault from everyone's at once.
        wide: bool = LEAST_PEOPLE_OF_A_CALL <= browsers.judged < 2 * browsers.bad
        if wide and unseen and not browsers.spares_some():
            return Fault.MOST_BROWSERS
        if path.relayed and not fmax(path.felt.round_trip, path.own_leg) >= 1:
            return Fault.MAY_BE_RELAYED
        bad_feeds, clean_feeds = feeds.bad_but(path.as_feed), feeds.clean_but(path.as_feed)
        only_this_feed: bool = bad_feeds == 0 and clean_feeds > 0
        if path.up or (lately >= 1 and (only_this_feed or not own > 2 * lately)):
            most: bool = self._uplinks.most_are_bad(room.server, room.uplinks.votes)
            return Fault.MOST_UPLINKS if most else Fault.UPLINK
        if not path.down:
            return Fault.GATEWAY_UNKNOWN
        if self._downlinks.most_are_bad(room.server, room.downlinks.votes):
            return Fault.MOST_VIEWERS
        if path.own_leg >= 1 and path.own_leg > lately:
            return Fault.DOWNLINK
        bad_viewers, clean_viewers = (
            viewers.bad_but(path.as_viewer),
            viewers.clean_but(path.as_viewer),
        )
        # One viewer's word convicts no sender whom others get well.
        spares_others: bool = clean_viewers > bad_viewers
        by_uplink: bool = lately >= _FAINT and not spares_others
        if only_this_feed and (by_uplink or (clean_viewers == 0 and bad_viewers > 0)):
            return Fault.UPLINK
        uplink_seen: bool = not isnan(path.inherited)
        if uplink_seen and own >= _FAINT and own > lately:
            return Fault.DOWNLINK
        if by_uplink:
            return Fault.UPLINK
        if path.felt.round_trip >= 1:
            return Fault.DOWNLINK
        if bad_feeds > clean_feeds:
            return Fault.ALL_FEEDS if unseen else Fault.DOWNLINK
        if own >= _FAINT and spares_others:
            return Fault.DOWNLINK
        return Fault.LINKS_LOOK_CLEAN if uplink_seen else Fault.UPLINK_UNSEEN


def _group(paths: list[Path], window: TableRow, streams: list[Any]) -> list[_Room]:
    """Gives each path its people and its room. A number of -1 is shared with no other."""
    rooms: list[_Room] = []
    start = 0
    while start < len(paths):
        window.at, stop = start, start
        number, call = window.get(Column.CALL), streams[start].call
        # It is read anew each time, since a call may learn its server after it began.
        room = _Room(None if call is None else call.server)
        senders: dict[int, _Sender] = {}
        receivers: dict[int, _Receiver] = {}
        while stop == start or (stop < len(paths) and 0 <= number == window.get(Column.CALL)):
            path: Path = paths[stop]
            sender, receiver = int(window.get(Column.SENDER)), int(window.get(Column.RECEIVER))
            path.room, path.sender = room, senders.get(sender) or _Sender()
            path.receiver = receivers.get(receiver) or _Receiver()
            if sender >= 0:
                senders[sender] = path.sender
            if receiver >= 0:
                receivers[receiver] = path.receiver
            window.at = stop = stop + 1
        each: _Receiver
        for person, each in receivers.items():
            each.as_sender = senders.get(person)
        rooms.append(room)
        start = stop
    return rooms


def _vote_on_people(path: Path) -> None:
    sender, receiver = path.sender, path.receiver
    sender.viewers.add(path.as_viewer)
    receiver.feeds.add(path.as_feed)
    if path.down:
        receiver.all_feeds.add(path.own)
    if path.up:
        sender.uplinks.add(path.seen.worst())
        sender.has_bad_link = sender.has_bad_link or path.seen.worst_passed_on() >= 1


def _vote_in_room(path: Path, stream: Any) -> None:
    room = path.room
    if path.down and not isnan(path.own):
        room.browsers.add(path.receiver.all_feeds.cast())
    if path.up and not isnan(path.seen.worst()):
        if (damage := path.sender.uplinks.cast()) >= 1:
            room.uplinks.add_hurt(stream.identity.sender)
        else:
            room.uplinks.votes.add(damage)
    elif not isnan(path.as_seen_feed):
        if (damage := path.receiver.seen_feeds.cast()) >= 1:
            room.downlinks.add_hurt(stream.identity.receiver)
        else:
            room.downlinks.votes.add(damage)
