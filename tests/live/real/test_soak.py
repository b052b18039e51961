"""Failures of all kinds at once, judged from the API alone. It needs SOAK_SECONDS, and takes SOAK_SEED."""

import os
import random
import time
from collections import Counter
from contextlib import suppress

import pytest

from ...reference import build
from ..api import PODS, Refused, path_of
from ..checker import holds_room, overfull
from ..manifests import spec, suspended
from .test_repair import IN_A_RACK, replicas

JOBS = "/apis/batch/v1/namespaces/default/jobs"
RACKS, RACK_SIZE, LONGEST = 6, 4, 60


def job_of(pod):
    return pod["metadata"].get("labels", {}).get("job-name")


class Soak:
    """Submits Jobs, ends those that have run whole for long enough, breaks things, and keeps the books."""

    def __init__(self, api, rng):
        self.api, self.rng, self.serial = api, rng, 0
        self.sizes, self.left, self.started = {}, {}, set()
        #: By Job: the pods that this made fail, and the failures that its status shows.
        self.injected, self.counted = Counter(), Counter()
        self.short_for, self.overfull_for, self.repairs = Counter(), Counter(), []
        self.failures = self.lost_gpu_seconds = self.longest_short = self.longest_overfull = 0
        self.web = replicas("ReplicaSet", "web", 0, build.spec(4, priorityClassName="low"))
        api.create(*build.priority_classes(), build.flavor(topology=None), self.web)
        api.create(*build.queue("main", 96, preemption={"withinClusterQueue": "LowerPriority"}))
        for rack in range(RACKS * RACK_SIZE):
            self.add_node(f"r{rack // RACK_SIZE}")

    def name(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def add_node(self, rack):
        self.api.create(build.node(self.name("n"), block="block1", rack=rack))

    def submit(self):
        rng, name = self.rng, self.name("job")
        self.sizes[name], self.left[name] = rng.choice([1, 2, 3, 4, 4, 6]), rng.uniform(20, 90)
        place = IN_A_RACK if self.sizes[name] <= RACK_SIZE and rng.random() < 0.5 else None
        queue, priority = rng.choice(["main", None]), rng.choice(["low", "mid", "mid", "high"])
        job = build.job(name, self.sizes[name], spec(priorityClassName=priority), place, queue=queue)
        job["spec"]["backoffLimit"] = 100
        self.api.create(suspended(job) if queue else job)

    def set_phase(self, pod, phase):
        with suppress(Refused):
            self.api.patch(f"{PODS}/{pod['metadata']['name']}/status", {"status": {"phase": phase}})

    def disturb(self, members, nodes):
        rng, draw = self.rng, self.rng.random()
        if draw < 0.25 and len(self.left) < 14:
            self.submit()
        elif 0.25 <= draw < 0.30 and members:
            self.set_phase(victim := rng.choice(members), "Failed")
            self.injected[job_of(victim)] += 1
            self.failures += 1
        elif 0.30 <= draw < 0.32:
            node = rng.choice(nodes)["metadata"]
            self.api.delete(f"/api/v1/nodes/{node['name']}")
            hit = [job_of(pod) for pod in members if pod["spec"]["nodeName"] == node["name"]]
            self.injected.update(hit)
            self.failures += len(hit)
            self.repairs.append((time.monotonic() + rng.uniform(10, 90), node["labels"][build.RACK]))
        elif 0.32 <= draw < 0.37:
            self.api.patch(path_of(self.web), {"spec": {"replicas": rng.randint(0, 12)}})

    def step(self, seconds, disturbs):
        api, nodes = self.api, self.api.items("/api/v1/nodes")
        names, everything = {node["metadata"]["name"] for node in nodes}, api.pods()
        pods = [each for each in everything if job_of(each) and not each["metadata"].get("deletionTimestamp")]
        members = [each for each in pods if holds_room(each) and each["spec"]["nodeName"] in names]
        bound, waiting = Counter(map(job_of, members)), Counter(job_of(x) for x in pods if "nodeName" not in x["spec"])
        for name in list(self.left):
            is_short = 0 < bound[name] < self.sizes[name]
            self.lost_gpu_seconds += 8 * bound[name] * seconds * is_short
            # While the Job controller backs off, the replacement is on its way.
            self.short_for[name] = self.short_for[name] + seconds * bool(waiting[name]) if is_short else 0
            if bound[name] == self.sizes[name]:
                self.started.add(name)
                self.left[name] -= seconds
            if self.left[name] < 0:
                self.end(name)
        self.overfull_for = Counter({x: self.overfull_for[x] + seconds for x in overfull(nodes, everything)})
        self.longest_short = max([self.longest_short, *self.short_for.values()])
        self.longest_overfull = max([self.longest_overfull, *self.overfull_for.values()])
        for repair in [each for each in self.repairs if each[0] < time.monotonic()]:
            self.repairs.remove(repair)
            self.add_node(repair[1])
        if disturbs:
            self.disturb([each for each in members if job_of(each) in self.left], nodes)

    def end(self, name):
        self.counted[name] = self.api.get(f"{JOBS}/{name}")["status"].get("failed", 0)
        self.api.delete(f"{JOBS}/{name}")
        del self.left[name]

    def evictions(self):
        """How often each workload was preempted for each gang."""
        found = Counter()
        for event in self.api.items("/api/v1/namespaces/default/events"):
            if event["reason"] == "Preempted" and event["source"].get("component") == "gangpack":
                found[event["involvedObject"]["name"], event["message"].rpartition(" ")[2]] += event["count"]
        return found


@pytest.mark.skipif("SOAK_SECONDS" not in os.environ, reason="needs SOAK_SECONDS")
def test_gangs_survive_failures_preemption_and_another_scheduler(api, launch, kube_scheduler, kubelet):
    soak = Soak(api, random.Random(int(os.environ.get("SOAK_SEED", "0"))))
    gangpack = launch(levels=[build.BLOCK, build.RACK])
    last = time.monotonic()
    calm = last + float(os.environ["SOAK_SECONDS"])
    while last < calm + LONGEST:
        time.sleep(0.5)
        seconds, last = time.monotonic() - last, time.monotonic()
        soak.step(seconds, last < calm)
    for name in list(soak.left):
        soak.end(name)
    evictions = soak.evictions()
    print(
        f"{len(soak.started)} of {len(soak.sizes)} Jobs started; {soak.failures} failures; "
        f"{sum(evictions.values())} preemptions; "
        f"{soak.lost_gpu_seconds / soak.failures:.0f} GPU-seconds idle per failure; "
        f"longest without room for a member {soak.longest_short:.0f} s; longest overfull {soak.longest_overfull:.0f} s"
    )
    assert not soak.counted - soak.injected
    assert soak.longest_short <= LONGEST and soak.longest_overfull <= 15
    assert not [pair for pair, count in evictions.items() if count > 1 and pair[1] not in soak.started]
    assert gangpack.terminate() == 0
    kubelet.forgive()
