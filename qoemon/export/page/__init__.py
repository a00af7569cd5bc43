"""The status page and the report: one view, each put together as a single file."""

import base64
import hashlib
import json
from pathlib import Path
from string import Template

LIVE_HEADERS = {"X-Frame-Options": "SAMEORIGIN", "Cache-Control": "no-cache"}

_FOLDER = Path(__file__).parent
_VIEW = ("dom.js", "words.js", "format.js", "chart.js", "list.js", "detail.js", "view.js")


def live_page() -> str:
    return _page("live.js", "'self'", None)


def report_page(data: object) -> str:
    return _page("report.js", "'none'", data)


def embedded(data: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _page(main: str, connect: str, data: object) -> str:
    style, script = _read("style.css"), "\n".join(map(_read, (*_VIEW, main)))
    # Only these two texts may run, and they may not turn any string into markup.
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)};"
        f" connect-src {connect}; img-src data:; base-uri 'none'; form-action 'none';"
        " require-trusted-types-for 'script'"
    )
    parts = {"policy": policy, "style": style, "script": script, "data": embedded(data)}
    return Template(_read("index.html")).substitute(parts)


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
