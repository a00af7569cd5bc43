"""A daemon's history, fed with made-up windows on a clock that the test turns."""

import socket

from qoemon.counters import Counters
from qoemon.export.api import make_app
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.status import Status
from qoemon.history import api, insights_api
from qoemon.history.filters import Scope
from qoemon.history.messages import Ask, Write
from qoemon.history.options import Limits, Options
from qoemon.history.overview import Question
from qoemon.history.query import Query
from qoemon.history.service import HistoryService
from qoemon.history.worker import Worker
from qoemon.inputs import Connection, Person
from qoemon.notices import Notices
from qoemon.windows import Update
from tests.support.made_up import CLEAN, T0, room, windows

WEEK = Limits(7 * 86_400, 1e9)


class InProcess:
    """Stands for history's process, and works only when the test says so."""

    is_silent = False

    def __init__(self, owner):
        self._owner, self._seat = owner, socket.socket(socket.AF_UNIX)

    def start(self):
        start, *writes = self._owner.greeting()
        self.worker = Worker(start, self._seat, self._owner.now, self._owner.receive)
        for write in writes:
            self.send(write)

    def send(self, message):
        if isinstance(message, Write):
            self.worker.queue_writer.offer(message)
        elif isinstance(message, Ask):
            self.worker.answer(message)

    def work(self):
        while self.worker.queue_writer.step(self._owner.now()):
            pass
        self.worker.report()

    def stop(self):
        self.worker.close()
        self._seat.close()


class Gateway:
    def __init__(self, place="off", now=T0, names=True, limits=WEEK, dimensions=None, **options):
        self.now, options = now, Options(str(place), names, limits, **options)
        self.history_service = HistoryService(options, lambda: self.now, dimensions, InProcess)
        self.status = Status(Board(500), Fleet(["capture"]), Counters(), Notices())
        self.status.calls = self.history_service.call_ids

    @property
    def worker(self):
        return self.history_service.process.worker

    def app(self):
        api.add_routes(app := make_app(self.status), self.history_service, self.status)
        insights_api.add_routes(app, self.history_service, self.status)
        return app

    def apply(self, update):
        self.status.apply(update)
        self.history_service.apply(update)
        self.history_service.send_windows()
        self.history_service.process.work()
        self.history_service.tick(self.status)

    def wait(self, seconds):
        for _ in range(seconds // 5):
            self.now += 5
            self.apply(Update([]))

    def play(self, streams, seconds, hurt=(), mos=1.7, blame=None, **columns):
        """`streams` is a room, and `hurt` those of its keys that get the score and the blame."""
        scores = [mos if key in hurt else CLEAN for key in streams]
        blames = [blame if key in hurt else None for key in streams]
        for _ in range(seconds // 5):
            self.now += 5
            shown = windows(streams.values(), self.now, scores, blame=blames, **columns)
            self.apply(Update([], shown))

    def end(self, streams):
        self.apply(Update(list(streams.values())))

    def tell(self, name, room=None, tenant=None, call_id=None, **facts):
        """`tag_release` stands for the fact `tag.release`."""
        facts = {key.replace("tag_", "tag."): value for key, value in facts.items()}
        told = Connection(
            self.now, "client", None, room, Person(name, name), facts, tenant, call_id
        )
        self.apply(Update([], None, (told,)))

    def insights(self, by=None, since=None, until=None, **where):
        scope = Scope(tuple(where.items()), since, until)
        return Question(self.worker.database(), scope).answer(by)

    def sums(self, by, *names, **question):
        lines = self.insights(by, **question)["lines"]
        return {each["value"]: tuple(each[name] for name in names) for each in lines}

    def sql(self, query):
        with self.worker.database().reading() as connection:
            return [tuple(row) for row in connection.exec_driver_sql(query)]

    def meeting(self, name="Red Room", people=("Ann Lee", "Bob", "Cy")):
        """Of 3 minutes. The first person's uplink is bad for 40 s, and the second's downlink 20."""
        streams = room(name, people, self.now)
        self.play(streams, 60)
        self.play(streams, 40, [key for key in streams if key[0] == people[0]], blame="sender")
        self.play(streams, 30)
        self.play(streams, 20, [key for key in streams if key[1] == people[1]], 2.1, "receiver")
        self.play(streams, 30)
        self.end(streams)
        return streams

    def reader(self, named=True):
        return self.worker.readers(named)[0]

    def find(self, named=True, **query):
        return list(self.reader(named).find(Query(**query)))
