"""The insights page and its report, on the demo's week."""

import json
from urllib.parse import urlencode

from qoemon.demo.week import add_week
from qoemon.history.database import Database
from tests.page.browser import ENTER
from tests.support.daemon import fetch, qoemon, running, wait_for
from tests.support.made_up import T0

STANDOUT = "Firefox on release 4.2 has"


def test_the_demos_standout_leads_to_its_calls(page, tmp_path, monkeypatch):
    monkeypatch.delenv("QOEMON_HISTORY")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with running(command="demo", operator_token="open-sesame", picture_budget_cores=0) as daemon:
        wait_for(lambda: STANDOUT in daemon.log, 120)
        page.driver.get(f"{daemon.url}/insights")
        page.shows("#notices", "simulated")
        page.shows("#by-browser", "Firefox")
        assert "acme" not in page.text("body") and "4.2 has" not in page.text("body")
        page.type("#token", "open-sesame" + ENTER)
        page.shows("#standouts", STANDOUT)
        with page.sized(390):
            assert page.run("return document.documentElement.scrollWidth") <= 390
        count = page.texts("#standouts a")[0]
        page.click("#standouts a")
        page.shows("#count", count)
        page.driver.back()
        page.shows("#by-tenant", "acme")
        tenant = page.texts("#by-tenant a")[0]
        page.click("#by-tenant a")
        page.shows("#filters", f"tenant={tenant}")
        page.shows("#by-browser", "Chrome")
        assert page.texts("#by-tenant") == []
        assert fetch(f"{daemon.url}/api/insights?{urlencode({'by': 'tenant'})}")[0] == 403
        page.click("#filters a")
        page.shows("#by-tenant", "acme")
        store = tmp_path / "qoemon/demo.db"
        worst = json.loads(
            qoemon(
                "insights", "--by", "participant", "--json", "--history", store
            ).stdout.splitlines()[0]
        )
        page.type("#person", worst["value"] + ENTER)
        wait_for(lambda: len(page.texts("#person-calls a")) == worst["calls"])
        page.click("#person-calls a")
        page.shows("#people", worst["value"])


def test_a_tenants_report_stands_alone_and_names_nobody_else(page, tmp_path):
    add_week(database := Database(store := str(tmp_path / "history.db")), T0)
    with database.writing() as connection:
        connection.exec_driver_sql(
            "UPDATE qoemon_daily SET value1 = '<img src=x>' WHERE value1 = 'Edge'"
        )
    done = qoemon(
        "insights",
        "--where",
        "tenant=acme",
        "--history",
        store,
        "--html",
        out := tmp_path / "acme.html",
        "--json",
        "--by",
        "tenant",
    )
    page.driver.get(out.as_uri())
    page.shows("h1", "Call quality for tenant acme")
    assert page.texts("#totals b")[0] == str(json.loads(done.stdout)["calls"])
    assert "<img src=x>" in page.text("#by-browser") and page.texts("a") == []
    assert not any(other in out.read_text() for other in ("globex", "simulated-1", "Ada "))
