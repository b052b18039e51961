"""Nodes and pods with all that a real export carries: images, token volumes, env, owners and status."""

import json
import random
import time
import uuid
from typing import Any, NamedTuple

from ..objects import BLOCK, GPU, HOST, HOSTNAME, SUBBLOCK, Object

#: The time of the export, in seconds since 1970.
NOW = 1_767_225_600
ZONE = "topology.kubernetes.io/zone"
NODE_POOL = "cloud.google.com/gke-nodepool"
UNSCHEDULABLE = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
PRIORITIES = {"low": 100, "normal": 1000, "high": 10_000, "urgent": 50_000, "service": 100_000}

_NODE_CRITICAL = 2_000_001_000
_DAY = 86_400
_DEFAULT_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in ("not-ready", "unreachable")
]
_NODE_CONDITIONS = (
    "DiskPressure",
    "MemoryPressure",
    "PIDPressure",
    "NetworkUnavailable",
    "KernelDeadlock",
    "ReadonlyFilesystem",
    "Ready",
)
_POD_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


class Pool(NamedTuple):
    """A node pool, with its share of the cluster's nodes and the size of each."""

    name: str
    share: float
    cores: int
    gib: int
    gpus: int

    def node_name(self, index: int) -> str:
        return f"{self.name}-{index:05}"


def timestamp(age: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(NOW - age))


def owned_by(owner: Object) -> Object:
    reference = {key: owner["metadata"][key] for key in ("name", "uid")}
    reference |= {key: owner[key] for key in ("apiVersion", "kind")}
    return {"ownerReferences": [{**reference, "controller": True}]}


