"""gangpack and the real kube-scheduler agree on whether a pod can be placed."""

import os
from collections import Counter

from ...volumes.build import SELECTED
from ..api import condition, path_of, until
from ..control_plane import ControlPlane
from ..process import Gangpack
from .pairs import RULES, Pair

PAIRS = round(600 * float(os.environ.get("GANGPACK_SEEDS", "1")))
#: Causes that kube-scheduler must each give for some pod. It names taints and selectors for other pairs' nodes anyway.
REFUSALS = (
    *("Insufficient cpu", "Insufficient memory", "Insufficient nvidia.com/gpu", "Too many pods"),
    *("free ports", "scheduling gates"),
    *("match pod affinity rules", "match pod anti-affinity rules", "existing pods anti-affinity rules"),
    *("topology spread constraints,", "missing required label", "PersistentVolume's node affinity", "volume zone"),
    *("not found", "unbound immediate", "ReadWriteOncePod"),
    *("available persistent volumes", "max volume count", "enough free storage", "cannot allocate all claims"),
)
PHASES = {"volumeName": "Bound", "local": "Available"}


def populate(api, pairs):
    api.create_many(namespace for pair in pairs for namespace in pair.namespace_objects())
    running = [(pod, pod.pop("fate")) for pair in pairs for pod in pair.running]
    api.create_many(each for pair in pairs for each in (*pair.nodes, *pair.storage, *pair.running, pair.pod))
    for pod, fate in running:
        if fate == "terminates":
            api.call("DELETE", path_of(pod))
        elif fate == "succeeds":
            api.patch(f"{path_of(pod)}/status", {"status": {"phase": "Succeeded"}})
    for each in (each for pair in pairs for each in pair.storage):
        if phase := next((phase for field, phase in PHASES.items() if field in each.get("spec", {})), None):
            api.patch(f"{path_of(each)}/status", {"status": {"phase": phase}})


def with_volumes_on_their_way(api):
    """The namespaces whose pod kube-scheduler has given a node. It now waits for a controller that does not run."""
    claims, volumes = (api.items(f"/api/v1/{plural}") for plural in ("persistentvolumeclaims", "persistentvolumes"))
    selected = {x["metadata"]["namespace"] for x in claims if SELECTED in x["metadata"].get("annotations", {})}
    return selected | {x["spec"]["claimRef"]["namespace"] for x in volumes if "claimRef" in x["spec"]}


def test_both_place_the_same_pods(programs, tmp_path):
    pairs = [Pair(seed) for seed in range(PAIRS)]
    with ControlPlane(tmp_path) as plane:
        populate(plane.api, pairs)
        shadow = Gangpack(tmp_path / "log", plane.kubeconfig, "--dry-run", "--scheduler-name=default-scheduler")
        try:
            until(lambda: len(shadow.said("would bind")) + len(shadow.said("waiting")) >= PAIRS, 300, 0.5)
        finally:
            shadow.kill()
        plane.start("kube-scheduler")

        def decided():
            pods = plane.api.items("/api/v1/pods?fieldSelector=metadata.name=probe")
            found = {pod["metadata"]["namespace"]: condition(pod) for pod in pods}
            found |= {name: {"status": "True", "message": ""} for name in with_volumes_on_their_way(plane.api)}
            return all(each["status"] for each in found.values()) and found

        theirs = until(decided, 600, 2)

    ours = {line["namespace"]: line["node"] for line in shadow.said("would bind")}
    why = {line["namespace"]: line["detail"] for line in shadow.said("waiting")}
    differences = {
        name: (ours.get(name) or why[name], condition["message"])
        for name, condition in theirs.items()
        if (condition["status"] == "True") != (name in ours)
    }
    assert differences == {}
    causes = Counter(cause for condition in theirs.values() for cause in REFUSALS if cause in condition["message"])
    print(f"{len(ours)} of {len(theirs)} placed by both; refusals: {dict(causes)}")
    assert len(theirs) == PAIRS and PAIRS / 4 < len(ours) < PAIRS * 3 / 4
    assert set(causes) == set(REFUSALS)
    for rule in RULES:
        assert {pair.name in ours for pair in pairs if pair.rules == {rule}} == {True, False}, rule
