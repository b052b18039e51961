"""Pods that are placed one at a time, against a plain scan of all nodes for the tightest."""

from collections import Counter
from dataclasses import dataclass

import pytest

from ..reference import build as b
from ..reference.outcome import loaded, nodes, schedule

ZONE = "topology.kubernetes.io/zone"


@dataclass
class Machine:
    name: str
    zone: str
    #: GPUs, CPUs, GiB and pods.
    size: tuple
    free: tuple

    def room(self, request):
        return min(free // amount for free, amount in zip(self.free, request, strict=True) if amount)

    def safe_room(self, request):
        """The pods that leave each free GPU its share of CPU and memory."""
        room = self.room(request)
        for resource in (1, 2) if self.free[0] else ():
            excess = request[resource] * self.size[0] - self.size[resource] * request[0]
            spare = self.free[resource] * self.size[0] - self.size[resource] * self.free[0]
            room = min(room, max(0, spare // excess)) if excess > 0 else room
        return room

    def manifest(self):
        gpus, cpu, memory, pods = self.size
        return b.node(self.name, gpus, cpu, f"{memory}Gi", pods=pods, labels={ZONE: self.zone})


def draw_machines(rng):
    count, interleaved = rng.choice([12, 70, 300]), rng.random() < 0.5
    sizes = [(rng.choice([0, 8]), rng.choice([64, 96]), rng.choice([256, 512]), rng.choice([5, 110])) for _ in range(4)]
    return [
        Machine(f"n{index:03}", f"z{index % 3 if interleaved else index * 3 // count}", size, size)
        for index in range(count)
        for size in [sizes[index // 20 % 4]]
    ]


def draw_request(rng):
    return rng.choice([0, 0, 1, 2]), rng.randint(1, 40), rng.randint(1, 200), 1


def pod_spec(request, **fields):
    return b.spec(request[0], request[1], f"{request[2]}Gi", **fields)


def place(machines, request):
    def tightest(room):
        fitting = (each for each in machines if room(each, request))
        return min(fitting, key=lambda each: (room(each, request), each.free[0], each.zone, each.name), default=None)

    chosen = tightest(Machine.room)
    if chosen is None:
        return None
    if not chosen.safe_room(request):
        chosen = tightest(Machine.safe_room) or chosen
    chosen.free = tuple(free - amount for free, amount in zip(chosen.free, request, strict=True))
    return chosen


@pytest.mark.seeds(6)
def test_pods_of_more_shapes_than_views_take_the_tightest_node(rng):
    machines, pods, expected = draw_machines(rng), [], {}
    objects = [each.manifest() for each in machines]
    for index in range(300):
        request, named = draw_request(rng), rng.sample(machines, 2) if rng.random() < 0.1 else None
        term = {"matchExpressions": [{"key": b.HOST, "operator": "In", "values": [x.name for x in named or ()]}]}
        affinity = named and {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        }
        pods.append(b.pod(f"p{index}", pod_spec(request, affinity=affinity), created=index))
        if chosen := place(named or machines, request):
            expected[f"p{index}"] = chosen.name
    assert {row["pod"]: row["node"] for row in schedule(objects, pods).bindings.to_pylist()} == expected


@pytest.mark.seeds(12)
def test_each_pod_of_a_spread_takes_the_tightest_node_that_keeps_the_skew(rng):
    machines, request = draw_machines(rng), (rng.choice([0, 1]), rng.randint(1, 9), rng.randint(1, 40), 1)
    objects = [each.manifest() for each in machines]
    skews = dict(rng.sample([("zone", rng.randint(1, 2)), ("name", rng.randint(1, 2))], rng.randint(1, 2)))
    counts = {field: Counter({getattr(each, field): 0 for each in machines}) for field in skews}
    expected = Counter()
    for _ in range(len(machines) * 3 // 2):
        limits = {field: min(counts[field].values()) + skew for field, skew in skews.items()}
        permitted = [each for each in machines if all(counts[at][getattr(each, at)] < limits[at] for at in skews)]
        if not (chosen := place(permitted, request)):
            break
        expected[chosen.name] += 1
        for field in skews:
            counts[field][getattr(chosen, field)] += 1
    rules = [b.spread(ZONE if field == "zone" else b.HOST, {"app": "web"}, skew) for field, skew in skews.items()]
    spec = pod_spec(request, topologySpreadConstraints=rules)
    assert nodes(schedule(objects, b.job("web", expected.total(), spec, pod_labels={"app": "web"}))) == expected


def test_exclusive_jobs_need_no_more_marks_a_pod_as_they_multiply():
    def marks(jobs):
        roles = {f"role{index}": b.job_spec(1) for index in range(jobs)}
        exclusive = b.job_set("set", roles, annotations={"alpha.jobset.sigs.k8s.io/exclusive-topology": b.RACK})
        return loaded(b.racks([8], [8]), exclusive)._engine.cache.arrays.marks.size / jobs

    assert 0 < marks(40) == marks(4)
