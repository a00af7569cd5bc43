"""A leg's media, repairs and probes as RTP, with Chromium's header extensions."""

from typing import NamedTuple

import numpy as np

from qoemon.simulate import layouts
from qoemon.simulate.capture import HEAD_BYTES, Capture, noise, words
from qoemon.simulate.links import NEVER, chance
from qoemon.simulate.media import SILENCE
from qoemon.simulate.tracks import SentTrack, Trips
from qoemon.simulate.truth import Leg
from qoemon.wire.columns import Bytes, Ints

TAG_BYTES = 10
_PADDING_BYTES = 255
_PADDING = np.array([0] * (_PADDING_BYTES - 1) + [_PADDING_BYTES], np.uint8)
PROBE_SSRC, _PROBE_TYPE, _PROBE_BYTES = 1234, 127, 1000
# Each element's first byte: its id, and its length less one.
_AUDIO_LEVEL, _SEND_TIME, _TRANSPORT_CC, _MID = 0x10, 0x22, 0x31, 0x40


class Sending(NamedTuple):
    """The packets of one SSRC."""

    track: SentTrack
    trips: Trips
    """The row is -1 where it carries none of the track's packets."""
    ssrc: int
    payload_type: int
    sequence: Ints
    ticks: Ints
    size: Ints


def probe_trips(leg: Leg) -> Trips:
    count, arrival = np.arange(len(leg.probes)), leg.link.cross(leg.probes)
    if not leg.is_uplink:
        arrival[chance(count, leg.seed) < leg.room.sfu.lost_probe_ratio] = NEVER
    return Trips(np.full(len(count), -1), leg.probes, arrival)


def sendings(leg: Leg) -> list[Sending]:
    found = []
    videos = [track for track in leg.tracks if track.kind == "video"]
    own_ssrc = not leg.is_uplink and leg.room.sfu.probes == "own ssrc"
    probes = probe_trips(leg)
    rtx_sequences: dict[int, int] = {}
    for track in leg.tracks:
        found.append(media(track))
        if track.rtx_ssrc:
            extra = probes if track in videos[:1] and not own_ssrc else Trips()
            first = rtx_sequences.get(track.ssrc, track.first_sequence * 7 % 2**15 or 1)
            found.append(_repairs(track, extra, first, leg))
            rtx_sequences[track.ssrc] = first + len(found[-1].size)
        else:
            found.append(_copies(found[-1], track.resent))
    if videos and own_ssrc:
        count = np.arange(len(leg.probes))
        sizes = np.full(len(count), _PROBE_BYTES)
        found.append(Sending(videos[0], probes, PROBE_SSRC, _PROBE_TYPE, count, 20 * count, sizes))
    return [sending for sending in found if len(sending.size)]


def media(track: SentTrack) -> Sending:
    packets = track.packets
    rows = np.arange(len(packets))
    numbers = track.first_sequence + rows, track.ticks(packets.taken), packets.size
    trips = Trips(rows, packets.time, track.arrival)
    return Sending(track, trips, track.ssrc, track.payload_type, *numbers)


def _copies(first: Sending, resent: Trips) -> Sending:
    sequence, ticks, size = (each[resent.row] for each in (first.sequence, first.ticks, first.size))
    return first._replace(trips=resent, sequence=sequence, ticks=ticks, size=size)


def _repairs(track: SentTrack, probes: Trips, first_sequence: int, leg: Leg) -> Sending:
    packets = track.packets
    probes = probes.select(probes.sent < track.span[1])
    if not leg.is_uplink and leg.room.sfu.probes == "copies":
        order = np.argsort(packets.time, kind="stable")
        sent = np.searchsorted(packets.time[order], probes.sent)
        probes = probes._replace(row=order[sent - 1]).select(sent > 0)
    trips = Trips.join([track.resent, probes])
    order = np.argsort(trips.sent, kind="stable")
    trips = trips.select(order)
    latest = packets.taken[np.searchsorted(packets.taken, trips.sent).clip(1) - 1]
    ticks = track.ticks(np.where(trips.row < 0, latest, packets.taken[trips.row]))
    if not leg.is_uplink:  # Only a browser gives padding the last frame's timestamp.
        ticks[trips.row < 0] = 0
    size = np.where(trips.row < 0, _PADDING_BYTES, packets.size[trips.row] + 2)
    numbers = first_sequence + np.arange(len(order)), ticks, size
    return Sending(track, trips, track.rtx_ssrc or 0, track.payload_type + 1, *numbers)


