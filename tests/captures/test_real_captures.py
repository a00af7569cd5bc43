"""Captures of real programs, through the command line."""

import functools
import statistics
from collections import defaultdict

import pytest

from tests.support import needs
from tests.support.daemon import analyze

# The SSRCs that carry enough media to be a track, once for each leg, by tshark's count.
STREAMS = {
    "public/audio_late_and_lost.pcapng": [0xA9733981],
    "public/h264_ipv6.pcap": [0xC92A7E82],
    "public/hep3_compressed_sll.pcapng": [],
    "public/hep3_sip_rtcp.pcap": [],
    "public/meet_srtp_ipv6.pcapng": [0x78691914],
    "public/opus_dtmf_sll.pcap": [0x1C2C77CA],
    "public/rtcp_compound_sll.pcap": [],
    "public/rtp_vlan_mixed.pcapng": [0x1646, 0xB80974D8],
    "public/signal_srtcp.pcapng": [],
    "public/sip_pcma_sr_rr.pcap": [0x58F33DEA, 0x58F33DEA, 0xD2BD4E3E, 0xD2BD4E3E],
    "public/sip_zrtp_srtcp.pcap": [0xB72A7104, 0xBEE0F2ED],
    "public/video_pcma_congested.pcapng": [0x1BC08C28],
    "public/webrtc_av1.pcap": [0xD465AC89],
    "public/webrtc_h264.pcap": [0x6A5CC848],
    "public/webrtc_vp8.pcap": [0xEEDF3944],
    "public/webrtc_vp9.pcap": [0x0D2F602C],
    "recorded/janus_rtp_forward.pcap": [0x176799F5],
    "recorded/janus_webrtc_srtp.pcap": [0x176799F5, 0xD17F0612],
    "recorded/rtpengine_hep.pcap": [0x18327AD8, 0xD878AA86],
    "recorded/rtpengine_rtcp_wire.pcap": [0x18327AD8, 0x18327AD8, 0xD878AA86, 0xD878AA86],
}


@functools.cache
def streams_of(name):
    found = defaultdict(list)
    options = ["--no-pictures"] * name.startswith("recorded")
    for line in analyze(needs.shared(f"captures/{name}"), *options):
        found[line["stream"]].append(line)
    return list(found.values())


def recorded(name):
    return streams_of(f"recorded/{name}.pcap")


def mean(stream):
    return statistics.mean(line["mos"] for line in stream if line["mos"])


def total(stream, kind, field):
    return sum(line[kind][field] for line in stream)


@pytest.mark.parametrize("name", STREAMS)
def test_no_crash_and_no_phantom_stream(name):
    last = (stream[-1] for stream in streams_of(name))
    assert sorted((line["video"] or line["audio"])["ssrc"] for line in last) == STREAMS[name]


@pytest.mark.parametrize(("percent", "video", "audio"), [(0, 0, 0), (1, 33, 23), (5, 181, 111)])
def test_gstreamer_loss_counts(percent, video, audio):
    (stream,) = recorded(f"gst_loss{percent}_receiver")
    assert [total(stream, kind, "packets_expected") for kind in ("video", "audio")] == [3393, 2145]
    assert [total(stream, kind, "packets_lost") for kind in ("video", "audio")] == [video, audio]


def test_gstreamer_scores():
    clean, light, heavy = (mean(recorded(f"gst_loss{n}_receiver")[0]) for n in (0, 1, 5))
    assert clean >= 3.9 and heavy <= 1.6
    assert clean > light > heavy
    (from_the_sender,) = recorded("gst_loss5_sender")
    assert mean(from_the_sender) == pytest.approx(heavy, abs=0.5)


def test_rtpengine_by_hep_agrees_with_its_wire():
    lossy, clean = sorted(recorded("rtpengine_hep"), key=mean)
    assert all(line["video"] and line["audio"] for line in lossy + clean)
    assert mean(clean) >= 3.7 and mean(lossy) <= mean(clean) - 0.8
    by_hep = {stream[0]["video"]["ssrc"]: mean(stream) for stream in (lossy, clean)}
    for leg in recorded("rtpengine_rtcp_wire"):
        assert mean(leg) == pytest.approx(by_hep[leg[0]["video"]["ssrc"]], abs=0.2)


def test_janus_under_srtp():
    streams = {stream[-1]["direction"]: stream for stream in recorded("janus_webrtc_srtp")}
    for stream in streams.values():
        assert all(23 <= line["video"]["frame_rate"] <= 27 for line in stream if line["mos"])
    uplink, (forwarded,) = streams["uplink"], recorded("janus_rtp_forward")
    assert total(uplink, "video", "packets_lost") == 0
    assert min(line["mos"] for line in uplink) > 2.8
    for seen, plain in zip(uplink[1:], forwarded[1:], strict=True):
        # Only the forward shows the picture's size, and how few bits it has for it.
        assert seen["mos"] == pytest.approx(plain["mos"], abs=0.3)
    assert all(line["estimated"] for line in streams["downlink"])
    # Janus's own count of what the subscriber lost was 49.
    assert total(streams["downlink"][1:], "audio", "packets_lost") == pytest.approx(49, abs=10)


def test_late_packets_are_mostly_not_loss():
    (stream,) = streams_of("public/audio_late_and_lost.pcapng")
    assert 24 <= total(stream, "audio", "packets_lost") <= 35


def test_a_congested_video_is_not_taken_for_a_still_one():
    (stream,) = streams_of("public/video_pcma_congested.pcapng")
    assert max(line["mos"] for line in stream[-4:]) < 2
