"""`qoemon train narx`"""

from pathlib import Path

import click

from qoemon.cli.options import out_option
from qoemon.errors import UserError


@click.command("narx", context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--ratings",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The CSV of ratings, if it is not the only CSV in DATA.",
)
@out_option("narx.onnx")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="For replays and folds.")
def command(data: Path, ratings: Path | None, out: Path, seed: int) -> None:
    """Train the network model.

    DATA is a folder of captures or client statistics, with a CSV that has the columns file and
    rating (1 to 5): the shipped model is then adapted to those ratings. Or it holds the folders
    inrs and rated, from which the shipped model is rebuilt. INRS alone will also do.
    """
    import numpy as np

    from qoemon.training.narx.corpus import rated_folder, read_corpus
    from qoemon.training.narx.inrs import read_inrs
    from qoemon.training.narx.model_file import model_bytes
    from qoemon.training.narx.rated_captures import rated_captures
    from qoemon.training.narx.rated_clips import training_replays
    from qoemon.training.narx.repository import inrs_tables, is_inrs
    from qoemon.training.narx.train import adapt_shipped, train
    from qoemon.training.ratings_csv import find_table

    try:
        rng, sets = np.random.default_rng(seed), rated_folder(data)
        if sets and not ratings:
            with inrs_tables(sets.resolve().parent / "inrs") as folder:
                trained = train([*read_corpus(sets, read_inrs(folder), rng).values()], seed)
        elif is_inrs(data) and not ratings:
            with inrs_tables(data) as folder:
                trained = train([*training_replays(read_inrs(folder), rng).values()], seed)
        else:
            table = ratings or find_table(data)
            rated = rated_captures(data, table, lambda warning: click.echo(warning, err=True))
            trained, errors = adapt_shipped(rated, seed)
            click.echo(f"Mean squared error on {len(rated.low)} rated calls:")
            for name, error in errors.items():
                click.echo(f"  {error:.3f}  {name}")
        out.write_bytes(model_bytes(trained))
    except OSError as error:
        raise UserError(f"{error.filename or out}: {error.strerror}") from error
    click.echo(f"Wrote {out}. Use it with: qoemon run --narx-model {out}")
