"""The command line. Each command is a module with a click command named `command`."""

import importlib
import os
import sys

import click

from qoemon.errors import UserError
from qoemon.text import printable


class LazyGroup(click.Group):
    """Imports a command only when it is asked for, so that each pays for its own start-up."""

    def __init__(self, name: str, summary: str, modules: dict[str, str]) -> None:
        super().__init__(name, help=summary)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self._modules, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules:
            return self.commands.get(cmd_name)
        module = importlib.import_module(f"qoemon.cli.{self._modules[cmd_name]}")
        command: click.Command = module.command
        return command


def _model_group(verb: str, summary: str) -> LazyGroup:
    return LazyGroup(verb, summary, {model: f"{verb}_{model}" for model in ("narx", "picture")})


root = LazyGroup(
    "qoemon",
    "Scores how each video call looks and sounds, every 5 s.",
    {
        name: name.replace("-", "_")
        for name in (
            "run",
            "analyze",
            "calls",
            "insights",
            "forget",
            "audit",
            "rules",
            "picture",
            "demo",
            "check-config",
            "whois",
            "mediasoup-module",
        )
    },
)
root.add_command(_model_group("train", "Rebuild a model from rated data."))
root.add_command(_model_group("evaluate", "Print a model's held-out figures beside baselines."))
click.version_option(package_name="qoemon")(root)

_TRAINING_PACKAGES = {
    "huggingface_hub",
    "matplotlib",
    "onnx",
    "safetensors",
    "scipy",
    "sklearn",
    "torch",
}


def main() -> None:
    # Nothing here gains from BLAS threads, and starting them costs CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        root(prog_name="qoemon")
    except UserError as error:
        sys.exit(f"qoemon: {printable(str(error))}")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAINING_PACKAGES:
            raise
        sys.exit(f"qoemon: this command needs {error.name}: install qoemon with its [train] extra")
