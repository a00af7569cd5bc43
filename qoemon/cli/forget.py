"""`qoemon forget`"""

import glob
import sys
from pathlib import Path

import click

from qoemon.cli.options import (
    config_option,
    history_option,
    history_place,
    settings_from,
    store_faults,
)
from qoemon.errors import UserError
from qoemon.state import is_url
from qoemon.text import printable


@click.command("forget")
@click.option("--participant", help="A person's whole name, their id or their phone number.")
@click.option("--where", multiple=True, metavar="KEY=VALUE", help="Such as tenant=acme.")
@config_option
@history_option
@click.option("--yes", is_flag=True, help="Do not ask first. With no terminal, it never asks.")
@click.option("--dry-run", is_flag=True, help="Only count the people and calls that match.")
def command(
    participant: str | None,
    where: tuple[str, ...],
    config: Path | None,
    history: str | None,
    yes: bool,
    dry_run: bool,
) -> None:
    """Erase a person, or a tenant's people, from history. The sums stay."""
    from qoemon.history import erasing, spool
    from qoemon.history.database import Database
    from qoemon.history.filters import parse_where

    if participant is not None and not participant.strip():
        raise UserError("--participant is empty")
    if not (filters := parse_where([*where, *[f"participant={participant}"] * bool(participant)])):
        raise UserError("say whom to erase, with --participant or --where")
    place = history_place(settings_from(config, {"history": history}))
    with store_faults(place, "erase from"):
        erasure = erasing.plan(database := Database(place, may_write=False), filters)
        people, calls = erasing.count(database, erasure)
        database.close()
    whom = f"{people:,} {'person' if people == 1 else 'people'}"
    whom += f" from {calls:,} call{'s' * (calls != 1)}"
    if people and not (yes or dry_run) and sys.stdin.isatty():
        click.confirm(f"Erase {whom}? It cannot be undone.", abort=True)
    if not dry_run:
        with store_faults(place, "erase from"):
            # Also with nobody found, in case an earlier try was stopped before it rewrote the file.
            erasing.erase(database := Database(place), erasure)
            database.close()
    if people:
        click.echo(f"{'Would erase' if dry_run else 'Erased'} {whom}.")
    damaged = [] if is_url(place) else glob.glob(f"{glob.escape(place)}.damaged-*")  # noqa: PTH207
    for file in (*spool.waiting(place), *damaged):
        click.echo(
            f"qoemon: warning: {printable(str(file))} may hold names too, and was not changed",
            err=True,
        )
    if not people:
        raise UserError("nobody in history matches, so nobody was erased")
