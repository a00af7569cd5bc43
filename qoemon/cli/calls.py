"""`qoemon calls`"""

import json
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qoemon.cli.analyze_output import check_report_place, write_report
from qoemon.cli.options import (
    config_option,
    history_option,
    history_place,
    settings_from,
    store_faults,
)
from qoemon.errors import UserError

if TYPE_CHECKING:
    from qoemon.history.query import Query
    from qoemon.history.reading import Reader

_TABLE_ROWS = 50


@click.command("calls")
@click.argument("call", required=False)
@config_option
@history_option
@click.option("--room", default="", help="A room's name, in any letter case.")
@click.option("--participant", default="", help="A person's name, words of it, id or number.")
@click.option("--search", default="", metavar="WORDS", help="As in the page's search box.")
@click.option("--where", multiple=True, metavar="KEY=VALUE", help="Such as tenant=acme.")
@click.option("--outcome", metavar="WORD", help="connected, one way, no media or failed.")
@click.option("--since", metavar="TIME", help="Such as 20m, 14:05, 2026-03-01T14:05 or Unix time.")
@click.option("--until", metavar="TIME", help="The same.")
@click.option("--around", metavar="TIME", help="Within 15 minutes of it, the nearest first.")
@click.option("--recent", is_flag=True, help="Put the latest first, not the longest poor.")
@click.option("--limit", type=click.IntRange(1, 10**9), help="[default: 50 in a table, else all]")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line a call.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--html", type=click.Path(path_type=Path), metavar="OUT", help="Write CALL's report.")
@click.option("--show-identities", is_flag=True, help="Put names and addresses in the report.")
def command(call: str | None, config: Path | None, history: str | None, **options: Any) -> None:
    """Find calls in history, or give the verdict on one CALL. No daemon need be running."""
    from qoemon.history.database import Database
    from qoemon.history.reading import Reader

    place, now = history_place(settings_from(config, {"history": history})), time.time()
    if options["html"] and not call:
        raise UserError("--html: name the CALL to report on")
    if options["html"]:
        check_report_place(options["html"], [place])
    query = _query(options, now)
    with store_faults(place):
        database = Database(place, may_write=False)
        reader = Reader(database, now, named=True)
        found = reader.knowing(query).call(call) if call else None
        if found and options["html"]:
            report = _report(Reader(database, now, options["show_identities"]), found["call"])
        if not call:
            sys.stdout.writelines(_list(reader, query, options))
            return
    if not found:
        raise UserError(f"no call or stream in history has the id {call}")
    sys.stdout.writelines(_one(found, options))
    if options["html"]:
        write_report(options["html"], report)


def _query(options: dict[str, Any], now: float) -> "Query":
    from qoemon.history.filters import parse_where
    from qoemon.history.query import Query, parse_time

    times = {n: parse_time(options[n], now, f"--{n}") for n in ("since", "until", "around")}
    outcome = [f"outcome={options['outcome']}"] if options["outcome"] else []
    return Query(
        options["search"],
        options["room"],
        options["participant"],
        times["since"],
        times["until"],
        recent_first=options["recent"],
        where=parse_where([*options["where"], *outcome]),
        around=times["around"],
    ).with_times(now)


def _list(reader: "Reader", query: "Query", options: dict[str, Any]) -> Iterator[str]:
    from qoemon.history.tables import calls_table, csv_lines

    limit = options["limit"]
    if options["as_json"] or options["as_csv"]:
        found = islice(reader.find(query, limit), limit)
        yield from (json.dumps(c) + "\n" for c in found) if options["as_json"] else csv_lines(found)
        return
    limit = limit or _TABLE_ROWS
    if hits := reader.page(query, limit + 1):
        yield calls_table(hit.record for hit in hits[:limit]) + "\n"
    if len(hits) > limit:
        total = f"{'' if hits[-1].exact else 'at least '}{limit + hits[-1].left:,}"
        click.echo(f"qoemon: {total} calls match: narrow the search, or raise --limit", err=True)
    elif not hits:
        click.echo("qoemon: no call matches", err=True)


def _one(found: dict[str, Any], options: dict[str, Any]) -> Iterator[str]:
    from qoemon.history.tables import call_text, csv_lines

    if options["as_csv"]:
        yield from csv_lines([found])
    else:
        yield (json.dumps(found) if options["as_json"] else call_text(found)) + "\n"


def _report(reader: "Reader", call: str) -> str:
    from qoemon.export.report import report_html
    from qoemon.history.archive import Archive
    from qoemon.history.query import Query

    return report_html(Archive(reader, Query(call)), [])
