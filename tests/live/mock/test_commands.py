"""`gangpack snapshot`, bad arguments, and the chart's list of kinds."""

import json
from pathlib import Path

import gangpack
import pytest
import yaml
from gangpack.adapters.registry import KINDS
from gangpack.cli import main
from gangpack.services.live.snapshot.redact import redact

from ...reference import build
from ..manifests import claiming_gang, device_class, dra_node, gang, nodes
from ..real.pairs import Pair
from ..server import status

ROOT = Path(__file__).parents[3]
SECRET = "hunter2"


@pytest.mark.parametrize("argument", ["--listen=8080", "--listen=:0", "--lease-duration=0", "--admission=me"])
def test_bad_arguments(argument, kubeconfig):
    with pytest.raises(SystemExit, match="2"):
        main(["run", f"--kubeconfig={kubeconfig}", argument])


def test_a_bad_scheduler_name(kubeconfig, capsys):
    assert main(["run", f"--kubeconfig={kubeconfig}", "--scheduler-name=Not/A/Name"]) == 2
    assert "'Not/A/Name' is not a Kubernetes name" in capsys.readouterr().err


def test_operators_ask_a_live_cluster_and_write_nothing(api, proxy, kubeconfig, capsys, tmp_path):
    api.create(*nodes(3), *gang("train", 2))
    (tmp_path / "job.json").write_text(json.dumps(build.job("new", 99)))
    live = f"--kubeconfig={kubeconfig}"
    assert main(["explain", "train-0", live]) == main(["audit", live]) == main(["topology", live, "--nodes"]) == 0
    assert main(["explain", "new", str(tmp_path / "job.json"), live, "--fail-on-pending"]) == 1
    out = capsys.readouterr().out
    assert "fits now: 2 of 2 pods" in out and "default/new waits" in out and proxy.writes() == []


def test_a_snapshot_has_no_secrets(api, proxy, kubeconfig, capsys):
    secretive = build.pod("a", annotations={"kubectl.kubernetes.io/last-applied-configuration": SECRET, "note": SECRET})
    leaks = {"env": [{"name": "A", "value": SECRET}], "command": [SECRET], "args": [SECRET], "image": SECRET}
    secretive["spec"]["containers"][0] |= leaks | {"livenessProbe": {"exec": {"command": [SECRET]}}}
    secretive["spec"]["volumes"] = [
        {"name": "v", "secret": {"secretName": SECRET}},
        {"gitRepo": {"repository": SECRET}},
    ]
    secretive["spec"]["imagePullSecrets"] = [{"name": SECRET}]
    secretive["status"] |= {"message": SECRET, "containerStatuses": [{"state": {"terminated": {"message": SECRET}}}]}
    unrelated = build.manifest("v1", "ConfigMap", "other", {"data": {"key": SECRET}}, "default")
    api.create(*nodes(3), secretive, build.job("job", 1, secretive["spec"]), unrelated, *gang("train", 2))
    assert main(["snapshot", f"--kubeconfig={kubeconfig}"]) == 0
    text = capsys.readouterr().out
    assert SECRET not in text and proxy.writes() == []
    assert set(gangpack.schedule(text.encode()).bindings["gang"].to_pylist()) == {"a", "job", "train"}


def test_fields_of_other_workloads_are_redacted():
    ray = {"kind": "RayJob", "spec": {"entrypoint": SECRET, "runtimeEnvYAML": SECRET, "metadata": {"key": SECRET}}}
    train = {"spec": {"trainer": {"command": [SECRET], "env": [{"value": SECRET}], "numNodes": 2}}}
    volume = {"spec": {"csi": {"volumeAttributes": {"key": SECRET}, "nodeStageSecretRef": {"name": SECRET}}}}
    assert SECRET not in json.dumps([redact(each) for each in (ray, train, volume)])
    assert redact(train) == {"spec": {"trainer": {"numNodes": 2}}}


def test_redacting_changes_no_row():
    pairs = [Pair(seed) for seed in range(50)]
    objects = [each for pair in pairs for each in (*pair.nodes, *pair.storage, *pair.running, pair.pod)]
    objects += [build.pod("named", labels={"env": "prod", "token": "a"}), *build.fabric(), *gang("train", 2, tier=1)]
    objects += [*dra_node("dra"), device_class(), *claiming_gang("claims", 1, 2)]
    objects[-5]["spec"]["devices"][0]["attributes"]["options"] = {"string": "a"}
    sharing = build.pod("vgpu", build.spec(0), annotations={"nvidia.com/use-gputype": "A100"})
    sharing["spec"]["containers"][0]["resources"] = {"limits": {"volcano.sh/vgpu-number": "1"}}
    objects.append(sharing)
    objects += [
        each
        for path in (ROOT / "examples" / "demo").glob("*.yaml")
        for each in yaml.safe_load_all(path.read_text())
        if each
    ]
    assert gangpack.read([redact(each) for each in objects]).rows() == gangpack.read(objects).rows()


@pytest.mark.parametrize(("plural", "exit_status"), [("jobs", 0), ("pods", 2)])
def test_a_snapshot_says_what_it_may_not_read(proxy, kubeconfig, capsys, tmp_path, plural, exit_status):
    proxy.fault = lambda call: status(403, f"{plural} is forbidden") if call.path.endswith(plural) else None
    assert main(["snapshot", f"--kubeconfig={kubeconfig}", str(tmp_path / "out")]) == exit_status
    assert f"{plural} is forbidden" in capsys.readouterr().err
    assert (tmp_path / "out").exists() == (exit_status == 0)


def test_the_chart_may_watch_exactly_the_kinds_that_are_read():
    allowed = yaml.safe_load((ROOT / "deploy" / "chart" / "watched.yaml").read_text())
    read = {(kind.group, kind.plural) for kind in KINDS if kind.kind != "ConfigMap"}
    assert {(group, plural) for group, plurals in allowed.items() for plural in plurals} == read


def test_the_chart_may_patch_exactly_the_kinds_that_can_be_suspended():
    allowed = yaml.safe_load((ROOT / "deploy" / "chart" / "suspended.yaml").read_text())
    suspended = {(kind.group, kind.plural) for kind in KINDS if kind.suspend}
    assert {(group, plural) for group, plurals in allowed.items() for plural in plurals} == suspended
