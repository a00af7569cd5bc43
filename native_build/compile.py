"""Compiles qoemon's hot loops: as hatch's build hook, or in place when run as a script."""

import hashlib
import json
import os
import re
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
_FLAGS = ["-shared", "-fPIC", "-O2", "-g0", "-fwrapv", "-DNDEBUG", "-w"]
_FLAGS += ["-fno-math-errno", "-fno-plt", "-DCYTHON_CLINE_IN_TRACEBACK=0"]
# Cython's checks make a small function look too large to inline.
_FLAGS += ["--param=max-inline-insns-single=200"]
# Checks for None that cannot fail, or that another makes good: whoever calls a method has checked
# its `self`, and a view that is None has no rows to index.
_NEEDLESS_CHECK = re.compile(
    r"if \(unlikely\(\(\(PyObject \*\) ?(__pyx_v_self\)|[\w>.-]+\.memview\)) == Py_None\)\)(?= {\n"
    r" *(PyErr_Format\(PyExc_AttributeError|PyErr_SetString\(PyExc_TypeError, .Cannot index None))"
)
_INTRINSICS = (ROOT / "native_build/intrinsics.pxd").read_text()
# hatch loads this file by its path, so these cannot be imported by name.
units = SimpleNamespace(**runpy.run_path(str(ROOT / "native_build/units.py")))
loader = SimpleNamespace(**runpy.run_path(str(ROOT / "qoemon/loader.py")))


def _library(unit, joined):
    """The compiled unit, built unless the same source has been before."""
    name = f"{loader.LIBRARIES.replace('/', '.')}.{unit}"
    compiler = [*shlex.split(os.environ.get("CC", "cc")), *_FLAGS]
    means = _INTRINSICS, compiler, _DIRECTIVES, _NEEDLESS_CHECK.pattern, _SUFFIX, version("cython")
    recipe = repr((joined.source, *means))
    library = ROOT / "build" / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}.so"
    if library.exists():
        return library
    if shutil.which(compiler[0]) is None:
        raise SystemExit("Building qoemon needs a C compiler and Python's headers (python3-dev).")
    library.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        in_c, built = Path(folder, "unit.c"), Path(folder, "unit.so")
        Path(folder, "intrinsics.pxd").write_text(_INTRINSICS)
        Path(folder, f"{unit}.py").write_text(joined.source)
        cython = [sys.executable, "-m", "cython", "-3", "-X", _DIRECTIVES, "--module-name", name]
        cython += ["-I", ".", f"{unit}.py", "-o", in_c]
        done = subprocess.run(cython, cwd=folder, stderr=subprocess.PIPE, text=True)
        messages = re.sub(
            rf"{unit}\.py:(\d+):\d+", lambda m: joined.places[int(m[1]) - 1], done.stderr
        )
        if done.returncode:
            raise SystemExit(messages)
        sys.stderr.write(messages)
        in_c.write_text(_NEEDLESS_CHECK.sub("if (0)", in_c.read_text()))
        include = sysconfig.get_path("include")
        subprocess.run([*compiler, "-I", include, in_c, "-o", built, "-lm"], check=True)
        built.replace(library)
    return library


def _outputs(checked):
    """The bytes of each file to be made, by its place in the package."""
    members, joined = loader.find_units(ROOT), {}
    # Taken first, so that a file which is edited during the build counts as changed.
    checksums = {path: loader.checksum(path) for path in (ROOT / "qoemon").rglob("*.py")}
    used = {path: loader.checksum(path) for path in (ROOT / "native_build").glob("*.p*")}
    for unit in sorted(set(members.values())):
        files = {loader.module_name(ROOT, path): path for path in members if members[path] == unit}
        joined[unit] = units.join(ROOT, files)
        used |= {path: checksums[path] for path in joined[unit].files}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        built = pool.map(_library, joined, joined.values())
        outputs = {f"{unit}{_SUFFIX}": next(built).read_bytes() for unit in joined}
    # Not in the libraries, so that an edit which only moves lines needs no compiler.
    outputs |= {f"{unit}.lines": "\n".join(each.places).encode() for unit, each in joined.items()}
    sums = {str(path.relative_to(ROOT)): used[path] for path in sorted(used) if checked}
    manifest = {"members": loader.find_members(ROOT), "checksums": sums}
    outputs = {f"{loader.LIBRARIES}/{name}": content for name, content in outputs.items()}
    return outputs | {loader.MANIFEST: json.dumps(manifest, indent=1).encode()}


def _write(outputs, root):
    # Not overwritten, since a running process may have a library mapped.
    shutil.rmtree(root / loader.LIBRARIES, ignore_errors=True)
    (root / loader.LIBRARIES).mkdir(parents=True)
    for place, content in outputs.items():
        (root / place).write_bytes(content)


def compile_in_place():
    _write(_outputs(checked=True) | {f"{loader.LIBRARIES}/.gitignore": b"*\n"}, ROOT)


class CompileHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":
            compile_in_place()
            return
        build_data.update(pure_python=False, infer_tag=True)
        _write(_outputs(checked=False), ROOT / "build/wheel-files")
        folder = ROOT / "build/wheel-files" / loader.LIBRARIES
        build_data["force_include"][str(folder)] = loader.LIBRARIES


if __name__ == "__main__":
    compile_in_place()
