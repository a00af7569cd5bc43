"""The text of each generated file."""

import json
from pathlib import Path
from typing import Any

import yaml

from deploy.generate.fleet_dashboard import fleet_dashboard
from deploy.generate.rules import rule_groups
from deploy.generate.stream_dashboard import stream_dashboard
from deploy.generate.thresholds import Thresholds

DEPLOY = Path(__file__).parents[1]
_NOTE = "Written by `python -m deploy.generate`. docs/alerts.md says how to set the numbers."


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _yaml(document: object) -> str:
    return f"# {_NOTE}\n" + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1000)


def _json(document: object) -> str:
    return json.dumps(document, indent=1) + "\n"


def generated_files(thresholds: Thresholds, folder: Path = DEPLOY) -> dict[Path, str]:
    rules = {"groups": rule_groups(thresholds)}
    resource = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "qoemon"},
        "spec": rules,
    }
    return {
        folder / "prometheus/rules.yml": _yaml(rules),
        folder / "kubernetes/sidecar/prometheus-rule.yaml": _yaml(resource),
        folder / "grafana/dashboards/fleet.json": _json(fleet_dashboard(thresholds)),
        folder / "grafana/dashboards/stream.json": _json(stream_dashboard(thresholds)),
    }
