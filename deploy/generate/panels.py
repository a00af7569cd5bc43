"""Grafana's dashboard JSON, as far as the two dashboards need it."""

from collections.abc import Mapping, Sequence
from typing import Any

Json = dict[str, Any]

_DATA_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_COLUMNS = 24


def steps(first: str, *later: tuple[float, str]) -> Json:
    """A colour, and the values from which others take over."""
    pairs = ((None, first), *later)
    return {"mode": "absolute", "steps": [{"color": c, "value": value} for value, c in pairs]}


def override(name: str, **properties: Any) -> Json:
    """Settings for one field. `custom_x` stands for `custom.x`."""
    return {
        "matcher": {"id": "byName", "options": name},
        "properties": [{"id": k.replace("_", "."), "value": v} for k, v in properties.items()],
    }


def _panel(
    kind: str, title: str, about: str, queries: Mapping[str, str], field: Json, **target: Any
) -> Json:
    """`queries` maps each legend to its PromQL."""
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": _DATA_SOURCE,
        "targets": [
            {"refId": chr(ord("A") + index), "expr": query, "legendFormat": legend} | target
            for index, (legend, query) in enumerate(queries.items())
        ],
        "fieldConfig": {"defaults": field, "overrides": []},
    }


def stat(title: str, about: str, query: str, **field: Any) -> Json:
    field = {"noValue": "none", "thresholds": steps("text")} | field
    # An instant query, or the last score of a quiet night would be shown as the present one.
    panel = _panel("stat", title, about, {title: query}, field, instant=True, range=False)
    return panel | {"options": {"graphMode": "none", "reduceOptions": {"calcs": ["last"]}}}


def lines(
    title: str, about: str, queries: Mapping[str, str], stacked: bool = False, **field: Any
) -> Json:
    custom: Json = {"lineWidth": 2, "showPoints": "auto", "spanNulls": False}
    if stacked:
        custom |= {"lineWidth": 1, "fillOpacity": 60, "stacking": {"mode": "normal", "group": "A"}}
    if "thresholds" in field:
        custom["thresholdsStyle"] = {"mode": "dashed"}
    field = {"min": 0, "color": {"mode": "palette-classic"}, "custom": custom} | field
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    return _panel("timeseries", title, about, queries, field) | {"options": options}


def heatmap(title: str, about: str, buckets: str) -> Json:
    options = {
        "calculate": False,
        "cellGap": 1,
        "color": {"mode": "scheme", "scheme": "Blues", "steps": 64, "reverse": False},
        "filterValues": {"le": 1e-9},
        "rowsFrame": {"layout": "le", "value": "streams"},
        "yAxis": {"decimals": 2},
    }
    panel = _panel("heatmap", title, about, {"{{le}}": buckets}, {}, format="heatmap")
    return panel | {"options": options, "maxDataPoints": 120}


def table(title: str, about: str, query: str, names: Mapping[str, str], *overrides: Json) -> Json:
    """`names` maps each label to its heading, and `Value` to that of the column to sort by."""
    panel = _panel(
        "table", title, about, {"": query}, {}, format="table", instant=True, range=False
    )
    panel["fieldConfig"]["overrides"] = list(overrides)
    organize = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(names)},
        "renameByName": dict(names),
    }
    return panel | {
        "options": {"showHeader": True, "sortBy": [{"displayName": names["Value"], "desc": False}]},
        "transformations": [{"id": "organize", "options": organize}],
    }


def timeline(title: str, about: str, legend: str, query: str) -> Json:
    """A bar for each series, drawn while the series exists."""
    field = {"color": {"mode": "fixed", "fixedColor": "blue"}}
    options = {"showValue": "never", "mergeValues": True, "legend": {"showLegend": False}}
    return _panel("state-timeline", title, about, {legend: query}, field) | {"options": options}


def variable(label: str, title: str, series: str, several: bool) -> Json:
    every = {"allValue": ".*", "current": {"text": "All", "value": "$__all"}}
    return {
        "type": "query",
        "name": label,
        "label": title,
        "datasource": _DATA_SOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,  # when the time range changes
        "sort": 1,
        "multi": several,
        "includeAll": several,
    } | (every if several else {})


def dashboard(
    uid: str, title: str, since: str, variables: list[Json], *rows: str | tuple[int, Sequence[Json]]
) -> Json:
    """Each row is a heading, or a height and the panels that share the width."""
    panels: list[Json] = []
    top = 0
    for row in rows:
        heading: Json = {"type": "row", "title": row, "collapsed": False, "panels": []}
        height, members = (1, [heading]) if isinstance(row, str) else row
        width = _COLUMNS // len(members)
        for index, panel in enumerate(members):
            place = {"x": index * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": place} | panel)
        top += height
    data_source = {"type": "datasource", "name": "datasource", "label": "Data source"}
    return {
        "uid": uid,
        "title": title,
        "tags": ["qoemon"],
        "schemaVersion": 39,
        "graphTooltip": 1,  # one crosshair over all panels
        "refresh": "30s",
        "time": {"from": f"now-{since}", "to": "now"},
        "links": [{"type": "dashboards", "title": "qoemon", "tags": ["qoemon"], "keepTime": True}],
        "templating": {"list": [data_source | {"query": "prometheus"}, *variables]},
        "panels": panels,
    }
