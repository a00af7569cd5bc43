"""What was done in the phone calls of ../shared/data/sip, which come with no schedule.

`desk-opaque-cname` is left out: its caller sends in bursts of 250 ms, so it is not calm.
"""

import gzip
import struct
from pathlib import Path
from typing import Any

_EVENT, _THROUGHOUT = (12, 32), (0, 42)
CALLS: dict[str, tuple[list[int], dict[str, dict[str, float]], tuple[int, int]]] = {
    "g711-clean": ([1003], {}, _EVENT),
    "g711-deaf": ([1005], {"1006_down": {"loss": 1}}, _THROUGHOUT),
    "g711-down10b": ([1001], {"1002_down": {"loss": 0.1}}, _EVENT),
    "g711-hold": ([1007], {}, _EVENT),
    "g711-oneway": ([1009], {"1009_up": {"loss": 1}}, _THROUGHOUT),
    "g711-up10c": ([1003], {"1003_up": {"loss": 0.1}}, _EVENT),
    "h264-down5": ([1005], {"1006_down": {"loss": 0.05}}, _EVENT),
    "h264-tbf400": ([1005], {"1005_up": {"kbps": 400}}, _EVENT),
    "xcode-three-calls": (
        [1001, 1003, 1005],
        {"1003_up": {"loss": 0.2}, "1006_down": {"loss": 0.2}},
        (12, 54),
    ),
}
"""The callers, who each call the next extension; the bad links; and when those were bad."""


def schedule(stem: Path) -> dict[str, Any]:
    callers, troubles, (first, last) = CALLS[stem.name]
    with gzip.open(f"{stem}.wire.pcap.gz") as capture:
        (start,) = struct.unpack_from("<I", capture.read(28), 24)
    pairs = [pair for each in callers for pair in ((each, each + 1), (each + 1, each))]
    return {
        "start": start,
        "end": start + max(last, 42),
        "impaired_from": start + first,
        "impaired_to": start + last,
        "steps": [{"time": start + first, "kind": "network", "set": troubles}] if troubles else [],
        "participants": {str(each): f"10.88.0.{each - 990}" for each, _ in pairs},
        "paths": [{"from": str(sender), "to": str(receiver)} for sender, receiver in pairs],
    }
