"""Reads the settings: from the command line, else `QOEMON_*`, else a TOML file."""

import difflib
import logging
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from qoemon.config.settings import PREFIX, Settings
from qoemon.config.values import is_loopback
from qoemon.errors import UserError
from qoemon.state import is_relative_file
from qoemon.text import printable
from qoemon.text_files import read_text

LARGEST_FILE_MIB = 1
_PATH_KEYS = ("narx_model", "picture_model", "sdp_files", "mmdb_files")
# Kubernetes sets these for each Service whose name begins with qoemon.
_SERVICE_VARIABLE = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d+_(TCP|UDP|SCTP)|_PORT=\w+://")
log = logging.getLogger("qoemon")


def load_settings(file: Path | None, **overrides: Any) -> Settings:
    from_file = _read_file(file) if file else {}
    from_environment = _read_environment()
    try:
        settings = Settings(**from_file | from_environment | overrides)
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0]) if fault["loc"] else ""
        if key in overrides:
            place = "--" + key.replace("_", "-")
        elif key in from_environment:
            place = f"QOEMON_{key.upper()}"
        else:
            place = f"{file}: {key}" if key else "settings"
        cause = fault["msg"].removeprefix("Value error, ")
        raise UserError(f"{place}: {cause}") from error
    is_open = settings.hep and not settings.hep_key and not is_loopback(settings.hep.host)
    if is_open and "QOEMON_HEP_KEY" in os.environ:  # as when a secret was not filled in
        raise UserError(
            "QOEMON_HEP_KEY is empty: give the key, or unset it to take HEP from anyone"
        )
    return settings


def _read_environment() -> dict[str, Any]:
    """An empty variable is an empty list, or turns a listener off, or else is as if not set."""
    values: dict[str, Any] = {}
    for name, text in os.environ.items():
        key = name.lower().removeprefix(PREFIX.lower())
        if key in (name.lower(), "config"):
            continue
        if (field := Settings.model_fields.get(key)) is None:
            if not _SERVICE_VARIABLE.search(f"{name}={text[:8]}"):
                hint = _nearest(key, lambda near: PREFIX + near.upper())
                log.warning("%s is ignored: no such setting%s", printable(name), hint)
        elif text.strip():
            values[key] = text.strip()
        elif isinstance(field.default, list):
            values[key] = []
        elif field.default is None and not _is_secret(key):
            values[key] = None
    return values


def _is_secret(key: str) -> bool:
    return key.endswith(("_key", "_secret", "_token"))


def _nearest(key: str, spelt: Callable[[str], str] = str) -> str:
    near = difflib.get_close_matches(key.lower(), Settings.model_fields, n=1)
    return f"; did you mean {spelt(near[0])}?" if near else ""


def _read_file(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(read_text(file, LARGEST_FILE_MIB))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{file} is not valid TOML: {error}") from error
    for key, value in values.items():
        if key not in Settings.model_fields:
            raise UserError(f"{file}: {key}: no such setting{_nearest(key)}")
        if key in _PATH_KEYS or (
            key == "history" and isinstance(value, str) and is_relative_file(value)
        ):
            values[key] = _beside(file, value)
    return values


def _beside(file: Path, value: Any) -> Any:
    """Paths in a file are relative to that file."""
    if isinstance(value, list):
        return [_beside(file, item) for item in value]
    return str(file.parent / value) if isinstance(value, str) else value
