"""Trains a network on rated photos and VMAF-labelled scenes together."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import AdamW

from qoemon.errors import UserError
from qoemon.pictures.patches import PATCH, Pixels
from qoemon.training.picture.datasets import PatchSet, described
from qoemon.training.picture.networks import Network, PaperNetwork, SmallNetwork

WeightedSets = list[tuple[PatchSet, float]]
"""The photos come first."""

_REPORT_EVERY_STEPS = 1000
_PEAK_RATE = 1e-3
# The small network sees each photo about this often. More, and it learns the photos by heart.
_SMALL_EPOCHS = 50
_SMALL_BATCH = 16
_PAPER_STEPS = 2000
_PAPER_BATCH = 3


@dataclass(frozen=True)
class Draw:
    """One set's part in each step."""

    source: PatchSet
    weight: float
    full_batch: int
    """The scenes that a set of weight 1 gives."""

    def batch(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Patches as [scene, version, patch, ...], and labels as [scene, version]."""
        scene_count, version_count, patch_count = self.source.patches.shape[:3]
        patches, labels = [], []
        for scene in rng.integers(scene_count, size=math.ceil(self.full_batch * self.weight)):
            versions = rng.permutation(version_count)[:3]
            chosen = rng.permutation(patch_count)[:8]
            patches.append(self.source.patches[scene][versions[:, None], chosen])
            labels.append(self.source.mos[scene, versions])
        return torch.from_numpy(np.stack(patches)), torch.from_numpy(np.stack(labels))


def fit_small(
    network: SmallNetwork,
    sets: WeightedSets,
    steps: int | None,
    rng: np.random.Generator,
    cache: Path,
) -> Iterator[str]:
    """The backbone stays fixed, so each patch goes through it once."""

    def describe(patches: Pixels) -> NDArray[np.float32]:
        parts = torch.split(torch.tensor(patches).flatten(0, 1), 16)
        descriptions = torch.cat([network.describe(part) for part in parts])
        return np.asarray(descriptions).reshape(*patches.shape[:2], -1)

    draws = [Draw(described(each, describe, cache), weight, _SMALL_BATCH) for each, weight in sets]
    sample = torch.cat([draw.batch(rng)[0].flatten(0, 2) for draw in draws * 30])
    network.centre.copy_(sample.mean(0))
    network.spread.copy_(sample.std(0) + 0.01)
    steps = steps or _SMALL_EPOCHS * len(draws[0].source.mos) // _SMALL_BATCH
    return _descend(network, lambda same: same, draws, steps, rng, weight_decay=0.3)


def fit_paper(
    network: PaperNetwork, sets: WeightedSets, steps: int | None, rng: np.random.Generator
) -> Iterator[str]:
    side = network.training_side
    # Twice as fast where the CPU has it, and many times slower where it is emulated.
    bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def describe(patches: Tensor) -> Tensor:
        start = 16 * int(rng.integers((PATCH - side) // 16 + 1))
        patches = patches[..., start : start + side, start : start + side]
        # Mirroring is the one change that leaves a picture's quality as it was.
        patches = patches.flip(-1) if rng.random() < 0.5 else patches
        with torch.autocast("cpu", enabled=bfloat16):
            return network.describe(patches).float()

    draws = [Draw(each, weight, _PAPER_BATCH) for each, weight in sets]
    return _descend(network, describe, draws, steps or _PAPER_STEPS, rng, weight_decay=0.01)


def _descend(
    network: Network,
    describe: Callable[[Tensor], Tensor],
    draws: list[Draw],
    steps: int,
    rng: np.random.Generator,
    weight_decay: float,
) -> Iterator[str]:
    """Yields a line of progress now and then, with the network ready to be evaluated."""
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = AdamW(trained, weight_decay=weight_decay, fused=True)
    [group], losses = optimizer.param_groups, []
    for step in range(1, steps + 1):
        network.train()
        group["lr"] = _PEAK_RATE * min(20 * step / steps, 1) * (1 - (step - 1) / steps)
        batches = [draw.batch(rng) for draw in draws]
        flat = [patches.flatten(0, 2) for patches, _ in batches]
        # One pass for all sets, or a batch norm would treat each in its own way.
        parts = torch.split(describe(torch.cat(flat)), [len(each) for each in flat])
        loss = torch.zeros(())
        for draw, part, (patches, mos) in zip(draws, parts, batches, strict=True):
            loss += draw.weight * network.loss(part.view(*patches.shape[:3], -1), mos)
        if not loss.isfinite():
            raise UserError(f"training diverged at step {step}; try another --seed")
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(trained, 5.0, foreach=True)
        optimizer.step()
        losses.append(loss.item())
        if step % _REPORT_EVERY_STEPS == 0 or step == steps:
            network.eval()
            yield f"step {step} of {steps}: loss {np.mean(losses):.3f}"
            losses.clear()
