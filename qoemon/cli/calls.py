"""`qoemon calls`"""

import json
import os
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qoemon.cli.analyze_output import check_report_place, write_report
from qoemon.cli.options import config_option, history_option, settings_from
from qoemon.errors import UserError
from qoemon.state import OF_THE_SERVICE, OFF, is_url

if TYPE_CHECKING:
    from qoemon.history.query import Query
    from qoemon.history.reading import Reader

_TABLE_ROWS = 50


@click.command("calls")
@click.argument("call", required=False)
@config_option
@history_option
@click.option("--room", default="", help="A room's name, in any letter case.")
@click.option("--participant", default="", help="A person's name, or one word of it.")
@click.option("--search", default="", metavar="WORDS", help="A name, a Call-ID, an id or an SSRC.")
@click.option("--since", metavar="TIME", help="Such as 20m, 14:05, 2026-03-01T14:05 or Unix time.")
@click.option("--until", metavar="TIME", help="The same.")
@click.option("--recent", is_flag=True, help="Put the latest first, not the longest poor.")
@click.option("--limit", type=click.IntRange(1, 10**9), help="[default: 50 in a table, else all]")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line a call.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--html", type=click.Path(path_type=Path), metavar="OUT", help="Write CALL's report.")
@click.option("--show-identities", is_flag=True, help="Put names and addresses in the report.")
def command(call: str | None, config: Path | None, history: str | None, **options: Any) -> None:
    """Find calls in history, or tell the story of one CALL. No daemon need be running."""
    from qoemon.history.database import FAULTS, Database, explain
    from qoemon.history.query import Query, parse_time
    from qoemon.history.reading import Reader

    settings, now = settings_from(config, {"history": history}), time.time()
    place = settings.history
    if "history" not in settings.model_fields_set:
        place = next(filter(os.path.exists, (place, OF_THE_SERVICE)), place)
    if place == OFF:
        raise UserError("history is off, so only the daemon's page and API have its calls")
    if options["html"] and not call:
        raise UserError("--html: name the CALL to report on")
    if options["html"]:
        check_report_place(options["html"], [place])
    since, until = (parse_time(options[name], now, f"--{name}") for name in ("since", "until"))
    names = (options["search"], options["room"], options["participant"])
    query = Query(*names, since, until, recent_first=options["recent"])
    try:
        database = Database(place, may_write=False)
        reader = Reader(database, now, named=True)
        lines = _story(reader, call, query, options) if call else _list(reader, query, options)
        sys.stdout.writelines(lines)
        if call and options["html"]:
            report = _report(Reader(database, now, options["show_identities"]), call)
    except (BrokenPipeError, _NoSuchCall):
        raise
    except FAULTS as fault:
        name = "the database" if is_url(place) else place
        raise UserError(f"cannot read history from {name}: {explain(fault)}") from fault
    if options["html"]:
        write_report(options["html"], report)


class _NoSuchCall(UserError):
    pass


def _list(reader: "Reader", query: "Query", options: dict[str, Any]) -> Iterator[str]:
    from qoemon.history.tables import calls_table, csv_lines

    limit = options["limit"]
    if options["as_json"] or options["as_csv"]:
        found = islice(reader.find(query, limit), limit)
        yield from (json.dumps(c) + "\n" for c in found) if options["as_json"] else csv_lines(found)
        return
    limit = limit or _TABLE_ROWS
    if calls := list(islice(reader.find(query, limit + 1), limit + 1)):
        yield calls_table(calls[:limit]) + "\n"
    if len(calls) > limit:
        click.echo("qoemon: there are more: narrow the search, or raise --limit", err=True)
    elif not calls:
        click.echo("qoemon: no call matches", err=True)


def _story(reader: "Reader", call: str, query: "Query", options: dict[str, Any]) -> Iterator[str]:
    from qoemon.history.tables import call_text, csv_lines

    if (told := reader.knowing(query).call(call)) is None:
        raise _NoSuchCall(f"no call or stream in history has the id {call}")
    if options["as_csv"]:
        yield from csv_lines([told])
    else:
        yield (json.dumps(told) if options["as_json"] else call_text(told)) + "\n"


def _report(reader: "Reader", call: str) -> str:
    from qoemon.export.report import report_html
    from qoemon.history.archive import Archive
    from qoemon.history.query import Query

    told = reader.call(call) or {"call": call}
    return report_html(Archive(reader, Query(told["call"])), [])
