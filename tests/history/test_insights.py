"""Sums by any key, the same from SQLite and from PostgreSQL."""

import ipaddress
import json
import re

import pytest
from aiohttp.test_utils import TestClient, TestServer

from qoemon.config import load_settings
from qoemon.daemon.history import make_dimensions
from qoemon.errors import UserError
from qoemon.export.joins import Joins
from qoemon.export.prometheus import Scrape
from qoemon.history.dimensions import Dimensions, Locator
from qoemon.history.ratings import rated_people
from qoemon.simulate import Meeting, Person, Room, client_statistics
from tests.support import needs
from tests.support.daemon import qoemon, samples_of
from tests.support.made_up import T0, room

DAY = 86_400
SECONDS = ("scored_seconds", "good_seconds", "poor_seconds")
TOKEN = {"Authorization": "Bearer open-sesame"}


def tagged(**options):
    return Dimensions("west", ("tenant", "release"), by_server=False, **options)


def two_tenants(gateway):
    """In acme's call, Ann's uplink is bad for 20 s. In globex's, Dee cannot join."""
    for tenant, people in (("acme", ["Ann", "Bob"]), ("globex", ["Ann", "Cy"])):
        streams = room("red", people, gateway.now)
        call = streams["Ann", None].call
        call.tenant, call.key = tenant, tenant
        for name, browser in zip(people, ("Firefox 128", "Chrome 141"), strict=True):
            facts = {
                "browser": browser,
                "tag_release": "4.2",
                "tag_secret": "x",
                "address": "192.0.2.9",
            }
            gateway.tell(name, "red", tenant, **facts)
        gateway.play(streams, 30)
        hurt = [("Ann", None), ("Ann", "Bob")] * (tenant == "acme")
        gateway.play(streams, 20, hurt, blame="sender")
        if tenant == "globex":
            gateway.tell("Dee", "red", tenant, outcome="failed", failed="ICE failed")
        gateway.end(streams)
        gateway.wait(5)
        gateway.tell(people[1], "red", tenant, rating=2.0 if hurt else 5.0)


@pytest.fixture
def fleet(start, place):
    two_tenants(gateway := start(place, dimensions=tagged()))
    gateway.wait(60)
    return gateway


def test_sums_by_any_key_and_filter(fleet):
    heads = ("calls", "participants", "failed_joins", "mean_rating")
    assert list(fleet.sums("tenant", *heads, *SECONDS).items()) == [
        ("acme", (1, 2, 0, 2.0, 100, 80, 20)),
        ("globex", (1, 3, 1, 5.0, 100, 100, 0)),
    ]
    by_browser = {"Chrome": (20, 0), "Firefox": (0, 20)}
    assert fleet.sums("browser", "poor_seconds", "blamed_seconds", tenant="acme") == by_browser
    assert (
        fleet.sums("browser", "poor_seconds", "blamed_seconds", tenant="acme", release="4.2")
        == by_browser
    )
    assert fleet.sums("release", "calls", codec="h264", gateway="west") == {"4.2": (2,)}
    assert fleet.sums("day", "calls", "participants") == {"2027-01-15": (2, 5)}
    assert fleet.sums("day", "calls", participant="ANN") == {"2027-01-15": (2,)}
    assert fleet.sums("tenant", "participants", outcome="failed") == {"globex": (1,)}
    assert fleet.sums("tenant", "calls", since=T0 + 52) == {"globex": (1,)}
    assert fleet.sums("tenant", "calls", until=T0 + 52, day="2027-01-15") == {"acme": (1,)}
    assert (
        fleet.sums("tenant", "calls", tenant="ACME")
        == fleet.sums("os", "calls", day="2027-01-16")
        == {}
    )
    assert [it["value"] for it in fleet.insights("participant")["lines"]].count("Ann") == 2
    assert fleet.insights()["keys"][:2] == ["release", "tenant"]
    assert [call["poor_seconds"] for call in fleet.find(where=(("tenant", "acme"),))] == [20]
    # The viewer of a bad sender is hurt, but nothing counts against their own link.
    harm = "SELECT name, own_seconds + unexplained_seconds FROM qoemon_participants"
    harm += " JOIN qoemon_people USING (person)"
    assert [row for row in fleet.sql(harm) if row[1]] == [("Ann", 20)]
    (sad, _) = rated_people(fleet.worker.database())
    assert (sad.rating, [[w["mos"] for w in its] for its in sad.streams.values()]) == (
        2,
        [[4.3] * 6 + [1.7] * 4],
    )


