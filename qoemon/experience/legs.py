"""Where on its way a stream was damaged, as far as its own evidence can tell."""

from enum import IntEnum
from typing import Any

import numpy as np

from qoemon.inference.spans import CONCEALMENT, FREEZE, OUTAGE, Span
from qoemon.ledger.closing import BY_PACKETS
from qoemon.native import TableRow
from qoemon.windows import WINDOW_SECONDS, Layout, Windows


class Placed(IntEnum):
    COUNTED_STALLED_SECONDS, COUNTED_CONCEALED_RATIO, LEG_STALLED_SECONDS = range(3)


_PLACED = Layout(Placed)


def add_legs(windows: Windows, spans: dict[Any, list[Span]]) -> None:
    """`spans` are by role, way in and place."""
    table = np.zeros((len(Placed), len(windows))).T
    out = TableRow(table)
    for (_, way, place), found in spans.items():
        out.at = place
        # An outage is a freeze too, so each kind is summed apart.
        counted: dict[int, float] = {FREEZE: 0.0, OUTAGE: 0.0, CONCEALMENT: 0.0}
        own: dict[int, float] = {}
        for span in found:
            if way == BY_PACKETS and span.rule.basis == "counted":
                counted[span.kind] = counted.get(span.kind, 0.0) + span.seconds
            elif span.rule.names_leg and span.kind != CONCEALMENT:
                own[span.kind] = own.get(span.kind, 0.0) + span.seconds
        concealed = out.get(Placed.COUNTED_CONCEALED_RATIO) + counted[CONCEALMENT] / WINDOW_SECONDS
        out.put(Placed.COUNTED_CONCEALED_RATIO, concealed)
        _raise_to(out, Placed.COUNTED_STALLED_SECONDS, max(counted[FREEZE], counted[OUTAGE]))
        for seconds in own.values():
            _raise_to(out, Placed.LEG_STALLED_SECONDS, seconds)
    _PLACED.write(windows.columns, table)


def _raise_to(out: TableRow, column: int, seconds: float) -> None:
    out.put(column, max(out.get(column), seconds))
