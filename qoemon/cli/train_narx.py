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
@click.option(
    "--seed", type=click.IntRange(0, 2**32), default=0, help="For the replays and first weights."
)
def command(data: Path, ratings: Path | None, out: Path, seed: int) -> None:
    """Train the network model.

    DATA is a folder of captures with a CSV that has the columns capture and mos (1 to 5): the
    shipped model is then adapted to those ratings. Or it is the INRS dataset, as a clone or as
    tables, from which the shipped model is rebuilt.
    """
    from qoemon.training.narx.inrs import read_inrs
    from qoemon.training.narx.model_file import model_bytes
    from qoemon.training.narx.rated_captures import rated_captures
    from qoemon.training.narx.repository import inrs_tables, is_inrs
    from qoemon.training.narx.train import adapt_shipped, train_on_inrs
    from qoemon.training.ratings_csv import find_table

    try:
        if is_inrs(data) and not ratings:
            with inrs_tables(data) as folder:
                trained = train_on_inrs(read_inrs(folder), seed)
        else:
            table = ratings or find_table(data)
            rated = rated_captures(data, table, lambda warning: click.echo(warning, err=True))
            trained, errors = adapt_shipped(rated, seed)
            click.echo(f"Mean squared error on {len(rated)} rated captures:")
            for name, error in errors.items():
                click.echo(f"  {error:.3f}  {name}")
        out.write_bytes(model_bytes(trained))
    except OSError as error:
        raise UserError(f"{error.filename or out}: {error.strerror}") from error
    click.echo(f"Wrote {out}. Use it with: qoemon run --narx-model {out}")
