"""Trains a network on rated photos and VMAF-labelled scenes together."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import AdamW

from qoemon.errors import UserError
from qoemon.training.picture.datasets import ExampleSet
from qoemon.training.picture.networks import Network, SmallNetwork

_VERSIONS_A_STEP = 3
_PAPER_STEPS = 2000


@dataclass(frozen=True)
class Draw:
    """The scenes of a set that training may see."""

    source: ExampleSet
    scenes: NDArray[np.int64]
    weight: float

    def batch(self, size: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        scenes = rng.choice(self.scenes, math.ceil(size * self.weight))[:, None]
        versions = rng.random((len(scenes), self.source.labels.shape[1])).argsort(1)
        versions = versions[:, :_VERSIONS_A_STEP]
        descriptions, labels = self.source.descriptions, self.source.labels
        return torch.tensor(descriptions[scenes, versions]), torch.tensor(labels[scenes, versions])


def fitted(blank: Network, draws: list[Draw], steps: int | None, seed: int) -> Network:
    """A trained copy of the network. The photos come first."""
    torch.manual_seed(seed)
    network, rng = copy.deepcopy(blank).train(), np.random.default_rng(seed)
    if isinstance(network, SmallNetwork):
        network.standardise(draws[0].batch(250, rng)[0].flatten(0, 1))
        steps, size, rate, decay = steps or len(draws[0].scenes), 16, 1.5e-3, 4.0
    else:
        steps, size, rate, decay = steps or _PAPER_STEPS, 2, 1e-3, 0.01
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = AdamW(trained, weight_decay=decay, fused=True)
    [group] = optimizer.param_groups
    for step in range(1, steps + 1):
        group["lr"] = rate * min(20 * step / steps, 1) * (1 - (step - 1) / steps)
        # One pass for all sets, or a batch norm would treat each in its own way.
        descriptions, labels = zip(*(draw.batch(size, rng) for draw in draws), strict=True)
        error = network.error(torch.cat(descriptions), torch.cat(labels))
        if not error.isfinite():
            raise UserError(f"training diverged at step {step}; try another --seed")
        optimizer.zero_grad()
        torch.autograd.backward(error)
        optimizer.step()
    return network.eval()


def predicted(network: Network, descriptions: NDArray[np.generic]) -> NDArray[np.float32]:
    """[frame, ...] to [frame, output]."""
    with torch.no_grad():
        parts = torch.split(torch.tensor(descriptions), 64)
        return torch.cat([network(part) for part in parts]).numpy()
