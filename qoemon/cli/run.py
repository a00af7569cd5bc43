"""`qoemon run`"""

from pathlib import Path
from typing import Any

import click

from qoemon.cli.options import config_option, history_option, listen_option, settings_from


@click.command("run")
@config_option
@listen_option
@history_option
@click.option(
    "--rtp",
    multiple=True,
    metavar="HOST:PORT",
    help="A mirror port for RTP and RTCP.  [default, with no other source: 127.0.0.1:5004]",
)
@click.option("--capture", multiple=True, metavar="IFACE", help="An interface to capture on.")
@click.option("--hep", metavar="HOST:PORT", help="Where HEP3 comes, by UDP and TCP.")
@click.option("--janus-events", metavar="HOST:PORT", help="Where Janus posts its events.")
@click.option("--janus-api", metavar="URL", help="Janus's HTTP API, for picture scores.")
@click.option("--janus-admin-api", metavar="URL", help="Its admin API, for calls under way.")
@click.option("--mediasoup", metavar="HOST:PORT", help="Where the mediasoup module posts.")
@click.option("--client-stats", metavar="HOST:PORT", help="Where browsers post statistics.")
@click.option("--whep", multiple=True, metavar="URL", help="A WHEP stream to watch.")
@click.option("--narx-model", metavar="FILE", help="A model from `qoemon train narx`.")
@click.option("--picture-model", metavar="FILE", help="A model from `qoemon train picture`.")
@click.option("--show-identities", is_flag=True, default=None, help="Serve names and addresses.")
def command(config: Path | None, **options: Any) -> None:
    """Run the daemon.

    Every setting can also come from the TOML file, or from QOEMON_<NAME> in the environment.
    """
    from qoemon.daemon.service import Daemon, run_until_signalled

    run_until_signalled(Daemon(settings_from(config, options)))
