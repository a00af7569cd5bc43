"""Compiles qoemon's hot loops: as hatch's build hook, or in place when run as a script."""

import hashlib
import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent.parent
_SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
_DIRECTIVES = "infer_types=True,wraparound=False,initializedcheck=False,auto_pickle=False"
_DIRECTIVES += ",nonecheck=True"
_FLAGS = ["-shared", "-fPIC", "-O2", "-g0", "-fwrapv", "-fno-strict-aliasing", "-DNDEBUG", "-w"]
_FLAGS += ["-fno-math-errno", "-fno-plt", "-DCYTHON_CLINE_IN_TRACEBACK=0"]
# Cython's checks make a small function look too large to inline.
_FLAGS += ["--param=max-inline-insns-single=200"]
_INTRINSICS = 'cdef extern from *:\n    void fetch_line "__builtin_prefetch"(void *)\n'
# hatch loads this file by its path, so these cannot be imported by name.
units = SimpleNamespace(**runpy.run_path(str(ROOT / "native_build/units.py")))
loader = SimpleNamespace(**runpy.run_path(str(ROOT / "qoemon/loader.py")))


def _library(unit, source):
    """The compiled unit, built unless the same source has been before."""
    name = f"{loader.LIBRARIES.replace('/', '.')}.{unit}"
    compiler = [*shlex.split(os.environ.get("CC", "cc")), *_FLAGS]
    recipe = repr((source, compiler, _DIRECTIVES, _SUFFIX, version("cython")))
    library = ROOT / "build" / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}.so"
    if library.exists():
        return library
    if shutil.which(compiler[0]) is None:
        raise SystemExit("Building qoemon needs a C compiler and Python's headers (python3-dev).")
    library.parent.mkdir(exist_ok=True)
    # Kept, since tracebacks and Cython's messages give its line numbers.
    (joined := library.with_name(f"{unit}.py")).write_text(source)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        in_c, built = Path(folder, "unit.c"), Path(folder, "unit.so")
        Path(folder, "intrinsics.pxd").write_text(_INTRINSICS)
        Path(folder, joined.name).write_text(source)  # another build may be writing the kept one
        cython = [sys.executable, "-m", "cython", "-3", "-X", _DIRECTIVES, "--module-name", name]
        subprocess.run([*cython, "-I", ".", joined.name, "-o", in_c], check=True, cwd=folder)
        include = sysconfig.get_path("include")
        subprocess.run([*compiler, "-I", include, in_c, "-o", built, "-lm"], check=True)
        built.replace(library)
    return library


def _libraries():
    """Each library by its place in the package, and a checksum of each file that went in."""
    members, sources = loader.find_units(ROOT), {}
    # Taken first, so that a file which is edited during the build counts as changed.
    checksums = {path: loader.checksum(path) for path in (ROOT / "qoemon").rglob("*.py")}
    used = {path: loader.checksum(path) for path in (ROOT / "native_build").glob("*.py")}
    for unit in sorted(set(members.values())):
        files = {loader.module_name(ROOT, path): path for path in members if members[path] == unit}
        sources[unit], read = units.cython_source(ROOT, files)
        used |= {path: checksums[path] for path in read}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        built = pool.map(_library, sources, sources.values())
        places = {f"{loader.LIBRARIES}/{unit}{_SUFFIX}": next(built) for unit in sources}
    return places, {str(path.relative_to(ROOT)): each for path, each in sorted(used.items())}


def _manifest(checksums):
    return json.dumps({"members": loader.find_members(ROOT), "checksums": checksums}, indent=1)


def compile_in_place():
    libraries, checksums = _libraries()
    (ROOT / loader.LIBRARIES).mkdir(exist_ok=True)
    (ROOT / loader.LIBRARIES / ".gitignore").write_text("*\n")
    for old in (ROOT / "qoemon").rglob("*.so"):
        old.unlink()  # not overwritten, since a running process may have it mapped
    for place, library in libraries.items():
        shutil.copy(library, ROOT / place)
    (ROOT / loader.MANIFEST).write_text(_manifest(checksums))


class CompileHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":
            compile_in_place()
            return
        build_data.update(pure_python=False, infer_tag=True)
        files, _ = _libraries()
        files[loader.MANIFEST] = ROOT / "build/wheel-manifest.json"
        files[loader.MANIFEST].write_text(_manifest({}))
        build_data["force_include"] |= {str(file): place for place, file in files.items()}


if __name__ == "__main__":
    compile_in_place()
