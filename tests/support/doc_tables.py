"""The docs' tables of settings, fields and metrics, each from its one list in the code."""

import ast
import inspect
import re
from itertools import pairwise

from qoemon.cli import run
from qoemon.config import Settings
from qoemon.export.fields import FIELDS
from qoemon.export.fleet import COUNTERS, HISTOGRAMS, SUMS
from qoemon.export.prometheus import BY_TAGS, OWN, RULE_CHECKS_MEANING, STREAMS_MEANING
from qoemon.findings import RULES


def _metric(name, label=None):
    return f"`qoemon_{name}{{{label}}}`" if label else f"`qoemon_{name}`"


def _settings():
    parts = [each for each in reversed(Settings.__mro__) if each.__module__.startswith("qoemon.")]
    body = [node for each in parts for node in ast.parse(inspect.getsource(each)).body[0].body]
    options = {option.name: f", `{option.opts[0]}`" for option in run.command.params}
    yield "setting and option", "default", "meaning"
    for field, docstring in pairwise(body):
        if isinstance(field, ast.AnnAssign):
            about = Settings.model_fields[name := field.target.id]
            usual = None if about.default_factory else about.default
            usual = usual[0] if usual and isinstance(usual, list) else usual
            default = f"`{usual}`" if usual else ""
            yield f"`{name}`{options.get(name, '')}", default, docstring.value.value


def _fields():
    yield "field", "meaning", "metric"
    for field in FIELDS:
        gauge = _metric(f"stream_{field.gauge}") if field.gauge else "label" * field.label
        total = f", {_metric(field.total, SUMS[field.total].label)}" if field.total else ""
        yield f"`{field.name.removesuffix('.*')}`", field.meaning, gauge + total


def _fleet():
    yield "name", "meaning"
    yield _metric("streams", "state"), STREAMS_MEANING
    for name, total in (HISTOGRAMS | COUNTERS).items():
        yield _metric(name, total.label), total.meaning
    for name, (meaning, labels) in BY_TAGS.items():
        yield _metric(name, ",".join(labels)), meaning


def _own():
    yield "name", "meaning"
    for name, own in OWN.items():
        yield _metric(name, own.label), own.meaning
    yield _metric("rule_checks_total", "rule,result"), RULE_CHECKS_MEANING


def _rules():
    yield "rule", "basis", "it fires when"
    for rule in RULES.values():
        yield f"`{rule.name}`", rule.basis, rule.test


_TABLES = {"rules": _rules, "settings": _settings, "fields": _fields, "fleet": _fleet, "own": _own}


def with_current_tables(page):
    """Each goes under the comment that names it."""

    def table(found):
        head, *body = _TABLES[found[2]]()
        rows = (head, ["---"] * len(head), *body)
        return found[1] + "".join(f"| {' | '.join(row)} |\n" for row in rows)

    return re.sub(rf"(<!-- ({'|'.join(_TABLES)}) -->\n)(\|.*\n)*", table, page)
