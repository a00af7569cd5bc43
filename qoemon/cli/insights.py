"""`qoemon insights`"""

import json
import sys
import time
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
from qoemon.text import figure, printable, table

if TYPE_CHECKING:
    from qoemon.export.records import Record

_HEAD = ("calls", "people", "minutes", "good", "poor", "blamed", "failed joins", "one way", "stars")


@click.command("insights")
@click.option(
    "--by",
    metavar="KEY",
    help="A tag, or gateway, browser, os, codec, transport, network, country, day or participant.",
)
@click.option("--where", multiple=True, metavar="KEY=VALUE", help="Count only these people.")
@config_option
@history_option
@click.option("--since", metavar="TIME", help="Such as 7d, 2026-03-01 or Unix time.")
@click.option("--until", metavar="TIME", help="The same.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line a value or standout.")
@click.option(
    "--html", type=click.Path(path_type=Path), metavar="OUT", help="Write a report to send on."
)
def command(
    by: str | None,
    where: tuple[str, ...],
    config: Path | None,
    history: str | None,
    as_json: bool,
    html: Path | None,
    **times: Any,
) -> None:
    """Say which tenant, network or release stands out, or sum the calls by a key."""
    from qoemon.history.database import Database
    from qoemon.history.filters import Scope, UnknownKey, parse_key, parse_time_or_day, parse_where
    from qoemon.history.overview import Question

    settings = settings_from(config, {"history": history})
    place, now = history_place(settings), time.time()
    since, until = (parse_time_or_day(times[n], now, f"--{n}") for n in ("since", "until"))
    scope, by = Scope(parse_where(where), since, until), by and parse_key(by)
    if html:
        check_report_place(html, [place])
    try:
        with store_faults(place):
            question = Question(Database(place, may_write=False), scope, tags=settings.tags)
            answer, report = question.answer(by), html and question.report()
    except UnknownKey as error:
        raise UserError(str(error)) from None
    if html and report:
        write_report(html, report)
    if as_json:
        sys.stdout.writelines(json.dumps(line) + "\n" for line in answer["lines"])
    elif answer["total"]["participants"]:
        click.echo(_table(by, answer["lines"]) if by else _standouts(answer))
    for note in answer["notes"] + ["no call matches"] * (not answer["total"]["participants"]):
        click.echo(f"qoemon: {note}", err=True)


def _table(key: str, lines: list["Record"]) -> str:
    return table([(key, *_HEAD), *map(_row, lines)])


def _row(line: "Record") -> tuple[str, ...]:
    counts = (line["calls"], line["participants"], round(line["scored_seconds"] / 60))
    shares = ("-" if it is None else f"{it:.1%}" for it in (line["good_ratio"], line["poor_ratio"]))
    blamed, joins = (
        f"{line['blamed_seconds'] / 60:,.1f} min",
        (line["failed_joins"], line["one_way_joins"]),
    )
    stars = figure(line["mean_rating"], 1)
    return (
        line["value"],
        *(f"{n:,}" for n in counts),
        *shares,
        blamed,
        *(f"{n:,}" for n in joins),
        stars,
    )


def _standouts(answer: "Record") -> str:
    found = answer["lines"]
    rows = [it | {"value": " ".join(map("=".join, it["where"].items()))} for it in found]
    texts = [printable(each["text"]) for each in found] or ["Nothing stands out."]
    return "\n".join([*texts, "", _table("", [*rows, answer["total"] | {"value": "everybody"}])])
