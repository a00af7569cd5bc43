"""Keeps batches on disk from one daemon to the next, while the store cannot take them."""

import fcntl
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from qoemon.export.ids import digest
from qoemon.history import blobs
from qoemon.history.batch import Batch
from qoemon.history.hiding import StoreNamer, hide_names
from qoemon.state import OFF, is_url, usual_history

log = logging.getLogger("qoemon")
_SUFFIX = ".unsaved"


def _folders_and_prefix(place: str) -> tuple[list[Path], str]:
    state = Path(usual_history()).parent
    if is_url(place):
        # Without the user and the password, which may change.
        return [state], f"history-{digest(place.rpartition('@')[2].partition('?')[0])}-"
    file = Path(place).absolute()
    return list(dict.fromkeys((file.parent, state))), f"history-{digest(str(file))}-"


def keep(place: str, batches: list[bytes], hiding_key: bytes | None) -> None:
    if place == OFF:
        return
    if hiding_key:
        namer = StoreNamer(hiding_key, False)
        batches = [blobs.dump(hide_names(blobs.load(data, Batch), namer)) for data in batches]
    folders, prefix = _folders_and_prefix(place)
    for folder in folders:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(prefix=prefix, dir=folder) as file:
                file.write(msgspec.msgpack.encode(batches))
                file.flush()
                os.link(file.name, file.name + _SUFFIX)
        except OSError:
            continue
        log.warning("history that could not be saved waits in %s for the next start", folder)
        return
    log.error("history that could not be saved is lost: %s cannot be written to", folders[-1])


def waiting(place: str) -> list[Path]:
    folders, prefix = _folders_and_prefix(place)
    files = [file for folder in folders for file in folder.glob(f"{prefix}*{_SUFFIX}")]
    return [] if place == OFF else files


def claim(place: str) -> Iterator[tuple[Path, list[bytes]]]:
    """The oldest first. Each stays locked for as long as this process lives."""
    for file in sorted(waiting(place), key=os.path.getmtime):
        try:
            fcntl.flock(os.open(file, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield file, msgspec.msgpack.decode(file.read_bytes(), type=list[bytes])
        except BlockingIOError:
            continue
        except (OSError, msgspec.DecodeError):
            log.warning("%s cannot be read, so its calls are not in history", file)
