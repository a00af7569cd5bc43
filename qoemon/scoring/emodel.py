"""The E-model (ITU-T G.107) on its narrow-band scale, for streams without video."""

import math

from qoemon.scoring.score import AUDIO_CODEC, AUDIO_LOSS, DELAY

_DEFAULT_RATING = 93.2
# Equipment impairment Ie and loss robustness Bpl, from ITU-T G.113 Appendix I.
_G711_WITH_CONCEALMENT = (0.0, 25.1)
_CODECS = {"g729": (11.0, 19.0), "g723": (15.0, 16.1), "gsm-efr": (5.0, 10.0)}
_PACKETISATION_SECONDS = 0.04


def mos_of_rating(rating: float) -> float:
    rating = min(max(rating, 0.0), 100.0)
    return max(1 + 0.035 * rating + 7e-6 * rating * (rating - 60) * (100 - rating), 1.0)


def audio_mos(
    loss_ratio: float,
    codec: str | None = None,
    rtt_seconds: float | None = None,
    jitter_seconds: float | None = None,
) -> tuple[float, dict[str, float]]:
    """The score, and how much each cause costs it. Other codecs are rated as G.711."""
    codec_cost, robustness = _CODECS.get(codec or "", _G711_WITH_CONCEALMENT)
    percent = 100 * loss_ratio
    # Reported jitter is wild after a timestamp jump, and no buffer grows without end.
    buffer_seconds = min(2 * (jitter_seconds or 0.0), 0.2)
    delay_seconds = (rtt_seconds or 0.0) / 2 + buffer_seconds + _PACKETISATION_SECONDS
    impairments = {
        AUDIO_LOSS: (95 - codec_cost) * percent / (percent + robustness),
        AUDIO_CODEC: codec_cost,
        DELAY: _delay_impairment(delay_seconds),
    }
    rating = _DEFAULT_RATING - sum(impairments.values())
    mos = mos_of_rating(rating)
    return mos, {c: mos_of_rating(rating + cost) - mos for c, cost in impairments.items() if cost}


def _delay_impairment(seconds: float) -> float:
    """Idd, for one-way delay with no echo."""
    if seconds <= 0.1:
        return 0.0
    x = math.log2(seconds / 0.1)
    return 25 * (math.pow(1 + x**6, 1 / 6) - 3 * math.pow(1 + (x / 3) ** 6, 1 / 6) + 2)
