"""Ciphertext gets no score, and damaged video keeps its own."""

import random

import pytest

from qoemon.wire.video_payload import VIDEO_CODECS
from tests.picture.ciphers import encrypted
from tests.picture.senders import START, frames_of, send
from tests.picture.test_viewer import KEYFRAMES_ONLY, watch

ENCRYPTED = "end-to-end encrypted"
CIPHERS = {
    "10 and 3 bytes clear": {},
    "whole headers clear": {"clear": (32, 32)},
    "XOR": {"mask": 0x5A},
}


def lossy(packets, share, seed=0):
    rng = random.Random(seed)
    return [*packets[:1], *(packet for packet in packets[1:] if rng.random() > share)]


@pytest.mark.parametrize("codec", VIDEO_CODECS)
@pytest.mark.parametrize("cipher", CIPHERS.values(), ids=CIPHERS)
@pytest.mark.parametrize("cores", [0.5, KEYFRAMES_ONLY])
def test_ciphertext_gets_no_score_and_no_freeze(codec, cipher, cores):
    for reading in watch(codec, encrypted(codec, send(codec), **cipher), cores=cores):
        assert reading.status == ENCRYPTED
        assert reading.frame_mos is reading.frozen_seconds is reading.quantiser is None


def test_the_reason_outlasts_a_senders_only_keyframe():
    packets = encrypted("vp8", send("vp8", keyframe_every=200))
    assert {reading.status for reading in watch("vp8", packets, 40)} == {ENCRYPTED}


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_a_cipher_that_is_turned_on_in_mid_call_and_off_again(codec):
    plain = send(codec, seconds=15, keyframe_every=100)
    packets = [
        secret if 4.95 < secret.time - START < 9.95 else packet
        for packet, secret in zip(plain, encrypted(codec, plain), strict=True)
    ]
    assert [each.status for each in watch(codec, packets, 15)] == ["scored", ENCRYPTED, "scored"]


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_ciphertext_that_lost_packets_gets_no_score_either(codec):
    readings = watch(codec, lossy(encrypted(codec, send(codec)), 0.1))
    assert [reading.frame_mos for reading in readings] == [None, None]


@pytest.mark.parametrize("codec", VIDEO_CODECS)
@pytest.mark.parametrize("share", [0.05, 0.2, 0.5])
def test_heavy_loss_is_not_taken_for_a_cipher(codec, share):
    for seed in range(3):
        readings = watch(codec, lossy(send(codec), share, seed))
        assert ENCRYPTED not in [reading.status for reading in readings]


@pytest.mark.parametrize("codec", ["h264", "h265", "vp8"])
def test_keyframes_that_were_corrupted_on_the_way_are_damage(codec):
    clean = send(codec, keyframe_every=200)
    packets, middle = list(clean), len(frames_of(clean)[0]) // 2
    packets[middle] = encrypted(codec, clean[middle - 1 : middle + 1])[1]
    assert watch(codec, packets)[1].frame_mos > 2 * watch(codec, clean)[1].frame_mos


@pytest.mark.parametrize("codec", VIDEO_CODECS)
def test_a_starved_encoder_is_not_taken_for_a_cipher(codec):
    readings = watch(codec, send(codec, bits_per_pixel=0.01), cores=KEYFRAMES_ONLY)
    assert [reading.status for reading in readings] == ["scored from a keyframe"] * 2
