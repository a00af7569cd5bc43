"""`qoemon rules`"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from qoemon.errors import UserError
from qoemon.findings import RULES
from qoemon.text import printable

_PACKAGE = Path(__file__).parents[1]


@click.command("rules")
@click.argument(
    "paths", nargs=-1, metavar="[PATH]...", type=click.Path(exists=True, path_type=Path)
)
def command(paths: tuple[Path, ...]) -> None:
    """List the rules behind findings, and the lines of code that apply each.

    Given recordings, or folders of them, also list those that fire each rule.
    """
    fired, places = _fired_by(paths), _places()
    for name, rule in RULES.items():
        click.echo(f"{name} ({rule.basis})\n  {rule.test}\n  applied at: {', '.join(places[name])}")
        if paths:
            click.echo(f"  fired by: {printable(', '.join(fired[name])) or 'none of these'}")


def _places() -> dict[str, list[str]]:
    use = re.compile(rf"\b({'|'.join(RULES).upper()})\b")
    places = defaultdict(list)
    for path in sorted(_PACKAGE.rglob("*.py")):
        text = path.read_text(encoding="utf-8")
        lines = text.splitlines() if "from qoemon.findings import" in text else []
        for number, line in enumerate(lines, 1):
            is_import = re.fullmatch(r"from .*|\s+\w+,", line)
            for name in () if is_import else use.findall(line.replace("Reading.", "Reading")):
                places[name.lower()].append(f"{path.relative_to(_PACKAGE.parent)}:{number}")
    return places


def _fired_by(paths: tuple[Path, ...]) -> dict[str, list[str]]:
    fired = defaultdict(list)
    for path in paths:
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            try:
                for name in set(_rules_in(file)):
                    fired[name].append(str(file))
            except UserError:
                if file == path:  # a folder may hold other files too
                    raise
    return fired


def _rules_in(file: Path) -> Iterator[str]:
    from qoemon.analysis import Analysis
    from qoemon.counters import Counters
    from qoemon.engine import Engine, Options
    from qoemon.sources.input_file import InputFile

    counters = Counters()
    engine = Engine(None, Options(), counters)
    for update in Analysis([InputFile(str(file))], counters).updates(engine):
        for rules in update.windows["rules"].tolist() if update.windows else ():
            yield from rules or ()
