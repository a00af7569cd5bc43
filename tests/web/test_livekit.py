"""LiveKit's webhooks and access tokens, as its makers' package writes them."""

import time

import jwt
import pytest

from qoemon.counters import Counters
from qoemon.dialects.livekit import Follower
from qoemon.inputs import Connection, Endpoint
from tests.support import needs
from tests.web import listener
from tests.web.listener import bearer, port
from tests.web.livekit_server import KEY, SECRET, access_token, joins_and_publishes, signed, webhook


def followed(posts, most=100, counters=None):
    follower = Follower(counters or Counters(), most)
    inputs = [each for body, _ in posts for each in follower.take(body, 5.0)]
    return [[each for each in inputs if isinstance(each, kind)] for kind in (Endpoint, Connection)]


def as_browser(token):
    return {"Authorization": f"Bearer {token}"}


async def test_an_access_token_gives_the_room_the_person_and_their_tags():
    async with port(listener.SECRET, livekit_secret=SECRET) as it:
        assert await it.post(as_browser(access_token("daily", "Ann", tenant="acme"))) == 200
        assert await it.post(bearer()) == 200
    ann, eve = it.told().tracks.values()
    assert (ann.room, ann.tenant, ann.receiver) == ("daily", "acme", ("user-Ann", "Ann"))
    assert eve.room == "lobby" and not ann.trusted
    assert it.told().facts["Ann"].items() >= {"id": "user-Ann", "tag.tenant": "acme"}.items()


async def test_only_a_token_that_may_join_a_room_may_post():
    api = needs.module("livekit.api")
    admin = api.AccessToken(KEY, SECRET).with_identity("root")
    admin = admin.with_grants(api.VideoGrants(room_admin=True, room="daily")).to_jwt()
    site = jwt.encode({"any_room": True, "exp": time.time() + 60}, SECRET)
    wrong = [
        "",
        admin,
        site,
        access_token("daily", "Ann", "x" * 43),
        signed(b"{}")[1]["Authorization"],
    ]
    async with port(livekit_secret=SECRET) as it:
        assert [await it.post(as_browser(each)) for each in wrong] == [401] * len(wrong)
    assert not it.taken


async def test_only_a_body_that_the_secret_signed_is_a_webhook():
    (body, headers), (other, _) = joins_and_publishes("daily", "Ann", 77)
    wrong = [(body, {}), (other, headers), signed(body, "x" * 43)]
    wrong += [(body, {"Authorization": access_token("daily", "Ann")})]
    async with port(livekit_secret=SECRET) as it:
        for each, its in wrong:
            assert await it.post(its, each, path="/livekit") == 401
        assert "livekit_secret" in it.notices.current["livekit"] and not it.taken
        assert await it.post(headers, body + b" " * 600_000, path="/livekit") == 413
        assert await it.post(*signed(b"{}")[::-1], path="/livekit") == 400
        assert await it.post(headers, body, path="/livekit") == 200
    assert it.taken and not it.notices.current
    assert it.counters.rejects == {
        "livekit_wrong_signature": 4,
        "livekit_too_large": 1,
        "livekit_bad_json": 1,
    }


async def test_no_webhook_is_taken_without_a_secret():
    body, headers = webhook("participant_joined", "daily", "Ann")
    async with port() as it:
        assert await it.post(headers, body, path="/livekit") == 401


def test_a_publishers_ssrcs_are_given_with_their_name_until_they_leave():
    posts = joins_and_publishes("daily", "Ann", 2**32 - 1, tenant="acme")
    track = {"type": "VIDEO", "layers": [{"ssrc": 8}]}
    posts += [webhook("track_unpublished", "daily", "Ann", track=track)]
    posts += [webhook("participant_left", "daily", "Ann", disconnect_reason="SIGNAL_CLOSE")]
    endpoints, (joined, left) = followed(posts)
    assert [each.ssrcs for each in endpoints] == [(2**32 - 1,), *[(2**32 - 1, 8)] * 2, ()]
    assert {(it.room, it.tenant, it.person) for it in (*endpoints, joined, left)} == {
        ("daily", "acme", ("user-Ann", "Ann"))
    }
    assert joined.facts == {"outcome": "connected", "id": "user-Ann", "tag.tenant": "acme"}
    assert left.facts["ended"] == "signal close"


def test_retried_and_late_webhooks_bring_nobody_back():
    joined, published = joins_and_publishes("daily", "Ann", 7)
    left = webhook("participant_left", "daily", "Ann")
    endpoints, connections = followed([joined, joined, left, published, left])
    assert ([each.ssrcs for each in endpoints], len(connections)) == ([()], 2)


def test_a_finished_room_ends_its_people_and_no_others():
    posts = [*joins_and_publishes("one", "Ann", 7), *joins_and_publishes("two", "Ben", 8)]
    endpoints, _ = followed([*posts, webhook("room_finished", "one")])
    assert [(it.room, it.ssrcs) for it in endpoints] == [("one", (7,)), ("two", (8,)), ("one", ())]


@pytest.mark.parametrize(
    ("reason", "waited", "failed"),
    [
        ("UNKNOWN_REASON", 0, "connection aborted"),
        ("CONNECTION_TIMEOUT", 15, "connection timeout"),
        ("CLIENT_INITIATED", 15, "client initiated"),
        ("CLIENT_INITIATED", 1, None),
        ("DUPLICATE_IDENTITY", 15, None),
    ],
)
def test_an_aborted_connection_is_a_failed_join_unless_it_was_meant(reason, waited, failed):
    who = {"disconnect_reason": reason, "joined_at": 1_800_000_100 - waited}
    _, connections = followed([webhook("participant_connection_aborted", "daily", "Ann", **who)])
    expected = [{"outcome": "failed", "failed": failed, "id": "user-Ann"}] if failed else []
    assert [each.facts for each in connections] == expected


def test_a_full_table_forgets_the_oldest_and_counts_it():
    posts = [post for n in range(5) for post in joins_and_publishes("daily", f"P{n}", n + 1)]
    endpoints, _ = followed(posts, 3, counters := Counters())
    assert [each.person.name for each in endpoints if not each.ssrcs] == ["P0", "P1"]
    assert counters.drops == {"livekit_too_many_participants": 2}
