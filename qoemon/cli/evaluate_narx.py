"""`qoemon evaluate narx`"""

import json
import sys
from pathlib import Path

import click

from qoemon.cli.train_narx import recordings_option
from qoemon.errors import UserError


@click.command("narx", context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--repeats", type=click.IntRange(1, 100), default=3, help="How often to draw new folds."
)
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="For folds and replays.")
@click.option(
    "--plot",
    "plot_path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also draw predicted against rated MOS, as this PNG file.",
)
@recordings_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
def command(
    data: Path,
    repeats: int,
    seed: int,
    plot_path: Path | None,
    recordings: tuple[tuple[str, Path], ...],
    as_json: bool,
) -> None:
    """Cross-validate the network model beside the paper's models and other monitors' formulas.

    DATA holds the folders inrs and rated: one network is then fitted to all the sets. Or it is the
    INRS Audiovisual Quality Dataset alone, as a clone or as tables.
    """
    import numpy as np

    from qoemon.training.narx.corpus import rated_folder
    from qoemon.training.narx.evaluate import FOLDS_PER_REPEAT, evaluate, tables
    from qoemon.training.narx.figures import figures_table
    from qoemon.training.narx.folds import FOLDS
    from qoemon.training.narx.inrs import read_inrs
    from qoemon.training.narx.repository import inrs_tables
    from qoemon.training.narx.survey import Survey

    sets = rated_folder(data)
    if sets and plot_path:
        raise UserError("--plot draws INRS alone, so give that folder as DATA")
    with (
        inrs_tables(sets.resolve().parent / "inrs" if sets else data) as folder,
        click.progressbar(
            length=repeats * (FOLDS if sets else FOLDS_PER_REPEAT),
            label="Folds",
            file=sys.stderr,
            hidden=not sys.stderr.isatty(),
        ) as bar,
    ):
        if sets:
            survey = Survey(sets, read_inrs(folder), recordings, np.random.default_rng(seed))
            lines = survey.run(repeats, lambda: bar.update(1))
            records, text = [line.as_json() for line in lines], figures_table(lines)
        else:
            results = evaluate(folder, repeats, seed, lambda: bar.update(1))
            records, text = [result.as_json() for result in results], tables(results)
    click.echo("\n".join(map(json.dumps, records)) if as_json else text)
    if plot_path:
        from qoemon.training.narx.plot import plot

        try:
            plot(results, plot_path)
        except OSError as error:
            raise UserError(f"cannot write {plot_path}: {error.strerror}") from error
