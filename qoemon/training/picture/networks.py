"""The two networks. Each has a fixed part, which describes a frame, and a part that is trained."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from qoemon.pictures.screen import PATCHES
from qoemon.training.picture.mobilenet import WIDTHS, MobileNet, gate_widths
from qoemon.training.picture.scenes import LINES

# BT.601 in video range. Other matrices shift hues a little, which does not change quality.
_YCBCR_TO_RGB = ((1.164, 0, 1.596), (1.164, -0.392, -0.813), (1.164, 2.017, 0))
_YCBCR_BLACK = (16.0, 128.0, 128.0)
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Network(nn.Module, ABC):
    name: str
    outputs: tuple[str, ...]

    def __init__(self) -> None:
        super().__init__()
        matrix = torch.tensor(_YCBCR_TO_RGB) / 255
        self.to_rgb = nn.Buffer(matrix / torch.tensor(_IMAGENET_STD)[:, None])
        grey = torch.tensor(_YCBCR_BLACK) + matrix.inverse() @ torch.tensor(_IMAGENET_MEAN)
        self.grey = nn.Buffer(grey.view(3, 1, 1))

    def centred(self, pictures: Tensor) -> Tensor:
        return (pictures.float() - self.grey).contiguous(memory_format=torch.channels_last)

    @abstractmethod
    def describe(self, overview: Tensor, patches: Tensor, lines: Tensor, qp: Tensor) -> Tensor:
        """All that the trained part needs of one frame's views, so it can be worked out once."""

    @abstractmethod
    def forward(self, descriptions: Tensor) -> Tensor:
        """[frame, ...] to [frame, output]."""

    @abstractmethod
    def error(self, descriptions: Tensor, labels: Tensor) -> Tensor:
        """`descriptions` is [scene, version, ...], and `labels` [scene, version, MOS and loss]."""


class Anchored(nn.Module):
    """From one frame's views to its scores, on a scale bent so that `raw` reads `wanted`."""

    def __init__(self, network: Network, raw: float = 3, wanted: float = 3) -> None:
        super().__init__()
        self.network, self.raw, self.wanted = network, raw, wanted

    def forward(
        self, overview: Tensor, patches: Tensor, lines: Tensor, qp: Tensor
    ) -> tuple[Tensor, ...]:
        scores = self.network(self.network.describe(overview, patches, lines, qp)[None])[0]
        mos = self._bent(scores[:1])
        if "loss" not in self.network.outputs:
            return (mos,)
        return mos, self._bent(scores[:1].clamp(min=1) + scores[1:].relu()) - mos

    def _bent(self, mos: Tensor) -> Tensor:
        above = mos.clamp(1, 5) - self.raw
        lower_slope = (self.wanted - 1) / (self.raw - 1)
        upper_slope = (5 - self.wanted) / (5 - self.raw)
        return self.wanted + lower_slope * above.clamp(max=0) + upper_slope * above.clamp(min=0)


