"""Single changes to `production`, drawn from its own objects."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import NamedTuple

import msgspec

from ..objects import BLOCK, GPU, Object
from .cluster import JOB_NAME
from .manifests import NODE_POOL, UNSCHEDULABLE, timestamp

#: A smaller cluster may run out of objects for five rounds of each event.
MIN_NODES = 60


class Change(NamedTuple):
    applied: Sequence[Object] = ()
    deleted: Sequence[Object] = ()


def _role(item: Object) -> str:
    """An object's kind, told apart further where events need it."""
    kind, metadata = str(item["kind"]), item["metadata"]
    if kind == "Pod":
        return f"{metadata['ownerReferences'][0]['kind']} pod"
    if kind == "Node":
        return "GPU node" if BLOCK in metadata["labels"] and not item["spec"].get("unschedulable") else "other node"
    if kind == "Job":
        return "waiting Job" if item["spec"]["suspend"] else "running Job"
    return kind


class Events:
    """Owns a copy of the export, from which each method draws one change.

    An object that an event changes is not drawn again, so that no later event repeats or undoes the change.
    """

    def __init__(self, export: Iterable[Object], seed: int) -> None:
        self._rng = random.Random(seed)
        self._serial = count(1)
        # Kept as JSON, which is small and gives the garbage collector nothing to scan while events are timed.
        self._by_role: dict[str, list[bytes]] = defaultdict(list)
        self._owned_by_job: dict[str, list[bytes]] = defaultdict(list)
        for item in export:
            role = _role(item)
            if role in ("Job pod", "Workload"):
                self._owned_by_job[item["metadata"]["ownerReferences"][0]["name"]].append(msgspec.json.encode(item))
            elif role != "DaemonSet pod" or self._rng.random() < 0.05:
                self._by_role[role].append(msgspec.json.encode(item))

    def _pick(self, role: str) -> Object:
        return msgspec.json.decode(self._rng.choice(self._by_role[role]), type=Object)

    def _take(self, role: str) -> Object:
        left = self._by_role[role]
        return msgspec.json.decode(left.pop(self._rng.randrange(len(left))), type=Object)

    def _edit(self, role: str, edit: Callable[[Object], None]) -> Change:
        """For roles with few objects: the edited one may be drawn again."""
        item = self._take(role)
        edit(item)
        self._by_role[role].append(msgspec.json.encode(item))
        return Change([item])

    def _another(self, role: str, prefix: str) -> Object:
        """A copy of an object, with a new name wherever the old one stood."""
        item = self._pick(role)
        old, new = item["metadata"]["name"], f"{prefix}-{next(self._serial)}"
        item["metadata"]["uid"] = f"uid-{new}"
        return msgspec.json.decode(msgspec.json.encode(item).replace(old.encode(), new.encode()), type=Object)

    def idle(self) -> Change:
        return Change()

    def heartbeat(self) -> Change:
        node = self._pick("GPU node")
        node["metadata"]["resourceVersion"] += "1"
        node["status"]["conditions"][-1]["lastHeartbeatTime"] = timestamp(-5)
        return Change([node])

    def pod_status(self) -> Change:
        # Nothing outranks a service, so this cannot bring an evicted pod back.
        pod = self._pick("ReplicaSet pod")
        pod["status"]["containerStatuses"][0]["restartCount"] += 1
        return Change([pod])

    def daemon_pod_deleted(self) -> Change:
        return Change(deleted=[self._take("DaemonSet pod")])

    def label_change(self) -> Change:
        node = self._take("GPU node")
        node["metadata"]["labels"]["example.com/image"] = "cos-next"
        return Change([node])

    def budget_status(self) -> Change:
        def toggle(budget: Object) -> None:
            budget["status"]["disruptionsAllowed"] ^= 1

        return self._edit("PodDisruptionBudget", toggle)

    def new_namespace(self) -> Change:
        return Change([self._another("Namespace", "space")])

    def new_gang(self) -> Change:
        return Change([self._another("waiting Job", "new")])

    def job_finishes(self) -> Change:
        job = self._take("running Job")
        return Change(deleted=[job, *map(msgspec.json.decode, self._owned_by_job.pop(job["metadata"]["name"]))])

    def service_pod_deleted(self) -> Change:
        return Change(deleted=[self._take("ReplicaSet pod")])

    def cordon(self) -> Change:
        node = self._take("GPU node")
        node["spec"] |= {"unschedulable": True, "taints": [*node["spec"]["taints"], UNSCHEDULABLE]}
        return Change([node])

    def node_added(self) -> Change:
        return Change([self._another("GPU node", "added")])

    def node_removed(self) -> Change:
        return Change(deleted=[self._take("GPU node")])

    def quota_edit(self) -> Change:
        def add_a_node(queue: Object) -> None:
            for quota in queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"]:
                if quota["name"] == GPU:
                    quota["nominalQuota"] = str(int(quota["nominalQuota"]) + 8)

        return self._edit("ClusterQueue", add_a_node)

    def new_queue(self) -> Change:
        return Change([self._another("ClusterQueue", "queue")])

    def new_deployment(self) -> Change:
        return Change([self._another("Deployment", "web")])

    def preempting_gang(self, pods: int = 16) -> Change:
        """An urgent Job outside the queues, which needs whole nodes of one block."""
        job = self._another("waiting Job", "urgent")
        job["metadata"]["labels"] = {}
        job["spec"] |= {"parallelism": pods, "completions": pods, "suspend": False}
        template = job["spec"]["template"]
        template["metadata"] = {
            "labels": {JOB_NAME: job["metadata"]["name"]},
            "annotations": {"gangpack.io/required-topology": BLOCK},
        }
        template["spec"] |= {"priorityClassName": "urgent", "nodeSelector": {NODE_POOL: "h100"}}
        size = {GPU: "8", "cpu": "64"}
        template["spec"]["containers"][0]["resources"] = {"requests": size, "limits": size}
        return Change([job])


#: First those that can help no gang.
EVENTS: dict[str, Callable[[Events], Change]] = {
    event.__name__: event
    for event in (
        Events.idle,
        Events.heartbeat,
        Events.pod_status,
        Events.daemon_pod_deleted,
        Events.label_change,
        Events.budget_status,
        Events.new_namespace,
        Events.new_gang,
        Events.job_finishes,
        Events.service_pod_deleted,
        Events.cordon,
        Events.node_added,
        Events.node_removed,
        Events.quota_edit,
        Events.new_queue,
        Events.new_deployment,
        Events.preempting_gang,
    )
}
