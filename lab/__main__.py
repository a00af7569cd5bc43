import contextlib
from pathlib import Path

import click

from lab import report
from lab.estimates import Run
from lab.record import record
from lab.scenarios import scenarios
from lab.truth import WAYS, Recording, places
from lab.verdicts import MAIN_TARGETS, TARGETS, Result, Target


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
@click.option("--only", "-k", multiple=True, help="Recordings whose FOLDER/NAME holds this text.")
@click.option("--way", "-w", "ways", multiple=True, type=click.Choice([*WAYS, "joined"]))
@click.option("--all", "all_targets", is_flag=True, help="Judge the finer targets too.")
@click.option("--windows", is_flag=True, help="Print each window beside the browser's figures.")
def judge(
    folders: tuple[Path, ...],
    only: tuple[str, ...],
    ways: tuple[str, ...],
    all_targets: bool,
    windows: bool,
) -> None:
    """Run qoemon on the recordings in or under FOLDERS, by each way in, and print its misses."""
    results: dict[Target, list[Result]] = {
        t: [] for t in (TARGETS if all_targets else MAIN_TARGETS)
    }
    for place in (each for folder in folders for each in places(folder)):
        if only and not any(text in f"{place.parent.name}/{place.name}" for text in only):
            continue
        recording = Recording(place)
        for run in (Run(recording, way) for way in recording.files if not ways or way in ways):
            for line in report.windows(run) if windows else ():
                click.echo(line)
            for target, so_far in results.items():
                so_far += (found := list(target.results(run)))
                for line in report.misses(target, found):
                    click.echo(line)
    if not any(results.values()):
        raise click.UsageError("no recording was found")
    click.echo("\n" + "\n".join(report.table(results)))


main()
