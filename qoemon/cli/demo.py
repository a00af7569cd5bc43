"""`qoemon demo`"""

import shlex
import socket
from pathlib import Path
from typing import Any

import click

from qoemon.cli.options import config_option, listen_option, settings_from
from qoemon.state import demo_history

_SECONDS = click.FloatRange(0, min_open=True)
_WAYS_IN = {"capture", "client_stats", "hep", "janus_events", "mediasoup", "whep"}


@click.command("demo")
@config_option
@listen_option
@click.option(
    "--history",
    metavar="PATH_OR_URL",
    help="A SQLite file, a postgresql:// URL, or off.  [default: ~/.cache/qoemon/demo.db]",
)
@click.option(
    "--week/--no-week",
    default=None,
    help="Add a simulated week of calls to history.  [default: only to the demo's own]",
)
@click.option("--seconds", type=_SECONDS, help="Stop after this long.  [default: at Ctrl-C]")
@click.option(
    "--bad-seconds", type=_SECONDS, default=12, show_default=True, help="How long each fault lasts."
)
def command(
    config: Path | None,
    seconds: float | None,
    bad_seconds: float,
    week: bool | None,
    **options: Any,
) -> None:
    """Run the daemon on a simulated meeting, with a bad sender and then a bad viewer."""
    from qoemon.daemon.service import Daemon, run_until_signalled
    from qoemon.demo.show import show

    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        mirror = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = settings_from(config, options | {"rtp": [mirror]})
    given = settings.model_fields_set
    # With a way in of the user's own, real people could be among the names.
    usual = {"history": demo_history(), "show_identities": not given & _WAYS_IN}
    week = "history" not in given if week is None else week
    settings = settings.model_copy(update={k: v for k, v in usual.items() if k not in given})
    daemon = Daemon(settings)

    async def calls() -> None:
        click.echo(f"Status page:  http://{settings.listen}/")
        click.echo(f"Metrics:      http://{settings.listen}/metrics")
        if "history" not in given:
            click.echo(f"Past calls:   qoemon calls --history {shlex.quote(settings.history)}")
        if week:
            click.echo(f"Insights:     http://{settings.listen}/insights")
            daemon.status.notices.current["demo"] = "This is a demo: its calls are simulated."
        click.echo()
        parts = daemon.inlet, daemon.status.board, daemon.history
        await show(*parts, bad_seconds, seconds, week, click.echo)

    run_until_signalled(daemon, calls)
