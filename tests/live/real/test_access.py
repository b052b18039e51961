"""The chart, its roles, and signing in over TLS."""

import asyncio
import subprocess

import pytest
from gangpack.cli import main
from gangpack.services.live.apiserver.client import connect
from gangpack.services.live.apiserver.credentials import Credentials
from kubernetes.config import incluster_config

from ..api import PODS, Api, Refused
from ..control_plane import HOST, program, write_kubeconfig
from ..manifests import pod
from .conftest import CHART, NAMESPACE, token_of


def test_the_chart_passes_lint(plane):
    subprocess.run([program("helm"), "lint", "--strict", CHART], check=True)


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
