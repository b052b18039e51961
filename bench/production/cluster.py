"""The objects of `production`.

Of 10,000 nodes, 7,000 have GPUs, in three models and 93% busy. About 120,000 pods are bound, 200 Kueue queues share
20 cohorts, and 2,000 gangs wait.
"""

import random
from collections.abc import Iterator

from ..objects import BLOCK, GPU, HOST, HOSTNAME, SUBBLOCK, TOLERATION, Object, indexed
from .manifests import NODE_POOL, PRIORITIES, ZONE, Manifests, Pool, owned_by

GPU_POOLS = (Pool("h100", 0.4, 208, 1872, 8), Pool("a100", 0.2, 96, 1360, 8), Pool("l4", 0.1, 48, 192, 4))
CPU_POOLS = (Pool("general", 0.2, 64, 256, 0), Pool("highmem", 0.1, 64, 512, 0))
JOB_NAME = "batch.kubernetes.io/job-name"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"

_KUEUE = "kueue.x-k8s.io/v1beta2"
_DAEMONS = (
    "kube-proxy",
    "cilium",
    "fluent-bit",
    "node-exporter",
    "csi-node",
    "problem-detector",
    "falco",
    "otel-agent",
)
_DAEMON_TOLERATIONS = [
    {"operator": "Exists"},
    *(
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoSchedule"}
        for key in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
    ),
]
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def production(nodes: int, seed: int) -> Iterator[Object]:
    return _Cluster(nodes, seed).objects()


