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
    assert qoemon("analyze", saved, *store).returncode == 0
    done = qoemon("calls", "--json", "--since", "2000-01-01", "--until", "2100-01-01", *store)
    people = [it for line in done.stdout.splitlines() for it in json.loads(line)["participants"]]
    facts = {(it["connection"]["tag.tenant"], it["name"]): it["connection"] for it in people}
    assert {key: (it["outcome"], it.get("rating")) for key, it in facts.items()} == {
        ("acme", "Ann"): ("connected", 2),
        ("acme", "Ben"): ("connected", None),
        ("acme", "Cy"): ("failed", None),
        ("zeta", "Ann"): ("connected", None),
        ("zeta", "Ben"): ("connected", None),
    }, done.stderr
