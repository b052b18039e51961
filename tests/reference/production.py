"""Restates the manifests and plans of the `production` scenario in the plain terms that the checker reads."""

import re
from types import SimpleNamespace

import pyarrow as pa

from .checker import faults
from .world import World

UNITS = {"": 1000, "m": 1, "Ki": 1000 * 2**10, "Mi": 1000 * 2**20, "Gi": 1000 * 2**30}


def amounts(quantities):
    """CPU in thousandths, and all else in units."""
    found = {name: re.fullmatch(r"(\d+)(\D*)", text).groups() for name, text in quantities.items()}
    return {name: int(n) * UNITS[unit] // (1 if name == "cpu" else 1000) for name, (n, unit) in found.items()}


def plain_spec(spec):
    [container] = spec["containers"]
    requests = amounts(container["resources"].get("limits", {}) | container["resources"].get("requests", {}))
    plain = spec | {"containers": [container | {"resources": {"requests": requests}}], "volumes": []}
    hard = [each for each in plain.pop("topologySpreadConstraints", ()) if each["whenUnsatisfiable"] == "DoNotSchedule"]
    return plain | ({"topologySpreadConstraints": hard} if hard else {})


def plain(manifest):
    match manifest["kind"]:
        case "Node":
            status = manifest["status"]
            ready = [each for each in status["conditions"] if each["type"] == "Ready"]
            return manifest | {"status": {"allocatable": amounts(status["allocatable"]), "conditions": ready}}
        case "Pod":
            return manifest | {"spec": plain_spec(manifest["spec"])}
        case "Job" | "Deployment":
            template = manifest["spec"]["template"]
            return manifest | {
                "spec": manifest["spec"] | {"template": template | {"spec": plain_spec(template["spec"])}}
            }
    return manifest


def production_faults(objects, plan):
    """`objects` are plain. The checker knows no Deployments, so each replica is shown to it as a pod of its own."""
    by_name = {(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each for each in objects}
    replicas = []

    def restated(row):
        if ("Job", row["namespace"], row["gang"]) in by_name:
            return row
        if row["uid"]:
            return row | {"gang": row["pod"]}
        name = f"replica-{len(replicas)}"
        template = by_name["Deployment", row["namespace"], row["gang"]]["spec"]["template"]
        metadata = template["metadata"] | {"namespace": row["namespace"], "name": name, "uid": name}
        replicas.append(template | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": {"phase": ""}})
        return row | {"gang": name, "pod": name, "uid": name}

    shown = SimpleNamespace(
        bindings=pa.Table.from_pylist(list(map(restated, plan.bindings.to_pylist()))),
        nominations=pa.Table.from_pylist(list(map(restated, plan.nominations.to_pylist()))),
        # A pod whose node is gone holds only quota, which the checker does not count.
        evictions=pa.Table.from_pylist(
            [row for row in plan.evictions.to_pylist() if ("Node", None, row["node"]) in by_name]
        ),
        gangs=pa.Table.from_pylist([row for row in plan.gangs.to_pylist() if row["kind"] == "Job"]),
    )
    return faults(World(objects, replicas), shown)
