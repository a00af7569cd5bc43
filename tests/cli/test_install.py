"""qoemon as a user installs it: outside the checkout, models included, without PyTorch."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import needs, packets
from tests.support.calls import audio, traffic, video
from tests.support.daemon import free_port

pytestmark = pytest.mark.skipif(os.environ.get("CI") != "true", reason="downloads; set CI=true")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == 0 and "runs uncompiled" not in done.stderr, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A folder with a new environment, and a repository of the working tree."""
    place, git = tmp_path_factory.mktemp("install"), needs.program("git")
    for name in run(git, "ls-files", "-co", "--exclude-standard", cwd=needs.ROOT).splitlines():
        (place / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(needs.ROOT / name, place / "source" / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*author, "commit", "--message=tree"]):
        run(git, *step, cwd=place / "source")
    # The wheel reuses what is compiled already; the git URL compiles afresh.
    (place / "source/build").mkdir()
    for library in (needs.ROOT / "build").glob("*.so"):
        shutil.copy(library, place / "source/build")
    run(sys.executable, "-m", "venv", place / "venv")
    (place / "call.pcap").write_bytes(packets.pcap(traffic("both", video(10), audio(10))))
    return place


@pytest.mark.parametrize(("way", "demo_seconds"), [("wheel", 68), ("git", 17)])
def test_demo_and_analyze_work_when_installed(place, way, demo_seconds):
    pip, qoemon = place / "venv/bin/pip", place / "venv/bin/qoemon"
    target, options, environment = f"git+file://{place}/source", [], None
    if way == "wheel":
        run(sys.executable, place / "source/native_build/portable_wheel.py")
        (target,) = place.glob("source/dist/qoemon-*manylinux*.whl")
        # No compiler can be found, and nothing may be built.
        options = ["--only-binary=:all:"]
        environment = os.environ | {"PATH": str(place / "venv/bin"), "CC": "none"}
    run(pip, "uninstall", "--yes", "qoemon")
    options += ["--no-compile", "--constraint", needs.ROOT / "constraints.txt"]
    run(pip, "install", *options, target, env=environment)
    (manifest,) = place.glob("venv/lib/*/site-packages/qoemon/_compiled/manifest.json")
    assert json.loads(manifest.read_text())["checksums"] == {}
    assert "torch" not in run(pip, "list")

    lines = run(qoemon, "analyze", "call.pcap", "--json", cwd=place).splitlines()
    assert json.loads(lines[1])["mos"] > 3.9
    listen, history = f"127.0.0.1:{free_port()}", "--history=calls.db"
    shown = run(
        qoemon, "demo", f"--seconds={demo_seconds}", f"--listen={listen}", history, cwd=place
    )
    assert f"http://{listen}/" in shown
    assert re.search(r"\d\.\d\d / \d\.\d\d", shown), shown
    if demo_seconds > 60:
        verdict = shown.partition("The call is over")[2]
        assert "Ben's uplink" in verdict and "Cy's downlink" in verdict, shown
        again = run(qoemon, "demo", "--seconds=1", f"--listen={listen}", history, cwd=place)
        assert re.search("An earlier call.*Ben's uplink", again), again
