"""What the fuzzer and the seeded property tests feed with bytes. No target may raise."""

import contextlib
import gzip
import io
import json
import random
import struct
from pathlib import Path

import numpy as np

from qoemon.analysis import Analysis
from qoemon.counters import Counters
from qoemon.dialects.janus.follower import Follower
from qoemon.dialects.mediasoup.follower import Follower as MediasoupFollower
from qoemon.dialects.rtcp_json import rtcp_of_json
from qoemon.engine import Engine, Options
from qoemon.errors import UserError
from qoemon.export.records import records
from qoemon.ledger import CODEC_NUMBERS, shows_keyframe
from qoemon.pictures.depacketise import depacketise
from qoemon.scoring.scorer import Scorer
from qoemon.sources.input_file import InputFile
from qoemon.wire.hep import parse_hep, split_frames
from qoemon.wire.rejected import Rejected
from qoemon.wire.video_payload import VIDEO_CODECS, sniff_codec
from tests.gateways.events import medium, meeting
from tests.picture.senders import Packet, batch
from tests.sip import fuzz_targets as sip_calls
from tests.support import packets
from tests.support.calls import T0, audio, captured, in_order, played, video
from tests.support.needs import ROOT
from tests.web import fuzz_targets as client_listener
from tests.wire import wrapping
from tests.wire.parsed import compound

_SCORER = Scorer(None)
_ENDS = (("192.0.2.1", 25_001), ("192.0.2.2", 5001))
_SIP = (
    b"INVITE sip:a SIP/2.0\r\nCall-ID: c\r\n\r\nv=0\r\nc=IN IP4 192.0.2.2\r\n"
    b"m=video 5000 RTP/AVP 96 97\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 a=b\r\n"
    b"a=ssrc-group:FID 1 2\r\na=ssrc:1 cname:x\r\nm=audio 5002 RTP/AVP 0\r\n"
)
_JSON = json.dumps(
    {
        "sender_information": dict.fromkeys(
            ("ntp_timestamp_sec", "ntp_timestamp_usec", "rtp_timestamp", "packets", "octets"), "5"
        ),
        "ssrc": 1,
        "report_blocks": [{"source_ssrc": 2, "highest_seq_no": 3, "packets_lost": 4, "lsr": "5"}],
        "sdes_information": [{"sdes_chunk_ssrc": 1, "type": 1, "text": "name"}],
    }
).encode()
_RTCP = (
    packets.sender_report(1, 5.0, 6, 7, 8, packets.block(2, 3))
    + packets.sdes(1, "name")
    + packets.nack(1, 2, 3, 5)
    + packets.pli(1, 2)
    + packets.bye(1)
)

_NEXT_PACKET = b"--"
_VIDEO_PAYLOADS = (
    "7800026742000268ce 7c858888 7c458888 419a",  # H.264
    "6001000340010c00034201aa 620193af 620153af 0201d0",  # H.265
    "90808001100200 80808001aaaa 9080800231",  # VP8
    "fe800100030438014000b40280016802040100aa ac010007bb",  # VP9
    "680208733400aa 8002aaaa032a016d",  # AV1
)


def check(updates):
    """What must hold of any window, whatever came in."""
    for update in updates:
        for record in records(update.windows, True) if update.windows else ():
            json.dumps(record, ensure_ascii=False, allow_nan=False).encode()
            assert record["mos"] is None or 1 <= record["mos"] <= 5
            for track in filter(None, (record["video"], record["audio"])):
                assert 0 <= (track["packets_lost"] or 0) <= (track["packets_expected"] or 0)


def rtcp(data):
    compound(data)
    compound(data, len(data) + 20)


def hep(data):
    split_frames(data)
    with contextlib.suppress(Rejected):
        rtcp_of_json(parse_hep(data).payload())


def rtcp_json(data):
    with contextlib.suppress(Rejected):
        rtcp_of_json(data)


