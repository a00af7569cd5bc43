import contextlib
import itertools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from lab import report
from lab.estimates import Run
from lab.meeting import SFUS
from lab.record import record
from lab.scenarios import PHONES, Scenario, scenarios
from lab.truth import WAYS, Recording, places
from lab.verdicts import MAIN_TARGETS, TARGETS, Result, Target


@click.group()
def main() -> None:
    """Real calls, and what qoemon makes of them."""


def _record(scenario: Scenario, folder: Path) -> None:
    (place := folder / scenario.name).mkdir(parents=True, exist_ok=True)
    with (place / "programs.log").open("w") as log, contextlib.redirect_stdout(log):
        try:
            schedule = record(scenario, place)
        except (RuntimeError, OSError) as error:
            click.echo(f"{scenario.name} failed: {error}", err=True)
            return
    flaw = Recording(place).flaw
    note = f"CPU {schedule['host_cpu_busy']:.0%}, longest lag {schedule['longest_lag_seconds']} s"
    click.echo(f"{scenario.name}: {f'spoilt: {flaw}' if flaw else note}")


@main.command("record")
@click.argument("folder", type=Path)
@click.argument("names", nargs=-1)
@click.option("--seed", default=0, help="Picks the calls, codecs, browsers and degrees of trouble.")
@click.option("--minutes", default=60.0, help="Make only as many calls as fit.")
@click.option(
    "--gateway",
    "gateways",
    multiple=True,
    default=("janus", "mediasoup", PHONES),
    type=click.Choice([*SFUS, PHONES]),
)
@click.option("--list", "only_list", is_flag=True, help="Print the calls, and make none.")
def record_command(
    folder: Path,
    names: tuple[str, ...],
    seed: int,
    minutes: float,
    gateways: tuple[str, ...],
    only_list: bool,
) -> None:
    """Make the named calls, or all, and keep each in a folder under FOLDER. Needs root."""
    drawn = scenarios(seed, gateways, minutes)
    if unknown := set(names) - {each.name for each in drawn}:
        raise click.UsageError(f"there is no call named {', '.join(sorted(unknown))}: see --list")
    chosen = [each for each in drawn if not names or each.name in names]
    if only_list:
        for each in chosen:
            media = "" if each.gateway == PHONES else each.media
            click.echo(f"{each.name}: {' '.join(each.people.values())} {media}")
        return
    if of_phones := [each for each in chosen if each.gateway == PHONES]:
        with ProcessPoolExecutor(len(of_phones)) as pool:
            list(pool.map(_record, of_phones, itertools.repeat(folder)))
    for scenario in chosen[len(of_phones) :]:
        _record(scenario, folder)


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
        if (recording := Recording(place)).flaw:
            click.echo(f"not judged: {recording.name}: {recording.flaw}")
            continue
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
