"""`qoemon train narx`"""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from qoemon.cli.options import out_option, store_faults
from qoemon.errors import UserError
from qoemon.text import printable

if TYPE_CHECKING:
    from qoemon.training.narx.model_file import Trained

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

recordings_option = click.option(
    "--recordings",
    type=(str, _FOLDER),
    multiple=True,
    metavar="GATEWAY FOLDER",
    help="More of the lab's calls through this gateway, beside the rated sets. May be repeated.",
)


@click.command("narx", context_settings={"show_default": True})
@click.argument("data", type=_FOLDER, required=False)
@click.option(
    "--history",
    metavar="H",
    help="In place of DATA: a history file or PostgreSQL URL, with the stars that users gave.",
)
@click.option(
    "--ratings",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The CSV of ratings, if it is not the only CSV in DATA.",
)
@recordings_option
@out_option("narx.onnx")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="For replays and folds.")
def command(
    data: Path | None,
    history: str | None,
    ratings: Path | None,
    recordings: tuple[tuple[str, Path], ...],
    out: Path,
    seed: int,
) -> None:
    """Train the network model.

    DATA is a folder of captures, a gateway's events or browsers' statistics. With a CSV that has
    the columns file and rating (1 to 5), the shipped model is adapted to those ratings. With no
    CSV, it learns to score the captures and events as the browsers' statistics score the same
    calls.

    Or DATA holds the folders inrs and rated, from which the shipped model is rebuilt. INRS alone
    will also do.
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

    if (data is None) == (history is None) or (history and (ratings or recordings)):
        raise click.UsageError("Give either DATA or --history alone.")
    try:
        rng = np.random.default_rng(seed)
        if data is None:
            trained = _taught_by_stars(str(history), seed)
        elif (sets := rated_folder(data)) and not ratings:
            with inrs_tables(sets.resolve().parent / "inrs") as folder:
                corpus = read_corpus(sets, read_inrs(folder), recordings, rng)
            trained = train([*corpus.rated.values()], [*corpus.paired.values()], seed)
        elif recordings:
            raise UserError("--recordings goes with the rated sets; put your own calls in DATA")
        elif is_inrs(data) and not ratings:
            with inrs_tables(data) as folder:
                trained = train([*training_replays(read_inrs(folder), rng).values()], [], seed)
        elif ratings or any(data.glob("[!.]*.[cC][sS][vV]")):
            rated = rated_captures(data, ratings or find_table(data), _warn)
            trained, errors = adapt_shipped(rated, seed)
            _report(f"on {len(rated.low)} rated calls", errors)
        else:
            trained = _taught_by_browsers(data, seed)
        out.write_bytes(model_bytes(trained))
    except OSError as error:
        raise UserError(f"{error.filename or out}: {error.strerror}") from error
    click.echo(f"Wrote {out}. Use it with: qoemon run --narx-model {out}")


def _taught_by_stars(place: str, seed: int) -> "Trained":
    from qoemon.history.database import Database
    from qoemon.history.ratings import rated_people
    from qoemon.training.narx.rated_history import rated_history
    from qoemon.training.narx.train import adapt_shipped

    with store_faults(place), closing(Database(place, may_write=False)) as database:
        rated = rated_history(rated_people(database))
    if rated is None:
        raise UserError("that history has no rating by someone whose video windows it still keeps")
    trained, errors = adapt_shipped(rated, seed)
    _report(f"on {len(rated.low)} ratings", errors)
    return trained


def _taught_by_browsers(data: Path, seed: int) -> "Trained":
    from qoemon.training.narx.teacher import recorded_pairs
    from qoemon.training.narx.train import teach_shipped

    pairs = [*recorded_pairs([data], _warn).values()]
    if not pairs:
        raise UserError(
            f"{data} holds no CSV of ratings, and no video that both a viewer's statistics and a"
            " capture or a gateway's events show, with the same SSRC at the same time"
        )
    trained, errors = teach_shipped(pairs, seed)
    _report(f"against the browsers, on {sum(len(each.places) for each in pairs)} windows", errors)
    return trained


def _report(subject: str, errors: dict[str, float]) -> None:
    """`errors` has the shipped model's first, and a held-out one third if there is one."""
    click.echo(f"Mean squared error {subject}:")
    for name, error in errors.items():
        click.echo(f"  {error:.3f}  {name}")
    shipped, _, *held_out = errors.values()
    if not held_out:
        click.echo("There are too few calls to hold any out, so the gain is not known.")
    elif held_out[0] < shipped:
        click.echo(f"Held-out gain: the error is {1 - held_out[0] / shipped:.0%} lower.")
    else:
        click.echo("Held-out gain: none. Keep the shipped model, or add calls.")


def _warn(warning: str) -> None:
    click.echo(printable(warning), err=True)