def video_payload(data):
    """A run of payloads, read as each codec. An empty one stands for a lost packet."""
    payloads = data.split(_NEXT_PACKET)[:64]
    run = batch([Packet(T0, n, n // 3 * 3000, n % 3 == 2, p) for n, p in enumerate(payloads)])
    assert sniff_codec(run) in (*VIDEO_CODECS, None)
    for codec in VIDEO_CODECS:
        assert all(depacketise(codec, [payload or None for payload in payloads]).chunks)
        for payload in payloads:
            shows_keyframe(CODEC_NUMBERS[codec], payload, 0, len(payload))


def janus(data):
    """A request's body, and the calls that its events make."""
    engine = Engine(_SCORER, Options(), counters := Counters())
    with contextlib.suppress(Rejected):
        for each in Follower(counters, 100).take(data, T0):
            engine.take(each)
    check(engine.finish())


def mediasoup(data):
    """A post of the module, after the real one that came before it."""
    engine = Engine(_SCORER, Options(), counters := Counters())
    follower = MediasoupFollower(counters, 100)
    for second, body in enumerate((_MEDIASOUP_POSTS[0], data)):
        with contextlib.suppress(Rejected):
            for each in follower.take(body, T0 + second)[1]:
                engine.take(each)
    check(engine.finish())


def browser(data):
    """A file of statistics, or a dump."""
    engine = Engine(_SCORER, Options(), counters := Counters())
    with contextlib.suppress(UserError):
        check(Analysis([InputFile(io.BytesIO(data), "fuzz")], counters).updates(engine))


def capture(data):
    """File formats, link layers, TURN and RTP, and all that lies behind them."""
    engine = Engine(_SCORER, Options(), Counters())
    with contextlib.suppress(UserError), np.errstate(divide="raise"):
        file = captured(io.BufferedReader(io.BytesIO(data)), "fuzz")
        for datagrams, clock_stepped_back in file:
            check(engine.finish() if clock_stepped_back else ())
            check(played(engine, datagrams))
        check(engine.finish())


def frames(data):
    """IP packets in a row: tunnels, fragments, offload and TCP, with the state between them."""
    rows, _ = wrapping.read(enumerate(filter(None, data.split(_NEXT_PACKET))), link="raw")
    assert all(len(payload) <= size for _, payload, size in rows)


def _frame_runs():
    sent = wrapping.media(random.Random(1), 8, (20, 20))
    inner = wrapping.plain(sent[0])
    runs = [[wrap(inner)] for wrap in wrapping.TUNNELS.values()]
    runs += [[wrapping.plain(b"".join(sent[:4])), wrapping.plain(b"".join(sent[4:]))[:50]]]
    for ends in ((), (("::1", 1), ("::2", 2))):
        runs += [[*wrapping.fragments(wrapping.plain(sent[0], *ends), 16, 1)][::-1]]
    for frame in (*wrapping.FRAMINGS.values(), lambda payload: packets.hep(*_ENDS, payload)):
        stream = b"".join(map(frame, sent))
        places = (0, 180, 240, 210, 270)
        runs += [[wrapping.segment(at, stream[at : at + (30 if at else 180)]) for at in places]] * 4
    return [_NEXT_PACKET.join(run) for run in runs]


def _captures():
    picture = video(4, 40_000, frame_rate=10).losing(0.1)
    sound = audio(4, packet_rate=10, hosts=("2001:db8::1", "2001:db8::2"))
    reports = picture.rtcp(interval=1)
    in_turn = [
        d._replace(payload=struct.pack(">HH", 0x4000, len(d.payload)) + d.payload) for d in reports
    ]
    signalling = [reports[0]._replace(payload=p) for p in (_SIP, packets.hep(*_ENDS, _JSON))]
    call = in_order(picture.rtp(), picture.retransmissions(), in_turn, signalling)
    return [
        packets.pcap(call, link="vlan", snap=200),
        packets.pcap(in_order(picture.rtp(), reports), link="raw", snap=48),
        packets.pcap(reports, link="sll"),
        packets.pcapng(in_order(sound.rtp(), sound.rtcp(interval=1)), links=("sll2", "null")),
    ]


def _video_runs():
    return [_NEXT_PACKET.join(4 * [*map(bytes.fromhex, run.split())]) for run in _VIDEO_PAYLOADS]


def _browser_files():
    def head(name, lines):
        saved = gzip.decompress((ROOT / "tests/dialects" / name).read_bytes())
        return b"".join(saved.splitlines(keepends=True)[lines])

    dump = b"RTCStatsDump\n{}\n" + head("chromium_rtcstats.gz", slice(51, 54))
    return [head("two_browsers.jsonl.gz", slice(2, 4)), dump]


def _janus_bodies():
    recorded = meeting()
    of_rooms = [each for each in recorded if each["type"] == 64]
    one_of_each_type = {each["type"]: each for each in recorded}.values()
    return [json.dumps(events).encode() for events in (medium(12), of_rooms, *one_of_each_type)]


_MEDIASOUP_CALL = Path(__file__).parents[1] / "gateways/mediasoup_call.jsonl.gz"
_MEDIASOUP_POSTS = gzip.decompress(_MEDIASOUP_CALL.read_bytes()).splitlines()[10:14]

# Name: (target, well-formed inputs to start from)
TARGETS = {
    "rtcp": (rtcp, [_RTCP, packets.srtcp(_RTCP, random.Random(1))]),
    "hep": (hep, [packets.hep(*_ENDS, _JSON, 1.5, zipped=z, key="k") for z in (False, True)]),
    "rtcp_json": (rtcp_json, [_JSON]),
    **sip_calls.TARGETS,
    "video": (video_payload, _video_runs()),
    "janus": (janus, _janus_bodies()),
    "mediasoup": (mediasoup, _MEDIASOUP_POSTS[1:]),
    "browser": (browser, _browser_files()),
    "frames": (frames, _frame_runs()),
    "capture": (capture, _captures()),
    **client_listener.TARGETS,
}
