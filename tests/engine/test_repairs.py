"""Retransmissions, and what an encrypted downlink gives away."""

import random
import struct
from dataclasses import replace
from pathlib import Path

import pytest

from qoemon.wire.datagrams import host_number
from tests.support import packets
from tests.support.calls import RECEIVER, SENDER, T0, audio, in_order, replay, traffic, video
from tests.support.daemon import analyze

AT_SENDER = {"gateway_hosts": frozenset([host_number(SENDER)])}
AT_RECEIVER = {"gateway_hosts": frozenset([host_number(RECEIVER)])}


def encrypted_feedback(track, nacks=True):
    rng = random.Random(1)
    reports = [
        (T0 + n, packets.receiver_report(1, packets.block(track.ssrc, 0))) for n in range(30)
    ]
    asks = [(p.time + 0.03, packets.nack(1, track.ssrc, 0)) for p in track.sent if p.lost and nacks]
    others = [(T0 + 0.5, packets.pli(1, track.ssrc))]
    return [track.datagram(t, packets.srtcp(p, rng), back=True) for t, p in reports + asks + others]


@pytest.mark.parametrize("bitrate", [150_000, 700_000], ids=["a packet a frame", "several"])
@pytest.mark.parametrize("ratio", [0.002, 0.03, 0.15])
def test_loss_repaired_in_time_is_no_damage_and_rtx_is_no_stream(ratio, bitrate):
    track = video(30, bitrate).losing(ratio, 1, 29)
    run = replay(
        in_order(track.rtp(), track.retransmissions(0.1 if ratio < 0.1 else 0.2), audio(30).rtp())
    )
    assert track.lost > 0
    assert (len(run.streams), run.lost("video")) == (1, 0)
    clean = replay(traffic("packets", video(30, bitrate), audio(30)))
    assert {score.features.broken_picture_ratio for score in run.scores} == {0}
    # Many repairs in a row hold the picture for a moment.
    assert ratio > 0.1 or min(run.mos) > min(clean.mos) - 0.1


@pytest.mark.parametrize("tag_bytes", [0, 10, 16])
@pytest.mark.parametrize("start", [0.0, 2.0, 4.8])
def test_a_browsers_probes_are_no_stream_and_its_repairs_still_count(start, tag_bytes):
    """As Chromium begins: padding with timestamps of its own, and two frames over and over."""
    track = video(30, start=start).losing(0.03, 10, 12)
    first, second = sorted({packet.timestamp for packet in track.sent})[:2]
    probes = [
        packets.filler(track.ssrc + 1000, 420 + n, first + 900 * n + 7, 97, tag_bytes)
        if n < 25
        else packets.rtp(track.ssrc + 1000, 420 + n, (first, second)[n % 2], bytes(900), 97, True)
        for n in range(80)
    ]
    probes = [track.datagram(T0 + start + 0.005 * (n + 1), probe) for n, probe in enumerate(probes)]
    run = replay(in_order(track.rtp(), probes, track.retransmissions(), audio(30, port=5000).rtp()))
    (stream,) = run.streams
    assert (stream[2].video.ssrc, run.lost("video")) == (track.ssrc, 0)


