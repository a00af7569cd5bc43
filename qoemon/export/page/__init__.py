"""The status page and the report: one view, each put together as a single file."""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from string import Template

from qoemon.blame import DETAILS
from qoemon.findings import RULES

LIVE_HEADERS = {"X-Frame-Options": "SAMEORIGIN", "Cache-Control": "no-cache"}

_FOLDER = Path(__file__).parent
_STYLES = ("uplot/uPlot.min.css", "style.css")
_VIEW = (
    "uplot/uPlot.iife.min.js",
    *("dom.js", "words.js", "format.js", "place.js", "chart.js"),
    *("calls.js", "timeline.js", "call.js", "window.js", "stream.js", "view.js"),
)


def live_page() -> str:
    return assemble("index.html", _STYLES, (*_VIEW, "live.js"), "'self'", {})


def report_page(data: dict[str, object]) -> str:
    return assemble("index.html", _STYLES, (*_VIEW, "report.js"), "'none'", data)


def assemble(
    template: str,
    styles: Sequence[str],
    scripts: Sequence[str],
    connect: str,
    data: dict[str, object],
) -> str:
    """One file from those in this folder. `connect` is where its policy lets it fetch from."""
    style = "\n".join(map(_read, styles))
    script = "\n".join([f"/* {_read('uplot/LICENSE')} */", *map(_read, scripts)])
    # Only these two texts may run, and they may not turn any string into markup.
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)};"
        f" connect-src {connect}; img-src data:; base-uri 'none'; form-action 'none';"
        " require-trusted-types-for 'script'"
    )
    # With no "<" in it, the JSON cannot end the script element that holds it.
    words = {"blame_details": DETAILS, "rules": {n: rule.evidence for n, rule in RULES.items()}}
    text = json.dumps(data | words, separators=(",", ":"))
    parts = {"policy": policy, "style": style, "script": script}
    return Template(_read(template)).substitute(parts, data=text.replace("<", "\\u003c"))


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