def test_a_call_counts_once_while_it_lasts_when_it_is_summed_and_after_it_is_gone(start, place):
    gateway = start(place, dimensions=tagged())
    gateway.play(streams := room("red", ["Ann", "Bob"]), 60)
    assert gateway.sums("gateway", "calls", "participants") == {"west": (1, 2)}
    gateway.end(streams)
    gateway.wait(60)
    gateway.tell("Bob", "red", rating=4.0)
    expected = {"west": (1, 2, 120, 4.0)}
    for seconds in (0, 30, 8 * DAY):
        gateway.now += seconds
        gateway.wait(5)
        assert (
            gateway.sums("gateway", "calls", "participants", "scored_seconds", "mean_rating")
            == expected
        )
    assert gateway.find() == gateway.sql("SELECT * FROM qoemon_people") == []
    assert "whole days" in gateway.insights("gateway", since=T0 - 60)["notes"][0]
    assert "none is still kept" in gateway.insights("participant")["notes"][0]
    gateway.now += 400 * DAY
    gateway.wait(5)
    assert gateway.sums("gateway", "calls") == {}


def test_the_manuals_queries_run_as_printed(fleet):
    queries = re.findall(
        r"```sql\n(.*?)```", (needs.ROOT / "docs/insights.md").read_text(), re.DOTALL
    )
    answers = [fleet.sql(query) for query in queries]
    assert [answer[0][:2] for answer in answers] == [("acme", 1), ("Ann", 1), ("2027-01-15", 5)]


def test_sip_calls_with_no_media_are_kept_and_only_faults_are_failed_joins(start):
    gateway = start()
    for call_id, status, fault in (("a", 404.0, {"failed": "404 Not Found"}), ("b", 486.0, {})):
        gateway.tell("callee", call_id=call_id, numbers="+4930123456")
        gateway.tell(
            "caller", call_id=call_id, outcome="failed", status_code=status, ended="x", **fault
        )
    gateway.tell("caller", call_id="c", status_code=200.0)
    gateway.wait(100)
    gateway.tell("caller", call_id="c", outcome="no media", ended="BYE")
    gateway.wait(30)
    calls = {it["call_id"]: (it["outcome"], it["end"] - it["start"]) for it in gateway.find()}
    assert calls == {"a": ("failed", 0), "b": ("failed", 0), "c": ("no media", 100)}
    assert gateway.sums("day", "calls", "failed_joins", "no_media_joins") == {
        "2027-01-15": (3, 1, 1)
    }
    assert gateway.sums("day", "calls", participant="030 123456") == {"2027-01-15": (2,)}
    joins = samples_of(Scrape(gateway.status).text().decode(), "qoemon_joins_total")
    assert {it.labels["outcome"]: it.value for it in joins} == {
        "failed": 1,
        "declined": 1,
        "no media": 1,
    }


def test_a_gateways_facts_reach_the_call_of_a_tenant_that_only_browsers_know(start):
    gateway, streams = start(dimensions=tagged()), room("red", ["Ann", "Bob"])
    streams["Ann", None].call.tenant = "acme"
    for name in ("Ann", "Stranger"):
        gateway.tell(name, "red", transport="tcp")
    gateway.play(streams, 40)
    assert gateway.sums("transport", "participants", tenant="acme") == {
        "tcp": (1,),
        "unknown": (1,),
    }


def test_values_are_capped_and_one_browser_cannot_use_up_the_places():
    dimensions = tagged(most_values=10)

    def kept(value, who, time=T0):
        return dimensions.facts({"tag.release": value}, time, who)["tag.release"]

    assert [kept(str(n), "Eve") for n in range(5)] == ["0", "1", "2", "other", "other"]
    assert [kept(f"v{n}", n) for n in range(9)][-3:] == ["v6", "other", "other"]
    assert (kept("0", "Ann"), kept("\x1b\0", "Ann", T0 + 2 * DAY), dimensions.refused) == (
        "0",
        "other",
        5,
    )
    assert kept("\x1b\0", "Ann", T0 + 4 * DAY) == "\\x1b\\x00"


