"""`qoemon train picture`"""

import tempfile
from pathlib import Path

import click

from qoemon.cli.options import out_option
from qoemon.errors import UserError


@click.command("picture", context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--clean",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Flawless pictures to encode, damage and label with VMAF; screenshots go in screens/.",
)
@click.option(
    "--network",
    type=click.Choice(["small", "paper"]),
    default="small",
    help="MobileNetV3 with a continuous score, or the paper's CNN with four classes.",
)
@out_option("picture.onnx")
@click.option(
    "--anchor",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A clean, well-coded webcam video. The scale is bent so that it scores 4.1.",
)
@click.option(
    "--steps",
    type=click.IntRange(1),
    help="Training steps. By default one a photo, or 2000 for the paper's network.",
)
@click.option(
    "--scenes",
    type=click.IntRange(1, 100_000),
    default=600,
    help="Clips to make from --clean. Each takes a second to prepare.",
)
@click.option(
    "--folds",
    type=click.IntRange(2, 20),
    help="Report SRCC cross-validated in this many folds, then train on every picture.",
)
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep prepared data here, in place of a temporary folder.",
)
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="For weights and batches.")
def command(
    data: Path,
    clean: Path | None,
    network: str,
    out: Path,
    anchor: Path | None,
    steps: int | None,
    scenes: int,
    folds: int | None,
    cache: Path | None,
    seed: int,
) -> None:
    """Train the picture model.

    DATA is KonIQ-10k's folder, or any folder of images with a CSV that has the columns image and
    mos (1 to 5, or 0 to 100). Without --folds, the test split is left for
    `qoemon evaluate picture`.
    """
    from qoemon.training.picture.rated import read_rated

    rated = read_rated(data)
    from qoemon.training.picture.train import Recipe, train

    if not clean:
        click.echo("Without --clean the model learns nothing of video coding or loss.", err=True)
    recipe = Recipe(network, scenes, steps, seed, anchor, folds)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            cache = cache or Path(scratch)
            cache.mkdir(parents=True, exist_ok=True)
            train(rated, clean, recipe, cache, out)
    except OSError as error:
        raise UserError(f"{error.filename or cache}: {error.strerror}") from error
    click.echo(f"Wrote {out}")