def has_transport_cc(leg: Leg, track: SentTrack) -> bool:
    sfu = leg.room.sfu
    negotiated = leg.room.encrypted and (leg.is_uplink or sfu.feedback == "transport-cc")
    return negotiated and (track.kind == "video" or sfu.audio_transport_cc)


def media_of(leg: Leg) -> Capture:
    found = sendings(leg)
    counted = [each.trips.sent for each in found if has_transport_cc(leg, each.track)]
    counts = np.argsort(np.argsort(np.concatenate([[], *counted]), kind="stable")) + 1
    mids = {track: leg.mids[each, track.kind] for each in leg.streams for track in each.tracks}
    parts = []
    for sending in found:
        track, (rows, sent, arrival) = sending.track, sending.trips
        elements: list[Ints | int] = []
        if track.kind == "audio" and (leg.is_uplink or leg.room.sfu.audio_level):
            level = track.packets.detail[rows]
            elements += [_AUDIO_LEVEL, level | (level < SILENCE) << 7]
        if track.kind == "video" and not leg.is_uplink:
            clock = (sent * 2**18).astype(np.int64)
            elements += [_SEND_TIME, clock >> 16, clock >> 8, clock]
        if has_transport_cc(leg, track):
            count, counts = counts[: len(rows)], counts[len(rows) :]
            elements += [_TRANSPORT_CC, count >> 8, count]
        if not leg.is_uplink:
            elements += [_MID, ord("0") + mids[track] % 10]
        time = leg.seen(sent, arrival)
        heads, header_bytes = headers(sending, elements)
        size = header_bytes + sending.size + TAG_BYTES * leg.room.encrypted
        seen = np.flatnonzero(time < NEVER)
        parts.append(Capture.of(leg.flow, leg.room.start + time[seen], size[seen], heads[seen]))
        if not leg.room.encrypted:
            _make_clear(parts[-1], sending, rows[seen], header_bytes)
    return Capture.join(parts)


def headers(sending: Sending, elements: list[Ints | int]) -> tuple[Bytes, int]:
    """Each packet's first bytes, and how many of those are its header."""
    rows, extension_words = sending.trips.row, -(-len(elements) // 4)
    marker = sending.track.packets.marker[rows] & (rows >= 0)
    padded = (rows < 0) & (sending.ssrc != PROBE_SSRC)
    flags = bool(elements) * layouts.EXTENDED | padded * layouts.PADDED
    numbers = sending.ssrc, sending.sequence, sending.ticks, sending.payload_type
    extension = [0xBEDE_0000 | extension_words, *[0] * extension_words] if elements else []
    fixed = words(*layouts.rtp(*numbers, marker, flags), *extension)
    heads = noise(sending.sequence + sending.ssrc, HEAD_BYTES)
    heads[:, : fixed.shape[1]] = fixed
    for place, element in enumerate(elements, 16):
        heads[:, place] = element
    return heads, fixed.shape[1]


def _make_clear(capture: Capture, sending: Sending, rows: Ints, header_bytes: int) -> None:
    """What only clear RTP shows: a repair's first number, padding's length, and real video."""
    track, heads = sending.track, capture.data.reshape(-1, HEAD_BYTES)
    before_payload = header_bytes
    if sending.ssrc == track.rtx_ssrc:
        before_payload += 2
        heads[:, header_bytes:before_payload] = words(track.first_sequence + rows)[:, 2:]
        capture.set_bodies(rows < 0, header_bytes, _PADDING, 0)
    if track.content:
        offsets = track.content.offsets(track.packets.select(rows[rows >= 0]))
        capture.set_bodies(rows >= 0, before_payload, track.content.data, offsets)
