"""The manual's recipes for gateways, to be run as they are printed."""

import contextlib
import os
import re
import sys
from pathlib import Path

from tests.support.daemon import Daemon
from tests.support.needs import ROOT

_USUAL_PORT = 9977


def blocks(heading, language, name="gateways.md"):
    """The code under a heading, down to the next of its level."""
    page = (ROOT / "docs" / name).read_text()
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", section)


@contextlib.contextmanager
def following(heading, host, folder, page="gateways.md", **settings):
    """The daemon that the heading's commands start, in a host that the caller has entered."""
    (commands,) = blocks(heading, "sh", page)
    environment = os.environ | {f"QOEMON_{key.upper()}": str(it) for key, it in settings.items()}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    script = commands.replace("qoemon run", "exec qoemon run")
    with host.started("sh", "-ec", script, cwd=folder, env=environment) as program:
        program.wait_until(lambda: "serving http" in program.log)
        yield Daemon(program.process, _USUAL_PORT, None, program.log_path)
