import contextlib
import io
from pathlib import Path

import click

from lab.record import record
from lab.scenarios import scenarios


@click.group()
def main() -> None:
    """Real calls, and what qoemon makes of them."""


@main.command("record")
@click.argument("folder", type=Path)
@click.argument("names", nargs=-1, type=click.Choice([each.name for each in scenarios(0)]))
@click.option("--seed", default=0, help="Picks the codecs, browsers and degrees of trouble.")
def record_command(folder: Path, names: tuple[str, ...], seed: int) -> None:
    """Make the named calls, or all, and keep each in a folder under FOLDER. Needs root."""
    for scenario in scenarios(seed):
        if not names or scenario.name in names:
            click.echo(f"{scenario.name}: {scenario.media}, {scenario.browsers}")
            with contextlib.redirect_stdout(io.StringIO()):
                record(scenario, folder / scenario.name)


main()
