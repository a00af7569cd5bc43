"""A simulated service: its people, their calls, and whose link went bad in them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qoemon.history.filters import DAY_SECONDS

Column = NDArray[Any]
_TENANTS = ("acme", "globex", "initech", "hooli", "umbrella", "stark", "wayne", "tyrell")
_COUNTRIES = ("DE", "US", "GB", "FR", "BR", "IN", "JP", "ES")
_DEVICES = {
    ("Chrome", "Windows"): 0.33,
    ("Chrome", "macOS"): 0.12,
    ("Chrome", "Android"): 0.10,
    ("Edge", "Windows"): 0.10,
    ("Safari", "macOS"): 0.07,
    ("Safari", "iOS"): 0.10,
    ("Firefox", "Windows"): 0.11,
    ("Firefox", "Linux"): 0.07,
}
_BAD_LINK_CHANCE, _FAILED_JOIN_CHANCE, _SHARED_FAULT_CHANCE = 0.05, 0.01, 0.01


class Attendance(NamedTuple):
    """A row for each participant, in order of call, and the calls in order of time."""

    call: Column
    person: Column
    start: Column
    seconds: Column
    keys: dict[str, Column]
    luck: Column
    """How prone the person's link is to trouble; 1 on average."""


class Trouble(NamedTuple):
    own_seconds: Column
    shared_seconds: Column
    """That the whole call had, with nobody to blame."""
    failed: Column


def attendance(
    rng: np.random.Generator,
    start: float,
    days: int,
    calls: int,
    people: int,
    tenants: int = 8,
    networks: int = 24,
) -> Attendance:
    """Keys go together as they do in life, and a few people make most of the calls."""

    def skewed(count: int, size: int) -> Column:
        return rng.choice(count, size, p=(weights := 1 / np.arange(2, count + 2)) / weights.sum())

    tenant = np.sort(skewed(tenants, people))
    network = np.where(rng.random(people) < 0.4, tenant * 7 % networks, skewed(networks, people))
    device = np.array(list(_DEVICES), object)[
        rng.choice(len(_DEVICES), people, p=list(_DEVICES.values()))
    ]
    zeal = np.append(0, rng.lognormal(0, 0.8, people).cumsum())
    call = np.repeat(np.arange(calls), rng.choice([2, 3, 4, 8], calls, p=[0.55, 0.25, 0.15, 0.05]))
    host = tenant[zeal.searchsorted(rng.uniform(0, zeal[-1], calls)) - 1]
    first, last = (zeal[tenant.searchsorted(host[call], side)] for side in ("left", "right"))
    call, person = np.divmod(
        np.unique(call * people + zeal.searchsorted(rng.uniform(first, last)) - 1), people
    )
    times = rng.integers(0, days, calls) * DAY_SECONDS + rng.integers(7 * 720, 19 * 720, calls) * 5
    began, names = (
        (start + np.sort(times))[call],
        np.array([*_TENANTS, *(f"tenant {n}" for n in range(tenants))], object),
    )
    updated = began > start + DAY_SECONDS * (days - 4 + 2 * rng.random(people)[person] ** 3)
    keys = {
        "tenant": names[tenant[person]],
        "release": np.array(["4.1", "4.2"], object)[updated.astype(int)],
        "gateway": np.array([f"simulated-{n + 1}" for n in range(3)], object)[
            rng.integers(0, 3, calls)[call]
        ],
        "browser": device[person, 0],
        "os": device[person, 1],
        "codec": np.array(["vp8", "h264"], object)[(device[person, 0] == "Safari").astype(int)],
        "transport": np.array(["udp", "tcp by TURN"], object)[
            (rng.random(people) < 0.08)[person].astype(int)
        ],
        "network": np.array([f"Example Net {n + 1}" for n in range(networks)], object)[
            network[person]
        ],
        "country": np.array(_COUNTRIES, object)[network[person] % len(_COUNTRIES)],
    }
    seconds = 5 * rng.integers(24, 72, calls)[call]
    return Attendance(call, person, began, seconds, keys, rng.gamma(0.7, 1 / 0.7, people)[person])


def trouble(
    rng: np.random.Generator, rows: Attendance, planted: Column, times: float = 6
) -> Trouble:
    """On average, the planted rows' links go bad so many times as often."""

    def seconds(chance: Column | float, size: int) -> Column:
        found: Column = (rng.random(size) < chance) * 5 * np.ceil(rng.lognormal(1.2, 0.8, size))
        return found

    size, calls = len(rows.call), rows.call[-1] + 1
    failed = rng.random(size) < _FAILED_JOIN_CHANCE * rows.luck
    own = seconds(_BAD_LINK_CHANCE * (rows.luck + (times - 1) * planted), size)
    shared = seconds(_SHARED_FAULT_CHANCE, calls)[rows.call]
    longest = rows.seconds // 15 * 5 * ~failed
    return Trouble(
        np.minimum(own, longest).astype(int), np.minimum(shared, longest).astype(int), failed
    )
