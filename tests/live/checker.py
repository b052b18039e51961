"""Capacity and gang checks on what an API server shows. They share no code with gangpack."""

import threading
from collections import Counter
from contextlib import suppress
from decimal import Decimal

from .api import PODS, Refused

GPU = "nvidia.com/gpu"
UNITS = {"m": "0.001", "k": 1000, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def amount(text):
    digits = text.rstrip("mkKMGTi")
    return Decimal(digits) * Decimal(UNITS.get(text[len(digits) :], 1))


def holds_room(pod):
    return pod["spec"].get("nodeName") and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")


def overfull(nodes, pods):
    used = Counter()
    for pod in filter(holds_room, pods):
        used[pod["spec"]["nodeName"], "pods"] += 1
        mappings = pod.get("status", {}).get("extendedResourceClaimStatus", {}).get("requestMappings", ())
        claimed = {each["resourceName"] for each in mappings}
        for container in pod["spec"]["containers"]:
            for resource, text in container.get("resources", {}).get("requests", {}).items():
                if resource not in claimed:
                    used[pod["spec"]["nodeName"], resource] += amount(text)
    room = {node["metadata"]["name"]: node["status"]["allocatable"] for node in nodes}
    return [key for key, total in used.items() if key[0] in room and total > amount(room[key[0]].get(key[1], "0"))]


def partial_gangs(api, minimums):
    """Gangs, by the prefix of their pods' names, with some pods on existing nodes but fewer than their minimum."""
    nodes = {node["metadata"]["name"] for node in api.items("/api/v1/nodes")}
    bound = [name for name, node in api.bound().items() if node in nodes]
    counts = {gang: sum(name.startswith(gang) for name in bound) for gang in minimums}
    return {gang: count for gang, count in counts.items() if 0 < count < minimums[gang]}


class Kubelet(threading.Thread):
    """Starts and ends pods, removes those of deleted nodes, and notes every overfull node that it sees."""

    def __init__(self, api):
        super().__init__(daemon=True)
        self.api, self.overfull, self.lets_pods_end = api, set(), True
        self.starts_pods = self.collects_orphans = True
        self._done, self._visiting = threading.Event(), threading.Lock()

    def run(self):
        while not self._done.wait(0.15):
            with suppress(Refused), self._visiting:
                self._visit()

    def forgive(self):
        with self._visiting:
            self.overfull.clear()

    def finish(self):
        self._done.set()
        self.join()
        self._visit_nodes()
        assert not self.overfull

    def _visit_nodes(self):
        pods, nodes = self.api.pods(), self.api.items("/api/v1/nodes")
        self.overfull.update(overfull(nodes, pods))
        return pods, {node["metadata"]["name"] for node in nodes}

    def _visit(self):
        pods, nodes = self._visit_nodes()
        for pod in filter(holds_room, pods):
            path, uid = f"{PODS}/{pod['metadata']['name']}", {"uid": pod["metadata"]["uid"]}
            if (self.collects_orphans and pod["spec"]["nodeName"] not in nodes) or pod["metadata"].get(
                "deletionTimestamp"
            ):
                if self.lets_pods_end:
                    self.api.call("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": uid})
            elif self.starts_pods and pod["status"].get("phase") != "Running":
                conditions = [*pod["status"].get("conditions", ()), {"type": "Ready", "status": "True"}]
                self.api.patch(
                    f"{path}/status", {"metadata": uid, "status": {"phase": "Running", "conditions": conditions}}
                )
