"""`qoemon evaluate picture`"""

import json
from dataclasses import asdict
from pathlib import Path

import click

from qoemon.errors import UserError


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
@click.option(
    "--calls",
    type=click.IntRange(1, 10_000),
    metavar="SCENES",
    help="Judge picture_loss against VMAF, on this many scenes of slides and of DATA's clips.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
def command(
    data: Path, models: tuple[Path, ...], side: int | None, calls: int | None, as_json: bool
) -> None:
    """Compare picture models with people's ratings, beside baselines.

    DATA is a folder of images with a CSV of ratings. If any model was trained on it, only its
    test split is used. With --calls it is a webcam's clip, or a folder of them with the best
    coded first by name.
    """
    from qoemon.training.picture.call_content import calls_table, evaluate_calls
    from qoemon.training.picture.evaluate import SHIPPED, evaluate, results_table
    from qoemon.training.picture.rated import read_rated

    own = {str(path): path for path in models}
    if calls:
        if not (clips := sorted(data.glob("[!.]*")) if data.is_dir() else [data]):
            raise UserError(f"{data} holds no clips")
        of_calls = evaluate_calls(clips, {"shipped": SHIPPED["shipped"]} | own, calls)
        records, text = [asdict(row) for row in of_calls], calls_table(of_calls)
    else:
        results = evaluate(read_rated(data), SHIPPED | own, side)
        records, text = [asdict(row) for row in results], results_table(results)
    click.echo("\n".join(map(json.dumps, records)) if as_json else text)
