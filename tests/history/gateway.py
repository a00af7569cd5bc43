"""A daemon's history, fed with made-up windows on a clock that the test turns."""

from qoemon.counters import Counters
from qoemon.export.api import make_app
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.status import Status
from qoemon.history import api, insights_api
from qoemon.history.insights import Scope
from qoemon.history.overview import Question
from qoemon.history.query import Query
from qoemon.history.retention import Limits
from qoemon.history.service import HistoryService
from qoemon.inputs import Connection, Person
from qoemon.notices import Notices
from qoemon.windows import Update
from tests.support.made_up import CLEAN, T0, room, windows

WEEK = Limits(7 * 86_400, 1e9)


class Gateway:
    def __init__(self, place="off", now=T0, names=True, limits=WEEK, **options):
        self.now = now
        self.history_service = HistoryService(
            str(place), limits, names, lambda: self.now, **options
        )
        self.status = Status(Board(500), Fleet(["capture"]), Counters(), Notices())
        self.status.calls = self.history_service.call_ids

    def app(self):
        api.add_routes(app := make_app(self.status), self.history_service, self.status)
        insights_api.add_routes(app, self.history_service, self.status)
        return app

    def apply(self, update):
        self.status.apply(update)
        self.history_service.apply(update)
        while self.history_service.queue_writer.step(self.now):
            pass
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
        return Question(self.history_service.database(), scope).answer(by)

    def sums(self, by, *names, **question):
        lines = self.insights(by, **question)["lines"]
        return {each["value"]: tuple(each[name] for name in names) for each in lines}

    def sql(self, query):
        with self.history_service.database().reading() as connection:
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
        return self.history_service.readers(named)[0]

    def find(self, named=True, **query):
        return list(self.reader(named).find(Query(**query)))
