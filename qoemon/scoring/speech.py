"""The E-model, for sound alone: ITU-T G.107 and its wide-band and full-band versions.

Each codec is on the scale of its own band. Ratings here run from 0 to 100, after the division by
1.29 for wide band or 1.48 for full band.
"""

from math import log2

from qoemon.native import TableRow, clip, known_or, raised_to
from qoemon.scoring.causes import Cause
from qoemon.scoring.priors import interpolated

OPUS_ROBUSTNESS = 10.1
"""Bpl, fitted to listeners' ratings of Opus under loss."""

_FULL_BAND, _WIDE_BAND, _NARROW_BAND = 148.0, 129.0, 93.2
# Ie of Opus by bit rate: Michael, Mittag and Möller, DAGA 2021. They measured nothing below
# 13 kb/s, where a quiet talker's variable rate also lies, so it costs no more there.
_OPUS_BITRATES = (13_000, 16_000, 24_000, 32_000, 48_000)
_OPUS_IMPAIRMENTS = (37.85, 21.96, 9.82, 2.58, 0.0)
_USUAL_OPUS_BITRATE = 32_000.0
_NARROW_CLOCK_RATE, _WIDE_CLOCK_RATE, _MOST_COMPRESSED_BITRATE = 8000, 16_000, 20_000


class Codec:
    """From ITU-T G.113."""

    band: float
    impairment: float
    robustness: float

    def __init__(self, band: float, impairment: float, robustness: float) -> None:
        self.band, self.impairment, self.robustness = band, impairment, robustness


_G711 = Codec(_NARROW_BAND, 0.0, 25.1)
IN_A_VIDEO_CALL = Codec(_FULL_BAND, 2.58, 15.0)
"""The NARX knows no audio codec, and the score must not jump when the camera is turned off. This
Bpl is that of browsers' recordings (García and others, 2020)."""
_SPEECH_CODECS = {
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


def opus_at(bitrate: float, robustness: float) -> Codec:
    bitrate = known_or(bitrate, _USUAL_OPUS_BITRATE)
    return Codec(_FULL_BAND, interpolated(bitrate, _OPUS_BITRATES, _OPUS_IMPAIRMENTS), robustness)


def likely_codec(name: str | None, clock_rate: float, bitrate: float) -> Codec:
    """One that is not known is taken for Opus, unless its slow RTP clock shows a telephone's."""
    if name is None and clock_rate <= _NARROW_CLOCK_RATE:
        name = "g729" if bitrate < _MOST_COMPRESSED_BITRATE else "pcmu"
    elif name is None and clock_rate <= _WIDE_CLOCK_RATE:
        name = "amr-wb"
    return _SPEECH_CODECS.get(name or "") or opus_at(bitrate, OPUS_ROBUSTNESS)


def mos_of_rating(rating: float) -> float:
    rating = clip(rating, 0, 100)
    return max(1 + 0.035 * rating + 7e-6 * rating * (rating - 60) * (100 - rating), 1.0)


def speech_mos(
    codec: Codec, concealed_ratio: float, delay_seconds: float, costs: TableRow | None = None
) -> float:
    """Also puts each cause's share of the drop from a flawless call."""
    top, percent = max(codec.band, 100.0), 100 * concealed_ratio
    most = (132.0 if codec.band == _FULL_BAND else 95.0) - codec.impairment
    of_loss = 100 * most * percent / (percent + codec.robustness) / top
    of_codec = 100 * codec.impairment / top
    of_delay = _delay_impairment(delay_seconds, codec is IN_A_VIDEO_CALL)
    best, total = 100 * codec.band / top, of_loss + of_codec + of_delay
    mos = mos_of_rating(best - total)
    if costs is not None:
        cost_of_a_point = (mos_of_rating(best) - mos) / max(total, 1e-12)
        costs.put(Cause.AUDIO_LOSS, of_loss * cost_of_a_point)
        costs.put(Cause.AUDIO_CODEC, of_codec * cost_of_a_point)
        costs.put(Cause.DELAY, of_delay * cost_of_a_point)
    return mos


def _delay_impairment(seconds: float, with_video: bool) -> float:
    """Idd, one way and with no echo. People who see each other are of the least touchy class."""
    power, unnoticed_seconds = 2.4 if with_video else 6.0, 0.15 if with_video else 0.1
    if not seconds > unnoticed_seconds:
        return 0.0
    x = log2(seconds / unnoticed_seconds)
    return 25 * (_norm_with_one(x, power) - 3 * _norm_with_one(x / 3, power) + 2)


def _norm_with_one(x: float, power: float) -> float:
    return raised_to(1 + raised_to(x, power), 1 / power)
