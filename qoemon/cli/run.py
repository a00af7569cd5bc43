"""`qoemon run`"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from qoemon.config import Settings

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    envvar="QOEMON_CONFIG",
    metavar="FILE",
    help="Settings in TOML.",
)
listen_option = click.option(
    "--listen", metavar="HOST:PORT", help="Where HTTP is served.  [default: 127.0.0.1:9977]"
)


def settings_from(config: Path | None, options: dict[str, Any]) -> "Settings":
    """The settings, with the options that were given laid over them. Starts logging."""
    from qoemon.config import load_settings

    settings = load_settings(config, **{k: v for k, v in options.items() if v not in (None, ())})
    # The libraries' own logs name peers' addresses.
    logging.getLogger().addHandler(logging.NullHandler())
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger("qoemon").addHandler(handler)
    logging.getLogger("qoemon").setLevel(settings.log_level.upper())
    return settings


@click.command("run")
@config_option
@listen_option
@click.option(
    "--rtp",
    multiple=True,
    metavar="HOST:PORT",
    help="A mirror port for RTP and RTCP.  [default: 127.0.0.1:5004]",
)
@click.option("--capture", multiple=True, metavar="IFACE", help="An interface to capture on.")
@click.option("--hep", metavar="HOST:PORT", help="Where HEP3 comes, by UDP and TCP.")
@click.option("--janus-events", metavar="HOST:PORT", help="Where Janus posts its events.")
@click.option("--janus-api", metavar="URL", help="Janus's HTTP API, for picture scores.")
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
