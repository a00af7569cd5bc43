"""Starts qoemon in the image, with CAP_NET_RAW in effect if the container was granted it."""

import ctypes
import sys
from pathlib import Path

from qoemon.cli import main

_CAPABILITY_VERSION_3 = 0x20080522
_EFFECTIVE, _PERMITTED = 0, 1


def use_permitted_capabilities() -> None:
    """See capget(2). Capabilities belong to a thread, so this comes before any is started."""
    libc = ctypes.CDLL(None)
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if libc.capget(header, sets) == 0:
        sets[_EFFECTIVE] = sets[_PERMITTED]
        libc.capset(header, sets)


if __name__ == "__main__":
    use_permitted_capabilities()
    # Decoders read strangers' video. Started from the plain interpreter, they hold no capability.
    sys.executable = str(Path(sys.executable).with_name("python"))
    main()
