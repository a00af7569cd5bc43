import random

import av
import numpy as np
import pytest

from qoemon.wire.video_payload import VIDEO_CODECS, sniff_codec
from tests.picture.senders import Datagrams, Packet, batch, is_key, send


def runs(packets, length, step=7):
    return [packets[at : at + length] for at in range(0, len(packets) - length, step)]


@pytest.mark.parametrize("codec", VIDEO_CODECS)
@pytest.mark.parametrize("snap", [None, 12])
def test_codec_is_told_from_mid_stream_despite_loss_and_reordering(codec, snap):
    rng = random.Random(1)
    arrived = [packet for packet in send(codec) if rng.random() > 0.05]
    arrived += rng.sample(arrived, 10)
    arrived.sort(key=lambda packet: packet.sequence + rng.uniform(0, 3))
    found = [sniff_codec(batch(run, snap)) for run in runs(arrived, 32)]
    assert set(found) <= {codec, None}
    assert found.count(codec) > 0.9 * len(found)


@pytest.mark.parametrize("codec", VIDEO_CODECS)
@pytest.mark.parametrize("declared", VIDEO_CODECS)
def test_only_the_true_codec_passes_when_declared(codec, declared):
    found = {sniff_codec(batch(run), declared) for run in runs(send(codec), 12)}
    assert found - {None} == ({codec} if declared == codec else set())


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_encrypted_payload_follows_no_codec(codec):
    rng = random.Random(2)
    for _ in range(1000):
        at = rng.randrange(len(send(codec)) - 12)
        run = send(codec)[at : at + 12]
        encrypted = [packet._replace(payload=rng.randbytes(len(packet.payload))) for packet in run]
        assert sniff_codec(batch(encrypted)) is None


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_retransmission_payload_follows_no_codec(codec):
    rng = random.Random(3)
    for high_byte in range(256):
        for first in (high_byte << 8 | low_byte for low_byte in (0x00, 0x80, 0xD0)):
            originals = sorted(rng.sample(range(40), 12))
            run = [
                packet._replace(
                    sequence=index,
                    payload=((first + original) & 0xFFFF).to_bytes(2) + packet.payload,
                )
                for index, original in enumerate(originals)
                for packet in [send(codec, bits_per_pixel=0.1)[20 + original]]
            ]
            assert sniff_codec(batch(run)) is None


@pytest.mark.parametrize("marker", [False, True])
def test_audio_with_any_constant_first_byte_follows_no_codec(marker):
    """Opus and AMR begin each packet with the same byte, and G.711's silence is all one byte."""
    rng = random.Random(4)
    for first in range(256):
        bodies = [lambda: rng.randbytes(rng.randrange(20, 160))] * 8
        for body in [*bodies, lambda first=first: bytes([first]) * 159, lambda: b"\xff\xfe"]:
            run = [Packet(0, n, 960 * n, marker, bytes([first]) + body()) for n in range(12)]
            assert sniff_codec(batch(run)) is None


@pytest.mark.parametrize(
    ("encoder", "rate", "bit_rate"),
    [
        *(("libopus", 48000, bit_rate) for bit_rate in (6000, 12000, 24000, 64000)),
        ("pcm_mulaw", 8000, 64000),
        ("pcm_alaw", 8000, 64000),
    ],
)
def test_real_audio_follows_no_codec(encoder, rate, bit_rate):
    loudness = np.repeat(np.random.default_rng(6).choice([0, 5, 3000], 250), rate // 50)
    sound = (loudness * np.sin(np.arange(5 * rate) * 2000 / rate)).astype(np.int16)
    datagrams = Datagrams()
    with av.open(datagrams, "w", format="rtp", container_options={"packetsize": "500"}) as muxer:
        stream = muxer.add_stream(encoder, rate=rate, layout="mono")
        stream.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(sound[None], "s16", "mono")
        frame.sample_rate, frame.pts = rate, 0
        muxer.mux(stream.encode(frame))
    packets = [
        Packet(0, index, int.from_bytes(datagram[4:8]), datagram[1] > 127, datagram[12:])
        for index, datagram in enumerate(datagrams)
    ]
    assert {sniff_codec(batch(run)) for run in runs(packets, 12, 1)} == {None}


def test_too_few_packets_decide_nothing():
    assert sniff_codec(batch([])) is None
    assert sniff_codec(batch(send("h264")[:5])) is None
    assert sniff_codec(batch(send("h264")[:30], snap=0)) is None


@pytest.mark.parametrize("codec", VIDEO_CODECS)
@pytest.mark.parametrize("bits_per_pixel", [0.1, 0.4])
def test_keyframes_are_those_that_the_encoder_was_asked_for(codec, bits_per_pixel):
    packets = batch(send(codec, bits_per_pixel=bits_per_pixel))
    frames = list(dict.fromkeys(packets.timestamp))
    assert set(packets.timestamp[packets.keyframe]) == set(frames[::20])


def test_keyframe_is_found_inside_an_aggregate_and_not_past_its_end():
    delimiter, parameters, idr = b"\0\2\x09\x10", b"\0\2\x67\x42", b"\0\2\x65\x88"
    payloads = [b"\x18" + delimiter + parameters + idr, b"\x18" + parameters, b"", idr[2:]]
    assert [is_key("h264", payload) for payload in payloads] == [True, False, False, True]
