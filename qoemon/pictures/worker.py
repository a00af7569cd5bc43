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
from qoemon.pictures.messages import Reply, Work
from qoemon.pictures.meter import Meter
from qoemon.pictures.model import PictureModel
from qoemon.pictures.viewer import Viewer


def serve(link: socket.socket) -> None:
    """Answers each `Work` with a `Reply`, and meanwhile with the turn that it is decoding.

    Every answer comes with the CPU time so far.
    """
    requests, turn = link.makefile("rb"), 0

    def send(answer: Reply | int) -> None:
        link.sendall(pickle.dumps((time.process_time(), answer)))

    path: Path | None
    path, measured = pickle.load(requests)
    model = PictureModel(path)
    meter = Meter(measured, lambda: send(turn))
    viewers: dict[int, Viewer] = {}
    metered = meter.seconds()
    send(turn)
    while True:
        work: Work = pickle.load(requests)
        viewers |= {turn: Viewer(start, model.judge, meter) for turn, start in work.starts.items()}
        for turn in work.stops:
            viewers.pop(turn, None)
        reply = Reply(work.now)
        for turn in list(viewers):
            if turn in work.packets:
                send(turn)  # So that a crash can be blamed on it.
            reply.reports[turn] = viewers[turn].play(work.packets.get(turn, ()), work.now)
            if reply.reports[turn].finished:
                del viewers[turn]
        before, metered = metered, meter.seconds()
        reply.cost_seconds = metered - before
        send(reply)


def main() -> None:
    os.nice(2)  # The gateway and the network score come first.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold pictures.
    try:
        with suppress(EOFError, ConnectionError, pickle.UnpicklingError):  # The parent has gone.
            serve(socket.socket(fileno=int(sys.argv[1])))
    except UserError as error:
        sys.exit(f"qoemon: {error}")


if __name__ == "__main__":
    main()
