"""`qoemon evaluate picture`"""

import json
from dataclasses import asdict
from pathlib import Path

import click


@click.command("picture")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--model",
    "models",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Add a row for this model file. May be repeated.",
)
@click.option(
    "--side",
    type=click.IntRange(32, 4096),
    help="First scale each picture to a square of this many pixels a side.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
def command(data: Path, models: tuple[Path, ...], side: int | None, as_json: bool) -> None:
    """Compare picture models with people's ratings, beside baselines.

    DATA is a folder of images with a CSV of ratings. If any model was trained on it, only its
    test split is used.
    """
    from qoemon.training.picture.evaluate import SHIPPED, evaluate, results_table
    from qoemon.training.picture.rated import read_rated

    results = evaluate(read_rated(data), SHIPPED | {str(path): path for path in models}, side)
    lines = [json.dumps(asdict(row)) for row in results] if as_json else [results_table(results)]
    click.echo("\n".join(lines))
