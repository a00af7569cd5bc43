"""The convolutional stages of MobileNetV3-Large (Howard et al., 2019), to load timm's weights."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from qoemon.errors import UserError

WEIGHTS = "timm/mobilenetv3_large_100.ra_in1k"

# Each block as (kernel, expanded channels, squeezed channels, output channels, stride). The third
# and fourth stages lack their last blocks, which cost time and tell nothing more of quality.
STAGES = (
    ((3, 16, 0, 16, 1),),
    ((3, 64, 0, 24, 2), (3, 72, 0, 24, 1)),
    ((5, 72, 24, 40, 2), (5, 120, 32, 40, 1)),
    ((3, 240, 0, 80, 2), (3, 200, 0, 80, 1)),
    ((3, 480, 120, 112, 1), (3, 672, 168, 112, 1)),
    ((5, 672, 168, 160, 2), (5, 960, 240, 160, 1), (5, 960, 240, 160, 1)),
)
WIDTHS = [stage[-1][3] for stage in STAGES]
_FIRST_HARDSWISH_STAGE = 3


def gate_widths(stages: int) -> list[int]:
    return [wide for stage in STAGES[:stages] for _, wide, squeezed, _, _ in stage if squeezed]


class NormedConv(nn.Conv2d):
    """A convolution with its batch norm folded in."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        groups = inputs if inputs == outputs and kernel > 1 else 1
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, groups=groups)
        nn.init.kaiming_normal_(self.weight, nonlinearity="linear")

    def load(self, weights: dict[str, Tensor], conv: str, norm: str) -> None:
        gain = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + 1e-5).sqrt()
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        weight = weights[f"{conv}.weight"] * gain.view(-1, 1, 1, 1)
        self.load_state_dict({"weight": weight, "bias": bias})


class Block(nn.Module):
    def __init__(self, inputs: int, shape: tuple[int, int, int, int, int], hardswish: bool) -> None:
        super().__init__()
        kernel, wide, squeezed, outputs, stride = shape
        self.activation = nn.Hardswish() if hardswish else nn.ReLU(inplace=True)
        self.expand = NormedConv(inputs, wide, 1) if wide != inputs else None
        self.depthwise = NormedConv(wide, wide, kernel, stride)
        self.gate = None
        if squeezed:
            self.gate = nn.Sequential(
                nn.Conv2d(wide, squeezed, 1),
                nn.ReLU(),
                nn.Conv2d(squeezed, wide, 1),
                nn.Hardsigmoid(),
            )
        self.project = NormedConv(wide, outputs, 1)
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor, gate_inputs: list[Tensor]) -> Tensor:
        wide = self.activation(self.expand(x)) if self.expand else x
        y: Tensor = self.activation(self.depthwise(wide))
        if self.gate:
            gate_inputs.append(functional.adaptive_avg_pool2d(y, 1))
            y = y * self.gate(gate_inputs[-1])
        y = self.project.forward(y)
        return x + y if self.residual else y

    def load(self, weights: dict[str, Tensor], prefix: str) -> None:
        if self.expand:
            convs = {"conv_pw": self.expand, "conv_dw": self.depthwise, "conv_pwl": self.project}
        else:
            convs = {"conv_dw": self.depthwise, "conv_pw": self.project}
        for number, (name, conv) in enumerate(convs.items(), 1):
            conv.load(weights, f"{prefix}.{name}", f"{prefix}.bn{number}")
        if self.gate:
            self.gate.load_state_dict(
                {
                    f"{index}.{part}": weights[f"{prefix}.se.conv_{name}.{part}"]
                    for index, name in ((0, "reduce"), (2, "expand"))
                    for part in ("weight", "bias")
                }
            )


class MobileNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        channels = 16
        self.stem = NormedConv(3, channels, 3, stride=2)
        self.stages = nn.ModuleList()
        self.blocks: dict[str, Block] = {}
        for number, shapes in enumerate(STAGES):
            stage = nn.ModuleList()
            for shape in shapes:
                block = Block(channels, shape, hardswish=number >= _FIRST_HARDSWISH_STAGE)
                self.blocks[f"blocks.{number}.{len(stage)}"] = block
                stage.append(block)
                channels = shape[3]
            self.stages.append(stage)

    def forward(
        self, pixels: Tensor, to_rgb: Tensor, stages: int
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The output of each of the first stages, and the channel means that their gates see.

        `to_rgb` is the matrix that makes normalised RGB of a pixel. It costs nothing in the stem.
        """
        weight = (self.stem.weight.transpose(1, 3) @ to_rgb).transpose(1, 3)
        x = functional.hardswish(functional.conv2d(pixels, weight, self.stem.bias, 2, 1))
        outputs, gate_inputs = [], list[Tensor]()
        for stage in self.stages[:stages]:
            for block in stage.children():
                x = block(x, gate_inputs)
            outputs.append(x)
        return outputs, gate_inputs

    def load_imagenet_weights(self) -> None:
        try:
            weights = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))
        except OSError as error:
            raise UserError(f"cannot fetch {WEIGHTS} from Hugging Face") from error
        self.stem.load(weights, "conv_stem", "bn1")
        for name, block in self.blocks.items():
            block.load(weights, name)
