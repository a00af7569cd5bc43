import contextlib
from pathlib import Path

import click

from lab import report
from lab.estimates import estimates
from lab.record import record
from lab.scenarios import scenarios
from lab.truth import Recording

_WAYS = ("capture", "events", "client", "joined")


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
            place = folder / scenario.name
            place.mkdir(parents=True, exist_ok=True)
            with (place / "programs.log").open("w") as log, contextlib.redirect_stdout(log):
                record(scenario, place)


@main.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--way", "ways", multiple=True, default=_WAYS, type=click.Choice(_WAYS))
def compare(folders: tuple[Path, ...], ways: tuple[str, ...]) -> None:
    """Judge qoemon on the recordings in or under FOLDERS."""
    click.echo(report.HEADING)
    found = []
    for schedule in (each for folder in folders for each in sorted(folder.rglob("schedule.json"))):
        recording = Recording(schedule.parent)
        for estimate in (each for way in ways for each in estimates(recording, way)):
            click.echo(report.row(estimate))
            found.append(estimate)
    click.echo("\n" + "\n".join(report.verdicts(found)))


main()
