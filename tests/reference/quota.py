"""GPU quota as Kueue and Volcano define it."""

from collections import Counter
from math import inf

from .build import GPU
from .matching import amount


def queue_of(gang):
    return (gang.queue or "").replace("namespace/", f"{gang.namespace}/")


def gpus_by_queue(world, placed, flavor=None):
    """A flavor is the nodes of one pool, so use is counted where the pods really are."""
    used = Counter()
    for gang in world.gangs.values():
        for member in gang.members:
            if member in placed and flavor in (None, world.label(placed[member], "pool")):
                used[queue_of(gang)] += member.request[GPU]
    return used


class Tree:
    """Queues by name: `specs`, and `parents`, which has None for a root."""

    def children(self, name):
        return [child for child, parent in self.parents.items() if parent == name]

    def path(self, name):
        """From the queue up to its root."""
        return [name, *self.path(self.parents.get(name))] if name else []

    def apart(self, name, other):
        """The part of the queue's path that the other is not under."""
        return [each for each in self.path(name) if each not in self.path(other)]


class KueueTree(Tree):
    """ClusterQueues are named as their LocalQueues. `used` is GPUs by ClusterQueue, in the flavor."""

    def __init__(self, world):
        kinds = ("ClusterQueue", "Cohort")
        self.specs = {name: each["spec"] for kind in kinds for name, each in world.kinds[kind].items()}
        self.parents = {name: spec.get("cohortName") or spec.get("parentName") for name, spec in self.specs.items()}
        self.parents = dict.fromkeys(filter(None, self.parents.values())) | self.parents

    def stated(self, name, flavor):
        listed = [each for group in self.specs.get(name, {}).get("resourceGroups", ()) for each in group["flavors"]]
        return next((each["resources"][0] for each in listed if each["name"] == flavor), {})

    def quota(self, name, flavor):
        """Its own, and what its children lend."""
        lent = sum(self.quota(child, flavor) - self.kept(child, flavor) for child in self.children(name))
        return amount(self.stated(name, flavor).get("nominalQuota", 0)) + lent

    def kept(self, name, flavor):
        return max(0, self.quota(name, flavor) - self.stated(name, flavor).get("lendingLimit", inf))

    def use(self, name, flavor, used):
        taken = (self.use(child, flavor, used) - self.kept(child, flavor) for child in self.children(name))
        return used[name] + sum(max(0, each) for each in taken)

    def borrowed(self, name, flavor, used):
        return max(0, self.use(name, flavor, used) - self.quota(name, flavor))

    def borrowing_limit(self, name, flavor):
        return self.stated(name, flavor).get("borrowingLimit", inf) if self.parents[name] else 0

    def most(self, name, flavor):
        """What it could use if nobody else used anything."""
        if not self.parents[name]:
            return self.quota(name, flavor)
        lent = self.kept(name, flavor) + self.most(self.parents[name], flavor)
        return min(lent, self.quota(name, flavor) + self.borrowing_limit(name, flavor))

    def excess(self, name, flavor, used):
        if used[name] and not self.stated(name, flavor):
            return used[name]
        return max(0, self.borrowed(name, flavor, used) - self.borrowing_limit(name, flavor))


class VolcanoTree(Tree):
    """A NamespaceQueue is named `namespace/name`. `used` is GPUs by queue."""

    def __init__(self, world):
        kinds = ("Queue", "NamespaceQueue")
        self.specs = {name: each["spec"] for kind in kinds for name, each in world.kinds[kind].items()}
        self.parents = {"root": None} | {name: self._parent(name) for name in self.specs}
        self.total = sum(allocatable[GPU] for allocatable in world.allocatable.values())

    def _parent(self, name):
        stated = self.specs[name].get("parent", "root")
        if "/" not in name:
            return stated
        return stated.removeprefix("cluster/") if "/" in stated else f"{name.partition('/')[0]}/{stated}"

    def guarantee(self, name):
        return self.specs[name].get("guarantee", {}).get("resource", {}).get(GPU, 0)

    def ceiling(self, name):
        if name == "root":
            return self.total
        parent = self.parents[name]
        shared = max(0, self.ceiling(parent) - sum(map(self.guarantee, self.children(parent))))
        return min(self.specs[name].get("capability", {}).get(GPU, inf), shared + self.guarantee(name))

    def use(self, name, used):
        return used[name] + sum(self.use(child, used) for child in self.children(name))

    def excess(self, name, used):
        return max(0, self.use(name, used) - self.ceiling(name))


def kueue_excess(world, flavor, used):
    """The queues and cohorts that are over a limit, the lowest first."""
    tree = KueueTree(world)
    over = [name for name in tree.parents if tree.excess(name, flavor, used)]
    return sorted(over, key=lambda name: -len(tree.path(name)))


def volcano_excess(world, used):
    """The queues that are over their capability, or eat into the guarantees of others."""
    tree = VolcanoTree(world)
    return [name for name in tree.parents if tree.excess(name, used)]
