"""Options that several commands share."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qoemon.errors import UserError
from qoemon.state import OF_THE_SERVICE, OFF, is_url

if TYPE_CHECKING:
    from qoemon.config import Settings

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    envvar="QOEMON_CONFIG",
    metavar="FILE",
    help="Settings in TOML.",
)
history_option = click.option(
    "--history",
    metavar="PATH_OR_URL",
    help="A SQLite file, a postgresql:// URL, or off.  [default: in the state folder]",
)
listen_option = click.option(
    "--listen", metavar="HOST:PORT", help="Where HTTP is served.  [default: 127.0.0.1:9977]"
)


def settings_from(config: Path | None, options: dict[str, Any]) -> "Settings":
    """The settings, with the options that were given laid over them. Starts logging."""
    from qoemon.config import load_settings

    # The libraries' own logs name peers' addresses.
    logging.getLogger().addHandler(logging.NullHandler())
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger("qoemon").addHandler(handler)
    settings = load_settings(config, **{k: v for k, v in options.items() if v not in (None, ())})
    logging.getLogger("qoemon").setLevel(settings.log_level.upper())
    return settings


@contextlib.contextmanager
def store_faults(place: str, doing: str = "read history from") -> Iterator[None]:
    """Turns what befalls a store into a message."""
    from qoemon.history.database import FAULTS, explain

    try:
        yield
    except BrokenPipeError:
        raise
    except FAULTS as fault:
        name = "the database" if is_url(place) else place
        raise UserError(f"cannot {doing} {name}: {explain(fault)}") from fault


def history_place(settings: "Settings") -> str:
    """With none given, it is the user's own store, or else that of the service."""
    place = settings.history
    if "history" not in settings.model_fields_set:
        place = next(filter(os.path.exists, (place, OF_THE_SERVICE)), place)
    if place == OFF:
        raise UserError("history is off, so only the daemon's page and API have its calls")
    return place


def out_option(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Where a trained model goes. It is checked before the training, which may be long."""

    def check(_context: click.Context, _option: click.Parameter, out: Path) -> Path:
        if not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
            raise UserError(f"cannot write {out}: {out.parent} is not a writable folder")
        return out

    file = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.option(
        "--out", type=file, default=default, callback=check, help="The model file to write."
    )
