"""Measures what objects hold on to, whatever else the process has allocated."""

import gc
import sys
import types

import numpy as np

_SHARED = (type, types.ModuleType, types.FunctionType)


def bytes_held_by(*roots):
    seen, waiting, total = set(), list(roots), 0
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not isinstance(item, _SHARED):
            seen.add(id(item))
            total += sys.getsizeof(item)
            waiting += [item.base] if isinstance(item, np.ndarray) else gc.get_referents(item)
    return total
