"""`qoemon check-config`"""

from pathlib import Path

import click

from qoemon.state import OFF
from qoemon.text import printable


@click.command("check-config")
@click.argument("file", type=click.Path(path_type=Path))
def command(file: Path) -> None:
    """Check a settings file, and the models and SDP files that it names."""
    from qoemon.config import load_settings
    from qoemon.daemon.service import Daemon

    Daemon(load_settings(file).model_copy(update={"history": OFF}))
    click.echo(f"{printable(str(file))} is valid")