def test_networks_come_from_named_ranges_and_an_mmdb_file(start, tmp_path):
    writer = needs.module("mmdb_writer").MMDBWriter(6, ipv4_compatible=True)
    record = {"autonomous_system_organization": "Example Net", "country": {"iso_code": "DE"}}
    writer.insert_network(needs.module("netaddr").IPSet(["192.0.2.0/24"]), record)
    writer.to_db_file(str(file := tmp_path / "test.mmdb"))
    ranges = {
        ipaddress.ip_network("192.0.2.2/31"): "lab",
        ipaddress.ip_network("2001:db8::/32"): "office",
    }
    locator = Locator(ranges, [file])
    assert locator.locate("[2001:db8::1]:5000") == {"network": "office"}
    assert locator.locate("::ffff:192.0.2.3") == {"network": "lab", "country": "DE"}
    assert locator.locate("1234.local") == {}
    gateway = start(names=False, dimensions=Dimensions(locator=locator))
    streams = room("red", ["Ann", "Bob"])
    gateway.play({key: streams[key] for key in (("Ann", None), ("Ann", "Bob"))}, 40)
    assert gateway.sums("network", "participants", country="DE") == {
        "Example Net": (1,),
        "lab": (1,),
    }
    file.write_bytes(b"\x1f\x8b")
    with pytest.raises(UserError, match="not an mmdb file"):
        make_dimensions(load_settings(None, mmdb_files=[file]), "")


async def test_tags_are_names_unless_they_are_public(start):
    gateway = start(dimensions=tagged())
    gateway.status.operator_token, gateway.status.public_keys = "open-sesame", ("release",)
    gateway.status.joins = Joins(["client"], ["release"], gateway.history_service.dimensions.value)
    two_tenants(gateway)
    gateway.wait(60)
    async with TestClient(TestServer(gateway.app())) as client:
        for path in (
            "metrics",
            "api/calls",
            "api/insights",
            "api/insights/overview",
            "api/insights/report",
        ):
            text = await (await client.get(f"/{path}")).text()
            assert not any(secret in text for secret in ("acme", "Ann", "192.0.2")), path
        metrics = await (await client.get("/metrics")).text()
        (poor,) = samples_of(metrics, "qoemon_received_seconds_total", release="4.2", grade="poor")
        assert poor.value == 20
        statuses = {
            "by=release": 200,
            "by=tenant": 403,
            "where=tenant=acme": 403,
            "by=participant": 403,
        }
        statuses |= {
            "tenant=acme": 400,
            "where=os": 400,
            "by=%00": 400,
            "cursor=x": 400,
            "since=2027-13-01": 400,
        }
        statuses |= {"where=os=%00%ff'": 200, "until=" + "9" * 300: 200, "since=999999999w": 200}
        for query, status in statuses.items():
            assert (await client.get(f"/api/insights?{query}")).status == status, query
        assert (await client.get("/api/insights?by=tenat", headers=TOKEN)).status == 400
        pages, cursor = [], ""
        while cursor is not None:
            path = f"/api/insights?by=tenant&limit=1&cursor={cursor}"
            answer = await (await client.get(path, headers=TOKEN)).json()
            pages, cursor = [*pages, answer["lines"][0]["value"]], answer["next"]
        assert pages == ["acme", "globex"]


def test_files_are_added_once_and_the_command_sums_them(tmp_path, monkeypatch):
    monkeypatch.setenv("QOEMON_TAGS", "tenant")
    meeting = Meeting(Room([Person("Ann"), Person("Ben")], 30))
    posts = [
        json.dumps(it | {"tags": {"tenant": "acme"}}) + "\n" for it in client_statistics(meeting)
    ]
    place, file, sums = tmp_path / "history.db", tmp_path / "posts.jsonl", []
    for lines, added in ((posts[: len(posts) // 2], 1), (posts, 0), (posts, 0)):
        file.write_text("".join(lines))
        assert f"added {added} call" in qoemon("analyze", file, "--history", place, "--json").stderr
        sums.append(
            json.loads(qoemon("insights", "--history", place, "--by", "tenant", "--json").stdout)
        )
    assert (sums[0]["value"], sums[1]["calls"], sums[1]["participants"]) == ("acme", 1, 2)
    assert sums[1] == sums[2] and sums[0]["scored_seconds"] < sums[1]["scored_seconds"] <= 60
    assert qoemon("insights", "--history", place).stdout.startswith("Nothing stands out.")
    assert (
        "history has no key tenat" in qoemon("insights", "--history", place, "--by", "tenat").stderr
    )
