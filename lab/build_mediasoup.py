"""Installs mediasoup for the lab: `python3 -m lab.build_mediasoup`. The worker is compiled once.

mediasoup's own build downloads its libraries from GitHub. This one compiles the worker's unchanged
source, from the npm package, against Debian's and conda-forge's. It needs npm, micromamba, and
Debian's g++, pkg-config, libssl-dev, libsrtp2-dev, libusrsctp-dev and libabsl-dev.
"""

import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_NPM = ("mediasoup@3.19.3", "mediasoup-client@3.18.7", "esbuild@0.25.10")
_NPM_FOR_TESTS = ("@jitsi/rtcstats@9.7.1", "livekit-client@2.25.0", "typescript@5.9.3")
# With Debian's OpenSSL the worker crashes in its first DTLS handshake. mediasoup pins 3.0.8.
_CONDA = ("flatbuffers=24.3.25", "libuv", "openssl=3.0.8")
_LINKED = """openssl libsrtp2 usrsctp absl_flat_hash_map absl_btree absl_hash absl_strings
    absl_optional absl_inlined_vector"""
_FILES_A_UNIT = 16

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "qoemon-" + _NPM[0])
MODULES = FOLDER / "node_modules"
CLIENT = FOLDER / "mediasoup-client.js"
WORKER = FOLDER / "mediasoup-worker"

# mediasoup asks for the beta of libsrtp 3, which no registry has. This maps it to libsrtp 2.
_SRTP_HEADER = """#pragma once
#include <srtp2/srtp.h>
#include <cstring>
#define srtp_err_status_buffer_small static_cast<srtp_err_status_t>(28)
#define srtp_err_status_cryptex_err static_cast<srtp_err_status_t>(29)
#define srtp_stream_remove srtp_remove_stream
#define SHIM(name, ...) inline srtp_err_status_t name( \\
    srtp_t s, const uint8_t* in, size_t n, uint8_t* to, size_t* m __VA_ARGS__) { \\
  if (in != to) std::memmove(to, in, n); \\
  int k = n; auto e = name(s, static_cast<void*>(to), &k); *m = k; return e; }
SHIM(srtp_protect, , size_t) SHIM(srtp_protect_rtcp, , size_t)
SHIM(srtp_unprotect) SHIM(srtp_unprotect_rtcp)
"""


def _run(*command: object, stdin: str = "") -> str:
    words = list(map(str, command))
    return subprocess.check_output(words, input=stdin, text=True, cwd=FOLDER)


def _write_headers(worker: Path, conda: Path, headers: Path) -> None:
    headers.mkdir()
    (headers / "srtp.h").write_text(_SRTP_HEADER)
    for name in ("flatbuffers", "uv", "uv.h"):
        (headers / name).symlink_to(conda / "include" / name)
    options = "--cpp --cpp-field-case-style lower --reflect-names --scoped-enums --filename-suffix"
    schemas = sorted(worker.glob("fbs/*.fbs"))
    _run(conda / "bin/flatc", *options.split(), "", "-o", headers / "FBS", *schemas)


def _units(worker: Path) -> list[list[Path]]:
    """Files that are compiled together, which is several times as quick as one by one."""
    common = (worker / "meson.build").read_text().split("common_sources = [")[1].split("]")[0]
    own = [worker / each for each in re.findall(r"'(.*?)'", common) if "/SCTP/" not in each]
    webrtc = worker / "deps/libwebrtc"
    listed = re.findall(r"'(.*?\.cc)'", (webrtc / "meson.build").read_text())
    return [
        files[first : first + _FILES_A_UNIT]
        for files in ([*own, worker / "src/main.cpp"], [webrtc / each for each in listed])
        for first in range(0, len(files), _FILES_A_UNIT)
    ]


def _compile(command: list[str], files: list[Path], scratch: Path) -> list[Path]:
    """A unit in which static names collide is compiled in halves."""
    target = Path(tempfile.mkdtemp(dir=scratch), "unit.o")
    source = "".join(f'#undef MS_CLASS\n#include "{each}"\n' for each in files)
    done = subprocess.run([*command, "-o", target], input=source, text=True, capture_output=True)
    if not done.returncode:
        return [target]
    if not (half := len(files) // 2):
        raise RuntimeError(done.stderr)
    return _compile(command, files[:half], scratch) + _compile(command, files[half:], scratch)


def _build_worker(scratch: Path) -> None:
    worker, conda, headers = MODULES / "mediasoup/worker", scratch / "conda", scratch / "include"
    _run("micromamba", "create", "-y", "-q", "-p", conda, "-c", "conda-forge", *_CONDA)
    _write_headers(worker, conda, headers)
    webrtc = worker / "deps/libwebrtc"
    command = """g++ -std=c++17 -O0 -w -Wfatal-errors -DMS_LITTLE_ENDIAN -DMS_EXECUTABLE
        -DFLATBUFFERS_LOCALE_INDEPENDENT=1 -c -x c++ -"""
    includes = [f"-I{each}" for each in (headers, worker / "include", webrtc, webrtc / "libwebrtc")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        units = pool.map(lambda u: _compile(command.split() + includes, u, scratch), _units(worker))
        objects = [each for unit in units for each in unit]
    for name in ("libuv.so.1", "libssl.so.3", "libcrypto.so.3"):
        shutil.copy(conda / "lib" / name, FOLDER)
    libraries = [*_run("pkg-config", "--libs", *_LINKED.split()).split(), FOLDER / "libuv.so.1"]
    _run("g++", "-o", WORKER, *objects, *libraries, "-Wl,-rpath,$ORIGIN", "-pthread")


def build() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    options = (
        "--prefix . --ignore-scripts --save-exact --no-package-lock --no-audit --no-fund --silent"
    )
    _run("npm", "install", *options.split(), *_NPM, *_NPM_FOR_TESTS)
    entry = "window.mediasoupClient = require('mediasoup-client')"
    CLIENT.write_text(_run(MODULES / ".bin/esbuild", "--bundle", stdin=entry))
    if not WORKER.exists():
        with tempfile.TemporaryDirectory() as scratch:
            _build_worker(Path(scratch))


if __name__ == "__main__":
    build()
