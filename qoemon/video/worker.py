"""The decoder process: the only place where coded video meets native code."""

import os
import pickle
import resource
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from qoemon.errors import UserError
from qoemon.scoring.picture import PictureModel
from qoemon.video.messages import Reply, Work
from qoemon.video.meter import Meter
from qoemon.video.viewer import Viewer


def serve(link: socket.socket, turn_file: int) -> None:
    """Answers each `Work` with the CPU time so far and a `Reply`, or with None while busy."""
    requests = link.makefile("rb")

    def send(reply: Reply | None) -> None:
        link.sendall(pickle.dumps((time.process_time(), reply)))

    def note(turn: int) -> None:
        os.pwrite(turn_file, turn.to_bytes(8), 0)  # It outlives a crash, and names the culprit.

    path: Path | None
    path, measured = pickle.load(requests)
    model = PictureModel(path)
    meter = Meter(measured, lambda: send(None))
    viewers: dict[int, Viewer] = {}
    metered = meter.seconds()
    send(None)
    while True:
        work: Work = pickle.load(requests)
        viewers |= {turn: Viewer(start, model.score, meter) for turn, start in work.starts.items()}
        for turn in work.stops:
            viewers.pop(turn, None)
        reply = Reply(work.now)
        for turn in list(viewers):
            note(turn)
            reply.reports[turn] = viewers[turn].play(work.packets.get(turn, ()), work.now)
            if reply.reports[turn].finished:
                del viewers[turn]
        note(0)
        before, metered = metered, meter.seconds()
        reply.cost_seconds = metered - before
        send(reply)


def main() -> None:
    os.nice(5)  # The gateway and the network score come first.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold pictures.
    link, turn_file = map(int, sys.argv[1:])
    try:
        with suppress(EOFError, ConnectionError, pickle.UnpicklingError):  # The parent has gone.
            serve(socket.socket(fileno=link), turn_file)
    except UserError as error:
        sys.exit(f"qoemon: {error}")


if __name__ == "__main__":
    main()
