"""Imports the modules that are written for compiling: from their library, or else from source.

A unit is the modules that make one library. They run from source, much more slowly,
if QOEMON_UNCOMPILED is 1, or if a checkout has changed since it was compiled.
"""

import json
import os
import sys
import zlib
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType

LIBRARIES = "qoemon/_compiled"
MANIFEST = f"{LIBRARIES}/manifest.json"
"""Has each member's unit and, in a checkout only, a checksum of each file that went into them."""
NATIVE = "qoemon.native"
_ROOT = Path(__file__).parent.parent
# Folders and files that call each other for every packet or every track, and so make one unit.
_JOINED = ("ledger/", "inference/", "rooms/forwarding.py", "rooms/schedule.py", "rooms/state.py")


def module_name(root: Path, path: Path) -> str:
    return ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


def find_units(root: Path) -> dict[Path, str]:
    """Each file that is to be compiled, with the name of its unit."""
    paths, mark = sorted((root / "qoemon").rglob("*.py")), f"\nfrom {NATIVE} import ".encode()
    users = {path for path in paths if mark in b"\n" + path.read_bytes()}
    units = {}
    for path in paths:
        entry = package if (package := path.with_name("__init__.py")) in users else path
        if path.relative_to(root / "qoemon").as_posix().startswith(_JOINED):
            units[path] = "ledger"
        elif entry in users:
            units[path] = module_name(root, entry).removeprefix("qoemon.").replace(".", "_")
    return units


def find_members(root: Path) -> dict[str, str]:
    return {module_name(root, path): unit for path, unit in find_units(root).items()}


def checksum(path: Path) -> int | None:
    return zlib.crc32(path.read_bytes()) if path.exists() else None


def origin(file: str, function: str, line: int) -> tuple[str, str, int]:
    """Compiled code asks, for a traceback, where a line of a unit's joined source came from."""
    lines = _ROOT / LIBRARIES / f"{Path(file).stem}.lines"
    if not (file.endswith(".py") and lines.exists()):  # such as Cython's own code for views
        return file, function, line
    path, number = lines.read_text().splitlines()[line - 1].rsplit(":", 1)
    return str(_ROOT / path), function.rpartition(".")[2], int(number)


class _FromLibrary(SourceFileLoader):
    """Gives a member the names in its unit, so that every member has the same objects."""

    unit: str

    def exec_module(self, module: ModuleType) -> None:
        names = vars(import_module(f"{LIBRARIES.replace('/', '.')}.{self.unit}"))
        vars(module).update({name: each for name, each in names.items() if name[:2] != "__"})


class _Finder:
    def __init__(self, members: dict[str, str], compiled: bool) -> None:
        self._members, self._compiled = members, compiled

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not path or (name not in self._members and name != NATIVE):
            return None
        spec = FileFinder(path[0], (SourceFileLoader, [".py"])).find_spec(name)
        assert spec is not None and spec.origin is not None
        if self._compiled and name != NATIVE:
            spec.loader = loader = _FromLibrary(name, spec.origin)
            loader.unit = self._members[name]
        else:
            spec.loader = import_module("qoemon.uncompiled").FromSource(name, spec.origin)
        return spec


def _compiled_members(root: Path) -> dict[str, str] | None:
    """None, with a line that says why, unless the libraries were made from these sources."""
    if not (root / MANIFEST).exists():
        why = "it has not been compiled"
    else:
        manifest = json.loads((root / MANIFEST).read_bytes())
        members: dict[str, str] = manifest["members"]
        checksums = manifest["checksums"]
        changed = [name for name, was in checksums.items() if checksum(root / name) != was]
        if checksums:
            changed += sorted(find_members(root).keys() ^ members.keys())
        if not changed:
            return members
        why = f"{changed[0]} has changed"
    print(f"qoemon runs uncompiled, and slowly: {why}. Run `make build`.", file=sys.stderr)
    return None


def install() -> None:
    members = None if os.environ.get("QOEMON_UNCOMPILED") == "1" else _compiled_members(_ROOT)
    sys.meta_path.insert(0, _Finder(members or find_members(_ROOT), members is not None))
