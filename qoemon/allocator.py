"""Tunes the process for work that makes and frees large arrays all the time."""

import ctypes
import gc
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 32 << 20


def tune_for_batches() -> None:
    # By default glibc gives each large array back, and the next one faults in page by page.
    if (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)) is not None:
        mallopt(_MMAP_THRESHOLD, _KEPT_BYTES)
        mallopt(_TRIM_THRESHOLD, 2 * _KEPT_BYTES)
    # Scoring makes many short-lived objects and no cycles; full collections would only stall it.
    gc.freeze()
    gc.set_threshold(50_000, 20, 50)
    # After each system call, the event loop waits this long for a thread that is running Python.
    sys.setswitchinterval(0.0002)
