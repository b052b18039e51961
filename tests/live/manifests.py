"""Manifests for a live cluster, on top of the shared builders."""

from copy import deepcopy

from ..reference import build
from .api import CLUSTER_KINDS, plural

KUEUE_KINDS = ("ClusterQueue", "LocalQueue", "ResourceFlavor", "Topology", "Workload", "AdmissionCheck")
GATE = "gangpack.io/placement"
DRA, DRIVER = "resource.k8s.io/v1", "gpu.example.com"
DEFINED = [
    *(("kueue.x-k8s.io/v1beta2", kind) for kind in KUEUE_KINDS),
    ("scheduling.volcano.sh/v1beta1", "PodGroup"),
    ("topology.volcano.sh/v1alpha1", "HyperNode"),
    ("autoscaling.x-k8s.io/v1", "ProvisioningRequest"),
]


def spec(gpus=8, cpu=None, **fields):
    return build.spec(gpus, cpu, **{"schedulerName": "gangpack"} | fields)


def gated(gpus=8, *gates, **fields):
    """A pod spec for the default scheduler."""
    return build.spec(gpus, schedulingGates=[{"name": name} for name in gates or (GATE,)], **fields)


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


def dra_node(name, gpus=4):
    """A node without a device plugin, and its slice. Cards of equal parity share a PCIe root."""
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {"pcieRoot": {"string": f"root{index % 2}"}},
            "capacity": {"memory": {"value": "80Gi" if index else "40Gi"}},
        }
        for index in range(gpus)
    ]
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    body = {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}
    return [build.node(name, 0), build.manifest(DRA, "ResourceSlice", name, {"spec": body})]


def device_class(**fields):
    selectors = [{"cel": {"expression": f'device.driver == "{DRIVER}"'}}]
    return build.manifest(DRA, "DeviceClass", "gpu", {"spec": {"selectors": selectors, **fields}})


def claim(name, count, selector=None, **fields):
    exactly = {"deviceClassName": "gpu", "count": count}
    exactly |= {"selectors": [{"cel": {"expression": selector}}]} if selector else {}
    body = {"devices": {"requests": [{"name": "gpus", "exactly": exactly}], **fields}}
    return build.manifest(DRA, "ResourceClaim", name, {"spec": body}, "default")


def claim_template(*arguments, **fields):
    made = claim(*arguments, **fields)
    return made | {"kind": "ResourceClaimTemplate", "spec": {"spec": made["spec"]}}


def claiming_gang(name, pods, count):
    """A gang whose pods each have a claim of their own name."""
    group, *members = deepcopy(gang(name, pods, 0))
    for member in members:
        member["spec"] = member["spec"] | {
            "resourceClaims": [{"name": "gpus", "resourceClaimName": member["metadata"]["name"]}]
        }
    return [group, *(claim(member["metadata"]["name"], count) for member in members), *members]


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
    if kind in KUEUE_KINDS:
        body["versions"][0]["subresources"] = {"status": {}}
    return build.manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural(kind)}.{group}", {"spec": body}
    )


def kueue_controller(namespace="kueue-system"):
    labels = {"app": "kueue"}
    template = build.template(build.spec(0, restartPolicy="Always"), labels=labels)
    body = {"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}}
    return build.manifest("apps/v1", "Deployment", "kueue-controller-manager", body, namespace)


def workload_of(job, admitted=True):
    """As Kueue makes it."""
    count, name = job["spec"]["parallelism"], job["metadata"]["name"]
    spec = {"queueName": "main", "podSets": [{"name": "main", "count": count, "template": job["spec"]["template"]}]}
    made = build.owned(
        build.manifest("kueue.x-k8s.io/v1beta2", "Workload", f"job-{name}", {"spec": spec}, "default"), job
    )
    conditions = [{"type": kind, "status": "True"} for kind in ("QuotaReserved", "Admitted")]
    admission = {"clusterQueue": "main", "podSetAssignments": [{"name": "main", "count": count}]}
    return made | ({"status": {"admission": admission, "conditions": conditions}} if admitted else {})
