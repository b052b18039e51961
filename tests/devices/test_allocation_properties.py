"""Histories of random claims on random devices, against an exhaustive search."""

from collections import Counter
from itertools import combinations, product
from typing import NamedTuple

import pytest

from ..reference import build as b
from ..reference.outcome import evicted, loaded, rows
from . import build as d
from .test_allocation import CLASSES, NIC


class Device(NamedTuple):
    node: str
    name: str
    kind: str
    root: str
    #: The halves of a GPU that it takes.
    parts: tuple = ()

    def listed(self):
        attributes = {"type": {"string": self.kind}, d.ROOT: {"string": self.root}}
        counters = [{"counterSet": "all", "counters": {part: {"value": "1"} for part in self.parts}}]
        return {"name": self.name, "attributes": attributes, "consumesCounters": counters if self.parts else []}


class Claim(NamedTuple):
    #: For each request its alternatives, each a class and a count. No count is all.
    requests: tuple
    constraint: str | None

    def manifest(self, name):
        def fields(kind, count):
            return {"deviceClassName": kind} | ({"count": count} if count else {"allocationMode": "All"})

        requests = [
            {"name": f"r{at}", "exactly": fields(*choice[0])}
            if len(choice) == 1
            else {"name": f"r{at}", "firstAvailable": [{"name": f"a{n}"} | fields(*x) for n, x in enumerate(choice)]}
            for at, choice in enumerate(self.requests)
        ]
        return d.claim(name, *requests, constraints=[{self.constraint: d.ROOT}] if self.constraint else [])

    def allocations(self, devices):
        def options(choice):
            for kind, count in choice:
                selected = [each for each in devices if each.kind == kind]
                yield from combinations(selected, count or len(selected) or 1)

        for chosen in product(*(list(options(choice)) for choice in self.requests)):
            taken = [device for each in chosen for device in each]
            roots = {"matchAttribute": 1, "distinctAttribute": len(taken)}.get(self.constraint)
            if are_compatible(taken) and roots in (None, len({each.root for each in taken})):
                yield frozenset(taken)


def are_compatible(devices):
    return (
        max(Counter((each.node, part) for each in devices for part in each.parts or [each.name]).values(), default=1)
        == 1
    )