def reports_about_two(track, rate, lsr_of):
    """Each second an SR, and an RR about `track` and about an SSRC with no SR that loses 10%."""
    found = []
    for report in track.rtcp(interval=1):
        if report.source[0] == RECEIVER:
            own, count = report.payload[8:32], round(rate * (report.time - T0))
            lsr = lsr_of(int.from_bytes(own[16:20]))
            other = packets.block(track.ssrc + 1000, 500 + count, count // 10, lsr=lsr)
            report = report._replace(payload=packets.receiver_report(0x7777, own, other))
        found.append(report)
    return found


@pytest.mark.parametrize("rate", [10, 80])
@pytest.mark.parametrize(
    ("lsr_of", "sender_reports"),
    [(lambda _: 0, True), (lambda _: 0, False), (lambda lsr: lsr, True)],
    ids=["aiortc", "aiortc, receiver reports alone", "libwebrtc"],
)
def test_by_reports_alone_rtx_is_neither_a_stream_nor_audio(rate, lsr_of, sender_reports):
    reports = reports_about_two(video(30), rate, lsr_of)
    (stream,) = replay([d for d in reports if sender_reports or d.source[0] == RECEIVER]).streams
    assert all(score.audio is None for score in stream)
    assert min(score.mos for score in stream if score.mos) > 4


def test_real_reports_about_rtx_are_not_taken_for_audio():
    """The decrypted RTCP of two aiortc 1.18 peers: video alone, with 15% loss and RTX."""
    lines = analyze(Path(__file__).parent / "aiortc_rtx_reports.pcap")
    assert len({line["stream"] for line in lines}) == 1
    assert all(line["video"] and line["audio"] is None for line in lines)


def test_audio_whose_sender_reports_only_the_receiver_gets_is_not_taken_for_rtx():
    (stream,) = replay(reports_about_two(video(30), 50, lambda lsr: lsr + 999)).streams
    assert stream[2].features.audio_loss_ratio == pytest.approx(0.1, abs=0.01)


def test_rtx_that_has_stopped_is_no_stream_while_reports_still_name_it():
    track = video(60).losing(0.2, 1, 9)
    reports = [
        track.datagram(
            T0 + second,
            packets.receiver_report(1, packets.block(track.ssrc + 1000, 500 + 20 * min(second, 9))),
            back=True,
        )
        for second in range(60)
    ]
    run = replay(in_order(track.rtp(), track.retransmissions(), reports))
    (stream,) = run.streams
    assert all(score.audio is None for score in stream)
    assert len(run.ended) == 1


def test_a_repair_that_comes_too_late_mends_nothing():
    track = video(30).losing(0.005, 1, 28)
    run = replay(in_order(track.rtp(), track.retransmissions(0.9)))
    assert (len(run.streams), run.lost("video")) == (1, track.lost)


def test_a_receiver_that_gets_repairs_is_taken_to_get_a_keyframe_too():
    def broken_seconds(ratio):
        track = video(30, keyframe_seconds=100).losing(ratio, 1, 9)
        repairs = track.retransmissions()
        track.sent[len(track.sent) // 2].lost = True
        scores = replay(in_order(track.rtp(), repairs)).scores
        return sum(5 * score.features.broken_picture_ratio for score in scores)

    assert (broken_seconds(0), broken_seconds(0.03)) == pytest.approx((10, 2), abs=0.1)


def test_only_the_packets_sent_again_are_repaired():
    track = video(30).losing(0.03, 1, 29)
    repairs = track.retransmissions()[::2]
    assert replay(in_order(track.rtp(), repairs)).lost("video") == track.lost - len(repairs)


def test_a_repair_on_the_tracks_own_ssrc():
    track = video(20).losing(0.03, 1, 19)
    late = replace(
        track, sent=[replace(p, time=p.time + 0.3, lost=False) for p in track.sent if p.lost]
    )
    assert replay(in_order(track.rtp(), late.rtp())).lost("video") == 0


def test_turn_channels_give_the_same_scores():
    call = traffic("both", video(15).losing(0.02), audio(15))
    wrapped = [
        d._replace(payload=struct.pack(">HH", 0x4003, len(d.payload)) + d.payload) for d in call
    ]
    assert replay(wrapped).mos == replay(call).mos


def test_srtcp_is_counted_and_creates_no_state():
    run = replay(in_order(encrypted_feedback(video(30).losing(0.05))))
    assert (run.scores, list(run.counters.rejects)) == ([], ["rtcp_encrypted"])
    assert not run.ended


def test_direction_follows_the_gateways_address():
    call = traffic("both", video(10), audio(10))
    found = [
        replay(call, **options).scores[0].direction for options in (AT_SENDER, AT_RECEIVER, {})
    ]
    assert found == ["downlink", "uplink", "unknown"]


def test_a_downlink_is_never_called_perfect_only_because_no_gap_shows():
    run = replay(in_order(video(20).rtp(), audio(20).rtp()), **AT_SENDER)
    assert {(s.mos, s.reason) for s in run.scores} == {(None, "downlink without readable feedback")}


def test_a_downlink_takes_its_loss_from_readable_reports():
    track = video(30).losing(0.05)
    run = replay(in_order(track.rtp(at_sender=True), track.rtcp(interval=2)), **AT_SENDER)
    assert run.lost("video") == pytest.approx(track.lost, rel=0.1)
    assert max(run.mos) < 2.6
    assert not any(score.estimated for score in run.scores if score.mos)


def test_loss_before_and_after_the_point_of_capture_adds_up():
    before = video(40).losing(0.02, seed=1)
    both = before.losing(0.03, seed=2)
    run = replay(in_order(before.rtp(), both.rtcp(interval=2)))
    assert run.lost("video") == pytest.approx(both.lost, rel=0.1)


def test_retransmissions_on_an_encrypted_downlink_tell_the_audios_loss_as_an_estimate():
    track, sound = video(30).losing(0.06), audio(30, port=5000)
    seen = (track.rtp(at_sender=True), track.retransmissions(), sound.rtp())
    run = replay(in_order(*seen, encrypted_feedback(track)), **AT_SENDER)
    assert len(run.streams) == 1
    assert all(score.estimated for score in run.scores)
    assert run.lost("audio") == pytest.approx(0.06 * 1500, rel=0.2)
    assert run.lost("video") <= 2


def test_nacks_that_nothing_answers_show_no_loss_by_themselves():
    """mediasoup's viewers send 9 a second for a lost probe, on a link that loses nothing more."""
    track = video(30).losing(0.05)
    run = replay(in_order(track.rtp(at_sender=True), encrypted_feedback(track)), **AT_SENDER)
    assert run.mos and run.lost("video") == 0


def test_retransmissions_that_nobody_asked_for_are_probes():
    track, sound = video(30).losing(0.06), audio(30, port=5000)
    seen = (track.rtp(at_sender=True), track.retransmissions(), sound.rtp())
    run = replay(in_order(*seen, encrypted_feedback(track, nacks=False)), **AT_SENDER)
    assert run.lost("audio") == 0
    assert min(run.mos) > 3.9


@pytest.mark.parametrize("asks", [True, False])
def test_nacks_behind_reports_tell_repairs_from_probes(asks):
    """Without rtcp-rsize, Chromium sends only its congestion feedback in packets of their own."""
    track, sound, rng = video(30).losing(0.06), audio(30, port=5000), random.Random(1)
    report = packets.receiver_report(1, packets.block(track.ssrc, 0))
    sent = [(T0 + n, report) for n in range(30)]
    sent += [(T0 + n, packets.receiver_report(2) + packets.sdes(2, "x" * 20)) for n in range(30)]
    sent += [(T0 + n / 10, packets.rtcp(205, 15, bytes(24))) for n in range(300)]
    nack = report + packets.nack(1, track.ssrc, 0)
    sent += [(p.time + 0.03, nack) for p in track.sent if p.lost and asks]
    feedback = [track.datagram(t, packets.srtcp(p, rng), back=True) for t, p in sent]
    seen = (track.rtp(at_sender=True), track.retransmissions(), sound.rtp())
    run = replay(in_order(*seen, feedback), **AT_SENDER)
    assert run.lost("audio") == pytest.approx(0.06 * 1500 * asks, rel=0.2)


@pytest.mark.parametrize("longer_tag", [0, 6, -6])
def test_a_host_that_forwards_what_it_gets_is_taken_for_the_gateway(longer_tag):
    up = video(15)
    sent = [replace(p, time=p.time + 0.0004, timestamp=p.timestamp + 99_999) for p in up.sent]
    sent = [replace(p, size=p.size + longer_tag) for p in sent]
    down = replace(up, ssrc=0x3333, hosts=(RECEIVER, "192.0.2.3"), sent=sent)
    run = replay(in_order(up.rtp(), down.rtp(), encrypted_feedback(down)))
    found = {s[0].video.ssrc: s[0].direction for s in run.streams}
    assert found == {up.ssrc: "uplink", down.ssrc: "downlink"}


@pytest.mark.parametrize("gives_up", [False, True])
def test_reported_loss_that_was_nacked_counts_as_repaired_unless_a_keyframe_is_asked_for(gives_up):
    track = video(30).losing(0.03)
    asks = [
        (p.time + 0.02, packets.nack(track.receiver_ssrc, track.ssrc, p.sequence))
        for p in track.sent
        if p.lost
    ]
    asks += [(T0 + n, packets.pli(track.receiver_ssrc, track.ssrc)) for n in range(30) if gives_up]
    feedback = [track.datagram(time, payload, 1, back=True) for time, payload in asks]
    run = replay(in_order(track.rtcp(), feedback))
    assert len(run.streams) == 1
    assert (run.lost("video") > 0.7 * track.lost) if gives_up else (run.lost("video") <= 3)
    assert any(score.estimated for score in run.scores) != gives_up


@pytest.mark.parametrize("start", [0.0, 4.4, 4.9, 4.97])
def test_tracks_whose_timestamps_both_start_at_0_are_not_taken_for_repairs(start):
    tracks = [make(15, start=start, timestamp=0) for make in (video, audio)]
    (stream,) = replay(traffic("packets", *tracks)).streams
    assert stream[2].model == "narx"
    assert stream[2].audio is not None


def test_many_repairs_of_one_frame_count_before_their_ssrc_is_tied():
    track = video(15).losing(0.6, 10, 10.02)
    run = replay(in_order(track.rtp(), track.retransmissions()))
    assert track.lost > 5
    assert (len(run.streams), run.lost("video")) == (1, 0)


def test_beside_a_sender_a_window_that_no_report_covers_is_not_called_clean():
    track = video(30).losing(0.05)
    reports = [d for d in track.rtcp(interval=2) if d.time < T0 + 19.9]
    run = replay(in_order(track.rtp(at_sender=True), reports))
    assert max(run.mos) < 2.6
    assert run.scores[-1].reason == "downlink without readable feedback"


def test_a_receiver_that_gets_nothing_at_all_is_not_called_clean():
    track = video(30).losing(1.0, start=10)
    run = replay(in_order(track.rtp(at_sender=True), track.rtcp(interval=2)))
    assert [(score.mos < 2.5, score.reason) for score in run.scores[3:]] == [(True, "outage")] * 3


def test_old_nacks_do_not_forgive_new_loss():
    track = video(40).losing(0.05, 27, 37)
    asks = [
        track.datagram(T0 + 10 + n / 100, packets.nack(0x7777, track.ssrc, 1500 + n), 1, back=True)
        for n in range(60)
    ]
    assert replay(in_order(track.rtcp(interval=1), asks)).lost("video") == track.lost > 30


@pytest.mark.parametrize("ends", [(SENDER, RECEIVER), (SENDER, "192.0.2.3")])
def test_two_legs_that_miss_the_same_packets_are_each_repaired(ends):
    one = video(20).losing(0.03, 1, 19)
    other = replace(one, hosts=ends, port=6000)
    legs = [part for leg in (one, other) for part in (leg.rtp(), leg.retransmissions())]
    run = replay(in_order(*legs))
    assert (len(run.streams), run.lost("video")) == (2, 0)


@pytest.mark.parametrize("bitrate", [150_000, 700_000], ids=["a packet a frame", "several"])
def test_a_copy_that_comes_before_its_gap_shows_repairs_it(bitrate):
    track = video(30, bitrate).losing(0.2, 1, 5)
    ends = [p for p in track.sent if p.marker and p.time > T0 + 10][::50]
    for packet in ends:
        packet.lost = True
    repairs = [
        d._replace(time=d.time - 0.09) if d.time > T0 + 10 else d
        for d in track.retransmissions(0.1)
    ]
    run = replay(in_order(track.rtp(), repairs))
    assert len(ends) == 10
    assert {(s.video.packets_lost, s.video.frozen_seconds) for s in run.scores[2:]} == {(0, 0)}


def test_a_second_copy_of_a_frames_end_is_not_taken_for_its_start():
    track = video(20).losing(0.05, 1, 5)
    start = next(n for n, p in enumerate(track.sent) if p.marker and p.time > T0 + 12) + 1
    track.sent[start].lost = track.sent[start + 2].lost = True
    assert track.sent[start + 2].marker
    *earlier, _, end = track.retransmissions(0.1)
    (again,) = replace(
        track,
        ssrc=track.ssrc + 1000,
        payload_type=97,
        sent=[
            replace(
                track.sent[start + 2], time=end.time + 0.1, sequence=501 + track.lost, lost=False
            )
        ],
    ).rtp()
    assert replay(in_order(track.rtp(), earlier, [end, again])).lost("video") == 1


@pytest.mark.parametrize("sign", [None, "transport-cc", "SDP", "offer alone"])
def test_a_receiver_shows_that_it_repairs_before_its_first_nack(sign):
    track = video(15)
    more = [track.datagram(T0 + 2, packets.rtcp(205, 15, bytes(24)), 1, back=True)]
    more *= sign == "transport-cc"
    for host, port in ((SENDER, 25_000), (RECEIVER, 5000)):
        sdp = f"c=IN IP4 {host}\r\nm=video {port} RTP/AVPF 96\r\na=rtpmap:96 VP8/90000\r\n"
        agrees = sign == "SDP" or (sign == "offer alone" and host == SENDER)
        sip = "SIP/2.0 200 OK\r\n\r\nv=0\r\n" + sdp + "a=rtcp-fb:96 nack\r\n" * agrees
        more.append(track.datagram(T0, sip.encode(), 60))
    repairs = {score.video.repairs for score in replay(in_order(track.rtcp(1), more)).scores}
    assert repairs == {sign in ("transport-cc", "SDP")}
