"""Signs of a bad link, each in units of just enough to matter, so that they can be compared."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.scoring import causes
from qoemon.windows import Windows
from qoemon.wire.columns import Floats, Ints

Flags = NDArray[np.bool_]

_STALLED_SECONDS = 0.5
_CONCEALED_RATIO = 0.05
_LOSS_RATIO = 0.02
_UNREPAIRED_RATIO = 0.005
"""Of video, for a receiver that shows a broken picture."""
_JITTER_SECONDS = 0.04
_USUAL_RTT_SECONDS, _LONG_RTT_SECONDS = 0.1, 0.35
_COST = 0.5
_CHOICES = (causes.LOW_BITRATE, causes.LOW_FRAME_RATE, causes.LOW_RESOLUTION, causes.AUDIO_CODEC)
_LINK_CAUSES = [each for each in causes.CAUSES if each not in (*_CHOICES, causes.RECOVERY)]
_MOST = 10.0
"""A whole window's stall. No other sign counts for more."""
_PASSED_ON = 1.5
"""The same damage reads a little worse one hop later."""


class Damage(NamedTuple):
    """NaN where unknown."""

    carried: Floats
    """[sign, row]: stalls, loss, concealment, jitter and broken pictures. They are passed on."""
    round_trip: Floats
    """Of the leg alone."""

    def worst(self) -> Floats:
        return _worst(self.carried, self.round_trip)

    def worst_passed_on(self) -> Floats:
        return _worst(self.carried, self.carried[0])

    def worst_but_stalls(self) -> Floats:
        return _worst(self.carried[1:], self.round_trip)

    def of_upstream(self, upstream: Ints) -> "Damage":
        return Damage(of_upstream(self.carried, upstream), of_upstream(self.round_trip, upstream))

    def or_worse(self, other: "Damage") -> "Damage":
        return Damage(np.fmax(self.carried, other.carried), self.round_trip)

    def beyond(self, inherited: "Damage") -> Floats:
        """What is left for the viewer's own link to answer for."""
        return _worst(self.carried - _PASSED_ON * np.nan_to_num(inherited.carried), self.round_trip)


def felt(windows: Windows) -> Damage:
    """By the best evidence, a browser's included. It may only decide that stream's own blame."""
    lost = windows["video.packets_lost"] / np.fmax(windows["video.packets_expected"], 1)
    return _damage(
        _stalled_seconds(windows),
        windows["network_loss_ratio"],
        windows["audio.concealed_ratio"],
        windows["audio.jitter_seconds"],
        np.where(windows["video.repairs"], np.nan, lost),
        windows["rtt_seconds"],
    )


def counted(windows: Windows) -> Damage:
    """What the packets had suffered already when they passed the capture."""
    unknown = np.full(len(windows), np.nan)
    stalled, loss, concealed = (
        windows.columns.get(f"counted.{name}", unknown)
        for name in ("stalled_seconds", "loss_ratio", "concealed_ratio")
    )
    return _damage(stalled, loss, concealed, unknown, unknown, unknown)


def on_own_leg(windows: Windows) -> Floats:
    """Stalls that cannot have been passed on from another leg."""
    seconds: Floats = windows.columns.get("leg.stalled_seconds", np.zeros(len(windows)))
    return (seconds / _STALLED_SECONDS).clip(0, _MOST)


def witnessed(windows: Windows, felt: Damage) -> Damage:
    """By what the gateway's side saw. Only this may decide the blame of another stream."""
    told = windows["evidence"] == "client"
    if not told.any():
        return felt
    unknown = np.full(len(windows), np.nan)
    stalled, loss, rtt = (
        windows.columns.get(f"seen.{name}", unknown)
        for name in ("stalled_seconds", "loss_ratio", "rtt_seconds")
    )
    seen = _damage(stalled, loss, unknown, unknown, unknown, rtt)
    return Damage(*(np.where(told, *pair) for pair in zip(seen, felt, strict=True)))


def plainly_hurt(windows: Windows) -> Flags:
    """In a way that nobody chooses, as one may choose a small picture."""
    costs = [windows.columns.get(f"costs.{cause}") for cause in _LINK_CAUSES]
    cost = np.nansum([each for each in costs if each is not None], axis=0)
    concealed = windows["audio.concealed_ratio"] >= _CONCEALED_RATIO
    hurt: Flags = (_stalled_seconds(windows) >= _STALLED_SECONDS) | concealed | (cost >= _COST)
    return hurt


def of_upstream(values: Floats, upstream: Ints) -> Floats:
    return np.where(upstream >= 0, values[..., upstream], np.nan)


def _stalled_seconds(windows: Windows) -> Floats:
    seconds: Floats = np.fmax(windows["video.frozen_seconds"], windows["outage_seconds"])
    return seconds


def _damage(
    stalled: Floats, loss: Floats, concealed: Floats, jitter: Floats, broken: Floats, rtt: Floats
) -> Damage:
    carried = np.stack(
        [
            stalled / _STALLED_SECONDS,
            loss / _LOSS_RATIO,
            concealed / _CONCEALED_RATIO,
            jitter / _JITTER_SECONDS,
            broken / _UNREPAIRED_RATIO,
        ]
    )
    return Damage(carried, (rtt - _USUAL_RTT_SECONDS) / (_LONG_RTT_SECONDS - _USUAL_RTT_SECONDS))


def _worst(carried: Floats, round_trip: Floats) -> Floats:
    worst: Floats = np.fmax(np.fmax.reduce(carried), round_trip)
    return worst.clip(0, _MOST)
