"""Endless mixed events on a cluster of steady size. No name comes back, so whatever is kept per name piles up."""

import random
from itertools import count

import gangpack

from . import build as b
from .cluster import key
from .outcome import decisions, flatten, unordered

CONFIG = gangpack.Config(levels=b.LEVELS, repair_timeout=None, history=True, history_half_life=20)
NODES, JOBS = 64, 120
SHAPES = [{b.GPU: 1}, {b.GPU: 8, "cpu": "8"}, {"memory": "64Gi"}]


class Churn:
    def __init__(self, seed):
        self.rng, self.serial = random.Random(seed), count()
        self.scheduler = gangpack.Scheduler(CONFIG)
        self.objects = {}
        #: The nodes, and each Job's pods, by name.
        self.nodes, self.jobs = {}, {}
        self.team = []
        self.events = self.now = self.bound = self.evicted = 0
        self.apply(b.priority_classes(), b.topology(), b.flavor())
        self.change_quota()
        for _ in range(NODES):
            self.add_node()

    def apply(self, *parts):
        objects = flatten(*parts)
        self.objects |= {key(each): each for each in objects}
        self.events += len(objects)
        self.scheduler.apply(objects)

    def delete(self, *parts):
        objects = flatten(*parts)
        for each in objects:
            del self.objects[key(each)]
        self.events += len(objects)
        self.scheduler.delete(objects)

    def add_node(self):
        number = next(self.serial)
        rack = f"rack-{number // 5000}-{self.rng.randrange(4)}"
        node = self.nodes[f"node-{number}"] = b.node(f"node-{number}", block="block", rack=rack)
        self.apply(node)

    def replace_node(self):
        name = self.rng.choice(list(self.nodes))
        self.delete(self.nodes.pop(name))
        self.drop_pods(lambda pod: pod["spec"]["nodeName"] == name)
        self.add_node()

    def taint_node(self):
        node = self.rng.choice(list(self.nodes.values()))
        taints = [b.taint(f"fault-{next(self.serial)}")] if self.rng.random() < 0.2 else []
        self.apply(node | {"spec": {"taints": taints}})

    def change_quota(self):
        quota = {"gpu": b.quota(self.rng.randint(200, 600))}
        self.apply(
            b.cluster_queue("main", quota, others=("cpu", "memory"), preemption={"withinClusterQueue": "LowerPriority"})
        )

    def replace_team(self):
        """A queue with a flavor, a pool of one node, a level and a resource that no other has."""
        if self.team:
            self.delete(self.team)
        name = f"team-{next(self.serial)}"
        node = b.node(name, block="block", rack=name, labels={"pool": name, name: "yes"}, taints=[b.taint(name)])
        node["status"]["allocatable"][f"example.com/{name}"] = "1"
        tolerations = [{"key": name, "operator": "Exists"}]
        queue = b.queue(name, {name: 8}, cohort=name)
        liked = {"weight": 1, "preference": {"matchExpressions": [{"key": name, "operator": "Exists"}]}}
        affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [liked]}}
        spec = b.spec(8, affinity=affinity | b.apart(b.term(name, {"app": name})), tolerations=tolerations)
        job = b.job(name, 2, spec, {"gangpack.io/required-topology": name}, queue=name)
        self.team = flatten(node, b.flavor(name, None), queue, job)
        self.apply(self.team)

    def submit(self):
        rng, number = self.rng, next(self.serial)
        name, labels = f"job-{number}", {"app": f"app-{number}"}
        rules = rng.choice([{}] * 5 + [{"port": 1024 + number % 60000}, {"affinity": b.apart(b.term(b.HOST, labels))}])
        memory = f"{1024 + number % 9000}Mi" if rng.random() < 0.3 else None
        spec = b.spec(rng.choice([1, 2, 8]), 1, memory, priorityClassName=rng.choice(["low", "low", "high"]), **rules)
        place = rng.choice([None, {b.REQUIRED: b.RACK}, {b.PREFERRED: b.RACK}])
        queue = rng.choice(["main", "main", None])
        job = b.job(
            name, rng.randint(1, 6), spec, place, queue=queue, pod_labels=labels, namespace=name, created=number
        )
        self.jobs[name] = {}
        self.apply(job, b.local_queue("main", name) if queue else [])
        if len(self.jobs) > JOBS:
            self.finish(rng.choice(list(self.jobs)))

    def finish(self, name):
        kinds = (("batch/v1", "Job", name, name), key(b.local_queue("main", name)))
        self.delete([self.objects[each] for each in kinds if each in self.objects], list(self.jobs.pop(name).values()))

    def drop_pods(self, is_gone):
        self.delete([pods.pop(name) for pods in self.jobs.values() for name in list(pods) if is_gone(pods[name])])

    def cycle(self):
        self.now, self.events = self.now + 1, self.events + 1
        plan = self.scheduler.schedule(b.EPOCH + self.now)
        if self.rng.random() < 0.1:
            self.scheduler.forget(plan)
            self.events += 1
        else:
            self.carry_out(plan)

    def carry_out(self, plan):
        made = []
        for row in plan.bindings.to_pylist():
            job = self.objects["batch/v1", "Job", row["namespace"], row["gang"]]
            made.append(b.job_pod(job, row["rank"], on=row["node"], suffix=str(next(self.serial))))
            self.jobs[row["gang"]][made[-1]["metadata"]["name"]] = made[-1]
        self.apply(made)
        self.delete([self.jobs[row["gang"]].pop(row["pod"]) for row in plan.evictions.to_pylist()])
        self.bound, self.evicted = self.bound + len(made), self.evicted + plan.evictions.num_rows

    def run_until(self, events):
        menu = [self.submit] * 24 + [self.cycle] * 12 + [self.taint_node] * 2 + [self.replace_node, self.change_quota]
        menu += [self.replace_team]
        while self.events < events:
            self.rng.choice(menu)()

    def states(self):
        """What it has come to hold and would do next, and the same for a fresh load of its objects."""
        self.scheduler.forget(self.scheduler.schedule(b.EPOCH + self.now))
        fresh = gangpack.Scheduler(CONFIG)
        fresh.apply(list(self.objects.values()))
        fresh.restore_history(self.scheduler.history())
        return [self._state(each) for each in (self.scheduler, fresh)]

    def _state(self, scheduler):
        tables = [unordered(scheduler.capacity(SHAPES)), unordered(scheduler.queues())]
        plan = decisions(scheduler.schedule(b.EPOCH + self.now), ("name", "state", "placed", "running", "reason"))
        for row in plan["bindings"] + plan["nominations"]:
            # The bound pods made here do not say which cards they hold.
            del row["gpus"]
        return tables, plan
