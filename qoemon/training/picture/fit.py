"""Trains a network on rated photos and VMAF-labelled scenes together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import AdamW

from qoemon.errors import UserError
from qoemon.scoring.patches import PATCH, Pixels
from qoemon.training.picture.datasets import PatchSet, described
from qoemon.training.picture.networks import Network, SmallNetwork

Report = Callable[[str], None]

_REPORT_EVERY_STEPS = 500
# The head sees each photo about this often. More, and it learns the photos by heart.
_HEAD_EPOCHS = 50
_HEAD_BATCH = 16
# The first stages hold generic filters, and would take half of the training time.
_FROZEN_STAGES = 2


@dataclass(frozen=True)
class Draw:
    """One set's part in each step."""

    source: PatchSet
    scenes: int

    def batch(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Patches as [scene, version, patch, ...], and labels as [scene, version]."""
        scene_count, version_count, patch_count = self.source.patches.shape[:3]
        patches, labels = [], []
        for scene in rng.integers(scene_count, size=self.scenes):
            versions = rng.permutation(version_count)[:3]
            chosen = rng.permutation(patch_count)[:8]
            patches.append(self.source.patches[scene][versions[:, None], chosen])
            labels.append(self.source.mos[scene, versions])
        return torch.from_numpy(np.stack(patches)), torch.from_numpy(np.stack(labels))


def fit_head(
    network: SmallNetwork,
    sets: list[PatchSet],
    cache: Path,
    rng: np.random.Generator,
    report: Report,
) -> None:
    """Fits the head to a fixed backbone, whose features a random head's errors would wreck."""

    @torch.no_grad()
    def describe(patches: Pixels) -> NDArray[np.float32]:
        parts = torch.split(torch.tensor(patches).flatten(0, 1), 16)
        descriptions = torch.cat([network.describe(part) for part in parts])
        return np.asarray(descriptions).reshape(*patches.shape[:2], -1)

    draws = [Draw(described(each, describe, cache), _HEAD_BATCH) for each in sets]
    sample = torch.cat([draw.batch(rng)[0].flatten(0, 2) for draw in draws * 30])
    network.centre.copy_(sample.mean(0))
    network.spread.copy_(sample.std(0) + 0.01)
    optimizer = AdamW(network.head_parameters(), 1e-3, weight_decay=0.3, fused=True)
    steps = _HEAD_EPOCHS * len(sets[0].mos) // _HEAD_BATCH
    losses = list(_descend(network, lambda same: same, draws, optimizer, steps, rng))
    report(f"head: loss {np.mean(losses[-_REPORT_EVERY_STEPS:]):.3f}")


def fit_whole(
    network: Network, sets: list[PatchSet], steps: int, rng: np.random.Generator, report: Report
) -> None:
    side, rate = network.training_side, 1e-3
    if isinstance(network, SmallNetwork):
        network.backbone.stem.requires_grad_(False)
        network.backbone.stages[:_FROZEN_STAGES].requires_grad_(False)
        rate = 4e-5

    def describe(patches: Tensor) -> Tensor:
        start = 16 * int(rng.integers((PATCH - side) // 16 + 1))
        patches = patches[..., start : start + side, start : start + side]
        # Mirroring is the one change that leaves a picture's quality as it was.
        return network.describe(patches.flip(-1) if rng.random() < 0.5 else patches)

    optimizer = AdamW(network.parameters(), rate, fused=True)
    descent = _descend(network, describe, [Draw(each, 3) for each in sets], optimizer, steps, rng)
    done = 0
    while losses := list(islice(descent, _REPORT_EVERY_STEPS)):
        done += len(losses)
        report(f"step {done} of {steps}: loss {np.mean(losses):.3f}")


def _descend(
    network: Network,
    describe: Callable[[Tensor], Tensor],
    draws: list[Draw],
    optimizer: AdamW,
    steps: int,
    rng: np.random.Generator,
) -> Iterator[float]:
    """Yields each step's loss, with the network ready to be evaluated."""
    [group] = optimizer.param_groups
    peak_rate = group["lr"]
    for step in range(1, steps + 1):
        network.train()
        group["lr"] = peak_rate * min(20 * step / steps, 1) * (1 - (step - 1) / steps)
        batches = [draw.batch(rng) for draw in draws]
        flat = [patches.flatten(0, 2) for patches, _ in batches]
        # One pass for all sets, or a batch norm would treat each in its own way.
        parts = torch.split(describe(torch.cat(flat)), [len(each) for each in flat])
        loss = torch.zeros(())
        for part, (patches, mos) in zip(parts, batches, strict=True):
            loss += network.loss(part.view(*patches.shape[:3], -1), mos)
        if not loss.isfinite():
            raise UserError(f"training diverged at step {step}; try another --seed")
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(group["params"], 5.0, foreach=True)
        optimizer.step()
        network.eval()
        yield loss.item()
