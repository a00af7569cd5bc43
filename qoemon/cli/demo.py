"""`qoemon demo`"""

import socket
from pathlib import Path
from typing import Any

import click

from qoemon.cli.options import config_option, history_option, listen_option, settings_from
from qoemon.state import demo_history

_SECONDS = click.FloatRange(0, min_open=True)


@click.command("demo")
@config_option
@listen_option
@history_option
@click.option("--seconds", type=_SECONDS, help="Stop after this long.  [default: at Ctrl-C]")
@click.option(
    "--bad-seconds", type=_SECONDS, default=18, show_default=True, help="How long each loss lasts."
)
def command(config: Path | None, seconds: float | None, bad_seconds: float, **options: Any) -> None:
    """Run the daemon with four real calls over loopback. One goes bad, and recovers."""
    from qoemon.daemon.service import Daemon, run_until_signalled
    from qoemon.demo.show import show

    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        mirror = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = settings_from(config, options | {"rtp": [mirror]})
    if "history" not in settings.model_fields_set:
        settings = settings.model_copy(update={"history": demo_history()})
    daemon = Daemon(settings)

    async def calls() -> None:
        click.echo(f"Status page:  http://{settings.listen}/")
        click.echo(f"Metrics:      http://{settings.listen}/metrics\n")
        await show(daemon.status.board, settings.rtp[0], bad_seconds, seconds, click.echo)

    run_until_signalled(daemon, calls)
