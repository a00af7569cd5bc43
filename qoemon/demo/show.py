"""Runs the demo's calls beside a daemon, and tells what the daemon makes of them."""

import asyncio
import time
from collections.abc import Callable

from qoemon.address import Address
from qoemon.demo.call import Call
from qoemon.demo.media import encode_audio, encode_video
from qoemon.export.board import Board
from qoemon.export.records import records
from qoemon.scoring.grades import GOOD_FROM
from qoemon.text import figure
from qoemon.windows import WINDOW_SECONDS

BAD_LOSS_RATIO = 0.08
_FIRST_GOOD_SECONDS, _GOOD_SECONDS = 12.0, 35.0
_NAMES = ("flaky call", "good call", "reports only", "audio only")
_COLUMN = 25


async def show(
    board: Board,
    mirror: Address,
    bad_seconds: float,
    seconds: float | None,
    say: Callable[[str], None],
) -> None:
    video, audio = await asyncio.to_thread(lambda: (encode_video(), encode_audio()))
    began = time.monotonic()

    def is_bad() -> bool:
        since_first = time.monotonic() - began - _FIRST_GOOD_SECONDS
        cycle_seconds = bad_seconds + max(_GOOD_SECONDS, bad_seconds)
        return since_first >= 0 and since_first % cycle_seconds < bad_seconds

    calls = (
        Call(_NAMES[0], (video, audio), lambda: BAD_LOSS_RATIO * is_bad()),
        Call(_NAMES[1], (video, audio)),
        Call(_NAMES[2], (video, audio), mirrors_rtp=False),
        Call(_NAMES[3], (audio,)),
    )
    say("MOS / picture score, from 1 (bad) to 5 (excellent)\n")
    say("time   " + "".join(name.ljust(_COLUMN) for name in _NAMES).rstrip())
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(call.run(mirror)) for call in calls]
        was_bad, shown = False, 0
        while (elapsed := time.monotonic() - began) < (seconds or float("inf")):
            await asyncio.sleep(0.25)
            if was_bad != (was_bad := is_bad()):
                say(f"       {BAD_LOSS_RATIO:.0%} packet loss {'starts' if was_bad else 'stops'}")
            if shown != (shown := int(elapsed / WINDOW_SECONDS)):
                say(f"{elapsed:3.0f} s  {_scores(board)}")
        for task in tasks:
            task.cancel()


def _scores(board: Board) -> str:
    cells = dict.fromkeys(_NAMES, "-")
    for window in records(board.windows(), with_identity=True):
        mos, frame_mos = window["mos"], window["frame_mos"]
        picture = f" / {frame_mos:.2f}" if frame_mos else ""
        reason = f" {window['reason']}" if mos is None or mos < GOOD_FROM else ""
        cells[window["identity"]["cname"] or ""] = figure(mos) + picture + reason
    return "".join(cells[name].ljust(_COLUMN) for name in _NAMES).rstrip()
