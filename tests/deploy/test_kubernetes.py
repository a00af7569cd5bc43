"""The manifests, applied to a real API server. No node runs them."""

import contextlib
import json
import subprocess

from tests.support import needs, netns
from tests.support.daemon import wait_for

TOKEN = "of-this-test"


def operators_kind(kind):
    """Stands for the Prometheus Operator's definition, whose schema is not installed here."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@contextlib.contextmanager
def cluster(folder):
    """Gives a function that runs kubectl."""
    etcd, server, kubectl = map(needs.program, ("etcd", "kube-apiserver", "kubectl"))
    key, tokens = folder / "key.pem", folder / "tokens.csv"
    subprocess.run([needs.program("openssl"), "genrsa", "-out", key], check=True)
    tokens.write_text(f"{TOKEN},admin,1,system:masters\n")
    with netns.network() as net:
        host = net.host("cluster")
        options = f"""--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1
            --advertise-address={host.address} --cert-dir={folder} --token-auth-file={tokens}
            --service-account-key-file={key} --service-account-signing-key-file={key}
            --service-account-issuer=https://cluster.invalid --service-cluster-ip-range=10.0.0.0/24
            --disable-admission-plugins=ServiceAccount"""
        client = f"""{kubectl} --server=https://127.0.0.1:6443 --token={TOKEN}
            --kubeconfig=/dev/null
            --certificate-authority={folder}/apiserver.crt --cache-dir={folder}/cache"""

        def run(*arguments, document=None):
            return host.run(*client.split(), *arguments, stdin=document and json.dumps(document))

        def is_ready():
            with contextlib.suppress(AssertionError, subprocess.CalledProcessError, RuntimeError):
                return run("get", "--raw=/readyz") and run("get", "namespace", "default")

        with (
            host.started(etcd, "--data-dir", folder / "etcd", "--unsafe-no-fsync"),
            host.started(server, *options.split()),
        ):
            wait_for(is_ready, 120)
            yield run


def test_the_example_is_accepted_and_its_pod_stays_guaranteed(tmp_path):
    with cluster(tmp_path) as kubectl:
        for kind in ("PodMonitor", "PrometheusRule"):
            kubectl("apply", "-f", "-", document=operators_kind(kind))
        kubectl("wait", "--for=condition=Established", "crd", "--all")
        example = needs.ROOT / "deploy/kubernetes/example"
        applied = kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", example)
        template = json.loads(kubectl("get", "deployment/gateway", "-ojson"))["spec"]["template"]

        def class_of(name):
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}} | {
                "spec": template["spec"]
            }
            return kubectl("create", "-ojsonpath={.status.qosClass}", "-f", "-", document=pod)

        kinds = {line.split("/")[0].split(".")[0] for line in applied.splitlines()}
        assert kinds == {"configmap", "deployment", "podmonitor", "prometheusrule"}
        assert class_of("as-shipped") == "Guaranteed"
        template["spec"]["initContainers"][0]["resources"]["requests"]["cpu"] = "250m"
        assert class_of("with-a-lower-request") == "Burstable"
