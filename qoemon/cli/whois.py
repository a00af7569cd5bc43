"""`qoemon whois`"""

from pathlib import Path
from typing import Any

import click

from qoemon.cli.options import config_option, listen_option, settings_from
from qoemon.text import printable


@click.command("whois")
@click.argument("stream")
@config_option
@listen_option
def command(stream: str, config: Path | None, **options: Any) -> None:
    """Ask the daemon on this host whose stream an id is."""
    from qoemon.export.whois import ask

    identity = ask(stream, settings_from(config, options).listen.port)
    known = [f"{field}: {printable(value)}" for field, value in identity.items() if value]
    click.echo("\n".join(known) or "the stream is known only by its SSRCs")
