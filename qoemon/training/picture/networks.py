"""The two networks. Each describes every patch, then pools the descriptions into a MOS."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from qoemon.training.picture.mobilenet import MobileNet

# BT.601 in video range. Other matrices shift hues a little, which does not change quality.
_YCBCR_TO_RGB = ((1.164, 0, 1.596), (1.164, -0.392, -0.813), (1.164, 2.017, 0))
_YCBCR_BLACK = (16.0, 128.0, 128.0)
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Network(nn.Module, ABC):
    name: str
    training_side: int
    """Training takes a square of this side from each patch."""

    def __init__(self) -> None:
        super().__init__()
        matrix, std = torch.tensor(_YCBCR_TO_RGB) / 255, torch.tensor(_IMAGENET_STD)
        offset = -matrix @ torch.tensor(_YCBCR_BLACK) - torch.tensor(_IMAGENET_MEAN)
        self.colour_weight = nn.Buffer((matrix / std[:, None]).view(3, 3, 1, 1))
        self.colour_bias = nn.Buffer(offset / std)

    def rgb(self, patches: Tensor) -> Tensor:
        pixels = patches.float().contiguous(memory_format=torch.channels_last)
        return functional.conv2d(pixels, self.colour_weight, self.colour_bias)

    def forward(self, patches: Tensor) -> Tensor:
        """The MOS of the one frame that these patches come from."""
        return self.mos(self.describe(patches).unsqueeze(0)).clamp(1, 5)

    @abstractmethod
    def describe(self, patches: Tensor) -> Tensor:
        """[patch, channel, row, column] to [patch, value]."""

    @abstractmethod
    def mos(self, descriptions: Tensor) -> Tensor:
        """[frame, patch, value] to [frame]."""

    @abstractmethod
    def loss(self, descriptions: Tensor, mos: Tensor) -> Tensor:
        """`descriptions` is [scene, version, patch, value] and `mos` is [scene, version]."""


class Anchored(nn.Module):
    """Bends a network's scale at one point, so that `raw` reads as `wanted`. Order is kept."""

    def __init__(self, network: Network, raw: float, wanted: float) -> None:
        super().__init__()
        self.network, self.raw, self.wanted = network, raw, wanted

    def forward(self, patches: Tensor) -> Tensor:
        above: Tensor = self.network(patches) - self.raw
        lower_slope = (self.wanted - 1) / (self.raw - 1)
        upper_slope = (5 - self.wanted) / (5 - self.raw)
        return self.wanted + lower_slope * above.clamp(max=0) + upper_slope * above.clamp(min=0)


class SmallNetwork(Network):
    """Pools the statistics of a fixed MobileNetV3's features over the patches that tell most."""

    name = "small"
    training_side = 128
    # No patch is ever ignored, so damage anywhere in the frame has its say.
    _LEAST_SAY = 0.05
    _HIDDEN = 192

    def __init__(self) -> None:
        super().__init__()
        self.backbone = MobileNet().requires_grad_(False)
        width = 2 * sum(self.backbone.widths)
        self.centre, self.spread = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
        self.dropout = nn.Dropout(0.35)
        self.local = nn.Sequential(nn.Linear(width, self._HIDDEN), nn.Hardswish())
        self.say = nn.Linear(self._HIDDEN, 1)
        self.overall = nn.Sequential(
            nn.Linear(width + self._HIDDEN, self._HIDDEN),
            nn.Hardswish(),
            nn.Linear(self._HIDDEN, 1),
        )

    def describe(self, patches: Tensor) -> Tensor:
        """Each channel's mean and log variance over the patch, from every stage."""
        values = []
        for features in self.backbone(self.rgb(patches)):
            mean = functional.adaptive_avg_pool2d(features, 1)
            square = functional.adaptive_avg_pool2d(features * features, 1)
            values += [mean, ((square - mean * mean).relu() + 0.01).log()]
        return torch.cat(values, 1).flatten(1)

    def mos(self, descriptions: Tensor) -> Tensor:
        standard = self.dropout((descriptions - self.centre) / self.spread)
        local = self.local(standard)
        say = self._LEAST_SAY + torch.sigmoid(self.say(local))
        pooled = (say * torch.cat([local, standard], -1)).sum(-2) / say.sum(-2)
        from_middle: Tensor = self.overall(pooled)
        return 3 + from_middle[..., 0]

    def loss(self, descriptions: Tensor, mos: Tensor) -> Tensor:
        error = self.mos(descriptions) - mos
        # Versions of one scene share their content, so the gaps between them are damage alone.
        errors = torch.stack([error, error - error.mean(1, keepdim=True)])
        return 2 * functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.3)


class PaperNetwork(Network):
    """Table 1 of Ashiquzzaman et al. (2019): a softmax over floor(MOS), from 1 to 4.

    The paper gives no input size. Averaging before the dense layers lets it take any.
    """

    name = "paper"
    training_side = 64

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

    def describe(self, patches: Tensor) -> Tensor:
        logits: Tensor = self.layers(self.rgb(patches))
        return logits

    def mos(self, descriptions: Tensor) -> Tensor:
        """The middle of each class, weighted by its probability."""
        return (descriptions.mean(-2).softmax(-1) * torch.arange(1.5, 5)).sum(-1)

    def loss(self, descriptions: Tensor, mos: Tensor) -> Tensor:
        classes = mos.floor().clamp(1, 4).long() - 1
        return functional.cross_entropy(descriptions.mean(-2).flatten(0, 1), classes.flatten())
