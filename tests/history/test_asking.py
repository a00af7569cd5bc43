"""/api/calls and `qoemon calls`."""

import base64
import csv
import json
import re
import stat
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from aiohttp.test_utils import TestClient, TestServer

from qoemon.config import load_settings
from qoemon.errors import UserError
from qoemon.history.query import parse_time
from tests.history.gateway import Gateway
from tests.support import calls
from tests.support.daemon import play, qoemon, running, wait_for
from tests.support.made_up import T0, room, stream

TOKEN = {"Authorization": "Bearer open-sesame"}
HOSTILE = '=HYPERLINK("x")\x1b[2J\n'


@pytest.fixture
async def client(start):
    gateway = start()
    gateway.status.operator_token = "open-sesame"
    gateway.meeting()
    gateway.play(room("Blue", ["Ann Lee", HOSTILE], gateway.now, 20), 10)
    async with TestClient(TestServer(gateway.app())) as client:
        yield client


async def get(client, path, headers=None):
    return await (await client.get(path, headers=headers)).json()


async def test_a_call_opens_by_its_id_by_its_label_and_by_a_stream(client):
    red, blue = (await get(client, "/api/calls"))["calls"]
    assert (red["live"], blue["live"]) == (False, True)
    assert f'call="{blue["call"]}"' in await (await client.get("/metrics")).text()
    for name in (red["call"], stream(0).id):
        assert (await get(client, f"/api/calls/{name}")).items() >= red.items()
    path = f"/api/calls/{red['call']}/streams/{stream(0).id}?since={T0 + 170}"
    assert [each["time"] - T0 for each in (await get(client, path))["windows"]] == [175, 180]
    assert (await get(client, "/api/calls?limit=1"))["more"]


async def test_only_the_token_shows_names_or_confirms_a_guess(client):
    call = (await get(client, "/api/calls"))["calls"][0]["call"]
    for path in ("calls", "calls?format=csv", f"calls/{call}", "streams", f"streams/{20:010x}"):
        assert "Ann Lee" in await (await client.get(f"/api/{path}", headers=TOKEN)).text()
        text = await (await client.get(f"/api/{path}")).text()
        assert not any(name in text for name in ("Ann", "Red", "Blue", "192.0.2"))
        wrong = await client.get(f"/api/{path}", headers={"Authorization": "Bearer open"})
        assert wrong.status == 401
    assert "Ann" not in await (await client.get("/metrics", headers=TOKEN)).text()
    for path, found in (("calls?q=ann+lee", "calls"), ("streams?q=ann", "streams")):
        assert len((await get(client, f"/api/{path}", TOKEN))[found]) == 2
        assert (await get(client, f"/api/{path}"))[found] == []
    assert (await client.get("/api/calls?participant=ann")).status == 403


async def test_a_name_is_inert_in_csv(client):
    text = await (await client.get("/api/calls?format=csv&live=1", headers=TOKEN)).text()
    (row,) = csv.DictReader(text.splitlines())
    assert row["participants"] == '\'=HYPERLINK("x")\\x1b[2J\\n; Ann Lee'


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("?since=soon", 400),
        ("?sort=up", 400),
        ("?limit=-1", 400),
        ("?limit=0", 200),
        ("?until=" + "9" * 300, 200),
        ("?q=%00%ff%25", 200),
        ("/%00", 404),
        ("/abc/streams/def", 404),
    ],
)
async def test_odd_requests(client, path, status):
    assert (await client.get(f"/api/calls{path}", headers=TOKEN)).status == status


def test_times_as_people_type_them():
    now = datetime(2027, 1, 15, 9).timestamp()
    for text, ago in {"20m": 1200, "2 hours ago": 7200, "8:30": 1800, "23:00": 36_000}.items():
        assert parse_time(text, now, "") == now - ago
    assert parse_time("2027-01-15", now, "") == now - 9 * 3600
    for text in ("1800000000", "2027-01-15T08:00:00Z", "2027-01-15T09:00:00 01:00"):
        assert parse_time(text, now, "") == T0
    with pytest.raises(UserError, match="--since: '25:00' is not a time"):
        parse_time("25:00", now, "--since")


