"""Kubeconfigs, tokens, impersonation and proxies."""

import os
import sys

import pytest
from gangpack.cli import main
from gangpack.services.live.apiserver import client
from gangpack.services.live.apiserver.credentials import Credentials

from ..api import until
from ..control_plane import write_kubeconfig
from ..manifests import nodes, pod
from ..server import status

SECRET = "hunter2"
MISPLACED_TOKEN = f"""
current-context: test
contexts: [{{name: test, context: {{cluster: test, user: test}}}}]
users: [{{name: test, token: {SECRET}}}]
"""
PROXY = "http://127.0.0.1:3128"


@pytest.fixture(autouse=True)
def without_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def test_a_rotated_token_file_is_read_again(api, proxy, kubeconfig, launch, tmp_path):
    token = tmp_path / "token"
    token.write_text("first\n")
    write_kubeconfig(kubeconfig, proxy.url, {"tokenFile": str(token)})
    proxy.fault = lambda call: None if call.token == token.read_text().strip() else status(401)
    api.create(*nodes(2), pod("a"))
    launch()
    api.all_bound("a", 1)
    token.write_text("second\n")
    api.create(pod("b"))
    api.all_bound("b", 1)


def test_an_exec_plugin_runs_again_when_its_token_expires(proxy, kubeconfig, launch, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_TOKEN_CHECK_INTERVAL", 0.5)
    script = """
import json, os
status = {"token": str(os.getpid()), "expirationTimestamp": "2000-01-01T00:00:00Z"}
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-Sc", script]}
    write_kubeconfig(kubeconfig, proxy.url, {"exec": plugin})
    launch()
    until(lambda: len({call.token for call in proxy.calls if call.token.isdecimal()}) > 1)


@pytest.mark.parametrize("command", ["run", "snapshot"])
@pytest.mark.parametrize("text", [None, "", "[]", "clusters: 3", f"token: {SECRET}\n  - : {{", MISPLACED_TOKEN])
def test_a_bad_kubeconfig_is_named(command, text, tmp_path, capsys):
    path = tmp_path / "kubeconfig"
    if text is not None:
        path.write_text(text)
    assert main([command, f"--kubeconfig={path}"]) == 2
    error = capsys.readouterr().err
    assert f"{path}: no usable credentials" in error and SECRET not in error


@pytest.mark.parametrize("command", ["run", "snapshot"])
def test_a_failed_exec_plugin_does_not_leave_the_caller_anonymous(command, proxy, kubeconfig, capsys):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-Sc", "1/0"]}
    write_kubeconfig(kubeconfig, proxy.url, {"exec": plugin})
    assert main([command, f"--kubeconfig={kubeconfig}"]) == 2
    assert "the exec plugin gave neither" in capsys.readouterr().err and proxy.calls == []


def test_every_call_impersonates(proxy, kubeconfig):
    extra = {"example.com/scopes": ["read"]}
    user = {"token": "real", "as": "viewer", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    write_kubeconfig(kubeconfig, proxy.url, user)
    assert main(["snapshot", f"--kubeconfig={kubeconfig}"]) == 0
    sent = {tuple(each for each in call.headers.items() if each[0].startswith("Imperson")) for call in proxy.calls}
    groups = ("Impersonate-Group", "a"), ("Impersonate-Group", "b")
    scopes = "Impersonate-Extra-example.com%2Fscopes", "read"
    assert sent == {(("Impersonate-User", "viewer"), ("Impersonate-Uid", "7"), *groups, scopes)}
    assert {call.token for call in proxy.calls} == {"real"}


@pytest.mark.parametrize(
    ("server", "no_proxy", "chosen"),
    [
        ("10.96.0.1:443", "", PROXY),
        ("10.96.0.1:443", "other.test, 10.96.0.0/12", None),
        ("10.96.0.1:443", "10.0.0.0/12", PROXY),
        ("api.cluster.test:6443", "api.cluster.test:6443", None),
        ("api.cluster.test:6443", "api.cluster.test:443", PROXY),
        ("api.cluster.test:6443", "*.cluster.test", None),
        ("api.cluster.test:6443", "cluster.test", None),
        ("api.cluster.test:6443", "*", None),
        ("127.0.0.1:6443", "", None),
        ("[::1]:6443", "", None),
        ("localhost:6443", "", None),
    ],
)
def test_the_choice_of_a_proxy(server, no_proxy, chosen, tmp_path, monkeypatch):
    """Loading credentials opens no connection."""
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    path = write_kubeconfig(tmp_path / "kubeconfig", f"https://{server}", {})
    assert Credentials(str(path)).access.proxy == chosen
    write_kubeconfig(path, f"https://{server}", {}, proxy="http://127.0.0.1:8888")
    assert Credentials(str(path)).access.proxy == "http://127.0.0.1:8888"


def test_a_socks_proxy_is_refused(proxy, kubeconfig, capsys):
    write_kubeconfig(kubeconfig, proxy.url, {}, proxy=proxy.url.replace("http://", f"socks5://me:{SECRET}@"))
    assert main(["snapshot", f"--kubeconfig={kubeconfig}"]) == 2
    error = capsys.readouterr().err
    assert "SOCKS is not supported" in error and SECRET not in error
