"""The daemon's settings, and where they come from."""

from qoemon.config.loading import load_settings
from qoemon.config.settings import Settings

__all__ = ["Settings", "load_settings"]
