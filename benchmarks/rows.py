"""The one table: its rows, where they are kept, and its place in the docs."""

import json
import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "build" / "benchmarks"
_DOC = ROOT / "docs" / "performance.md"


class Row(NamedTuple):
    work: str
    ours: str
    peer: str
    """Its name and its figure, from the same run."""
    target: str = ""
    held: bool | None = None

    @property
    def cells(self):
        verdict = ": missed" if self.held is not None and not self.held else ""
        return self.work, self.ours, self.peer, self.target + verdict


HEAD = Row("work", "qoemon", "beside it", "target")


def save(name, rows, scale):
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps({"scale": scale, "rows": rows}, default=bool))


def write_docs(names):
    lines = [HEAD.cells, ["---"] * len(HEAD.cells)]
    for name in names:
        path = RESULTS / f"{name}.json"
        if not path.exists() or (result := json.loads(path.read_text()))["scale"] != 1:
            raise SystemExit(f"run `python -m benchmarks {name}` at full size first")
        lines += [Row(*row).cells for row in result["rows"]]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    _DOC.write_text(re.sub(r"(?m)^\| work .*\n(\|.*\n)*", lambda _: table, _DOC.read_text()))
