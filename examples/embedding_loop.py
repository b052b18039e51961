"""A controller's loop: apply what changed, run a cycle, bind, and take back what could not be bound.

The cluster is a stand-in that lives in memory, and refuses the first binding of one pod.
"""

from typing import Any

import gangpack

Object = dict[str, Any]


def node(name: str) -> Object:
    status = {"allocatable": {"nvidia.com/gpu": "8", "pods": "110"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}


def gang(name: str, size: int) -> list[Object]:
    policy = {"schedulingPolicy": {"gang": {"minCount": size}}}
    group = {"apiVersion": "scheduling.k8s.io/v1alpha2", "kind": "PodGroup", "metadata": {"name": name}, "spec": policy}
    spec = {
        "schedulingGroup": {"podGroupName": name},
        "containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": "8"}}}],
    }
    pods = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"{name}-{i}"}, "spec": spec} for i in range(size)]
    return [group, *pods]


class Cluster:
    def __init__(self, objects: list[Object]) -> None:
        self.objects = {item["metadata"]["name"]: item for item in objects}
        self.changed = set(self.objects)
        self.flaky = {"first-1"}

    def changes(self) -> list[Object]:
        """The newest copy of each object that has changed."""
        names, self.changed = self.changed, set()
        return [self.objects[name] for name in names]

    def bind(self, pod: str, node: str) -> bool:
        if pod in self.flaky:
            self.flaky.remove(pod)
            return False
        self.update(pod, spec={**self.objects[pod]["spec"], "nodeName": node})
        return True

    def update(self, name: str, **parts: Object) -> None:
        self.objects[name] = {**self.objects[name], **parts}
        self.changed.add(name)


def step(scheduler: gangpack.Scheduler, cluster: Cluster, now: float) -> None:
    scheduler.apply(cluster.changes())
    plan = scheduler.schedule(now=now)
    failed = []
    for row in plan.bindings.to_pylist():
        bound = cluster.bind(row["pod"], row["node"])
        print(f"t={now}: {row['pod']} {'bound to' if bound else 'failed on'} {row['node']}")
        if not bound:
            failed.append(row)
    scheduler.forget(failed)
    for row in plan.gangs.to_pylist():
        if row["state"] == "Pending":
            print(f"t={now}: {row['name']} waits: {row['reason']}")


def main() -> None:
    cluster = Cluster([node("n1"), node("n2"), *gang("first", 2), *gang("second", 2)])
    scheduler = gangpack.Scheduler()
    step(scheduler, cluster, now=0)
    step(scheduler, cluster, now=1)
    for pod in ("first-0", "first-1"):
        cluster.update(pod, status={"phase": "Succeeded"})
    step(scheduler, cluster, now=2)


if __name__ == "__main__":
    main()