class World:
    def __init__(self, rng, priorities):
        self.rng, self.priorities, self.serial = rng, priorities, 0
        self.objects, self.devices, self.scheduler = {}, {}, loaded()
        #: By name: each pod's claim and gang, and the devices of those that a plan has bound.
        self.pods, self.held, self.unseen, self.leaving = {}, {}, set(), set()
        self.apply(*CLASSES)
        for node in ("n0", "n1", "n2")[: rng.randint(1, 3)]:
            self.add_node(node)

    def add_node(self, node):
        rng, gpus = self.rng, []
        for index in range(rng.randint(1, 3)):
            root, parts = rng.choice("ab"), (f"x{index}", f"y{index}") if rng.random() < 0.5 else ()
            gpus += [Device(node, f"gpu-{index}", "gpu", root, parts)]
            gpus += [Device(node, f"mig-{part}", "mig", root, (part,)) for part in parts]
        nics = [Device(node, f"nic-{index}", "nic", rng.choice("ab")) for index in range(rng.randint(1, 3))]
        self.devices[node], listed = gpus + nics, d.resource_slice(node, [each.listed() for each in gpus])
        if counters := {part: {"value": "1"} for each in gpus for part in each.parts}:
            listed["spec"]["sharedCounters"] = [{"name": "all", "counters": counters}]
        self.apply(d.node(node, 0), listed, d.resource_slice(node, [x.listed() for x in nics], name=node, driver=NIC))

    def apply(self, *objects):
        self.objects |= {(each["kind"], each["metadata"]["name"]): each for each in objects}
        self.scheduler.apply(list(objects))

    def some_claim(self):
        def choice():
            kinds = rng.sample(["gpu", "mig", "nic"], rng.choice([1, 1, 1, 2]))
            return tuple((kind, rng.choice([1, 1, 1, 1, 2, None])) for kind in kinds)

        rng = self.rng
        requests = tuple(choice() for _ in range(rng.choice([1, 1, 2])))
        return Claim(requests, rng.choice([None, None, "matchAttribute", "distinctAttribute"]))

    def submit(self):
        rng, self.serial = self.rng, self.serial + 1
        spec, claim = b.spec(0, priority=rng.choice(self.priorities)), self.some_claim()
        group, *pods = b.pod_group(
            f"g{self.serial}", rng.choice([1, 1, 2, 3]), spec, created=self.serial, mode="PodGroup"
        )
        group["spec"]["priority"] = spec["priority"]
        for pod in pods:
            name = pod["metadata"]["name"]
            pod["spec"] |= d.using(name)
            self.pods[name] = claim if rng.random() < 0.7 else self.some_claim(), f"g{self.serial}"
        self.apply(group, *pods, *(self.pods[x["metadata"]["name"]][0].manifest(x["metadata"]["name"]) for x in pods))

    def remove(self, gangs):
        for name in [name for name, (_, gang) in self.pods.items() if gang in gangs]:
            del self.pods[name]
            self.held.pop(name, None)
            self.unseen.discard(name)
            self.leaving.discard(name)
            self.scheduler.delete([self.objects.pop((kind, name)) for kind in ("Pod", "ResourceClaim")])

    def finish(self):
        self.remove([self.pods[self.rng.choice(sorted(self.pods))][1]] if self.pods else [])

    def evict(self):
        self.remove({self.pods[name][1] for name in self.leaving})

    def fork(self):
        self.scheduler = self.scheduler.fork()

    def catch_up(self):
        for name in sorted(self.unseen):
            results = [
                {"request": "r0", "driver": NIC if x.kind == "nic" else d.DRIVER, "pool": x.node, "device": x.name}
                for x in sorted(self.held[name])
            ]
            status = {
                "allocation": {"devices": {"results": results}},
                "reservedFor": [{"resource": "pods", "name": name}],
            }
            pod = b.bound(self.objects["Pod", name], results[0]["pool"])
            self.apply(pod, self.objects["ResourceClaim", name] | {"status": status})
        self.unseen.clear()

    def schedule(self):
        plan = self.scheduler.schedule()
        bound = {row["pod"]: row["node"] for row in rows(plan.bindings)}
        for name, node in bound.items():
            named = {row["device"] for row in rows(plan.devices) if row["pod"] == name}
            self.held[name] = frozenset(each for each in self.devices[node] if each.name in named)
            assert self.held[name] in set(self.pods[name][0].allocations(self.devices[node])), name
        assert are_compatible(self.in_use())
        started = {self.pods[name][1] for name in bound}
        assert all(name in self.held for name, (_, gang) in self.pods.items() if gang in started)
        self.unseen.update(bound)
        self.leaving |= evicted(plan)
        return plan

    def in_use(self, priority=0):
        return [x for name, held in self.held.items() if self.priority_of(name) >= priority for x in held]

    def priority_of(self, name):
        return self.objects["Pod", name]["spec"]["priority"]

    def left_out(self):
        """The lone pods that wait, although they would fit without the pods of lower priority."""
        sizes = Counter(gang for _, gang in self.pods.values())
        return [
            name
            for name, (claim, gang) in self.pods.items()
            if name not in self.held and sizes[gang] == 1
            for devices in self.devices.values()
            if any(are_compatible([*each, *self.in_use(self.priority_of(name))]) for each in claim.allocations(devices))
        ]


@pytest.mark.seeds(40)
@pytest.mark.parametrize("priorities", [(1,), (1, 2, 3)])
def test_no_device_or_counter_is_given_twice_and_no_pod_that_fits_waits(rng, priorities):
    world = World(rng, priorities)
    for _ in range(12):
        for _ in range(rng.randint(1, 3)):
            rng.choice([world.submit, world.submit, world.finish, world.catch_up, world.evict, world.fork])()
        world.schedule()
    for _ in range(12):
        world.evict()
        plan = world.schedule()
    assert not plan.nominations.num_rows and not plan.evictions.num_rows
    assert not world.left_out()
