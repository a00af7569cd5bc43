"""`qoemon forget`"""

import os
import pty
from pathlib import Path

import pytest
import zstandard

from qoemon.history import erasing
from qoemon.state import is_url
from tests.history.test_insights import tagged, two_tenants
from tests.support.daemon import qoemon


def stored_bytes(gateway, place):
    """Of the files, and of the packed summaries in them."""
    unpacked = [
        zstandard.decompress(data) for (data,) in gateway.sql("SELECT content FROM qoemon_parts")
    ]
    if is_url(place):
        own = "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class"
        own += " WHERE relname ~ '^qoemon' AND relkind IN ('r', 'i')"
        with gateway.worker.database().reading() as connection:
            connection.exec_driver_sql("CHECKPOINT")
        files = [bytes(data) for (data,) in gateway.sql(own)]
    else:
        files = [file.read_bytes() for file in Path(place).parent.iterdir()]
    return b"".join(files + unpacked).lower()


def test_a_person_goes_from_the_bytes_and_the_sums_stay(start, place):
    gateway = start(place)
    for name in ("Zebulon Quirk", "Zebby Q"):
        gateway.tell(
            name, "Red Room", id="user-4711", address="198.51.100.77", numbers="+4930123456"
        )
        gateway.meeting(people=(name, "Bobbin", "Cy"))
        gateway.wait(150)
    secrets = (b"zebulon", b"quirk", b"zebby", b"user-4711", b"198.51.100.77", b"4930123456")
    assert all(each in stored_bytes(gateway, place) for each in secrets)
    before = (
        gateway.insights("day"),
        [it["poor_seconds"] for it in gateway.find(participant="bobbin")],
    )
    done = qoemon("forget", "--participant", "ZEBULON quirk", "--history", place)
    assert done.stdout == "Erased 1 person from 2 calls.\n", done.stderr
    left = stored_bytes(gateway, place)
    assert [each for each in secrets if each in left] == [] and b"bobbin" in left
    assert not any(
        gateway.find(participant=it) for it in ("zebulon quirk", "user-4711", "+4930123456")
    )
    gateway.meeting("Later")
    assert gateway.status.history.errors == 0
    assert before == (
        gateway.insights("day", until=gateway.now - 200) | {"until": None},
        [it["poor_seconds"] for it in gateway.find(participant="bobbin")],
    )


@pytest.mark.parametrize("names", [True, False])
@pytest.mark.parametrize(
    ("where", "left"),
    [
        ({"tenant": "acme"}, {"ann": 1, "bob": 0, "cy": 1}),
        ({"tenant": "globex", "participant": "ann"}, {"ann": 1, "bob": 1, "cy": 1}),
        ({"browser": "Chrome"}, {"ann": 2, "bob": 0, "cy": 0}),
    ],
)
def test_a_tenants_people_go_and_no_others(start, tmp_path, names, where, left):
    two_tenants(gateway := start(tmp_path / "history.db", names=names, dimensions=tagged()))
    gateway.wait(60)
    database, before = gateway.worker.database(), gateway.insights("tenant")
    erasing.erase(database, erasing.plan(database, tuple(where.items())))
    assert {name: len(gateway.find(participant=name)) for name in left} == left
    assert gateway.insights("tenant") == before


def test_it_asks_on_a_terminal_and_makes_no_store(start, tmp_path):
    gateway = start(place := tmp_path / "history.db")
    gateway.meeting()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    done = qoemon("forget", "--participant", "bob", "--history", place, stdin=terminal)
    assert done.returncode == 1 and "cannot be undone" in done.stdout
    assert gateway.find(participant="bob")
    assert "say whom" in qoemon("forget", "--history", place, "--yes").stderr
    assert qoemon("forget", "--where", "tenant=a", "--history", tmp_path / "no.db").returncode == 1
    assert not (tmp_path / "no.db").exists()


@pytest.mark.parametrize("names", [True, False])
@pytest.mark.parametrize("typed", ["dana fox", "Dana Fox (+4930123456)", "030 123456", "d@pbx"])
def test_each_name_id_and_number_of_a_caller_finds_and_erases_them(start, tmp_path, names, typed):
    gateway = start(tmp_path / "history.db", names=names)
    gateway.tell("Dana Fox (+4930123456)", call_id="1@pbx", id="d@pbx", failed="404", ended="404")
    gateway.tell("Dana Wolf (12)", call_id="2@pbx", failed="404", ended="404")
    gateway.wait(60)
    assert len(gateway.find(participant=typed)) == 1
    erasure = erasing.plan(database := gateway.worker.database(), (("participant", typed),))
    assert erasing.count(database, erasure) == (1, 1)
    erasing.erase(database, erasure)
    assert not any(gateway.find(participant=it) for it in (typed, "dana fox", "+4930123456"))
    assert gateway.find(participant="dana wolf")


def test_it_counts_only_who_is_left_and_fails_where_nobody_is(start, tmp_path):
    gateway = start(place := tmp_path / "history.db")
    for _ in range(2):
        gateway.meeting(people=("Ann", "Bob"))
        gateway.wait(150)

    def forget(*arguments):
        done = qoemon("forget", "--history", place, *arguments)
        return done.returncode, done.stdout + done.stderr

    assert forget("--participant=ann") == (0, "Erased 1 person from 2 calls.\n")
    everybody = "--where=codec=h264"
    assert forget(everybody, "--dry-run") == (0, "Would erase 1 person from 2 calls.\n")
    assert len(gateway.find(room="red room", participant="bob")) == 2
    assert forget(everybody) == (0, "Erased 1 person from 2 calls.\n")
    assert not gateway.find(room="red room"), "a room's name goes with its last person"
    assert forget(everybody) == (1, "qoemon: nobody in history matches, so nobody was erased\n")
