"""Plays the demo's meeting to a daemon, again and again, and tells what the daemon makes of it."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable
from itertools import islice

from qoemon.demo.media import camera
from qoemon.demo.player import play
from qoemon.demo.script import cues, standup
from qoemon.demo.week import add_week
from qoemon.export.board import Board
from qoemon.export.records import records
from qoemon.history.filters import Scope
from qoemon.history.messages import Unreadable
from qoemon.history.overview import Question
from qoemon.history.query import Query
from qoemon.history.service import HistoryService
from qoemon.history.worker import Worker
from qoemon.simulate import Meeting, Room
from qoemon.sources.base import Inlet
from qoemon.text import figure
from qoemon.windows import WINDOW_SECONDS, Windows

_PATHS = {("Ann", None): "Ann sends", ("Ann", "Ben"): "Ben sees Ann"}
_PATHS |= {("Ben", "Ann"): "Ann sees Ben", ("Ann", "Cy"): "Cy sees Ann"}
_COLUMN, _EARLIER_CALLS = 14, 3
_LEAD_SECONDS, _LOOK_SECONDS, _SCORING_SECONDS, _BREAK_SECONDS = 1.0, 0.25, 4.0, 15.0
Say = Callable[[str], None]


async def show(
    inlet: Inlet,
    board: Board,
    history: HistoryService,
    bad_seconds: float,
    seconds: float | None,
    week: bool,
    say: Say,
) -> None:
    for line in await _ask(history, _verdicts, _EARLIER_CALLS):
        say(f"An earlier call, from history. {line}\n")
    for line in await _ask(history, _standouts_of_a_week) if week else ():
        say(f"What stands out in a simulated week of a small fleet: {line}\n")
    video = await asyncio.to_thread(camera)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while True:
                room = standup(video, inlet.clock.now() + _LEAD_SECONDS, bad_seconds)
                meeting = await asyncio.to_thread(Meeting, room)
                await asyncio.gather(play(meeting, inlet), _narrate(room, inlet, board, say))
                for line in await _ask(history, _verdicts, 1):
                    say(f"\nThe call is over, and in history. {line}\n")
                await asyncio.sleep(_BREAK_SECONDS)


async def _narrate(room: Room, inlet: Inlet, board: Board, say: Say) -> None:
    say("Ann, Ben and Cy meet. MOS / picture score, from 1 (bad) to 5 (excellent):\n")
    say("time   " + "".join(title.ljust(_COLUMN) for title in _PATHS.values()) + "at fault")
    waiting, shown = deque(cues(room)), room.start + WINDOW_SECONDS / 2
    while (elapsed := inlet.clock.now() - room.start) < room.seconds + _SCORING_SECONDS:
        if waiting and waiting[0][0] <= elapsed:
            say(f"{elapsed:3.0f} s  ({waiting.popleft()[1]})")
        if len(windows := board.windows()) and shown < windows["end"].max() and waiting:
            shown = windows["end"].max()
            say(f"{elapsed:3.0f} s  {_scores(windows)}")
        await asyncio.sleep(_LOOK_SECONDS)


def _scores(windows: Windows) -> str:
    cells, culprits = dict.fromkeys(_PATHS, "-"), set()
    for stream, window in zip(windows.streams, records(windows, False), strict=True):
        sender, receiver = (who and who.name for who in (stream.sender, stream.receiver))
        if (path := (sender or "", receiver)) in cells:
            picture = f" / {window['frame_mos']:.2f}" if window["frame_mos"] else ""
            cells[path] = figure(window["mos"]) + picture
        sides = {"sender": f"{sender}'s uplink", "receiver": f"{receiver}'s downlink"}
        culprits.add(sides.get(window["blame"], window["blame"]))
    scores = "".join(cell.ljust(_COLUMN) for cell in cells.values())
    return (scores + ", ".join(sorted(filter(None, culprits)))).rstrip()


async def _ask(
    history: HistoryService, function: Callable[..., list[str]], *arguments: object
) -> list[str]:
    try:
        name = f"{function.__module__}:{function.__name__}"
        return list(await asyncio.wrap_future(history.ask(name, *arguments)))
    except Unreadable:  # The page and the log say why.
        return []


def _standouts_of_a_week(worker: Worker) -> list[str]:
    if not (database := worker.database()):
        return []
    add_week(database, worker.now())
    return [each["text"] for each in Question(database, Scope()).answer(None)["lines"]]


def _verdicts(worker: Worker, count: int) -> list[str]:
    found = worker.readers(named=True)[0].find(Query(room="standup", recent_first=True), count)
    return [f"{call['call']}: {call['verdict']}" for call in islice(found, count)]
