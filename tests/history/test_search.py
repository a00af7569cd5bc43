"""Finding calls by what people type, on SQLite and on PostgreSQL."""

import pytest
from aiohttp.test_utils import TestClient, TestServer

from qoemon.history import finding
from qoemon.history.query import Query
from qoemon.inputs import Connection, Person
from qoemon.windows import Update
from tests.support.made_up import T0, room

NAMES = {
    "José García": ["jose", "garcia", "JOSE GARCIA", "García, José", "jos gar"],
    "Zoë Müller": ["muller", "zoe", "Müller"],
    "İpek Yılmaz": ["yilmaz", "ipek", "YILMAZ"],  # noqa: RUF001
    "maria.rossi@example.com": ["rossi", "maria.rossi", "maria.rossi@example.com", "Maria Rossi"],
    "田中太郎": ["太郎", "田中", "田中 太郎"],
    "Seán O'Brien": ["O’Brien", "obrien", "brien", "sean o'brien"],  # noqa: RUF001
    "Иван Петров": ["петров", "ivan"],
    "علی\u200cرضا محمدی": ["محمدی", "علی\u200cرضا"],  # noqa: RUF001
    "10.77.0.2": ["10.77.0.2", "10.77"],
}


def meet(gateway, name, people, seconds=5, **options):
    streams = room(name, people, gateway.now)
    gateway.play(streams, seconds, streams if options else (), **options)
    gateway.end(streams)


def rooms(gateway, words, **query):
    return sorted(call["room"] for call in gateway.find(words=words, **query))


def test_people_are_found_as_they_are_typed_and_the_row_says_why(gateway):
    for number, name in enumerate(NAMES):
        meet(gateway, f"r{number}", [name, "Host"])
    for name, typings in NAMES.items():
        for typed in typings:
            assert [call["matched"] for call in gateway.find(words=typed)] == [[name]], typed
    assert rooms(gateway, "泰朗") == rooms(gateway, "10.77.2") == []


def test_a_name_is_of_one_person(gateway):
    meet(gateway, "apart", ["Ann Smith", "Bob Lee"])
    meet(gateway, "short", ["Ann", "Bob Lee"])
    meet(gateway, "one", ["Ann Marie Lee", "Bob Lee"])
    assert rooms(gateway, "Ann Lee") == rooms(gateway, "lee an") == ["one"]
    assert rooms(gateway, "", participant="ann lee") == ["one"]
    assert gateway.find(words="Ann Lee")[0]["matched"] == ["Ann Marie Lee"]
    assert rooms(gateway, "ann, lee") == ["apart", "one", "short"]
    assert gateway.find(words="apart ann smith")[0]["matched"] == ["Ann Smith", "Room apart"]
    assert gateway.reader().page(Query("Ann Lee"), 10)[0].left == 1, "the total agrees"


@pytest.mark.parametrize("settled", [False, True])
def test_whatever_a_row_shows_can_be_typed(gateway, settled):
    meet(gateway, "1234", ["Ann", "Bob"], 10, blame="sender")
    meet(gateway, "12", ["Cy", "Dee"], 10, mos=3.0)
    meet(gateway, "Live Demo", ["Eve", "Mr Good"])
    gateway.wait(400 * settled)
    first = gateway.find()[0]
    hidden = gateway.find(named=False)[0]["participants"][0]["name"]
    for words in ("Room 1234", "poor", "poor ann", "video loss", "uplink", first["call"][:12]):
        assert rooms(gateway, words) == ["1234"], words
    for words in (hidden, "poor", f"Call {first['call']}"):
        assert [call["call"] for call in gateway.find(named=False, words=words)] == [first["call"]]
    assert rooms(gateway, "fair") == ["12"]
    assert rooms(gateway, "good") == rooms(gateway, "live demo") == ["Live Demo"]
    assert rooms(gateway, "poor cy") == rooms(gateway, "freezes") == rooms(gateway, "one way") == []


@pytest.mark.parametrize("names", [True, False])
def test_a_number_and_a_plain_spelling_are_found_with_names_off_too(start, names):
    gateway = start(names=names)
    streams = room("red", ["José García", "sip:1003@10.88.0.1:22060"])
    gateway.play(streams, 5)
    facts = {"numbers": "+4930123456 +4930123456@example.org"}
    said = Connection(gateway.now, "sip", "server", "red", Person("1", "José García"), facts)
    gateway.apply(Update([], None, (said,)))
    typed = ["+49 30 123456", "030 123456", "4930123456", "sip:+4930123456@example.org", "1003"]
    for words in (*typed, "jose garcia"):
        assert len(gateway.find(words=words)) == len(gateway.find(participant=words)) == 1, words
        assert gateway.find(named=False, words=words) == []
    assert gateway.find(words="+33 30 123456") == []


@pytest.mark.parametrize(
    ("words", "around", "left"),
    [
        ("08:05", -3300, ""),
        ("ann 15 Jan 2027, 8:05", -3300, "ann"),
        ("2027-01-15 08:05:30 red", -3270, "red"),
        ("07:05:00 UTC", -3300, ""),
        ("10.0.0.1:50 fe80::10:30", None, "10.0.0.1:50 fe80::10:30"),
    ],
)
def test_a_time_is_taken_out_of_the_words(words, around, left):
    """At 09:00 in a zone one hour east."""
    query = Query(words).with_times(T0, 3600)
    assert (query.around and query.around - T0, query.words) == (around, left)


@pytest.mark.parametrize("many", [3, 1000])
async def test_every_call_is_reached_by_pages_and_the_nearest_is_first(gateway, monkeypatch, many):
    monkeypatch.setattr(finding, "_MANY", many)
    monkeypatch.setattr(finding, "_HEAD", 8)
    for number in range(12):
        meet(gateway, f"r{number}", ["Ann", "Bob"], **({"mos": 2} if number % 3 else {}))
        gateway.now += 55
    gateway.status.show_identities = True
    async with TestClient(TestServer(gateway.app())) as client:

        async def pages(**query):
            found, cursor = [], ""
            while cursor is not None:
                asked = {"limit": 5, "cursor": cursor, **query}
                page = await (await client.get("/api/calls", params=asked)).json()
                assert page["skipped"] == len(found)
                assert page["total"] == 12 or (page["total"] < 12 and not page["total_is_exact"])
                assert page["total_is_exact"] or many < 12
                found, cursor = found + [int(c["room"][1:]) for c in page["calls"]], page["next"]
            return found

        assert await pages() == await pages(q="ann") == [11, 10, 8, 7, 5, 4, 2, 1, 9, 6, 3, 0]
        assert await pages(sort="recent", q="ann bob") == list(range(11, -1, -1))
        nearest = await pages(q="15 Jan 2027, 09:04", utc_offset=3600)
        assert (
            nearest == await pages(around=int(T0) + 240) == [4, 5, 3, 6, 2, 7, 1, 8, 0, 9, 10, 11]
        )


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("tenant=acme", 400),
        ("cursor=x", 400),
        ("utc_offset=1e9", 400),
        ("q=31 Feb 2027", 400),
        ("outcome=fine", 400),
        ("where=tenant%3Dacme", 403),
        ("where=browser%3DFirefox&outcome=failed", 200),
        ("around=" + "9" * 300, 400),
    ],
)
async def test_odd_searches(start, query, status):
    async with TestClient(TestServer(start().app())) as client:
        assert (await client.get(f"/api/calls?{query}")).status == status
