"""The E-model, for sound alone: ITU-T G.107 and its wide-band and full-band versions.

Each codec is on the scale of its own band. Ratings here run from 0 to 100, after the division by
1.29 for wide band or 1.48 for full band.
"""

from typing import NamedTuple

import numpy as np

from qoemon.scoring.causes import AUDIO_CODEC, AUDIO_LOSS, DELAY, Words
from qoemon.wire.columns import Flags, Floats

OPUS_ROBUSTNESS = 10.1
"""Bpl, fitted to listeners' ratings of Opus under loss."""

_FULL_BAND, _WIDE_BAND, _NARROW_BAND = 148.0, 129.0, 93.2
# Ie of Opus by bit rate: Michael, Mittag and Möller, DAGA 2021. They measured nothing below
# 13 kb/s, where a quiet talker's variable rate also lies, so it costs no more there.
_OPUS_BITRATES = (13_000, 16_000, 24_000, 32_000, 48_000)
_OPUS_IMPAIRMENTS = (37.85, 21.96, 9.82, 2.58, 0.0)
_USUAL_OPUS_BITRATE = 32_000.0
_NARROW_CLOCK_RATE, _WIDE_CLOCK_RATE, _MOST_COMPRESSED_BITRATE = 8000, 16_000, 20_000


class Codec(NamedTuple):
    """From ITU-T G.113."""

    band: float
    impairment: float
    robustness: float


_G711 = Codec(_NARROW_BAND, 0.0, 25.1)
_IN_A_VIDEO_CALL = Codec(_FULL_BAND, 2.58, 15.0)
"""The NARX knows no audio codec, and the score must not jump when the camera is turned off. This
Bpl is that of browsers' recordings (García and others, 2020)."""
_CODECS = {
    "pcmu": _G711,
    "pcma": _G711,
    "g729": Codec(_NARROW_BAND, 11.0, 19.0),
    "g723": Codec(_NARROW_BAND, 15.0, 16.1),
    "gsm": Codec(_NARROW_BAND, 20.0, 10.0),
    "gsm-efr": Codec(_NARROW_BAND, 5.0, 10.0),
    "amr": Codec(_NARROW_BAND, 5.0, 10.0),
    "ilbc": Codec(_NARROW_BAND, 10.0, 28.0),
    # G.113 gives G.722 no Bpl. This one makes it about as robust as Opus.
    "g722": Codec(_WIDE_BAND, 13.0, 12.0),
    "amr-wb": Codec(_WIDE_BAND, 10.0, 4.9),
}


def likely_codecs(codec: Words, clock_rate: Floats, bitrate: Floats) -> Words:
    """Where no SDP names one, an RTP clock slower than Opus's shows a telephone's codec."""
    unnamed = np.flatnonzero(clock_rate <= _WIDE_CLOCK_RATE)
    unnamed = unnamed[np.equal(codec[unnamed], None)]  # type: ignore[call-overload]
    wide, bitrate = clock_rate[unnamed] > _NARROW_CLOCK_RATE, bitrate[unnamed]
    codec = codec.copy()
    codec[unnamed] = np.select(
        [wide, bitrate < _MOST_COMPRESSED_BITRATE], ["amr-wb", "g729"], "pcmu"
    )
    return codec


def mos_of_rating(rating: Floats) -> Floats:
    rating = np.clip(rating, 0, 100)
    return np.maximum(1 + 0.035 * rating + 7e-6 * rating * (rating - 60) * (100 - rating), 1.0)


def speech_mos(
    codec: Words,
    bitrate: Floats,
    concealed_ratio: Floats,
    delay_seconds: Floats,
    with_video: Flags,
    opus_robustness: float = OPUS_ROBUSTNESS,
) -> tuple[Floats, dict[str, Floats]]:
    """The scores, and each cause's share of the drop from a flawless call.

    A codec that is not known is taken for Opus.
    """
    bitrate = np.where(np.isnan(bitrate), _USUAL_OPUS_BITRATE, bitrate)
    impairment = np.interp(bitrate, _OPUS_BITRATES, _OPUS_IMPAIRMENTS)
    band, robustness = np.full(len(codec), _FULL_BAND), np.full(len(codec), opus_robustness)
    for name in _CODECS.keys() & set(codec.tolist()):
        rows = codec == name
        band[rows], impairment[rows], robustness[rows] = _CODECS[name]
    band[with_video], impairment[with_video], robustness[with_video] = _IN_A_VIDEO_CALL
    is_full = band == _FULL_BAND
    top = np.maximum(band, 100)
    percent = 100 * concealed_ratio
    of_loss = (np.where(is_full, 132, 95) - impairment) * percent / (percent + robustness)
    impairments = {
        AUDIO_LOSS: 100 * of_loss / top,
        AUDIO_CODEC: 100 * impairment / top,
        DELAY: delay_impairment(delay_seconds, with_video),
    }
    best, total = 100 * band / top, sum(impairments.values())
    mos = mos_of_rating(best - total)
    cost_of_a_point = (mos_of_rating(best) - mos) / np.maximum(total, 1e-12)
    return mos, {cause: points * cost_of_a_point for cause, points in impairments.items()}


def delay_impairment(seconds: Floats, with_video: Flags) -> Floats:
    """Idd, one way and with no echo. People who see each other are of the least touchy class."""
    power, unnoticed_seconds = np.where(with_video, 2.4, 6.0), np.where(with_video, 0.15, 0.1)
    x = np.log2(np.maximum(seconds / unnoticed_seconds, 1))
    impairment: Floats = 25 * (
        (1 + x**power) ** (1 / power) - 3 * (1 + (x / 3) ** power) ** (1 / power) + 2
    )
    return impairment
