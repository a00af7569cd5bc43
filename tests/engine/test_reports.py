"""What RTCP alone must give."""

import random
from dataclasses import replace

import pytest

from tests.support import packets
from tests.support.calls import MIRROR, T0, Replay, audio, in_order, replay, traffic, video

TRACK = audio(1)


def reports(*rows, ssrc=TRACK.ssrc):
    """Receiver reports from rows of seconds, highest sequence number and cumulative loss."""
    return [
        TRACK.datagram(
            T0 + row[0], packets.receiver_report(9, packets.block(ssrc, *row[1:])), back=True
        )
        for row in rows
    ]


def losses(run):
    return [score.audio.packets_lost for score in run.scores]


def test_sender_and_receiver_reports_give_rates_jitter_and_round_trip():
    (stream,) = replay(traffic("reports", video(31), audio(31))).streams
    window = stream[3]
    assert (stream[3].model, window.evidence) == ("narx", "reports")
    assert window.video.bitrate == pytest.approx(700_000, rel=0.06)
    assert window.audio.bitrate == pytest.approx(32_000, rel=0.02)
    # Two sender reports give each clock rate, and so the unit of its jitter.
    assert [track.jitter_seconds for track in (window.video, window.audio)] == pytest.approx(
        [0.004, 0.004]
    )
    assert window.rtt_seconds == pytest.approx(0.04, abs=1e-3)
    assert window.video.frame_rate is None


def test_receiver_reports_alone_are_scored_and_tell_audio_from_video():
    (stream,) = replay(traffic("receiver-reports", video(31), audio(31))).streams
    window = stream[2]
    assert (window.video.ssrc, window.audio.ssrc, stream[2].model) == (0x1111, 0x2222, "narx")
    assert (window.video.bitrate, window.audio.jitter_seconds, window.rtt_seconds) == (None,) * 3


def test_a_report_that_spans_a_boundary_is_shared_out_by_time():
    run = replay(reports((0, 0, 0), (4, 200, 0), (9, 450, 50), (15, 750, 50)))
    assert losses(run) == [10, 40, 0]
    assert [score.audio.packets_expected for score in run.scores] == [250] * 3


