"""The chart, its roles, and signing in over TLS."""

import asyncio
import json
import re
import subprocess

import pytest
from gangpack.cli import main
from gangpack.services.live.apiserver.client import connect
from gangpack.services.live.apiserver.credentials import Credentials
from gangpack.services.live.metrics import Metrics
from kubernetes.config import incluster_config

from ..api import PODS, Api, Refused
from ..control_plane import HOST, program, write_kubeconfig
from ..manifests import pod
from .conftest import CHART, NAMESPACE, rendered, token_of


def test_the_chart_passes_lint(plane):
    subprocess.run([program("helm"), "lint", "--strict", CHART], check=True)


def test_a_numeric_tag_is_written_as_it_was_given(programs, tmp_path):
    (tmp_path / "values.yaml").write_text("image: {tag: 20261225}")
    command = [program("helm"), "template", "x", CHART, f"--values={tmp_path}/values.yaml"]
    assert '"gangpack:20261225"' in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_dashboard_and_alerts_name_metrics_that_exist(programs):
    made = {each["kind"]: each for each in rendered("x", "monitoring.prometheus=true", "monitoring.dashboard=true")}
    panels = json.loads(made["ConfigMap"]["data"]["gangpack.json"])["panels"]
    queries = [each["expr"] for each in made["PrometheusRule"]["spec"]["groups"][0]["rules"]]
    queries += [target["expr"] for panel in panels for target in panel["targets"]]
    named = {re.sub("_(total|count|bucket)$", "", name) for name in re.findall(r"gangpack_\w+", " ".join(queries))}
    served = {each.name for each in Metrics().registry.collect() if each.name.startswith("gangpack_")}
    assert named == {name for name in served if not name.startswith("gangpack_shadow_")}


def test_only_the_scheduler_may_use_its_priority_class(api):
    with pytest.raises(Refused, match="only for the scheduler"):
        api.create(pod("some", priorityClassName=f"{NAMESPACE}-gangpack"))


@pytest.mark.parametrize(
    ("release", "method", "path"),
    [
        ("gangpack", "GET", "/api/v1/secrets"),
        ("gangpack", "GET", "/api/v1/configmaps"),
        ("gangpack", "DELETE", f"{PODS}/some"),
        ("gangpack", "POST", PODS),
        ("gangpack", "PUT", f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/other"),
        ("shadow", "POST", f"{PODS}/some/binding"),
        ("shadow", "POST", f"{PODS}/some/eviction"),
    ],
)
def test_the_roles_refuse_what_is_not_needed(api, release, method, path):
    with pytest.raises(Refused) as refusal:
        Api(api.server, token_of(api, release), api.tls).call(method, path, None if method == "GET" else pod("some"))
    assert refusal.value.status == 403


def test_an_impersonated_user_has_only_their_own_rights(plane, api, tmp_path, capsys):
    def snapshot(**user):
        path = write_kubeconfig(tmp_path / "kubeconfig", api.server, {"token": api.token, **user}, plane.authority)
        return main(["snapshot", f"--kubeconfig={path}", str(tmp_path / "out")])

    assert snapshot(**{"as": "nobody"}) == 2
    assert 'User "nobody" cannot list' in capsys.readouterr().err
    assert snapshot(**{"as": "nobody", "as-groups": ["guests", "system:masters"]}) == 0


def test_in_cluster_credentials(plane, api, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(token_of(api, "gangpack"))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.authority))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", HOST)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.ports["kube-apiserver"]))
    monkeypatch.delenv("KUBECONFIG", raising=False)

    async def list_nodes():
        async with connect(Credentials()) as client:
            return await client.send("GET", "/api/v1/nodes")

    assert b'"NodeList"' in asyncio.run(list_nodes())
