"""`python -m benchmarks`"""

import importlib
import time

import click

from benchmarks import rows
from qoemon.text import table

NAMES = (
    "idle",
    "analyze",
    "shapes",
    "files",
    "ring",
    "capture",
    "reports",
    "hep",
    "janus",
    "browsers",
    "scoring",
    "recording",
    "history",
    "picture",
    "soak",
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--scale", type=click.FloatRange(0.01, 1), default=1, help="A share of full size.")
@click.option("--write-docs", is_flag=True, help="Run nothing; put the last results in the docs.")
def main(names, scale, write_docs):
    """Run the named benchmarks, or all of them, and print one table."""
    if write_docs:
        rows.write_docs(NAMES)
        return
    found = [rows.HEAD]
    for name in names or NAMES:
        began = time.monotonic()
        part = list(importlib.import_module(f"benchmarks.{name}").rows(scale))
        rows.save(name, part, scale)
        click.echo(f"{name} took {time.monotonic() - began:.0f} s", err=True)
        found += part
    click.echo(table([row.cells for row in found]))


main()
