"""What Janus's events make of calls, however they arrive."""

import json
import random

import pytest

from qoemon.dialects.janus.follower import MOST_SERVERS
from tests.gateways.events import (
    CAROL_LEAVES,
    LOSS_BEGINS,
    LOSS_ENDS,
    Monitor,
    by_name,
    event,
    medium,
    meeting,
    of_the_room,
    on_time,
    scored,
    stamp_of,
    total,
)
from tests.support import needs
from tests.support.calls import T0

NAMES = {"alice", "carol", "alice to bob", "carol to bob"}


def lowest(scores, since=0, until=float("inf")):
    return min(s.mos for s in scores if s.model == "narx" and since < s.end <= until)


def video_rates(scores):
    videos = [score.video for score in scores if score.model == "narx"]
    return [video.packets_expected / video.seconds for video in videos]


def test_a_meeting_has_a_stream_for_each_publisher_and_each_feed_watched():
    streams = by_name(scored(meeting()))
    assert streams.keys() == NAMES
    for name, scores in streams.items():
        window = scores[2]
        assert window.direction == ("downlink" if " to " in name else "uplink")
        assert window.identity.room == "1234"
        assert (window.video.codec, window.audio.codec) == ("h264", "opus")
        assert window.video.ssrc and window.audio.ssrc
        assert window.video.bitrate == pytest.approx(850_000, rel=0.25)


def test_one_publishers_loss_lowers_her_streams_alone():
    streams = by_name(scored(meeting()))
    for name in ("alice", "alice to bob"):
        clean = lowest(streams[name], until=LOSS_BEGINS)
        assert lowest(streams[name], LOSS_BEGINS, LOSS_ENDS + 5) < clean - 0.25
        assert total(streams[name], "audio") == pytest.approx(48, abs=2)  # as Janus counts
    for name in ("carol", "carol to bob"):
        assert total(streams[name], "audio") == total(streams[name], "video") == 0


def test_a_publisher_who_leaves_takes_her_viewers_streams_along():
    monitor = Monitor().post(on_time(meeting()))
    for name, scores in by_name(monitor.replay).items():
        ended_at = monitor.ended_at.get(scores[0].stream, float("inf"))
        assert (ended_at < CAROL_LEAVES + 10) == name.startswith("carol")