@pytest.mark.parametrize("seed", range(8))
def test_shares_add_up_to_the_reported_whole_at_any_spacing(seed):
    rng, rows = random.Random(seed), [(0.0, 2**32 - 3000, 2**23 - 40)]
    for _ in range(40):
        seconds = rng.uniform(0.5, 7.5)
        count = round(50 * seconds)
        rows.append(
            (rows[-1][0] + seconds, rows[-1][1] + count, rows[-1][2] + rng.randint(0, count // 4))
        )
    run = Replay.start()
    for datagram in reports(*rows):
        run.take(run.engine.advance(datagram.time)).feed([datagram])
    run.finish()
    assert run.lost("audio") == rows[-1][2] - rows[0][2]
    assert sum(s.audio.packets_expected for s in run.scores) == rows[-1][1] - rows[0][1]


@pytest.mark.parametrize("offset", [-1, 250_000])
def test_only_differences_of_cumulative_loss_count(offset):
    run = replay(traffic("reports", video(31, lost_offset=offset), audio(31, lost_offset=offset)))
    assert run.mos == replay(traffic("reports", video(31), audio(31))).mos
    assert run.lost("video") == 0


def test_a_late_packet_that_the_receiver_takes_back_is_not_loss():
    rows = [(n, 50 * n, lost) for n, lost in enumerate([0, 0, 3, 0, 0, 0, 0, -2, -2, 0, 0])]
    assert replay(reports(*rows)).lost("audio") <= 2
    assert replay(reports(*rows[:6])).lost("audio") == 0


@pytest.mark.parametrize("jump_is_called_loss", [False, True])
@pytest.mark.parametrize("jump", [1500, 20_000, 50_000, -3000])
def test_a_sequence_jump_is_not_loss(jump, jump_is_called_loss):
    rows = [
        (5 * n, 9000 + 250 * n + jump * (n > 2), jump * (n > 2) * jump_is_called_loss)
        for n in range(9)
    ]
    run = replay(reports(*rows))
    assert len(run.streams) == 1
    assert {score.model for score in run.scores} == {"emodel"}
    assert run.lost("audio") == 0
    assert run.scores[-1].end >= T0 + 35


def test_reports_that_come_twice_or_out_of_order_make_no_loss():
    rows = [(0, 0, 0), (5, 250, 10), (5.1, 250, 10), (7, 0, 0), (10, 500, 10), (15, 750, 10)]
    assert losses(replay(reports(*rows))) == [10, 0, 0]


@pytest.mark.parametrize(("rtt", "expected"), [(0.3, 0.3), (-0.005, 0.0)])
def test_round_trip_uses_one_clock_and_is_never_negative(rtt, expected):
    # The sender's clock is an hour off, which must not matter.
    datagrams = []
    for n in range(4):
        time, wrong = T0 + 5 * n, T0 + 5 * n + 3600
        block = packets.block(1, 250 * n, lsr=packets.ntp(wrong) >> 16 & 0xFFFFFFFF, dlsr=65_536)
        datagrams += [
            TRACK.datagram(time, packets.sender_report(1, wrong, 40_000 * n, 250 * n, 40_000 * n)),
            TRACK.datagram(time + 1 + rtt, packets.receiver_report(2, block), back=True),
        ]
    assert replay(datagrams).scores[1].rtt_seconds == pytest.approx(expected, abs=1e-4)


def test_lsr_zero_gives_no_round_trip():
    track = audio(20)
    sent = [d for d in track.rtcp() if d.payload[1] == 200]
    run = replay(in_order(sent, track.rtcp(sender_reports=False)))
    assert run.mos
    assert {score.rtt_seconds for score in run.scores} == {None}


def test_sender_counters_wrap():
    datagrams = []
    for n in range(5):
        counters = (2**32 - 90_000 + 40_000 * n, 2**32 - 600 + 250 * n, 2**32 - 99_000 + 40_000 * n)
        sent = packets.sender_report(TRACK.ssrc, T0 + 5 * n, *counters)
        datagrams += [TRACK.datagram(T0 + 5 * n, sent), *reports((5 * n, 250 * n, 0))]
    assert [s.audio.bitrate for s in replay(datagrams).scores] == pytest.approx([64_000] * 4)


def test_every_block_is_routed_alone_and_ssrc_0_is_ignored():
    datagrams = []
    for n in range(4):
        blocks = [packets.block(ssrc, 250 * n, ssrc * n) for ssrc in range(40)]
        compound = packets.receiver_report(99, *blocks[:31]) + packets.receiver_report(
            99, *blocks[31:]
        )
        datagrams.append(TRACK.datagram(T0 + 5 * n, compound, back=True))
    found = {s[1].audio.ssrc: s[1].audio.packets_lost for s in replay(datagrams).streams}
    assert found == {ssrc: ssrc for ssrc in range(1, 40)}


def test_receivers_that_all_call_themselves_ssrc_1_stay_apart():
    one = audio(31, receiver_ssrc=1, receiver_cname=None)
    other = replace(one, hosts=(one.hosts[0], "192.0.2.3")).losing(0.1)
    means = sorted(s[2].mos for s in replay(traffic("reports", one, other)).streams)
    assert means[0] < 3.8 < 4.3 < means[1]


def test_a_sender_with_no_receiver_reports_gets_a_reason_and_no_score():
    run = replay([d for d in video(31).rtcp() if d.payload[1] == 200], MIRROR)
    assert {(s.mos, s.reason) for s in run.scores} == {(None, "no receiver reports")}


def test_reports_of_a_source_that_sends_nothing_give_no_score():
    run = replay(reports(*[(5 * n, 250 * min(n, 2), 0) for n in range(8)]))
    assert [score.end - T0 for score in run.scores] == [5, 10]


def test_a_window_is_scored_as_soon_as_a_report_covers_it():
    run = Replay.start().feed(reports((0, 0, 0), (4, 200, 0), (9, 450, 0), (12, 600, 0)))
    assert run.take(run.engine.advance(T0 + 12.5)).scores[-1].end == T0 + 10
    assert run.take(run.engine.advance(T0 + 16)).scores[-1].end == T0 + 10
    run.feed(reports((17, 850, 0)))
    assert run.take(run.engine.advance(T0 + 17.5)).scores[-1].end == T0 + 15


def test_a_few_mirrored_packets_do_not_keep_the_reports_from_being_scored():
    track = video(45)
    run = replay(in_order(track.rtp()[:8], track.rtcp()), MIRROR)
    assert run.scores[-2].evidence == "reports"
    assert run.scores[-2].mos > 3.9


@pytest.mark.parametrize(
    ("payload_type", "bitrate"), [(0, 64_000), (18, 8000)], ids=["G.711", "G.729"]
)
def test_a_telephone_call_scores_the_same_where_no_sdp_names_its_codec(payload_type, bitrate):
    sound = audio(30, bitrate, payload_type=payload_type, clock_rate=8000)
    named, unnamed = (replay(traffic(way, sound)).scores[3] for way in ("packets", "reports"))
    assert named.audio.codec and not unnamed.audio.codec
    assert unnamed.mos == pytest.approx(named.mos, abs=0.05)
