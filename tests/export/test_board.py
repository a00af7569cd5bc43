import json

import pytest
from aiohttp.test_utils import TestClient, TestServer

from qoemon.counters import Counters
from qoemon.export.api import make_app
from qoemon.export.board import Board
from qoemon.export.fleet import Fleet
from qoemon.export.records import json_lines, records
from qoemon.export.status import Status
from qoemon.notices import Notices
from qoemon.people import Identity, Stream
from qoemon.windows import Update
from tests.support.made_up import T0, stream, windows


def test_the_board_gives_back_what_it_was_given():
    board = Board(5)
    given = {"video__ssrc": [2**32 - 1, None], "outside_training": [("frame_rate",), ()]}
    shown = windows([stream(7), stream(900)], T0, [1.234, None], estimated=True, **given)
    board.apply(Update([], shown))
    assert records(board.windows(), True) == records(shown, True)


def test_a_column_that_no_stage_wrote_is_null():
    scored, unscored = records(windows([stream(0), stream(1)], T0, [4.0, None]), False)
    assert scored["blame"] is scored["audio"] is scored["video"]["freezes"] is None
    assert scored["costs"]["video loss"] == 0.3
    assert (unscored["mos"], unscored["costs"], unscored["features"]) == (None, {}, None)


def test_a_json_line_cannot_act_on_a_terminal():
    name = "\x1b[2J\x9b\x7f\u202e\U0001f600"
    line = json_lines(windows([stream(0, identity=Identity(name=name))], T0)).decode()
    assert line.isascii() and line.strip().isprintable()
    assert json.loads(line)["identity"]["name"] == name


def test_the_recent_past_has_gaps_and_is_not_inherited_with_a_row():
    board, first = Board(5), stream(0)
    for number in (*range(100), 102):
        board.apply(Update([], windows([first], T0 + 5 * number, 1 + number / 100)))
    history = board.history(0)
    assert history["time"] == [T0 + 5 * number for number in (*range(43, 100), 102)]
    assert history["mos"][-2:] == [1.99, 2.02]
    board.apply(Update([first], windows([Stream("next", 0)], T0 + 515, None)))
    assert (board.history(0)["time"], board.history(0)["mos"]) == ([T0 + 515], [None])
    assert (board.row_of(first.id), board.row_of("next")) == (None, 0)


@pytest.fixture
async def client():
    status = Status(Board(500), Fleet(["capture"]), Counters(), Notices())
    streams = [stream(row, identity=Identity(name="ann")) for row in range(1200)]
    heights, mos = [360] * 1199 + [720], [4.3 - row / 1000 for row in range(1200)]
    status.apply(Update([], windows(streams, T0, mos, video__height=heights, video__ssrc=123456)))
    async with TestClient(TestServer(make_app(status))) as client:
        yield client


@pytest.mark.parametrize(("query", "count"), [("720p", 1), ("123456 H264", 1200), ("ann", 0)])
async def test_the_filter_finds_what_is_shown_and_nothing_else(client, query, count):
    answer = await (await client.get("/api/streams", params={"q": query, "limit": 120})).json()
    assert answer["matching"] == count
    worst = [stream(1199 - place).id for place in range(min(count, 120))]
    assert [each["stream"] for each in answer["streams"]] == worst


@pytest.mark.parametrize("encoding", ["gzip", "identity"])
async def test_metrics_are_gzipped_for_those_who_ask(client, encoding):
    response = await client.get("/metrics", headers={"Accept-Encoding": encoding})
    assert response.headers.get("Content-Encoding", "identity") == encoding
    assert (await response.text()).count("qoemon_stream_mos{") == 500
