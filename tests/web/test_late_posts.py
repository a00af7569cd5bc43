"""Posts that come late, twice, never, or while their room is shed. The clock is the test's."""

import json
from functools import cache

import pytest

from benchmarks.browsers import script_posts
from qoemon.daemon.capacity import Capacity
from qoemon.simulate import T0, Meeting, Person, Room, client_statistics
from qoemon.sources.client import backlog
from qoemon.sources.http_server import Request
from tests.daemon.test_pace import Starved
from tests.support.daemon import free_port

SECONDS, TIMEOUT_SECONDS, KEPT_SECONDS = 180, 4, 25
NAMES = ("Ann", "Ben", "Cy")


@cache
def posts_of_a_clean_room():
    """The time, the browser and the samples of each, as qoemon.js makes them."""
    browsers = script_posts(client_statistics(Meeting(Room(list(map(Person, NAMES)), SECONDS))))
    return sorted(
        (second + 1.3 * browser, browser, json.loads(body))
        for browser, posts in enumerate(browsers)
        for second, body in posts
    )


def arrivals(delay):
    """`delay` gives None for a post that is lost. The script keeps what had no answer in time."""
    kept, found = {}, []
    for second, browser, samples in posts_of_a_clean_room():
        recent = [it for it in kept.pop(browser, []) if it["time"] > T0 + second - KEPT_SECONDS]
        if (late := delay(second, browser)) is None or late > TIMEOUT_SECONDS:
            kept[browser] = recent + samples
        if late is not None:
            found.append((second + late, second, json.dumps(recent + samples).encode()))
    return [(second, body) for second, _, body in sorted(found)]


async def play(monkeypatch, delay=lambda *_: 0, stopped=(0, 0), orders=()):
    """`orders` has, by second, what is done to the engine's shedding."""
    monkeypatch.setattr(backlog, "POSTS_AT_ONCE", 10_000)
    posts, orders = arrivals(delay), dict(orders)
    async with Starved(monkeypatch, client_stats=f"127.0.0.1:{free_port()}") as run:
        (site,) = (each.source for each in run.daemon.supervisors if each.source.name == "client")
        run.statuses, run.facts, take = [], [], run.daemon.history.apply
        run.daemon.history.apply = lambda it: (run.facts.extend(it.connections), take(it))
        for second in (quarter / 4 for quarter in range(4 * SECONDS)):
            if stopped[0] < second < stopped[1]:
                continue
            run.now = T0 + second
            orders.get(second, id)(run.daemon._engine.shedding)
            while posts and posts[0][0] <= second:
                answer = site.admit(Request(b"POST", b"/stats", {}, "127.0.0.1", "client"))
                run.statuses.append(answer(posts.pop(0)[1]).status)
            site._intake.flush()
            for _ in range(4):
                await run.wait(0)
    return run


def assert_no_harm_is_invented(run, may_seem_gone=False):
    """A browser whose posts do not come cannot be told from one that has left."""
    scored = [each for each in run.windows if each["mos"] is not None]
    assert [(it["time"] - T0, it["mos"], it["reason"]) for it in scored if it["mos"] < 4.2] == []
    assert not any(each["blame"] or each["findings"] for each in run.windows)
    assert may_seem_gone or "no media" not in {each["reason"] for each in run.windows}
    assert {each.facts.get("outcome") for each in run.facts} <= {"connected", None}
    assert sum(each["time"] == T0 + SECONDS - 15 for each in scored) == len(NAMES) ** 2


@pytest.mark.parametrize("seconds", [20, 70])
async def test_a_daemon_that_was_stopped_reads_its_backlog_in_place(monkeypatch, seconds):
    def delay(second, _):
        return 27 + seconds - second if 27 < second < 27 + seconds else 0

    assert_no_harm_is_invented(await play(monkeypatch, delay, stopped=(27, 27 + seconds)))


DELAYS = {
    "timed out for long": lambda second, _: 9 * (20 < second < 120),
    "one browser ever later": lambda second, browser: (browser == 0) * (second < 110) * second / 5,
    "all refused": lambda second, _: None if 20 < second < 40 else 0,
    "one refused for long": lambda second, browser: None if browser and 20 < second < 90 else 0,
}


@pytest.mark.parametrize("delay", DELAYS)
async def test_posts_that_are_late_or_lost_are_no_harm(monkeypatch, delay):
    assert_no_harm_is_invented(
        await play(monkeypatch, DELAYS[delay]), may_seem_gone=delay != "timed out for long"
    )


@pytest.mark.parametrize("seconds", [10, 90])
async def test_a_shed_room_is_not_read_and_is_scored_again_when_taken_back(monkeypatch, seconds):
    monkeypatch.setattr(Capacity, "revise", lambda *_: None)
    orders = {25: lambda it: it.shed_down_to(0), 25 + seconds: lambda it: it.resume_up_to(100)}
    run = await play(monkeypatch, orders=orders)
    assert_no_harm_is_invented(run)
    assert run.statuses.count(202) == pytest.approx(len(NAMES) * seconds / 5, abs=1)
    assert len({each["stream"] for each in run.windows}) == len(NAMES) ** 2
