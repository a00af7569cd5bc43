import json
import zlib

import pytest

from qoemon.dialects.rtcp_json import rtcp_of_json
from qoemon.wire.datagrams import Flow, host_number
from qoemon.wire.hep import parse_hep, split_frames
from qoemon.wire.rejected import Rejected
from qoemon.wire.sdp import Format, parse_sdp
from tests.support import packets
from tests.wire import parsed

ENDS = (("2001:db8::1", 4000), ("2001:db8::2", 5000))
FRAME = packets.hep(*ENDS, b"{}", time=100.5, call_id="call", key="secret")
SDP = """v=0
c=IN IP4 192.0.2.1
m=audio 5002 RTP/AVP 8 101
a=rtpmap:101 telephone-event/8000
m=application 9 UDP/DTLS/SCTP webrtc-datachannel
m=video 5000 RTP/AVP 96 97
c=IN IP6 2001:db8::1
a=mid:v
a=rtpmap:96 H264/90000
a=fmtp:96 packetization-mode=1
a=rtpmap:97 rtx/90000
a=ssrc-group:FID 11 12
a=ssrc:11 cname:x
"""


def test_hep_chunks():
    packet = parse_hep(FRAME)
    assert packet.flow == Flow(host_number(ENDS[0][0]), 4000, host_number(ENDS[1][0]), 5000)
    assert packet[1:5] == (100.5, 5, b"secret", "call")
    assert packet.payload() == b"{}"


def test_hep_cut_at_every_length_is_refused():
    for size in range(len(FRAME)):
        with pytest.raises(Rejected, match="hep_malformed"):
            parse_hep(FRAME[:size])


def test_compressed_payloads_have_a_limit():
    assert parse_hep(packets.hep(*ENDS, bytes(65536), zipped=True)).payload() == bytes(65536)
    bomb = packets.hep(*ENDS, bytes(50_000_000), zipped=True)
    with pytest.raises(Rejected, match="hep_too_large"):
        parse_hep(bomb).payload()
    with pytest.raises(Rejected, match="hep_malformed"):
        parse_hep(bomb.replace(zlib.compress(bytes(9))[:2], b"no", 1)).payload()


def test_a_tcp_stream_split_anywhere_gives_the_same_frames():
    stream = FRAME * 3
    for cut in range(len(stream)):
        first, rest = split_frames(stream[:cut])
        second, rest = split_frames(rest + stream[cut:])
        assert (first + second, rest) == ([FRAME] * 3, b"")
    assert split_frames(FRAME + b"GET / HTTP/1.1") == ([FRAME], None)


def test_rtpengine_repeats_keys_for_each_report_of_a_compound():
    block = '"report_blocks":[{"source_ssrc":%d,"highest_seq_no":9,"packets_lost":16777215}]'
    sender = '"sender_information":{"ntp_timestamp_sec":5,"ntp_timestamp_usec":0,'
    sender += '"octets":1,"rtp_timestamp":2,"packets":3}'
    text = f'{{"ssrc":1,{block % 10},{sender},"ssrc":2,{block % 20},"ssrc":3,{block % 30}}}\0'
    compound = parsed.compound(rtcp_of_json(text.encode()))
    assert [b[:3] for b in compound.blocks] == [
        (1, 10, -1),
        (2, 20, -1),
        (3, 30, -1),
    ]
    assert [report[0] for report in compound.sender_reports] == [2]


@pytest.mark.parametrize(
    "value",
    [
        5,
        "text",
        None,
        [1],
        {"ssrc": "x"},
        {"ssrc": 1e999},
        {"report_blocks": [{}]},
        {"report_blocks": 3},
    ],
)
def test_json_of_the_wrong_shape_is_refused(value):
    with pytest.raises(Rejected, match="hep_bad_json"):
        rtcp_of_json(json.dumps(value).encode())


def test_deeply_nested_json_is_refused():
    with pytest.raises(Rejected, match="hep_bad_json"):
        rtcp_of_json(b"[" * 60_000)


@pytest.mark.parametrize("text", [SDP, SDP.replace("\n", "\r\n"), SDP.replace("\n", "  \n\n\t")])
def test_sdp(text):
    audio, video = parse_sdp(text)
    assert (audio.kind, audio.port, audio.host) == ("audio", 5002, host_number("192.0.2.1"))
    assert [f.codec for f in audio.formats.values() if f.is_codec] == ["pcma"]
    assert (video.host, video.mid) == (host_number("2001:db8::1"), "v")
    assert video.formats[96] == Format("video", "h264", 90_000, "packetization-mode=1")
    assert (video.ssrcs, video.repair_ssrcs) == ({11}, {12})
