"""Where the daemon listens for calls, for a page that has none to show."""

from qoemon.address import Address
from qoemon.config import Settings

_NO_WAY_IN = {"listen", "janus_forward"}


def listening(settings: Settings) -> dict[str, list[str]]:
    """By setting. The URLs of `whep` are left out, since they may hold secrets."""
    found = {"capture": list(settings.capture)}
    for name, value in settings:
        values = value if isinstance(value, list) else [value]
        addresses = [str(each) for each in values if isinstance(each, Address)]
        found.setdefault(name, [] if name in _NO_WAY_IN else addresses)
    return {name: places for name, places in found.items() if places}
