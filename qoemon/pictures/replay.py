"""Pictures for `analyze`: it waits for the decoder, and the same capture gives the same scores."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from qoemon.counters import Counters
from qoemon.pictures.interface import PictureReading
from qoemon.pictures.process import DecoderProcess, check_model
from qoemon.pictures.sampler import Sampler
from qoemon.wire.columns import Ints
from qoemon.wire.rtp import RtpPackets

BUDGET_CORES = 0.8
"""Estimated from pixels and bytes, for each second of capture."""
_STEP_SECONDS = 0.25
_STEP_PACKETS = 20_000


class ReplayPictures:
    def __init__(self, model: Path | None, counters: Counters) -> None:
        check_model(model)
        self._sampler = Sampler(BUDGET_CORES, counters)
        self._process = DecoderProcess(model, measured=False)

    def watch(self, track: int, codec: str, fmtp: str) -> None:
        self._sampler.watch(track, codec, fmtp)

    def feed(self, packets: RtpPackets, tracks: Ints) -> None:
        # In short steps, so that the budget learns what each cost before it grants the next.
        steps = np.maximum.accumulate(packets.time) // _STEP_SECONDS
        cuts = {*(np.flatnonzero(np.diff(steps)) + 1).tolist(), len(packets)}
        for start, end in pairwise(sorted(cuts.union(range(0, len(packets), _STEP_PACKETS)))):
            self._sampler.feed(packets.select(slice(start, end)), tracks[start:end])
            self._decode()

    def reading(self, track: int, window_end: float) -> PictureReading:
        self._sampler.advance(window_end)
        self._decode()
        return self._sampler.reading(track, window_end)

    def forget(self, track: int) -> None:
        self._sampler.forget(track)

    def close(self) -> None:
        self._process.close()

    def _decode(self) -> None:
        if work := self._sampler.take_work():
            self._sampler.take_outcome(self._process.call(work))
