"""`python -m benchmarks`"""

import importlib
import time
import traceback
from concurrent.futures import ProcessPoolExecutor

import click

from benchmarks import rows
from benchmarks.meter import released
from qoemon.text import table

NAMES = (
    "idle",
    "analyze",
    "drawn",
    "shapes",
    "files",
    "ring",
    "capture",
    "reports",
    "hep",
    "sip",
    "janus",
    "mediasoup",
    "browsers",
    "scoring",
    "recording",
    "history",
    "picture",
    "soak",
    "fault_injection",
    "overload",
)
_TWO_AT_ONCE = ("drawn", "analyze", "shapes", "soak", "files", "hep")
"""These are long, and have no target that a neighbour would bend. The rest run alone."""


def run(name, scale):
    began = time.monotonic()
    try:
        found = list(importlib.import_module(f"benchmarks.{name}").rows(scale))
    except Exception:
        traceback.print_exc()
        return None
    rows.save(name, found, scale)
    click.echo(f"{name} took {time.monotonic() - began:.0f} s", err=True)
    return found


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--scale", type=click.FloatRange(0.01, 1), default=1, help="A share of full size.")
@click.option("--write-docs", is_flag=True, help="Run nothing; put the last results in the docs.")
def main(names, scale, write_docs):
    """Run the named benchmarks, or all of them, and print one table."""
    if write_docs:
        rows.write_docs(NAMES)
        return
    names, found = names or NAMES, {}
    released()
    paired = [name for name in _TWO_AT_ONCE if name in names]
    for group, workers in (paired, 2), *(([name], 1) for name in names if name not in paired):
        with ProcessPoolExecutor(workers) as pool:
            found |= zip(group, pool.map(run, group, [scale] * len(group)), strict=True)
    lines = [rows.HEAD, *(row for name in names for row in found[name] or ())]
    click.echo(table([row.cells for row in lines]))
    if failed := [name for name in names if found[name] is None]:
        raise SystemExit(f"these could not run: {', '.join(failed)}")


if __name__ == "__main__":
    main()
