"""Reads the text files that users write."""

import io
from pathlib import Path

from qoemon.errors import UserError


def read_text(path: Path, most_mib: int) -> str:
    try:
        with path.open("rb") as file:
            content = file.read((most_mib << 20) + 1)
        if len(content) > most_mib << 20:
            raise UserError(f"{path} is larger than the limit of {most_mib} MiB")
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from error
