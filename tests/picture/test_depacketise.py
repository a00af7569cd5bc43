import base64
import random

import pytest
from aiortc.codecs.h264 import h264_depayload

from qoemon.pictures.depacketise import depacketise
from qoemon.pictures.parameter_sets import ParameterSets, annex_b
from qoemon.wire.video_payload import NAL_FORMATS, VIDEO_CODECS, sniff_codec
from tests.picture.senders import batch, frames_of, send


def payloads_by_frame(codec):
    return [[packet.payload for packet in frame] for frame in frames_of(send(codec))]


def test_h264_agrees_with_aiortc():
    for payloads in payloads_by_frame("h264"):
        assert depacketise("h264", payloads) == ([b"".join(map(h264_depayload, payloads))], True)


@pytest.mark.parametrize("codec", ["h264", "h265", "vp8", "vp9"])
def test_unit_is_kept_up_to_its_gap(codec):
    keyframe = payloads_by_frame(codec)[20]
    (whole,) = depacketise(codec, keyframe).chunks
    (cut,) = depacketise(codec, [*keyframe[:3], None, *keyframe[4:]]).chunks
    assert whole.startswith(cut)
    assert 1000 < len(cut) < 3 * 1200 < len(whole)


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_frame_without_its_start_gives_nothing(codec):
    assert depacketise(codec, [None, *payloads_by_frame(codec)[20][-2:]]) == ([], False)


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_mangled_payloads_raise_nothing_and_cannot_grow(codec):
    rng = random.Random(7)
    for _ in range(400):
        at = rng.randrange(len(send(codec)) - 12)
        packets = []
        for packet in send(codec)[at : at + 12]:
            payload = bytearray(packet.payload[: rng.choice([1200, rng.randrange(12)])])
            if payload and rng.random() < 0.5:
                payload[rng.randrange(min(len(payload), 6))] = rng.randrange(256)
            packets.append(packet._replace(payload=bytes(payload)))
        payloads = [packet.payload for packet in packets]
        chunks = depacketise(codec, payloads).chunks
        assert all(chunks)
        assert sum(map(len, chunks)) <= 2 * sum(map(len, payloads)) + 50
        assert sniff_codec(batch(packets)) in (codec, None)


def test_vp9_descriptor_with_every_field():
    flexible = bytes.fromhex(
        "fe"  # I, P, L, F, B, E, V
        "8001"  # a 15-bit picture id
        "00"  # layer indices
        "0304"  # two references
        "38"  # two spatial layers, with sizes and a picture group
        "014000b402800168"  # 320x180 and 640x360
        "02040100"  # two pictures: one with a reference, one without
    )
    fixed = bytes.fromhex("ac010007")  # I, L, B, E; a 7-bit picture id; indices; TL0PICIDX
    assert depacketise("vp9", [flexible + b"low", fixed + b"high"]).chunks == [b"low", b"high"]


def test_av1_elements_get_their_sizes_back():
    first = b"\x68\x02\x08s\x34\x00" + bytes(100)  # Y, W=2, N: a header, and a frame's start
    second = b"\x80\x64" + bytes(100) + b"\x03\x2a\x01m"  # Z, W=0: the rest, and sized metadata
    obus = b"\x12\x00" + b"\x0a\x01s" + b"\x36\x00\xc8\x01" + bytes(200) + b"\x2a\x01m"
    assert depacketise("av1", [first, second]) == ([obus], True)


@pytest.mark.parametrize(
    "fmtp",
    [
        "sprop-parameter-sets=Z0I=,aM4=",
        "packetization-mode=1; Sprop-Parameter-Sets=aM4,Z0I;x",
        "sprop-parameter-sets=Z0I=,,é,A,ZQ==,aM4=",
    ],
)
def test_parameter_sets_from_sdp(fmtp):
    assert bytes(ParameterSets(NAL_FORMATS["h264"], fmtp)) == annex_b([b"\x67\x42", b"\x68\xce"])


def test_parameter_sets_are_bounded_with_the_newest_last():
    kept = ParameterSets(NAL_FORMATS["h264"], "sprop-sps=" + base64.b64encode(b"\x67a").decode())
    for number in [*range(256), 250]:
        kept.read(bytes([0x68, number]))
    newest = [bytes([0x68, number]) for number in (248, 249, 251, 252, 253, 254, 255, 250)]
    assert bytes(kept) == annex_b([b"\x67a", *newest])