def in_batches(events, seconds):
    batches = {}
    for each in events:
        batches.setdefault((stamp_of(each) // seconds + 1) * seconds, []).append(each)
    return list(batches.items())


def twice(events):
    return on_time(events) + [(now + 2.5, same) for now, same in on_time(events)]


def shuffled(events):
    delays = random.Random(4)
    return [(now + delays.uniform(0, 2.5), each) for now, each in on_time(events)]


def on_another_clock(events):
    return [(now + 3600, each) for now, each in on_time(events)]


@pytest.mark.parametrize("send", [lambda e: in_batches(e, 3), twice, shuffled, on_another_clock])
def test_delivery_makes_no_ghost_no_loss_and_no_false_rate(send):
    expected = by_name(scored(meeting()))
    requests = send(meeting())
    monitor = Monitor().post(requests).advance(max(now for now, _ in requests) + 7)
    streams = by_name(monitor.replay)
    assert streams.keys() == NAMES
    assert len(monitor.ended_at) == len(monitor.replay.ended) == len(NAMES)
    for name, scores in streams.items():
        assert total(scores, "video") <= total(expected[name], "video")
        assert total(scores, "audio") == pytest.approx(total(expected[name], "audio"), rel=0.15)
        audios = [score.audio for score in scores if score.mos]
        assert all(abs(audio.packets_expected / audio.seconds - 50) < 4 for audio in audios)


def test_the_recording_whose_video_loss_was_repaired():
    lines = needs.shared("captures/recorded/janus_events.jsonl").read_text().splitlines()
    streams = by_name(scored([json.loads(line) for line in lines]))
    assert streams.keys() == {"alice", "alice to bob"}
    assert total(streams["alice"], "video") == 0  # Janus counts 36 as lost
    assert total(streams["alice to bob"], "video") <= 1  # and here 31
    assert [scores[-2].estimated for scores in streams.values()] == [False, True]
    for scores in streams.values():
        assert 2.8 < lowest(scores) < scores[1].mos - 0.1
        assert total(scores, "audio") > 10


def test_a_start_in_mid_call_scores_only_what_happens_from_then_on():
    replay = scored([each for each in meeting() if stamp_of(each) > CAROL_LEAVES + 1])
    assert sorted(scores[0].direction for scores in replay.streams) == ["downlink", "uplink"]
    assert replay.lost("audio") == replay.lost("video") == 0
    assert all(scores[1].model == "narx" and scores[1].audio for scores in replay.streams)


def test_a_mid_that_passes_to_another_publisher_is_another_stream():
    feeds = ([{"mid": "1", "feed_id": feed, "feed_display": feed}] for feed in ("ann", "ben"))
    news = [
        of_the_room(at, "updated", streams=each) for at, each in zip((0, 20), feeds, strict=True)
    ]
    replay = scored([*news, *medium(60, sent=True)])
    assert by_name(replay).keys() == {"ann to a viewer", "ben to a viewer"}


LOST_THEN_REPAIRED = {
    "in the next second": {
        9: {"packets": -20, "lost": 20, "nacks-sent": 20},
        10: {"packets": 20, "retransmissions-received": 20},
    },
    "before it is counted": {
        9: {"nacks-sent": 20, "retransmissions-received": 20},
        10: {"lost": 20},
    },
    "each second, a second late": {
        second: {
            "lost": 5 * (second < 15),
            "nacks-sent": 5,
            "retransmissions-received": 5 * (second > 5),
        }
        for second in range(5, 16)
    },
}


@pytest.mark.parametrize("changes", LOST_THEN_REPAIRED.values(), ids=LOST_THEN_REPAIRED)
def test_repaired_loss_is_no_damage(changes):
    replay = scored(medium(20, changes))
    assert replay.mos
    assert replay.lost("video") == 0


def test_loss_that_stays_is_counted_once_and_no_old_repair_hides_it():
    changes = {
        3: {"nacks-sent": 9, "retransmissions-received": 9},
        9: {"packets": -7, "lost": 10, "nacks-sent": 20, "retransmissions-received": 3},
    }
    replay = scored(medium(20, changes))
    assert replay.lost("video") == 7
    assert total(replay.scores, "video", "packets_expected") == pytest.approx(1900, abs=10)


def test_an_outage_is_loss_but_a_jump_in_sequence_is_not():
    outage = {second: {"packets": -100} for second in range(6, 10)} | {10: {"lost": 400}}
    assert scored(medium(20, outage)).lost("video") == 400
    assert scored(medium(20, {10: {"lost": 9000}})).lost("video") == 0
    assert scored(medium(20, {10: {"lost-by-remote": 9000}}, sent=True)).lost("video") == 0


def test_a_viewers_count_that_dips_below_zero_is_no_loss():
    changes = {0: {"lost-by-remote": 0}, 5: {"lost-by-remote": 0xFFFFFF}}
    changes[8] = {"lost-by-remote": -0xFFFFFF}
    assert scored(medium(20, changes, sent=True)).lost("video") == 0


@pytest.mark.parametrize(("nacks", "least", "most"), [(0, 100, 100), (20, 1, 3)])
def test_a_viewers_video_loss_is_mostly_repaired_if_it_asks(nacks, least, most):
    changes = {second: {"lost-by-remote": 10, "nacks-received": nacks} for second in range(1, 11)}
    replay = scored(medium(15, changes, sent=True))
    assert least - 1 <= replay.lost("video") <= most
    assert replay.scores[1].estimated == bool(nacks)


def test_janus_cannot_repair_what_it_never_got():
    feeds = [{"mid": "1", "feed_id": 5, "feed_mid": "1"}]
    events = [of_the_room(0, "joined", id=5), of_the_room(0, "subscribing", 2, streams=feeds)]
    events += medium(20, {s: {"packets": -5, "lost": 5} for s in range(20)})
    changes = {s: {"packets": -5, "lost-by-remote": 5, "nacks-received": 15} for s in range(20)}
    streams = by_name(scored(events + medium(20, changes, sent=True, handle=2)))
    assert total(streams["5 to a viewer"], "video") == pytest.approx(95, rel=0.15)


def test_a_viewer_that_never_reports_gets_no_score():
    scores = scored(medium(20, sent=True, **{"out-link-quality": 0})).scores
    assert {(each.mos, each.reason) for each in scores} == {(None, "no receiver reports")}


def test_of_simulcast_the_highest_layer_that_flows_is_scored():
    thumbnail = medium(30, {second: {"packets": -80} for second in range(30)})
    full = medium(30, {second: {"packets": -100} for second in range(15, 30)}, media="video-sim2")
    (scores,) = scored(thumbnail + full).streams
    rates = [each.video.packets_expected / each.video.seconds for each in scores]
    assert (rates[1], rates[-1]) == pytest.approx((100, 20), rel=0.01)


ENDINGS = {
    "hang-up": event(10, 16, {"connection": "hangup"}),
    "detach": event(10, 2, {"name": "detached"}),
    "time-out": event(10, 1, {"name": "timeout"}),
    "leaving": of_the_room(10, "leaving", handle=0, id=5),
    "kick": of_the_room(10, "kicked", handle=0, id=5),
    "restart": event(10, 256, {"status": "started"}, handle=0),
}


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_a_stream_ends_at_once_and_events_overtaken_do_not_revive_it(ending):
    call = [of_the_room(0, "joined", id=5), *medium(10)]
    late = [(T0 + 11 + number / 10, [each]) for number, each in enumerate(call)]
    monitor = Monitor().post(on_time([*call, ending]) + late).advance(T0 + 16)
    assert len(monitor.ended_at) == 1
    assert list(monitor.follower.published_videos(T0 + 16)) == []
    assert len(monitor.finish().ended) == 1


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_an_old_end_that_comes_again_spares_the_next_call(ending):
    again = [of_the_room(11, "joined", id=5), *medium(100, start=12)]
    requests = on_time([*medium(10, {5: {"lost": 30}}), ending, *again])
    monitor = Monitor().post([*requests, (T0 + 20, [ending]), (T0 + 80, [ending])])
    replay = monitor.finish()
    assert [each.end - T0 for each in replay.scores if each.mos][-17:] == list(range(20, 105, 5))
    assert replay.lost("video") == 30


def test_counters_that_start_again_unannounced_are_no_loss():
    replay = scored(medium(10, lost=500) + medium(20, start=10))
    assert replay.lost("video") == 0
    assert video_rates(replay.scores) == pytest.approx([100] * 4, rel=0.01)


def test_a_count_that_no_link_could_carry_is_passed_over():
    rates = video_rates(scored(medium(20, {8: {"packets": 2**31}})).scores)
    assert rates == pytest.approx([100] * 4, rel=0.01)


@pytest.mark.parametrize("step_seconds", [-3600, -7, 7, 3600])
def test_a_step_of_janus_clock_costs_no_window(step_seconds):
    requests = on_time(medium(40))
    for _, (each,) in requests[17:]:
        each["timestamp"] += step_seconds * 10**6
    (scores,) = Monitor().post(requests).finish().streams
    assert video_rates(scores) == pytest.approx([100] * 8, rel=0.01)


def test_a_backlog_that_drains_quickly_makes_no_false_rate():
    events = medium(140)
    backlog = [(T0 + 120 + n / 100, events[n : n + 10]) for n in range(0, 120, 10)]
    replay = Monitor().post(backlog + on_time(events[122:])).finish()
    assert replay.scores[-1].end == T0 + 140
    assert all(rate == pytest.approx(100, rel=0.1) for rate in video_rates(replay.scores))


def test_a_medium_that_stops_gets_no_score():
    silence = {second: {"packets": -100} for second in range(10, 60)}
    assert [each.end - T0 for each in scored(medium(60, silence)).scores] == [5, 10]


@pytest.mark.parametrize(("late_packets", "is_cut"), [(0, True), (2, True), (50, False)])
def test_a_link_is_cut_when_sound_and_picture_stop_together(late_packets, is_cut):
    video = {second: {"packets": -100} for second in range(12, 24)}
    audio = {second: {"packets": -50} for second in range(13, 24)}
    audio[12] = {"packets": late_packets - 50}
    events = medium(30, video) + medium(30, audio, media="audio", mid="0")
    assert any(each.cause == "outage" for each in scored(events).scores) == is_cut


def test_an_uplinks_id_is_the_same_whichever_medium_is_heard_of_first():
    runs = (
        scored(medium(12, start=late) + medium(12, media="audio", mid="0", start=1 - late))
        for late in (0, 1)
    )
    assert len({each.stream for run in runs for each in run.scores}) == 1


def test_every_table_has_a_cap_and_room_comes_back():
    monitor = Monitor(most_streams=2)
    crowd = [each for n in range(1, 9) for each in medium(3, handle=n)]
    mids = [each for n in range(20) for each in medium(3, mid=str(n))]
    emitters = [each | {"emitter": str(n)} for n in range(80) for each in medium(1)]
    monitor.post([(T0 + 3, crowd), (T0 + 3, mids), (T0 + 3, emitters)])
    drops = monitor.counters.drops
    assert drops["janus_too_many_handles"] == 4 * 3
    assert drops["janus_too_many_media"] > 0
    assert drops["janus_too_many_gateways"] == 81 - MOST_SERVERS

    replay = monitor.post(on_time(medium(110, handle=50, start=100))).finish()
    assert replay.scores[-1].end == T0 + 110


def test_a_shed_room_has_no_readings_and_goes_on_with_the_same_tracks():
    follower, asked, tracks = Monitor().follower, set(), []
    for each in [of_the_room(0, "joined", id=5), *medium(90)]:
        now, is_shed = stamp_of(each), 5 < stamp_of(each) - T0 < 80
        sheds = lambda *room, a=is_shed: asked.add(room) or a  # noqa: E731
        follower.read(json.dumps(each).encode(), now, "", sheds)
        tracks += [it.table[0, 0] for it in follower.outbox.take(now) if hasattr(it, "table")]
    assert (asked, tracks) == ({(None, "7")}, [0] * 15)
