"""One real control plane for all tests here, with the chart installed. gangpack runs as the chart's account."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from .. import manifests
from ..api import CLAIMS, PODS, condition, plural, until
from ..checker import Kubelet
from ..control_plane import ControlPlane, program, write_kubeconfig
from ..process import Gangpack
from ..proxy import Proxy

CHART = Path(__file__).parents[3] / "deploy" / "chart"
NAMESPACE = "scheduling"
LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/gangpack"
#: Any shorter, and a leader on a busy machine loses its lease unasked.
SHORT_LEASE = "--lease-duration=9"


def rendered(release, *settings):
    command = [program("helm"), "template", release, str(CHART), f"--namespace={NAMESPACE}"]
    text = subprocess.run([*command, *(f"--set={setting}" for setting in settings)], capture_output=True, check=True)
    return [manifest for manifest in yaml.safe_load_all(text.stdout) if manifest]


def token_of(api, release):
    return api.call("POST", f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{release}/token", {})["status"]["token"]


def define(api, api_version, kind):
    """KUEUE_CRDS may name a folder with Kueue's own definitions, which check what is written."""
    manifest = manifests.definition(api_version, kind)
    path = Path(os.environ.get("KUEUE_CRDS", ""), f"{api_version.partition('/')[0]}_{plural(kind)}.yaml")
    if path.exists():
        manifest = yaml.safe_load(path.read_text())
        manifest["spec"]["versions"] = [each for each in manifest["spec"]["versions"] if each["storage"]]
    made = api.create(manifest)
    until(lambda: condition(api.get(made), "Established")["status"] == "True")


@pytest.fixture(scope="session")
def programs():
    if not os.environ.get("KUBE_BIN_DIR"):
        pytest.skip("needs a real control plane: make test-live")


@pytest.fixture(scope="session")
def plane(programs, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        plane.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
        plane.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kueue-system"}})
        plane.api.create(*rendered("gangpack", "defaults=true"), *rendered("shadow", "dryRun=true"))
        for api_version, kind in manifests.DEFINED:
            define(plane.api, api_version, kind)
        plane.api.create(*rendered("gates", "mode=gates", "gkeGates=true"))
        plane.api.create(*rendered("checks", "mode=gates", "admissionCheck=placement"))
        plane.api.create(*rendered("scaling", "mode=gates", "provisioningClass=atomic"))
        plane.start("kube-controller-manager")
        plane.api.created.clear()
        yield plane


@pytest.fixture
def api(plane):
    yield plane.api
    for path in [*reversed(plane.api.created), LEASE]:
        plane.api.delete(path)
    plane.api.created.clear()
    plane.api.delete_all(PODS)
    until(lambda: not plane.api.items(CLAIMS))
    plane.api.delete_all("/api/v1/namespaces/default/events")


@pytest.fixture
def kube_scheduler(plane, api):
    plane.start("kube-scheduler")
    yield
    plane.kill("kube-scheduler")


@pytest.fixture
def kubelet(api):
    kubelet = Kubelet(api)
    kubelet.start()
    yield kubelet
    kubelet.finish()


@pytest.fixture
def launch(plane, api, kubelet, tmp_path):
    """Starts gangpack with the chart's arguments. `faults` may set up its proxy before it starts."""
    running = []
    with ExitStack() as stack:

        def start(*arguments, release="gangpack", faults=None, **config):
            folder = tmp_path / str(len(running))
            folder.mkdir()
            proxy = stack.enter_context(Proxy(api))
            prepared = faults and faults(proxy)
            kubeconfig = write_kubeconfig(folder / "kubeconfig", proxy.url, {"token": token_of(api, release)})
            (folder / "config.json").write_text(json.dumps(config))
            deployment = api.get(f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{release}")
            given = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
            given = [argument for argument in given[1:] if not argument.startswith(("--listen", "--config"))]
            gangpack = Gangpack(folder / "log", kubeconfig, *given, f"--config={folder}/config.json", *arguments)
            gangpack.proxy, gangpack.faults = proxy, prepared
            stack.callback(gangpack.kill)
            running.append(gangpack)
            return gangpack.ready()

        yield start
    for gangpack in running:
        print(gangpack.log.read_text()[-20_000:])
    for gangpack in running:
        assert [call[:2] for call in gangpack.proxy.forbidden] == []
        assert "Traceback" not in gangpack.log.read_text()
        assert all(call.body["metadata"]["uid"] for call in gangpack.proxy.bindings())