class _Cluster:
    """Owns the random state of one export, and the names of its nodes and teams."""

    def __init__(self, nodes: int, seed: int) -> None:
        self._size = nodes
        self._rng = random.Random(seed)
        self._make = Manifests(self._rng)
        self._nodes = {
            pool: [pool.node_name(index) for index in range(round(nodes * pool.share))]
            for pool in (*GPU_POOLS, *CPU_POOLS)
        }
        self._teams = [f"team-{number:03}" for number in range(max(4, min(200, nodes // 5)))]

    def objects(self) -> Iterator[Object]:
        for pool, nodes in self._nodes.items():
            yield from (self._make.node(pool, index) for index in range(len(nodes)))
        yield from self._queues()
        for number, name in enumerate(_DAEMONS):
            yield from self._daemon_pods(number, name)
        cpu_nodes = [node for pool in CPU_POOLS for node in self._nodes[pool]]
        for number in range(self._size * 3 // 20):
            yield from self._service(number, cpu_nodes)
        for pool in GPU_POOLS:
            yield from self._running_gangs(pool)
        for number in range(self._size // 5):
            yield from self._waiting_gang(number)

    def _queues(self) -> Iterator[Object]:
        """A queue for each team, with an equal share of each pool. Ten make a cohort, and all of them preempt."""
        make = self._make.object
        for name, value in PRIORITIES.items():
            yield make("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
        levels = [{"nodeLabel": label} for label in (BLOCK, SUBBLOCK, HOST, HOSTNAME)]
        yield make(_KUEUE, "Topology", "gke", spec={"levels": levels})
        for pool in GPU_POOLS:
            flavor = {"nodeLabels": {NODE_POOL: pool.name}, "topologyName": "gke"}
            yield make(_KUEUE, "ResourceFlavor", pool.name, spec=flavor)
        groups = [{"coveredResources": ["cpu", "memory", GPU], "flavors": [self._quota(pool) for pool in GPU_POOLS]}]
        policy = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "LowerPriority"}
        for number, team in enumerate(self._teams):
            cohort = f"org-{number // 10}"
            if number % 10 == 0:
                yield make(_KUEUE, "Cohort", cohort, spec={"parentName": "company"})
            spec = {"cohortName": cohort, "namespaceSelector": {}, "preemption": policy, "resourceGroups": groups}
            yield make("v1", "Namespace", team, {"labels": {"kubernetes.io/metadata.name": team}})
            yield make(_KUEUE, "ClusterQueue", team, spec=spec)
            yield make(_KUEUE, "LocalQueue", "main", {"namespace": team}, spec={"clusterQueue": team})

    def _quota(self, pool: Pool) -> Object:
        nodes = len(self._nodes[pool]) / len(self._teams)
        amounts = {
            "cpu": str(int(nodes * pool.cores)),
            "memory": f"{int(nodes * pool.gib)}Gi",
            GPU: str(int(nodes * pool.gpus)),
        }
        return {"name": pool.name, "resources": [{"name": name, "nominalQuota": amounts[name]} for name in amounts]}

    def _daemon_pods(self, number: int, name: str) -> Iterator[Object]:
        """Each names its node in an affinity, as the controller writes it. Every other DaemonSet has a host port."""
        make = self._make
        ports = [{"containerPort": 9100 + number, "hostPort": 9100 + number, "protocol": "TCP"}] if number % 2 else []
        spec = make.pod_spec(name, {"cpu": f"{50 + 10 * number}m", "memory": "128Mi"}, ports, hostNetwork=bool(ports))
        spec |= {"priorityClassName": "system-node-critical", "tolerations": _DAEMON_TOLERATIONS}
        labels = {"k8s-app": name, "controller-revision-hash": make.hex(10), "pod-template-generation": "3"}
        owner = make.object("apps/v1", "DaemonSet", name, {"namespace": "kube-system"})
        for node in (node for nodes in self._nodes.values() for node in nodes):
            terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
            affinity = {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}}
            template = {"metadata": {"labels": labels}, "spec": spec | {"affinity": affinity}}
            yield make.running_pod(f"{name}-{make.hex(8)}", owner, template, node)

    def _service(self, number: int, nodes: list[str]) -> Iterator[Object]:
        """A Deployment and its pods. Every other one has a disruption budget."""
        make, rng = self._make, self._rng
        name = f"service-{number}"
        namespace = {"namespace": rng.choice(self._teams)}
        revision = make.hex(10)
        replicas = min(rng.choice([2, 3, 3, 5, 8, 12, 20, 40, 80]), len(nodes))
        requests = {"cpu": f"{rng.randrange(2, 30) * 100}m", "memory": f"{rng.randrange(1, 32) * 256}Mi"}
        selector = {"matchLabels": {"app": name}}
        spec = make.pod_spec(name, requests, priorityClassName="service", **_spread_out(number, selector))
        template = {"metadata": {"labels": {"app": name, "app.kubernetes.io/version": make.hex(4)}}, "spec": spec}
        body = {"replicas": replicas, "selector": selector, "template": template}
        yield make.object("apps/v1", "Deployment", name, namespace, spec=body, status={"replicas": replicas})
        if number % 2:
            budget, status = {"selector": selector, "maxUnavailable": 1}, {"disruptionsAllowed": 1}
            yield make.object("policy/v1", "PodDisruptionBudget", name, namespace, spec=budget, status=status)
        owner = make.object("apps/v1", "ReplicaSet", f"{name}-{revision}", namespace)
        for node in rng.sample(nodes, replicas):
            labels = {"pod-template-hash": revision}
            yield make.running_pod(f"{name}-{revision}-{make.hex(8)}", owner, template, node, labels=labels)

    def _running_gangs(self, pool: Pool) -> Iterator[Object]:
        """Side by side, with a few gaps. Gangs of small pods may leave up to half of their nodes' GPUs free."""
        rng, nodes, start = self._rng, self._nodes[pool], 0
        while start < len(nodes):
            gpus = self._gpus_per_pod(pool)
            width = rng.choice([1, 1, 1, 2, 2, 4, 8, 16] if gpus == pool.gpus else [1, 1, 2])
            hosts = [node for node in nodes[start : start + width] for _ in range(pool.gpus // gpus)]
            if gpus < pool.gpus:
                hosts = hosts[: rng.randint((len(hosts) + 1) // 2, len(hosts))]
            priority = rng.choice(["low", "normal", "normal", "high"])
            if rng.random() < 0.96:
                yield from self._gang(f"run-{pool.name}-{start}", pool, gpus, len(hosts), priority, hosts)
            start += width

    def _waiting_gang(self, number: int) -> Iterator[Object]:
        [pool] = self._rng.choices(GPU_POOLS, [each.share for each in GPU_POOLS])
        gpus = self._gpus_per_pod(pool)
        count = self._rng.choice([2, 4, 4, 8, 8, 16, 16, 32, 64, 128])
        [priority] = self._rng.choices(["low", "normal", "high"], [90, 9, 1])
        return self._gang(f"wait-{number}", pool, gpus, count, priority, [])

    def _gpus_per_pod(self, pool: Pool) -> int:
        return self._rng.choice([pool.gpus] * 6 + [1, 2, 4])

    def _gang(self, name: str, pool: Pool, gpus: int, count: int, priority: str, hosts: list[str]) -> Iterator[Object]:
        """A Job and its Workload, which are admitted and have pods if `hosts` are given."""
        make, rng = self._make, self._rng
        cpu, gib = (gpus * (total // pool.gpus * rng.randrange(4, 10) // 10) for total in (pool.cores, pool.gib))
        team = rng.choice(self._teams)
        requests = {"cpu": str(cpu), "memory": f"{gib}Gi", GPU: str(gpus)}
        spec = make.pod_spec(name, requests, priorityClassName=priority, restartPolicy="Never")
        spec |= {"nodeSelector": {NODE_POOL: pool.name}, "tolerations": [TOLERATION]}
        mode = "preferred" if hosts else rng.choice(["required", "preferred"])
        level = SUBBLOCK if count * gpus <= 16 * pool.gpus else BLOCK
        marks = {"labels": {JOB_NAME: name}, "annotations": {f"kueue.x-k8s.io/podset-{mode}-topology": level}}
        template = {"metadata": marks, "spec": spec}
        queued = {"namespace": team, "labels": {"kueue.x-k8s.io/queue-name": "main"}}
        body = indexed(count) | {"suspend": not hosts, "template": template}
        job = make.object("batch/v1", "Job", name, queued, spec=body)
        pod_set = {"name": "main", "count": count, "template": template, "topologyRequest": {mode: level}}
        request = {"queueName": "main", "priority": PRIORITIES[priority], "active": True, "podSets": [pod_set]}
        workload_name = f"job-{name}-{make.hex(5)}"
        workload = make.object(_KUEUE, "Workload", workload_name, {"namespace": team} | owned_by(job), spec=request)
        if hosts:
            job["status"] = {"active": count, "ready": count, "startTime": job["metadata"]["creationTimestamp"]}
            granted = [{"name": "main", "count": count, "flavors": dict.fromkeys(requests, pool.name)}]
            workload["status"] = {
                "admission": {"clusterQueue": team, "podSetAssignments": granted},
                "conditions": [{"type": kind, "status": "True"} for kind in ("QuotaReserved", "Admitted")],
            }
        yield from (job, workload)
        for rank, node in enumerate(hosts):
            labels = {COMPLETION_INDEX: str(rank)}
            annotations = labels | {"kueue.x-k8s.io/workload": workload_name}
            pod_name = f"{name}-{rank}-{make.hex(5)}"
            yield make.running_pod(pod_name, job, template, node, labels=labels, annotations=annotations)


def _spread_out(number: int, selector: Object) -> Object:
    """A service's rules for hosts and zones, of which some are hard and some soft."""
    term = {"labelSelector": selector, "topologyKey": HOSTNAME}
    apart = {_REQUIRED: [term]} if number % 2 else {_PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}
    spread = {
        "labelSelector": selector,
        "topologyKey": ZONE,
        "maxSkew": 1 + number % 3,
        "whenUnsatisfiable": "ScheduleAnyway" if number % 3 else "DoNotSchedule",
    }
    return {"affinity": {"podAntiAffinity": apart}, "topologySpreadConstraints": [spread]}
