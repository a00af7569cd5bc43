"""The insights page, and the report that is the same page with its figures inside."""

from qoemon.export.page import assemble

_STYLES = ("style.css", "insights.css")
_SCRIPTS = ("dom.js", "words.js", "format.js", "insights_view.js")


def insights_page(report: dict[str, object] | None = None) -> str:
    main, connect = ("insights_report.js", "'none'") if report else ("insights_live.js", "'self'")
    return assemble("insights.html", _STYLES, (*_SCRIPTS, main), connect, report or {})