class SmallNetwork(Network):
    """A head on the statistics of a fixed MobileNetV3's features."""

    name = "small"
    outputs = ("mos", "loss")
    _PATCH_STAGES = 5  # The last stage sees little in so small a picture.
    _HIDDEN, _LOCAL = 64, 32

    def __init__(self) -> None:
        super().__init__()
        self.backbone = MobileNet().requires_grad_(False)
        of_gates = gate_widths(len(WIDTHS)) + gate_widths(self._PATCH_STAGES)
        of_whole = [2 * width for width in WIDTHS[1:-1]]
        of_patch = [2 * width for width in WIDTHS[: self._PATCH_STAGES - 1]]
        self._groups = of_gates + of_whole + of_patch * PATCHES
        gates, whole, patch = sum(of_gates), sum(of_whole), sum(of_patch)
        self._parts = [gates, whole, PATCHES * patch]
        self.centre = nn.Buffer(torch.zeros(sum(self._parts)))
        self.spread = nn.Buffer(torch.ones(sum(self._parts)))
        self.dropout = nn.Dropout(0.3)
        self.local = nn.Sequential(nn.Linear(patch, self._LOCAL), nn.Hardswish())
        pooled = whole + patch + 2 * self._LOCAL
        self.look = self._head(gates + pooled)
        # The frame's size and quantiser tell scaling and coding from a soft lens or flat artwork.
        # They must not change how a frame looks.
        self.stream = nn.Linear(5, self._HIDDEN)
        self.lost = self._head(pooled)

    def _head(self, inputs: int) -> nn.Sequential:
        hidden = self._HIDDEN
        return nn.Sequential(nn.Linear(inputs, hidden), nn.Hardswish(), nn.Linear(hidden, 1))

    def describe(self, overview: Tensor, patches: Tensor, lines: Tensor, qp: Tensor) -> Tensor:
        luma = patches[:, 0].flatten(1).float()
        # Black bars and a slide's margins say nothing about quality.
        say = ((luma - luma.mean(1, keepdim=True)).abs().mean(1) * 2).clamp(0.01, 1)
        say = say / say.sum()
        whole, gates = self.backbone(self.centred(overview[None]), self.to_rgb, len(WIDTHS))
        close, close_gates = self.backbone(self.centred(patches), self.to_rgb, self._PATCH_STAGES)
        # Of the last stage only the gates are read, so the exported file ends at the last of them.
        parts = [
            torch.cat(gates, 1),
            say @ torch.cat(close_gates, 1).flatten(1),
            self._statistics(whole[1:-1]),
            self._statistics(close[:-1]),
            say,
            (LINES / lines).log().relu(),
            qp,
        ]
        return torch.cat([part.flatten() for part in parts])

    def _statistics(self, stages: list[Tensor]) -> Tensor:
        """Each channel's mean and log variance over each picture."""
        values = []
        for features in stages:
            mean = functional.adaptive_avg_pool2d(features, 1)
            square = functional.adaptive_avg_pool2d(features * features, 1)
            values += [mean, ((square - mean * mean).relu() + 0.01).log()]
        return torch.cat(values, 1)

    def standardise(self, descriptions: Tensor) -> None:
        sample = descriptions[:, : len(self.centre)].float()
        self.centre.copy_(sample.mean(0))
        # The narrow early stages see blur and blocks, and must not be outvoted by the wide ones.
        damping = torch.cat([torch.full((size,), (size / 80) ** 0.7) for size in self._groups])
        self.spread.copy_((sample.std(0, correction=0) + 0.01) * damping)

    def forward(self, descriptions: Tensor) -> Tensor:
        sizes = [sum(self._parts), PATCHES, 1, 1]
        values, say, smallness, qp = torch.split(descriptions.float(), sizes, -1)
        gates, whole, patches = torch.split((values - self.centre) / self.spread, self._parts, -1)
        patches, say = patches.reshape(patches.shape[0], PATCHES, -1), say[..., None]
        local = self.local(patches) * say
        parts = [whole, (patches * say).sum(1), local.sum(1), local.amax(1) * PATCHES]
        pooled = self.dropout(torch.cat(parts, -1))
        if self.training:
            # It must also judge a frame that comes alone, and one that was damaged before a mixer
            # coded it finely.
            chance, fine = torch.rand_like(qp), 14 + 10 * torch.rand_like(qp)
            qp = torch.where(qp < 0, fine.where(chance < 0.15, qp), qp.where(chance < 0.6, -1))
        known = (qp >= 0).float()
        steps = [known, *(known * (qp - knee).relu() / 8 for knee in (16, 28, 38))]
        stream = self.stream(4 * torch.cat([smallness, *steps], -1))
        lost = self.lost[1:](self.lost[0](pooled) + stream)
        return torch.cat([3 + self.look(torch.cat([self.dropout(gates), pooled], -1)), lost], -1)

    def error(self, descriptions: Tensor, labels: Tensor) -> Tensor:
        scores = self(descriptions.flatten(0, 1)).view_as(labels)
        # Scores past the end of the scale are clipped in use.
        error = torch.where((labels == 0) & (scores < 0), 0, scores - labels)
        # Versions of one scene share their content, so the gaps between them are damage alone.
        errors = torch.stack([error, error - error.mean(1, keepdim=True)])
        return 4 * functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.5)


class PaperNetwork(Network):
    """Table 1 of Ashiquzzaman et al. (2019): a softmax over floor(MOS), from 1 to 4.

    The paper gives no input size. Averaging before the dense layers lets it take any.
    """

    name = "paper"
    outputs = ("mos",)
    _TRAINING_SIDE = 64

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        inputs = 3
        for block, filters in enumerate((64, 32, 32, 32)):
            for channels in (inputs, filters):
                self.layers.append(nn.Conv2d(channels, filters, 3, padding=1))
                self.layers.append(nn.ReLU(inplace=True))
            self.layers.append(nn.MaxPool2d(2))
            if block < 3:
                self.layers.append(nn.BatchNorm2d(filters))
            inputs = filters
        self.layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])
        self.layers.extend([nn.Linear(32, 150), nn.ReLU(), nn.Linear(150, 30), nn.ReLU()])
        self.layers.append(nn.Linear(30, 4))

    def describe(self, overview: Tensor, patches: Tensor, lines: Tensor, qp: Tensor) -> Tensor:
        return patches

    def forward(self, descriptions: Tensor) -> Tensor:
        """The middle of each class, weighted by its probability."""
        return (self._logits(descriptions).softmax(-1) * torch.arange(1.5, 5)).sum(-1, keepdim=True)

    def error(self, descriptions: Tensor, labels: Tensor) -> Tensor:
        classes = labels[..., 0].floor().clamp(1, 4).long() - 1
        square = slice(self._TRAINING_SIDE)
        logits = self._logits(descriptions.flatten(0, 1)[..., square, square])
        return functional.cross_entropy(logits, classes.flatten())

    def _logits(self, patches: Tensor) -> Tensor:
        rgb = functional.conv2d(self.centred(patches.flatten(0, 1)), self.to_rgb[..., None, None])
        logits: Tensor = self.layers(rgb)
        return logits.view(-1, PATCHES, 4).mean(1)