def test_the_command_tells_the_same_story_with_no_daemon(place):
    gateway = Gateway(place)
    gateway.meeting(people=("Ann Lee", "Bob", HOSTILE))
    (call,) = gateway.find()
    gateway.history_service.close()
    found = qoemon("calls", "--history", place, "--participant", "ANN LEE", "--json")
    assert json.loads(found.stdout) == call | {"matched": ["Ann Lee"]}
    listed, told = (qoemon("calls", "--history", place, *n).stdout for n in ([], [call["call"]]))
    assert call["call"] in listed and "Red Room" in listed
    assert "Ann Lee's uplink was at fault" in told
    assert "sending    " + "." * 12 + "X" * 8 + "." * 16 in told
    assert "\x1b" not in listed + told


@pytest.mark.parametrize("option", [[], ["--show-identities"]])
def test_a_report_of_one_call_has_names_only_if_asked(start, tmp_path, option):
    gateway, out = start(place := tmp_path / "history.db"), tmp_path / "call.html"
    gateway.meeting()
    gateway.meeting("Other")
    (call,) = gateway.find(room="red room")
    assert qoemon("calls", call["call"], "--history", place, "--html", out, *option).returncode == 0
    blocks = json.loads(re.search(r'application/json">(.*?)</script>', out.read_text())[1])[
        "blocks"
    ]
    told = {name: zlib.decompress(base64.b64decode(data)).decode() for name, data in blocks.items()}
    assert [each["call"] for each in json.loads(told["calls"])] == [call["call"]]
    assert len(json.loads(told[f"call/{call['call']}/{stream(0).id}"])) == 36
    assert ("Ann Lee" in str(told), "192.0.2" in str(told)) == (bool(option),) * 2


def test_a_file_of_settings_names_a_store_beside_it_and_checking_it_makes_none(tmp_path):
    (config := tmp_path / "qoemon.toml").write_text('history = "calls.db"')
    assert load_settings(config, history="Off").history == "off"
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("QOEMON_HISTORY")
        assert load_settings(config).history == str(tmp_path / "calls.db")
        assert qoemon("check-config", config).returncode == 0
    assert list(tmp_path.iterdir()) == [config]


def test_the_command_makes_no_store(tmp_path):
    done = qoemon("calls", "--history", tmp_path / "none.db")
    assert done.returncode == 1
    assert done.stderr.endswith("none.db: No such file or directory\n")
    assert list(tmp_path.iterdir()) == []


def test_by_default_a_real_daemons_call_outlives_kill_9(tmp_path, monkeypatch):
    monkeypatch.delenv("QOEMON_HISTORY")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    traffic, seen = calls.traffic("both", calls.audio(60)), []

    def scored(daemon):
        return [(s["stream"], s["call"]) for s in daemon.api()["streams"] if s["mos"]]

    for _ in range(2):
        with running() as daemon:
            assert play(traffic, daemon.rtp, until=lambda: scored(daemon))
            seen.append(scored(daemon))
            wait_for(lambda: '"lowest_mos":4' in daemon.get("/api/calls")[1])
            daemon.process.kill()
    assert seen[0] == seen[1]
    (line,) = qoemon("calls", "--participant", "Sender@Example.org", "--json").stdout.splitlines()
    assert json.loads(line)["call"] == seen[0][0][1]
    assert stat.S_IMODE((tmp_path / "qoemon/history.db").stat().st_mode) == 0o600


def test_each_of_two_real_daemons_finds_the_others_call_after_it_is_gone(postgres):
    settings = {"history": postgres.new_database(), "operator_token": "open-sesame"}

    def call(daemon, cname):
        traffic = calls.traffic("both", calls.audio(60, cname=cname))
        assert play(traffic, daemon.rtp, until=lambda: daemon.api()["scored"])
        return daemon.api()["streams"][0]["call"]

    with running(**settings) as one, running(**settings) as other, ThreadPoolExecutor() as pool:
        anns, bobs = pool.map(call, (one, other), ("ann", "bob"))
        wait_for(lambda: one.get(f"/api/calls/{bobs}")[0] == 200)
        assert one.stop() == 0
        status, text = other.get(f"/api/calls/{anns}")
        assert (status, '"ann"' in text) == (200, False)
        assert other.total("qoemon_history_errors_total") == 0
    (line,) = qoemon(
        "calls", "--history", settings["history"], "--search", "an", "--json"
    ).stdout.splitlines()
    assert json.loads(line)["call"] == anns != bobs
