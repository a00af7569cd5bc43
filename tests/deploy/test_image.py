"""Builds the image with buildah, and runs it in a network namespace of its own."""

import contextlib
import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.deploy.base_image import output, root_filesystem
from tests.support import calls, needs
from tests.support.daemon import fetch, play, wait_for
from tests.support.netns import network

URL = "http://127.0.0.1:9977"
NET_RAW = 1 << 13
UID = 65532


@dataclass
class Image:
    buildah: list[str]
    container: str
    config: dict
    root: Path

    def command(self, *line, net_raw=False):
        grant = "--cap-add=CAP_NET_RAW" if net_raw else "--cap-drop=ALL"
        return [*self.buildah, "run", "--isolation=chroot", grant, self.container, "--", *line]

    @contextlib.contextmanager
    def serving(self, host, *arguments, net_raw):
        """Gives the daemon's process id. Meanwhile this thread is on the daemon's host."""
        line = self.command(*self.config["Entrypoint"], *arguments, net_raw=net_raw)
        with host.started(*line) as program, host.entered():
            wait_for(lambda: "serving http" in program.log or program.process.poll(), 120)
            daemon = next(pid for pid in descendants(program.process.pid) if is_qoemon(pid))
            try:
                assert int(status_of(daemon, "Uid")) == UID
                yield daemon
            finally:
                os.kill(daemon, signal.SIGTERM)
                assert program.process.wait(30) == 0
            # onnxruntime reports to its makers unless told not to, and here complains if it tries.
            assert "telemetry" not in program.log

    def is_healthy(self):
        check = self.command(*self.config["Healthcheck"]["Test"][1:])
        return subprocess.run(check, stdin=subprocess.DEVNULL).returncode == 0


def descendants(pid):
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, file.read_text().split()):
            yield child
            yield from descendants(child)


def status_of(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{field}:"))


def is_qoemon(pid):
    return status_of(pid, "Name").startswith("python")


def streams():
    return json.loads(fetch(f"{URL}/api/streams")[1])["streams"]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    needs.root()
    needs.program("debootstrap")
    store = tmp_path_factory.mktemp("containers")
    buildah = [needs.program("buildah"), f"--root={store}/root", f"--runroot={store}/run"]
    # In memory, since most of a build's time would go to writing and deleting small files.
    output("mount", "-t", "tmpfs", "-o", "size=8g", "tmpfs", store)
    try:
        base = output(*buildah, "from", "scratch")
        output(*buildah, "add", base, root_filesystem(), "/")
        output(*buildah, "commit", "--rm", base, "base")
        options = ("--isolation=chroot", "--pull-never", "--format=docker", "--tag=qoemon")
        output("nice", *buildah, "bud", *options, "--build-arg=BASE=localhost/base", needs.ROOT)
        container = output(*buildah, "from", "--pull-never", "qoemon")
        config = json.loads(output(*buildah, "inspect", "--type=image", "qoemon"))["Docker"][
            "config"
        ]
        root = Path(output(*buildah, "mount", container))
        # buildah has no read-only root, but this leaves the user no folder to write to.
        for folder in ("tmp", "var/tmp", "run/lock"):
            (root / folder).chmod(0o755)
        yield Image(buildah, container, config, root)
    finally:
        output("umount", "--lazy", store)


@pytest.fixture
def host():
    with network() as net:
        yield net.host("gateway")


def test_it_holds_no_compiler_installer_or_pytorch(image):
    names = {path.name for path in image.root.rglob("*")}
    assert {"onnxruntime", "narx.onnx", "index.html"} <= names
    assert not names & {"torch", "cc1", "pip3"}


def test_with_net_raw_alone_it_captures(image, host):
    with image.serving(host, "run", "--capture", "lo", net_raw=True) as daemon:
        assert int(status_of(daemon, "CapEff"), 16) == NET_RAW
        assert image.is_healthy()
        traffic = calls.traffic("packets", calls.video(60), calls.audio(60))
        assert play(traffic, ("127.0.0.1", 6000), until=lambda: any(s["mos"] for s in streams()))
        assert streams()[0]["source"] == "capture"
        assert streams()[0]["mos"] > 3.8
        assert "qoemon" in fetch(URL)[1]
        call = streams()[0]["call"]
        wait_for(lambda: call in fetch(f"{URL}/api/calls")[1])
    assert call in output(*image.command("qoemon", "calls"), stdin=subprocess.DEVNULL)


def test_decoders_score_pictures_and_hold_no_capability(image, host):
    with image.serving(host, "demo", net_raw=True) as daemon:
        wait_for(lambda: any(stream["frame_mos"] for stream in streams()), 90)
        assert {int(status_of(pid, "CapPrm"), 16) for pid in descendants(daemon)} == {0}
        # The demo keeps its history in a home, and this user has none.
        wait_for(lambda: json.loads(fetch(f"{URL}/api/calls")[1])["calls"])
        assert "History is not being saved" in fetch(f"{URL}/api/calls")[1]


def test_without_net_raw_it_stays_up_says_so_and_scores_its_other_input(image, host):
    with image.serving(host, "run", "--capture", "lo", "--rtp", "127.0.0.1:5004", net_raw=False):
        assert "lacks the capability CAP_NET_RAW" in fetch(f"{URL}/api/streams")[1]
        assert [fetch(f"{URL}/-/{probe}")[0] for probe in ("alive", "ready")] == [200, 503]
        traffic = calls.traffic("packets", calls.video(60))
        assert play(traffic, ("127.0.0.1", 5004), until=lambda: any(s["mos"] for s in streams()))
    with host.entered():
        assert not image.is_healthy()
