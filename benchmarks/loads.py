"""The simulator's rooms as loads. The largest are renumbered copies, which are quicker to make."""

import json
import re
from dataclasses import replace

import numpy as np

from qoemon.simulate import Capture, Meeting, busy_rooms

PEOPLE = 6
STREAMS_A_ROOM = PEOPLE * PEOPLE
_NAME = b"person 0000"
_SSRC_STEP = 2_654_435_761


def scaled(count, scale):
    return max(1, round(count * scale))


def meetings(rooms, seconds, **settings):
    return map(Meeting, busy_rooms(rooms, PEOPLE, seconds, **settings))


def captured(found):
    """One capture of all the meetings, and when each of their streams began."""
    starts = []

    def capture(meeting):
        starts.extend(meeting.room.start + stream.span[0] for stream in meeting.streams)
        return meeting.capture()

    return Capture.join(map(capture, found)), np.array(starts)


def copied_reports(found, copies, spread_seconds):
    """The plain RTCP of the meetings, again and again under other SSRCs, names and times."""
    capture = Capture.join(meeting.capture(media=False) for meeting in found)
    tracks = [track for meeting in found for stream in meeting.streams for track in stream.tracks]
    datagrams = capture.datagrams()
    reporters = datagrams.data.view(">u4")[datagrams.offset // 4 + 1]
    ssrcs = np.union1d([track.ssrc for track in tracks], reporters[reporters > 1])
    places = np.flatnonzero(np.isin(capture.data.view(">u4"), ssrcs))

    def copy(number):
        data = np.frombuffer(bytearray(_renamed(capture.data.tobytes(), number)), np.uint8)
        data.view(">u4")[places] += np.uint32(number * _SSRC_STEP % 2**32)
        rows = capture.rows.copy()
        rows["time"] += spread_seconds * number / copies
        return replace(capture, rows=rows, data=data)

    return Capture.join(map(copy, range(copies)))


def body(content):
    return json.dumps(content, separators=(",", ":")).encode()


def copied_body(text, number):
    """Janus's events or a browser's statistics, as those of other people in other rooms."""
    for key in (b'_id":', b'"room":') if b'"emitter"' in text else (b'"room":"',):
        text = text.replace(key, b"%s%d" % (key, 10 + number))
    if b'"type":64' in text:
        text = text.replace(b'"id":', b'"id":%d' % (10 + number))
    if b"ssrc" in text:
        ssrcs = rb'(?:(?<=ssrc:)|(?<=src":)|(?<=\d )|(?<=FID ))\d{5,10}\b'
        text = re.sub(ssrcs, lambda m: b"%d" % ((int(m[0]) + number * _SSRC_STEP) % 2**32), text)
        text = re.sub(rb'(ice-ufrag:|UsernameFragment":")', rb"\g<1>%02d" % number, text)
    return _renamed(text, number)


def _renamed(data, number):
    return data.replace(_NAME, _NAME[:-4] + b"%04d" % number)
