"""What a page says of its user reaches history, by way of a file of its posts."""

import json

from qoemon.simulate import Meeting, Person, Room, client_statistics
from tests.support.daemon import qoemon

SAMPLES = client_statistics(Meeting(Room([Person("Ann"), Person("Ben")], 15)))


def test_two_tenants_calls_keep_their_tags_stars_and_failed_joins(tmp_path, monkeypatch):
    who = {"room": SAMPLES[0]["room"], "tags": {"tenant": "acme"}, "time": SAMPLES[-1]["time"]}
    posts = [it | {"tags": {"tenant": each}} for it in SAMPLES for each in ("acme", "zeta")]
    posts += [who | {"participant": "Cy", "state": "failed", "time": who["time"] - 5}]
    posts += [who | {"participant": "Ann", "rating": 2, "time": who["time"] + 60}]
    (saved := tmp_path / "posts.jsonl").write_text("\n".join(map(json.dumps, posts)))
    monkeypatch.setenv("QOEMON_TAGS", "tenant")
    monkeypatch.setenv("QOEMON_SHOW_IDENTITIES", "true")
    store = ("--history", tmp_path / "history.db")
    done = qoemon("analyze", saved, "--calls", "--json", *store)
    calls = [json.loads(line) for line in done.stdout.splitlines()]
    ratings = [[it["rating"] for it in call["participants"] if it["rating"]] for call in calls]
    assert sorted(ratings) == [[], [2]], done.stderr
    done = qoemon("insights", "--by", "tenant", "--json", "--since", "2000-01-01", *store)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert {it["value"]: (it["calls"], it["failed_joins"]) for it in rows} == {
        "acme": (1, 1),
        "zeta": (1, 0),
    }, done.stderr
