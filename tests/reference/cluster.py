"""A cluster that carries out plans, as an API server, its controllers and its kubelets would."""

from copy import deepcopy
from itertools import count

import gangpack

from . import build as b
from .checker import check
from .outcome import flatten
from .workloads import gang_name
from .world import World


def key(manifest):
    metadata = manifest["metadata"]
    return manifest["apiVersion"], manifest["kind"], metadata.get("namespace"), metadata["name"]


def pod_key(row):
    return "v1", "Pod", row["namespace"], row["pod"]


class Cluster:
    """Checks every plan. Victims take `grace` seconds to end and then wait again. Gangs end at their deadline."""

    def __init__(self, *parts, grace=0, scheduler=None, **config):
        self.scheduler = scheduler or gangpack.Scheduler(gangpack.Config(**config))
        self.grace, self.now, self.serial = grace, 0, count()
        self.objects, self.gone_at, self.done_at = {}, {}, {}
        #: When each gang first had a pod bound, and every eviction as (time, pod, preemptor).
        self.starts, self.evictions = {}, []
        self.apply(*parts)

    def apply(self, *parts):
        if objects := flatten(*parts):
            self.scheduler.apply(objects)
            self.objects |= {key(each): each for each in objects}

    def delete(self, *parts):
        if objects := flatten(*parts):
            self.scheduler.delete(objects)
        for each in objects:
            del self.objects[key(each)]
            self.gone_at.pop(key(each), None)

    def world(self):
        return World(*self.objects.values())

    def of_kind(self, kind):
        return [each for each in self.objects.values() if each["kind"] == kind]

    def finish(self, name):
        """Deletes a gang and its pods."""
        workloads = [each for kind in ("Job", "PodGroup", "Pod") for each in self.of_kind(kind)]
        self.delete([w for w in workloads if name in (w["metadata"]["name"], w["kind"] == "Pod" and gang_name(w))])

    def requeue(self, pod):
        """Deletes a pod and makes a waiting one of the same name. A Job's is made only once it has a node."""
        self.delete(pod)
        if "ownerReferences" not in pod["metadata"]:
            fresh = deepcopy(pod) | {"status": {"phase": "Pending"}}
            fresh["spec"].pop("nodeName")
            fresh["metadata"].pop("deletionTimestamp", None)
            fresh["metadata"]["uid"] = f"uid-{next(self.serial)}"
            self.apply(fresh)

    def fail(self, *names):
        self.delete([node for node in self.of_kind("Node") if node["metadata"]["name"] in names])
        for pod in self.of_kind("Pod"):
            if pod["spec"].get("nodeName") in names:
                self.requeue(pod)

    def cycle(self, now=None):
        self.now = self.now + 1 if now is None else now
        for gone in [each for each, at in self.gone_at.items() if at <= self.now]:
            self.requeue(self.objects[gone])
        for name in [name for name, at in self.done_at.items() if at <= self.now]:
            del self.done_at[name]
            self.finish(name)
        plan = self.scheduler.schedule(now=b.EPOCH + self.now)
        self.check(plan)
        self.apply([self.bind(row) for row in plan.bindings.to_pylist()])
        self.apply([self.evict(row) for row in plan.evictions.to_pylist()])
        return plan

    def check(self, plan):
        check(self.world(), plan)

    def bind(self, row):
        if row["uid"]:
            pod = self.objects[pod_key(row)]
        else:
            owner = self.objects["batch/v1", "Job", row["namespace"], row["gang"]]
            pod = b.job_pod(owner, row["rank"], suffix=f"s{next(self.serial)}")
        self.starts.setdefault(row["gang"], self.now)
        if deadline := pod["spec"].get("activeDeadlineSeconds"):
            self.done_at[row["gang"]] = self.now + deadline
        return b.bound(pod, row["node"], self.now)

    def evict(self, row):
        assert pod_key(row) not in self.gone_at, f"evicted twice: {row}"
        self.gone_at[pod_key(row)] = self.now + self.grace
        self.done_at.pop(row["gang"], None)
        self.evictions.append((self.now, row["pod"], row["preemptor"]))
        return b.terminating(self.objects[pod_key(row)], self.now)
