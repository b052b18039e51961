"""Finds what is wrong with a plan."""

from collections import defaultdict
from itertools import groupby

from .inter_pod import passes, some_order_passes, terms
from .matching import copies


def victims(world, plan):
    named = {(row["namespace"], row["pod"]): row["node"] for row in plan.evictions.to_pylist()}
    found = {member for member, node in world.running.items() if named.get((member.namespace, member.name)) == node}
    assert len(found) == plan.evictions.num_rows, "an eviction is repeated, or names no running pod"
    return found


def broken_rules(world, gang, placed):
    for rule in gang.rules:
        groups = defaultdict(set)
        for member in rule.members:
            if member in placed:
                groups[member.rank // rule.size if rule.size else 0].add(world.domain(rule.level, placed[member]))
        for domains in groups.values():
            if len(domains) > 1 or None in domains:
                yield f"{gang.name}: {rule.size or 'all'} pods need one {rule.level}, but are in {domains}"


def pod_faults(world, new, before):
    free = world.free(before)
    for member, node in new.items():
        if member.node:
            yield f"{member.name} was bound already"
        if not world.allows(member, node):
            yield f"{node} is closed to {member.spec}"
        if not copies(member.request, free[node]):
            yield f"{node} is overfull"
        free[node].subtract(member.request)
    if any(terms(member, "podAffinity") or "topologySpreadConstraints" in member.spec for member in new):
        if not some_order_passes(world, {member: [node] for member, node in new.items()}, before):
            yield f"no order of the pods passes the inter-pod rules on {list(new.values())}"
        return
    placed = dict(before)
    for member, node in new.items():
        if not passes(world, member, node, placed):
            yield f"a port or anti-affinity is broken on {node}"
        placed[member] = node


def faults(world, plan):
    """Bindings must be valid now, and nominations once the victims and terminating pods are gone."""
    bindings, nominations = world.placement(plan.bindings), world.placement(plan.nominations)
    gone = victims(world, plan)
    staying = {member: node for member, node in world.running.items() if member not in gone and not member.terminating}
    found = [*pod_faults(world, bindings, world.running), *pod_faults(world, nominations, staying | bindings)]
    if bindings.keys() & nominations.keys():
        found.append("a pod is both bound and nominated")
    after = staying | bindings | nominations
    for gang in world.gangs.values():
        if not any(member in bindings or member in nominations for member in gang.members):
            continue
        size = sum(member in after or (member.node is not None and member not in gone) for member in gang.members)
        if size < gang.minimum or size % gang.step:
            found.append(f"{gang.name}: {size} pods, with minimum {gang.minimum} and step {gang.step}")
        found += broken_rules(world, gang, after)
    for row in plan.gangs.to_pylist():
        members = world.gang(row["name"], row["namespace"]).members
        if row["placed"] != sum(member in bindings for member in members):
            found.append(f"`placed` differs from the bindings: {row}")
        if row["state"] == "Pending" and (row["placed"] or not row["reason"] or not row["message"]):
            found.append(f"a pending gang has bindings or no explanation: {row}")
    return found


def check(world, plan):
    assert faults(world, plan) == []


def broken_runs(world, gang, placed, levels):
    """The levels at which some domain holds more than one run of a pod set's ranks."""
    for name, members in gang.pod_sets().items():
        nodes = [placed[member] for member in members if member in placed]
        for level in levels:
            runs = [domain for domain, _ in groupby(world.domain(level, node) for node in nodes) if domain is not None]
            if len(runs) != len(set(runs)):
                yield name, level, nodes
