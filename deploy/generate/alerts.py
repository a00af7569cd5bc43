"""The parts of which rules are made."""

from typing import Any

Rule = dict[str, Any]

GATEWAY = "instance, qoemon_page"
"""The labels of a target. `qoemon_page` is where people open its page, if not at `instance`."""
PAGE = '{{ or $labels.qoemon_page (printf "http://%s" $labels.instance) }}/'
VALUE = '{{ printf "%.1f" $value }}'


def duration(seconds: int) -> str:
    units = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
    return next(f"{seconds // size}{unit}" for size, unit in units if seconds % size == 0)


def alert(name: str, severity: str, seconds: int, *lines: str, **annotations: str) -> Rule:
    return {
        "alert": name,
        "expr": "\n".join(lines),
        "for": duration(seconds) if seconds else "0s",
        "labels": {"severity": severity},
        "annotations": annotations,
    }


def with_top(query: str, labels: tuple[str, ...], text: str) -> str:
    """A template about the query's top series. In the query, LABELS selects as the alert's do."""
    query = query.replace("LABELS", ",".join(f"{label}=%q" for label in labels))
    values = " ".join(f"$labels.{label}" for label in labels)
    lookup = f"printf `topk(1, {query} > 0)` {values} | query"
    return "{{ range " + lookup + " }}" + text + "{{ end }}"


def main_cause(query: str, *labels: str) -> str:
    return with_top(query, labels, 'Main cause: {{ label "cause" . }}. ')
