"""Manifests for a live cluster, on top of the shared builders."""

from copy import deepcopy

from ..reference import build
from .api import CLUSTER_KINDS, plural

KUEUE_KINDS = ("ClusterQueue", "LocalQueue", "ResourceFlavor", "Topology")
DEFINED = [
    *(("kueue.x-k8s.io/v1beta2", kind) for kind in KUEUE_KINDS),
    ("scheduling.volcano.sh/v1beta1", "PodGroup"),
    ("topology.volcano.sh/v1alpha1", "HyperNode"),
]


def spec(gpus=8, cpu=None, **fields):
    return build.spec(gpus, cpu, **{"schedulerName": "gangpack"} | fields)


def pod(name, gpus=8, *, on=None, **fields):
    return build.pod(name, spec(gpus, **fields), on=on)


def nodes(count, gpus=8, **options):
    return [build.node(f"n{index}", gpus, **options) for index in range(count)]


def gang(name, pods, gpus=8, *, owner=None, **options):
    """A Volcano PodGroup, followed by its pods. An `owner` makes them look as if a controller would recreate them."""
    group, *members = build.volcano_group(name, pods, build.spec(gpus), **options)
    for member in members:
        member["spec"]["schedulerName"] = "gangpack"
    return [group, *(build.owned(member, owner) if owner else member for member in members)]


def owner():
    return build.manifest("v1", "ConfigMap", "owner", {}, "default")


def suspended(job):
    job = deepcopy(job)
    job["spec"]["suspend"] = True
    return job


def cpu_queue(cpus):
    flavors = [{"name": "gpu", "resources": [{"name": "cpu", "nominalQuota": cpus}]}]
    body = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]}
    return [build.flavor(topology=None), build.kueue("ClusterQueue", "main", body), build.local_queue("main")]


def definition(api_version, kind):
    """A CustomResourceDefinition that keeps whatever it is given."""
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    body = {
        "group": group,
        "scope": "Cluster" if kind in CLUSTER_KINDS else "Namespaced",
        "names": {"kind": kind, "plural": plural(kind)},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    return build.manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural(kind)}.{group}", {"spec": body}
    )
