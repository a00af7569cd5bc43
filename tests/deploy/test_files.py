"""The files under deploy/, checked by the programs that would read them."""

import json
import re
import sys

import pytest

from tests.deploy.base_image import output
from tests.support import needs

DEPLOY = needs.ROOT / "deploy"


@pytest.fixture
def yaml():
    return needs.module("yaml")


@pytest.fixture
def manifests():
    return output(needs.program("kustomize"), "build", DEPLOY / "kubernetes/example")


@pytest.fixture
def by_kind(yaml, manifests):
    return {document["kind"]: document for document in yaml.safe_load_all(manifests)}


def test_generated_files_are_current(yaml):
    from deploy.generate.files import generated_files
    from deploy.generate.thresholds import Thresholds

    files = generated_files(Thresholds())
    stale = [path.name for path, text in files.items() if path.read_text() != text]
    assert stale == [], "run python -m deploy.generate"


def test_each_alert_has_its_section_in_the_runbook(yaml):
    groups = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
    alerts = [rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule]
    runbook = (needs.ROOT / "docs/alerts.md").read_text()
    assert re.findall(r"^### (Qoemon\w+)$", runbook, re.MULTILINE) == alerts
    routing = (DEPLOY / "prometheus/alertmanager.yml").read_text()
    assert set(re.findall(r'alertname="(\w+)"', routing)) < set(alerts)


def test_alerted_drops_are_ones_that_qoemon_counts():
    from deploy.generate.rules import BLINDING_DROPS

    source = "".join(path.read_text() for path in (needs.ROOT / "qoemon").rglob("*.py"))
    assert set(BLINDING_DROPS) < set(re.findall(r'drops\["(\w+)"\]', source))


def test_the_fleet_dashboard_links_to_the_stream_dashboard():
    folder = DEPLOY / "grafana/dashboards"
    stream = json.loads((folder / "stream.json").read_text())
    path, query = re.search(r'"url": "(.*)\?(.*)"', (folder / "fleet.json").read_text()).groups()
    assert path == f"/d/{stream['uid']}"
    given = re.findall(r"var-(\w+)=", query) + re.findall(r"{(\w+):queryparam}", query)
    assert set(given) == {variable["name"] for variable in stream["templating"]["list"]}


def test_manifests_are_valid(manifests, tmp_path):
    needs.module("kubernetes_validate")
    (file := tmp_path / "all.yaml").write_text(manifests)
    printed = output(sys.executable, "-m", "kubernetes_validate", "--strict", file)
    assert "passed for resource deployment/gateway" in printed


def test_the_sidecar_cannot_hold_the_gateway_back_and_is_scraped(by_kind):
    pod = by_kind["Deployment"]["spec"]["template"]
    (sidecar,) = pod["spec"]["initContainers"]
    assert [container["name"] for container in pod["spec"]["containers"]] == ["gateway"]
    assert [key for key in sidecar if key.endswith("Probe")] == ["livenessProbe"]
    assert sidecar["livenessProbe"]["httpGet"]["path"] == "/-/alive"
    monitor = by_kind["PodMonitor"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] == sidecar["ports"][0]["name"]


def test_compose_publishes_on_loopback_and_mounts_what_exists(yaml):
    compose = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())
    for service in compose["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        for volume in service.get("volumes", []):
            source = volume.split(":")[0]
            assert source in compose["volumes"] or (DEPLOY / "compose" / source).exists()


def test_systemd_accepts_the_unit_and_finds_it_confined(tmp_path):
    analyze = needs.program("systemd-analyze")
    text = (DEPLOY / "systemd/qoemon.service").read_text()
    (unit := tmp_path / "qoemon.service").write_text(
        text.replace("/opt/qoemon/bin/qoemon", analyze)
    )
    output(analyze, "verify", "--recursive-errors=no", unit)
    output(analyze, "security", "--offline=true", "--threshold=25", unit)
