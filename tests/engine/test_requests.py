"""Which of a viewer's videos its encrypted requests are about."""

import random
from dataclasses import replace

import numpy as np
import pytest

from qoemon.wire.datagrams import host_number
from tests.support import packets
from tests.support.calls import SENDER, T0, in_order, replay, video

LOSS_AT, BEAT_SECONDS = 11.0, 0.11


def tiles():
    """As Janus sends them: on one transport, and with timestamps that both start at 0."""
    return [
        video(20, bitrate, 15, 100, start, ssrc=ssrc, timestamp=0)
        for ssrc, bitrate, start in ((1, 300_000, 0), (2, 250_000, 0.02))
    ]


def feedback(track, message, *times):
    sealed = (packets.srtcp(message, random.Random(time)) for time in times)
    return [track.datagram(T0 + t, each, back=True) for t, each in zip(times, sealed, strict=True)]


def asks(track, *times):
    return feedback(track, packets.nack(9, track.ssrc, 0), *times)


def answered(track, since, at, first=500):
    """A request for all since then, and its answer, numbered backward as Janus does."""
    lost = [p for p in track.sent if since <= p.time - T0 < at - 0.03]
    again = [
        replace(p, time=T0 + at + 0.001, sequence=first + number, size=p.size + 2)
        for number, p in enumerate(lost)
    ]
    rtx = replace(track, ssrc=track.ssrc + 1000, payload_type=97, sent=again[::-1])
    return asks(track, at) + rtx.rtp()


def insists(track, since, until):
    return asks(track, *np.arange(since + BEAT_SECONDS, until, BEAT_SECONDS).tolist())


def with_keyframe(track, at):
    ticks = next(p.timestamp for p in track.sent if p.time > T0 + at)
    sent = [replace(p, size=p.size * 5 // 2) if p.timestamp == ticks else p for p in track.sent]
    return replace(track, sent=sent)


def watched(tracks, *more):
    """For each video, its frozen seconds and the frames that it showed from 10 s to 15 s."""
    report = packets.receiver_report(9, packets.block(1, 0))
    alive = feedback(tracks[0], report, *np.arange(0.5, 20, 0.3).tolist())
    seen = in_order(*(track.rtp() for track in tracks), alive, *more)
    run = replay(seen, gateway_hosts=frozenset([host_number(SENDER)]))
    videos = [[s.video for s in run.scores if s.video.ssrc == track.ssrc] for track in tracks]
    frozen = [sum(each.frozen_seconds or 0 for each in own) for own in videos]
    return frozen, [5 * own[2].shown_frame_rate for own in videos]


@pytest.mark.parametrize("hurt", [0, 1])
def test_a_late_repair_freezes_only_its_own_video_which_then_catches_up(hurt):
    tracks = tiles()
    frozen, frames = watched(tracks, answered(tracks[hurt], LOSS_AT, LOSS_AT + 0.6))
    assert (frozen[hurt], frozen[1 - hurt]) == (pytest.approx(0.6, abs=0.1), 0)
    assert frames == pytest.approx([75, 75], abs=1)


@pytest.mark.parametrize("hurt", [0, 1])
@pytest.mark.parametrize("seconds", [1.5, 3.1])
def test_requests_that_keep_the_beat_of_an_answered_one_are_for_its_video(hurt, seconds):
    tracks, asked_at = tiles(), LOSS_AT + 0.1
    tracks[hurt] = with_keyframe(tracks[hurt], LOSS_AT + seconds)
    frozen, frames = watched(
        tracks,
        answered(tracks[hurt], LOSS_AT, asked_at),
        answered(tracks[1 - hurt], LOSS_AT, asked_at + 0.05),
        insists(tracks[hurt], asked_at, LOSS_AT + seconds + 0.2),
    )
    assert (frozen[hurt], frozen[1 - hurt]) == (pytest.approx(seconds, abs=0.25), 0)
    assert frames[hurt] == pytest.approx(75 - 15 * seconds, abs=3)
    assert frames[1 - hurt] == pytest.approx(75, abs=1)


def test_requests_for_what_the_gateway_never_had_freeze_no_other_video():
    well, hurt = tiles()
    hurt = with_keyframe(hurt.losing(1, LOSS_AT, LOSS_AT + 0.1), LOSS_AT + 3.1)
    repaired = answered(well, LOSS_AT - 0.5, LOSS_AT - 0.4)
    frozen, _ = watched([well, hurt], repaired, insists(hurt, LOSS_AT + 0.05, LOSS_AT + 4))
    assert frozen == [0, pytest.approx(3.1, abs=0.25)]


def test_nor_do_they_when_that_video_then_falls_silent():
    well, hurt = tiles()
    hurt = hurt.losing(1, LOSS_AT, LOSS_AT + 0.1).losing(1, LOSS_AT + 0.2, LOSS_AT + 2.5)
    repaired = answered(well, LOSS_AT - 0.5, LOSS_AT - 0.4)
    frozen, _ = watched([well, hurt], repaired, insists(hurt, LOSS_AT + 0.6, LOSS_AT + 2.5))
    assert frozen[0] == 0


def test_with_no_frequent_feedback_it_is_not_claimed_that_nothing_froze():
    track = tiles()[0]
    alive = feedback(track, packets.receiver_report(9, packets.block(1, 0)), *range(1, 20))
    run = replay(in_order(track.rtp(), alive), gateway_hosts=frozenset([host_number(SENDER)]))
    assert {(each.video.frozen_seconds, each.mos > 4) for each in run.scores} == {(None, True)}
