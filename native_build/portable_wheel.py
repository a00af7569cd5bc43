"""Builds a wheel that installs with no compiler on other Linux systems, and puts it in dist/.

auditwheel checks which libraries and versions of glibc it needs, and tags it with them.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parent.parent

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (wheel,) = WheelBuilder(str(ROOT)).build(directory=folder, versions=["standard"])
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])  # for patchelf
        repair = [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", ROOT / "dist", wheel]
        subprocess.run(repair, check=True, env=os.environ | {"PATH": path})
