"""A Debian base image made with no registry, which reaches packages as this machine does."""

import ast
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

SUITE = "bookworm"
_CACHE = Path(tempfile.gettempdir()) / f"qoemon-test-base-{SUITE}"
_BUNDLE = "/etc/test-certificates.crt"


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


def root_filesystem():
    """Kept between runs, since it does not depend on qoemon."""
    if not _CACHE.exists():
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch) / "root"
            output("nice", "debootstrap", "--variant=minbase", SUITE, root, *_debian_mirror())
            for folder in ("var/cache/apt/archives", "usr/share/doc", "usr/share/locale"):
                shutil.rmtree(root / folder)
            (root / "etc/dpkg/dpkg.cfg.d/unsafe-io").write_text("force-unsafe-io\n")
            root.rename(_CACHE)
    _copy_package_settings(_CACHE)
    return _CACHE


def _debian_mirror():
    """None, for debootstrap's own choice, on a machine that is not Debian."""
    query = ("--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
    return output("apt-get", "indextargets", *query).split()[:1]


def _copy_package_settings(root):
    lines = output(sys.executable, "-m", "pip", "config", "list").splitlines()
    pairs = (line.split("=", 1) for line in lines)
    pip = {key.rpartition(".")[2]: ast.literal_eval(value) for key, value in pairs}
    settings = {key: pip[key] for key in ("index-url", "trusted-host", "proxy") if key in pip}
    if bundle := pip.get("cert") or ssl.get_default_verify_paths().cafile:
        shutil.copy(bundle, root / _BUNDLE[1:])
        settings["cert"] = _BUNDLE
    entries = "".join(f"{key} = {value}\n" for key, value in settings.items())
    (root / "etc/pip.conf").write_text(f"[global]\n{entries}")
    proxies = output("apt-config", "dump", "Acquire::http::Proxy")
    (root / "etc/apt/apt.conf.d/proxy").write_text(proxies + "\n")
