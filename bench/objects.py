"""The manifests that scenarios are made of. Nodes have 8 GPUs; 16 make a subblock, and 16 subblocks a block."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

Object = dict[str, Any]

GPU = "nvidia.com/gpu"
BLOCK, SUBBLOCK, HOST = (f"cloud.google.com/gce-topology-{level}" for level in ("block", "subblock", "host"))
HOSTNAME = "kubernetes.io/hostname"
PRODUCT = f"{GPU}.product"
POOL = {"cloud.google.com/gke-nodepool": "gpu"}
PRODUCTS = ("NVIDIA-H100-80GB-HBM3", "NVIDIA-H200")
TOLERATION = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}
IMAGE = "registry.k8s.io/pause:3.10"


class Demand(NamedTuple):
    """What one gang asks for."""

    number: int
    pods: int
    gpus: int
    #: `required` or `preferred`.
    mode: str
    product: str | None

    @property
    def name(self) -> str:
        return f"job-{self.number:06d}"

    @property
    def level(self) -> str:
        return SUBBLOCK if self.pods * self.gpus <= 128 else BLOCK


def node_name(number: int) -> str:
    return f"node-{number:06d}"


def node(number: int) -> Object:
    labels = {
        **POOL,
        BLOCK: f"b{number // 256:04d}",
        SUBBLOCK: f"s{number // 16:05d}",
        HOST: f"h{number:06d}",
        HOSTNAME: node_name(number),
        PRODUCT: PRODUCTS[number // 256 % 2],
    }
    size = {"cpu": "224", "memory": "2944Gi", GPU: "8", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node_name(number), "labels": labels},
        "spec": {"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]},
        "status": {"allocatable": size, "capacity": size, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def container(gpus: int, extra_mib: int = 0) -> Object:
    requests = {"cpu": str(24 * gpus), "memory": f"{300 * 1024 * gpus + extra_mib}Mi", GPU: str(gpus)}
    return {"name": "main", "image": IMAGE, "resources": {"requests": requests, "limits": {GPU: str(gpus)}}}


def pod(name: str, gpus: int, **spec: object) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {**spec, "tolerations": [TOLERATION], "containers": [container(gpus)]},
        "status": {"phase": "Running" if "nodeName" in spec else "Pending"},
    }


def kueue(kind: str, name: str, **spec: object) -> Object:
    metadata = {"name": name, "namespace": "default"} if kind == "LocalQueue" else {"name": name}
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec}


def flavor() -> Iterator[Object]:
    yield kueue("Topology", "gke", levels=[{"nodeLabel": label} for label in (BLOCK, SUBBLOCK, HOST, HOSTNAME)])
    yield kueue("ResourceFlavor", "gpu", nodeLabels=POOL, topologyName="gke", tolerations=[TOLERATION])


def cluster_queue(name: str, quota: dict[str, str], **spec: object) -> Object:
    resources = [{"name": resource, "nominalQuota": amount} for resource, amount in quota.items()]
    groups = [{"coveredResources": list(quota), "flavors": [{"name": "gpu", "resources": resources}]}]
    return kueue("ClusterQueue", name, namespaceSelector={}, resourceGroups=groups, **spec)


def open_queue() -> Iterator[Object]:
    """The queue `main`, whose quota stops nobody."""
    yield from flavor()
    yield cluster_queue("all", {"cpu": "100000000", "memory": "1Ei", GPU: "10000000"})
    yield kueue("LocalQueue", "main", clusterQueue="all")


def job_metadata(demand: Demand, queue: str) -> Object:
    created = datetime(2026, 1, 1) + timedelta(seconds=demand.number)
    return {
        "name": demand.name,
        "namespace": "default",
        "creationTimestamp": f"{created.isoformat()}Z",
        "labels": {"kueue.x-k8s.io/queue-name": queue},
    }


def template(demand: Demand, main: Object, level: str) -> Object:
    spec: Object = {"restartPolicy": "Never", "containers": [main]}
    if demand.product:
        spec["nodeSelector"] = {PRODUCT: demand.product}
    return {"metadata": {"annotations": {f"kueue.x-k8s.io/podset-{demand.mode}-topology": level}}, "spec": spec}


def indexed(pods: int) -> Object:
    return {"parallelism": pods, "completions": pods, "completionMode": "Indexed"}


def job(demand: Demand, queue: str = "main", extra_mib: int = 0) -> Object:
    pods = template(demand, container(demand.gpus, extra_mib), demand.level)
    spec = {**indexed(demand.pods), "suspend": True, "template": pods}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": job_metadata(demand, queue), "spec": spec}


def job_set(demand: Demand, port: int) -> Object:
    """The same workers with a CPU leader. Each member takes the host port, and shuns the others' nodes."""
    # With a node for each member, a subblock holds a leader and at most 15 workers.
    level = SUBBLOCK if demand.pods < 16 else BLOCK
    labels = {"job": demand.name}
    apart = [{"labelSelector": {"matchLabels": labels}, "topologyKey": HOSTNAME}]

    def role(name: str, count: int, main: Object) -> Object:
        pods = template(demand, {**main, "ports": [{"containerPort": port, "hostPort": port}]}, level)
        pods["metadata"]["labels"] = labels
        pods["metadata"]["annotations"]["kueue.x-k8s.io/podset-group-name"] = "members"
        pods["spec"]["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
        return {"name": name, "replicas": 1, "template": {"spec": {**indexed(count), "template": pods}}}

    leader = {"name": "main", "image": IMAGE, "resources": {"requests": {"cpu": "4", "memory": "16Gi"}}}
    roles = [role("leader", 1, leader), role("worker", demand.pods, container(demand.gpus))]
    return {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": job_metadata(demand, "main"),
        "spec": {"suspend": True, "replicatedJobs": roles},
    }


def block_gang(name: str, pods: int, priority: int) -> Iterator[Object]:
    """A Kubernetes PodGroup of whole-node pods that requires one block."""
    yield {
        "apiVersion": "scheduling.k8s.io/v1alpha2",
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "schedulingPolicy": {"gang": {"minCount": pods}},
            "schedulingConstraints": {"topology": [{"key": BLOCK}]},
            "priority": priority,
        },
    }
    for rank in range(pods):
        yield pod(f"{name}-{rank:03d}", 8, priority=priority, schedulingGroup={"podGroupName": name})
