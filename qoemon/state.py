"""Where history is kept."""

import os
from pathlib import Path

OFF = "off"
OF_THE_SERVICE = "/var/lib/qoemon/history.db"
"""Where the systemd unit and the image keep it."""


def is_url(place: str) -> bool:
    return place.startswith(("postgresql://", "postgres://"))


def usual_history() -> str:
    """In the folder that systemd gives, or else in XDG's state folder."""
    if given := os.environ.get("STATE_DIRECTORY"):
        return str(Path(given.partition(":")[0], "history.db"))
    return _in_home("XDG_STATE_HOME", "~/.local/state", "history.db")


def checked_history(place: str) -> str:
    if place.strip().lower() == OFF:
        return OFF
    if is_url(place.strip()):
        return _checked_url(place.strip())
    if "://" in place or not place.strip() or "\0" in place:
        raise ValueError("give a file, a postgresql:// URL, or off")
    if Path(path := os.path.expanduser(place)).is_dir():  # noqa: PTH111
        return str(Path(path, "history.db"))
    return path


def _checked_url(url: str) -> str:
    import psycopg

    try:
        psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:
        raise ValueError("libpq cannot read this URL: percent-encode its password") from None
    return url


def is_relative_file(place: str) -> bool:
    return place.strip().lower() not in (OFF, "") and "://" not in place and place[0] != "~"


def demo_history() -> str:
    """Apart from real calls, and where it may be deleted at any time."""
    return _in_home("XDG_CACHE_HOME", "~/.cache", "demo.db")


def _in_home(variable: str, default: str, name: str) -> str:
    folder = os.environ.get(variable) or os.path.expanduser(default)  # noqa: PTH111
    # A user with no home must not get a folder named `~` where qoemon was started.
    return str(Path("/", folder, "qoemon", name))
