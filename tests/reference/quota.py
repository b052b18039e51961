"""GPU quota as Kueue and Volcano define it."""

from collections import Counter
from math import inf

from .build import GPU
from .matching import amount


def gpus_by_queue(world, placed, flavor=None):
    """A flavor is the nodes of one pool, so use is counted where the pods really are."""
    used = Counter()
    for gang in world.gangs.values():
        queue = (gang.queue or "").replace("namespace/", f"{gang.namespace}/")
        for member in gang.members:
            if member in placed and flavor in (None, world.label(placed[member], "pool")):
                used[queue] += member.request[GPU]
    return used


def kueue_excess(world, flavor, used):
    """The queues and cohorts that are over a limit. ClusterQueues are named as their LocalQueues."""
    specs = {name: each["spec"] for kind in ("ClusterQueue", "Cohort") for name, each in world.kinds[kind].items()}
    parents = {name: spec.get("cohortName") or spec.get("parentName") for name, spec in specs.items()}
    over = []

    def figures(name):
        listed = [each for group in specs.get(name, {}).get("resourceGroups", ()) for each in group["flavors"]]
        return next((each["resources"][0] for each in listed if each["name"] == flavor), {})

    def visit(name):
        """What the subtree offers to its parent, and what it takes from it."""
        own, below = figures(name), [visit(child) for child in parents if parents[child] == name]
        quota = amount(own.get("nominalQuota", 0)) + sum(offers for offers, _ in below)
        use = used[name] + sum(takes for _, takes in below)
        may_borrow = own.get("borrowingLimit", inf) if parents.get(name) else 0
        if use > quota + may_borrow or (used[name] and not own):
            over.append(name)
        kept = max(0, quota - own.get("lendingLimit", inf))
        return quota - kept, max(0, use - kept)

    for name in {*parents, *parents.values()} - {None}:
        if not parents.get(name):
            visit(name)
    return over


def volcano_excess(world, used):
    """The queues that are over their capability, or eat into the guarantees of others."""
    specs = {name: each["spec"] for kind in ("Queue", "NamespaceQueue") for name, each in world.kinds[kind].items()}
    over = []

    def parent(name):
        stated = specs[name].get("parent", "root")
        if "/" not in name:
            return stated
        return stated.removeprefix("cluster/") if "/" in stated else f"{name.partition('/')[0]}/{stated}"

    def guarantee(name):
        return specs[name].get("guarantee", {}).get("resource", {}).get(GPU, 0)

    def visit(name, ceiling):
        children = [child for child in specs if parent(child) == name]
        shared = max(0, ceiling - sum(map(guarantee, children)))
        use = used[name] + sum(
            visit(child, min(specs[child].get("capability", {}).get(GPU, inf), shared + guarantee(child)))
            for child in children
        )
        if use > ceiling:
            over.append(name)
        return use

    visit("root", sum(allocatable[GPU] for allocatable in world.allocatable.values()))
    return over
