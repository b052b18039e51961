"""Histories of pods, claims and volumes, against a plain statement of the rules and against a fresh load."""

from collections import Counter
from itertools import permutations

import pytest

from ..reference import build as b
from ..reference.outcome import loaded, rows
from . import build as v

SIZES = (10, 20, 40)


class World:
    """Plays the controllers: a pod that is bound gets its claims bound."""

    def __init__(self, rng):
        self.rng, self.serial, self.zones = rng, 0, "".join(sorted(rng.sample("ab", rng.randint(1, 2))))
        self.nodes = {each["metadata"]["name"]: each for each in v.zoned(a=2, b=2)}
        self.limits = {name: rng.randint(1, 3) for name in self.nodes if rng.random() < 0.7}
        self.objects, self.scheduler = {}, loaded()
        #: By name: a claim's size, mode and class; where a bound one can be mounted; a free volume's host and size.
        self.claims, self.reach, self.free = {}, {}, {}
        #: By name: a pod's claims, GPUs and gang; and its node.
        self.pods, self.placed = {}, {}
        self.apply(*self.nodes.values(), v.storage_class(zones=self.zones), v.storage_class("local", driver=None))
        self.apply(*(v.attach_limit(*each) for each in self.limits.items()))

    def apply(self, *objects):
        self.objects |= {(each["kind"], each["metadata"]["name"]): each for each in objects}
        self.scheduler.apply(list(objects))

    def name(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def add_volume(self):
        name, host, size = self.name("v"), self.rng.choice(list(self.nodes)), self.rng.choice(SIZES)
        self.free[name] = host, size
        self.apply(v.volume(name, size, "local", host=host))

    def some_claim(self):
        rng = self.rng
        if self.claims and rng.random() < 0.25:
            return rng.choice(list(self.claims))
        name, of = self.name("c"), rng.choice(["fast", "fast", "local"])
        self.claims[name] = rng.choice(SIZES), of, v.MANY if of == "fast" and rng.random() < 0.3 else v.ONCE
        self.apply(v.claim(name, *self.claims[name]))
        return name

    def add_gang(self):
        rng, name = self.rng, self.name("g")
        group, *pods = b.pod_group(name, rng.choice([1, 1, 2, 3]), created=self.serial)
        for pod in pods:
            claims, gpus = {self.some_claim() for _ in range(rng.choice([1, 1, 2]))}, rng.choice([1, 2, 4])
            pod["spec"] |= v.mounting(*sorted(claims), gpus=gpus)
            self.pods[pod["metadata"]["name"]] = claims, gpus, name
        self.apply(group, *pods)

    def end_gang(self):
        gang = self.pods[self.rng.choice(list(self.pods))][2] if self.pods else None
        for name in [name for name, pod in self.pods.items() if pod[2] == gang]:
            del self.pods[name]
            self.placed.pop(name, None)
            self.scheduler.delete([self.objects.pop(("Pod", name))])

    def match(self, node, placed):
        """A free volume for each unbound local claim on the node, or null."""
        wanted = [each for each in self.claims_on(node, placed) if self.claims[each][1] == "local"]
        wanted = [each for each in wanted if each not in self.reach]
        for chosen in permutations([name for name, (host, _) in self.free.items() if host == node], len(wanted)):
            if all(self.free[each][1] >= self.claims[claim][0] for claim, each in zip(wanted, chosen, strict=True)):
                return dict(zip(wanted, chosen, strict=True))
        return None

    def claims_on(self, node, placed):
        return sorted({claim for pod, at in placed.items() if at == node for claim in self.pods[pod][0]})

    def is_valid(self, placed):
        users = Counter(claim for node in self.nodes for claim in self.claims_on(node, placed))
        for claim in (each for each, count in users.items() if count > 1):
            zones = {node[0] for node in self.nodes if claim in self.claims_on(node, placed)}
            if self.claims[claim][2] == v.ONCE or len(zones) > 1:
                return False
        for node in self.nodes:
            claims = self.claims_on(node, placed)
            disks = [each for each in claims if self.claims[each][1] == "fast"]
            if (
                sum(self.pods[pod][1] for pod, at in placed.items() if at == node) > 8
                or len(disks) > self.limits.get(node, 99)
                or (disks and node[0] not in self.zones)
                or not all(node.startswith(self.reach.get(each, "")) for each in claims)
                or self.match(node, placed) is None
            ):
                return False
        return True

    def schedule(self):
        fresh = loaded(list(self.objects.values())).schedule()
        bound = {row["pod"]: row["node"] for row in rows(self.scheduler.schedule().bindings)}
        assert bound == {row["pod"]: row["node"] for row in rows(fresh.bindings)}
        self.placed |= bound
        assert self.is_valid(self.placed)
        started = {self.pods[pod][2] for pod in bound}
        assert all(name in bound for name, pod in self.pods.items() if pod[2] in started)
        for node in self.nodes:
            self.bind_claims(node)
        self.apply(*(b.bound(self.objects["Pod", pod], node) for pod, node in bound.items()))
        return bound

    def bind_claims(self, node):
        local = self.match(node, self.placed)
        for name in (each for each in self.claims_on(node, self.placed) if each not in self.reach):
            if name in local:
                given, self.reach[name] = self.objects["PersistentVolume", local[name]], node
                del self.free[local[name]]
            else:
                given, self.reach[name] = v.volume(f"pv-{name}", *self.claims[name], zone=node[0]), node[0]
            self.apply(*v.joined(self.objects["PersistentVolumeClaim", name], given))

    def left_out(self):
        """The lone pods that wait although they fit."""
        sizes = Counter(gang for _, _, gang in self.pods.values())
        return [
            name
            for name, (_, _, gang) in self.pods.items()
            if name not in self.placed
            and sizes[gang] == 1
            and any(self.is_valid(self.placed | {name: node}) for node in self.nodes)
        ]


@pytest.mark.seeds(40)
def test_any_history_keeps_the_rules_of_volumes_and_leaves_out_no_pod_that_fits(rng):
    world = World(rng)
    for _ in range(12):
        for _ in range(rng.randint(1, 3)):
            rng.choice([world.add_gang, world.add_gang, world.add_volume, world.add_volume, world.end_gang])()
        while world.schedule():
            pass
        assert not world.left_out()