class Manifests:
    """Owns the random state behind uids, hashes and ages. A seed's objects depend on the order of all draws."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng

    def hex(self, digits: int) -> str:
        return f"{self._rng.getrandbits(4 * digits):0{digits}x}"

    def object(self, version: str, kind: str, name: str, metadata: Object | None = None, **body: Any) -> Object:
        generated = {
            "name": name,
            "uid": str(uuid.UUID(self.hex(32))),
            "resourceVersion": str(self._rng.getrandbits(28)),
            "creationTimestamp": timestamp(self._rng.randrange(60, _DAY)),
        }
        return {"apiVersion": version, "kind": kind, "metadata": generated | (metadata or {}), **body}

    def node(self, pool: Pool, index: int) -> Object:
        """One in a hundred is cordoned. A GPU pool has 16 nodes to a subblock, and 256 to a block."""
        name = pool.node_name(index)
        zone = f"us-central1-{'abc'[index // (256 if pool.gpus else 1) % 3]}"
        labels = self._node_labels(pool, name, zone)
        allocatable = {
            "cpu": f"{pool.cores * 1000 - 590}m",
            "memory": f"{(pool.gib - 12) * 2**20 - 4 * self._rng.randrange(9)}Ki",
            "pods": "110",
            "ephemeral-storage": "940000000000",
            "hugepages-1Gi": "0",
            "hugepages-2Mi": "0",
        }
        spec: Object = {
            "providerID": f"gce://project/{zone}/{name}",
            "podCIDR": f"10.{index // 256}.{index % 256}.0/24",
        }
        if pool.gpus:
            block = f"{pool.name}-b{index // 256}"
            labels |= {BLOCK: block, SUBBLOCK: f"{block}-s{index // 16 % 16}", HOST: self.hex(32)}
            labels |= {f"{GPU}.product": pool.name.upper(), f"{GPU}.count": str(pool.gpus), f"{GPU}.memory": "81920"}
            allocatable[GPU] = str(pool.gpus)
            spec["taints"] = [{"key": GPU, "value": "present", "effect": "NoSchedule"}]
        if self._rng.random() < 0.01:
            spec["unschedulable"] = True
            spec["taints"] = [*spec.get("taints", []), UNSCHEDULABLE | {"timeAdded": timestamp(900)}]
        status = {"allocatable": allocatable, "capacity": allocatable, **self._kubelet_report()}
        annotations = {
            "csi.volume.kubernetes.io/nodeid": json.dumps({"pd.csi": name}),
            "node.alpha.kubernetes.io/ttl": "60",
        }
        return self.object("v1", "Node", name, {"labels": labels, "annotations": annotations}, spec=spec, status=status)

    def _node_labels(self, pool: Pool, name: str, zone: str) -> dict[str, str]:
        labels = {HOSTNAME: name, ZONE: zone, NODE_POOL: pool.name, "topology.kubernetes.io/region": "us-central1"}
        for beta in ("", "beta."):
            labels |= {f"{beta}kubernetes.io/os": "linux", f"{beta}kubernetes.io/arch": "amd64"}
        labels |= {"node.kubernetes.io/instance-type": f"{pool.name}-{pool.cores}", "topology.gke.io/zone": zone}
        labels |= {f"cloud.google.com/gke-setting-{i}": self._rng.choice(["standard", "custom"]) for i in range(9)}
        labels |= {"example.com/serial": self.hex(12), "example.com/image": f"cos-{self._rng.randrange(117, 121)}"}
        return labels

    def _kubelet_report(self) -> Object:
        times = {"lastHeartbeatTime": timestamp(self._rng.randrange(300)), "lastTransitionTime": timestamp(_DAY)}
        conditions = [
            {"type": kind, "status": str(kind == "Ready"), "reason": f"Kubelet{kind}", **times}
            for kind in _NODE_CONDITIONS
        ]
        images = [
            {
                "names": [f"example.com/ml/image-{i}@sha256:{i:064x}", f"example.com/ml/image-{i}:v1"],
                "sizeBytes": 10**8 + i,
            }
            for i in self._rng.sample(range(300), 25)
        ]
        info = {"bootID": self.hex(32), "machineID": self.hex(32), "kubeletVersion": "v1.36.1", "architecture": "amd64"}
        return {"conditions": conditions, "images": images, "nodeInfo": info}

    def pod_spec(self, name: str, requests: Object, ports: list[Object] | None = None, **fields: Any) -> Object:
        container = {
            "name": "main",
            "image": f"example.com/ml/{name}:v1",
            "env": [{"name": f"SETTING_{i}", "value": f"{name}-{self.hex(8)}"} for i in range(8)],
            "args": ["--config", "/etc/config.yaml"],
            "resources": {"requests": requests, "limits": {key: requests[key] for key in requests if key != "cpu"}},
            "ports": ports or [],
        }
        return {
            "containers": [container],
            "dnsPolicy": "ClusterFirst",
            "schedulerName": "default-scheduler",
            "terminationGracePeriodSeconds": 30,
            **fields,
        }

    def running_pod(self, name: str, owner: Object, template: Object, node: str, **added: Object) -> Object:
        """A template as the API server, the scheduler and the kubelet leave it, with `added` labels or annotations."""
        token = f"kube-api-access-{self.hex(5)}"
        since = timestamp(self._rng.randrange(600, _DAY))
        spec: Object = _admitted(template["spec"], token) | {"nodeName": node}
        status = self._running_status(spec["containers"][0], since)
        metadata = {key: template["metadata"].get(key, {}) | added.get(key, {}) for key in ("labels", "annotations")}
        metadata |= owned_by(owner) | {"namespace": owner["metadata"]["namespace"]}
        return self.object("v1", "Pod", name, metadata, spec=spec, status=status)

    def _running_status(self, container: Object, since: str) -> Object:
        running = {
            "name": "main",
            "ready": True,
            "restartCount": 0,
            "containerID": f"containerd://{self.hex(64)}",
            "imageID": f"example.com/ml/image@sha256:{self.hex(64)}",
            "state": {"running": {"startedAt": since}},
            "resources": container["resources"],
            "volumeMounts": container["volumeMounts"],
            "allocatedResources": container["resources"]["requests"],
        }
        return {
            "phase": "Running",
            "startTime": since,
            "qosClass": "Burstable",
            "containerStatuses": [running],
            "podIP": ".".join(["10", *(str(self._rng.randrange(256)) for _ in range(3))]),
            "conditions": [{"type": each, "status": "True", "lastTransitionTime": since} for each in _POD_CONDITIONS],
        }


def _admitted(spec: Object, token: str) -> Object:
    """A pod spec with what the API server's admission plugins add."""
    authority = {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}
    sources = [{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}, {"configMap": authority}]
    mounts = [{"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}]
    return spec | {
        "containers": [each | {"volumeMounts": mounts} for each in spec["containers"]],
        "volumes": [{"name": token, "projected": {"defaultMode": 420, "sources": sources}}],
        "tolerations": spec.get("tolerations", []) + _DEFAULT_TOLERATIONS,
        "preemptionPolicy": "PreemptLowerPriority",
        "priority": PRIORITIES.get(spec["priorityClassName"], _NODE_CRITICAL),
    }
