"""Many rooms at once, shaped like a day's work of an SFU."""

from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import Any

import numpy as np

from qoemon.simulate.capture import Capture
from qoemon.simulate.habits import SFUS, Habits
from qoemon.simulate.meeting import Meeting
from qoemon.simulate.scenario import T0, Camera, Person, Room, Trouble

_LOSSY_SHARE, _LOSS_RATIO = 0.1, 0.02
_CHURN_SHARE = 0.15


def busy_rooms(
    count: int,
    people: int = 6,
    seconds: float = 30.0,
    sfus: Sequence[Habits] = SFUS,
    hurt: bool = True,
    churn: bool = True,
    start: float = T0,
    seed: int = 0,
    **settings: Any,
) -> Iterator[Room]:
    """Half send simulcast. `hurt`: a tenth of links lose 2%. `churn`: some come late or go early.

    The rooms take the SFUs' habits in turn. `settings` are further fields of each `Room`.
    """
    rng = np.random.default_rng(seed)
    for number in range(count):
        members = []
        for place in range(people):
            lossy = hurt & (rng.random(2) < _LOSSY_SHARE)
            up, down = ([Trouble(loss_ratio=_LOSS_RATIO)] * int(each) for each in lossy)
            late, early = (rng.random(2) < _CHURN_SHARE / 2) & (churn and place > 1)
            member = Person(
                f"person {seed:04}.{number}.{place}",
                Camera(rng.uniform(400_000, 900_000), layers=3 if place % 2 else 1),
                uplink=up,
                downlink=down,
                rtt_seconds=rng.uniform(0.01, 0.08),
                joins=rng.uniform(0, 0.3 * seconds if late else 0.5),
                leaves=rng.uniform(0.7, 1) * seconds if early else inf,
                best_layer=int(rng.integers(1, 3)),
            )
            members.append(member)
        sfu = sfus[number % len(sfus)]
        yield Room(members, seconds, str(1000 + number), start, sfu, seed=seed, **settings)


def capture_of(rooms: Iterable[Room], media: bool = True) -> Capture:
    return Capture.join(Meeting(room).capture(media) for room in rooms)
