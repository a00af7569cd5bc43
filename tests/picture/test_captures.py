"""Other people's senders, and calls recorded from real gateways."""

import numpy as np
import pytest

from qoemon.wire.datagrams import Datagrams
from qoemon.wire.demux import Content, demultiplex
from qoemon.wire.rtp import Rtp, packets_of, parse_rtp
from qoemon.wire.video_payload import sniff_codec
from tests.support import needs
from tests.support.calls import captured

PLAIN_VIDEO = {
    "public/h264_ipv6.pcap": "h264",
    "public/video_pcma_congested.pcapng": "vp8",
    "public/webrtc_av1.pcap": "av1",
    "public/webrtc_h264.pcap": "h264",
    "public/webrtc_vp8.pcap": "vp8",
    "public/webrtc_vp9.pcap": "vp9",
    "recorded/gst_loss5_receiver.pcap": "h264",
    "recorded/janus_rtp_forward.pcap": "h264",
}
AUDIO_OR_ENCRYPTED = [
    "public/audio_late_and_lost.pcapng",
    "public/meet_srtp_ipv6.pcapng",
    "public/opus_dtmf_sll.pcap",
    "public/rtp_vlan_mixed.pcapng",
    "public/sip_pcma_sr_rr.pcap",
    "public/sip_zrtp_srtcp.pcap",
    "recorded/janus_webrtc_srtp.pcap",
]


def sniffed(name, length):
    """For each SSRC, the codec found in each run of its packets."""
    with needs.shared(f"captures/{name}").open("rb") as file:
        batches = [batch.datagrams for batch in captured(file, name)]
    datagrams, kinds = demultiplex(Datagrams.join(batches, "offset"))
    rows = np.flatnonzero(kinds == Content.RTP)
    headers = parse_rtp(datagrams, kinds)[rows]
    packets = packets_of(datagrams.data, datagrams.time[rows], headers, rows < 0)
    for ssrc in set(headers[:, Rtp.SSRC]) - {-1}:
        track = packets.select(headers[:, Rtp.SSRC] == ssrc)
        starts = range(0, max(len(track) - length, 1), 6)
        yield [sniff_codec(track.select(slice(at, at + length))) for at in starts]


@pytest.mark.parametrize(("name", "codec"), PLAIN_VIDEO.items())
def test_the_one_video_track_is_recognised(name, codec):
    (found,) = [found for found in sniffed(name, 64) if any(found)]
    assert set(found) <= {codec, None}
    assert found.count(codec) > 0.75 * len(found)


@pytest.mark.parametrize("name", AUDIO_OR_ENCRYPTED)
def test_audio_and_encrypted_tracks_follow_no_codec(name):
    assert {codec for found in sniffed(name, 12) for codec in found} == {None}
