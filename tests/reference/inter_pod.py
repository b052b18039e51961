"""kube-scheduler's filters that depend on other pods. `placed` maps members to nodes."""

from collections import Counter

from .build import HARD
from .matching import copies, ports_clash, selects, selects_node, tolerates_node
from .workloads import labels_of


def terms(member, kind):
    return member.spec.get("affinity", {}).get(kind, {}).get(HARD, ())


def term_matches(world, term, owner, other):
    if "namespaces" in term or "namespaceSelector" in term:
        in_scope = other.namespace in term.get("namespaces", ()) or (
            "namespaceSelector" in term
            and selects(term["namespaceSelector"], labels_of(world.kinds["Namespace"][other.namespace]))
        )
    else:
        in_scope = other.namespace == owner.namespace
    return in_scope and selects(term["labelSelector"], other.labels)


def share(world, key, one, other):
    return world.label(one, key) is not None and world.label(one, key) == world.label(other, key)


def repelling_keys(world, one, other):
    """The topology keys at which either of two pods refuses the other."""
    return {
        term["topologyKey"]
        for owner, target in ((one, other), (other, one))
        for term in terms(owner, "podAntiAffinity")
        if term_matches(world, term, owner, target)
    }


def affinity_holds(world, member, node, placed):
    wanted = terms(member, "podAffinity")
    keys = [term["topologyKey"] for term in wanted]
    if any(world.label(node, key) is None for key in keys):
        return False
    hosts = [at for other, at in placed.items() if all(term_matches(world, term, member, other) for term in wanted)]
    if all(any(share(world, key, node, at) for at in hosts) for key in keys):
        return True
    is_first = not any(world.label(at, key) for at in hosts for key in keys)
    return is_first and all(term_matches(world, term, member, member) for term in wanted)


def spread_holds(world, member, node, placed):
    rules = member.spec.get("topologySpreadConstraints", ())
    if not rules:
        return True
    keyed = [name for name in world.nodes if all(world.label(name, rule["topologyKey"]) for rule in rules)]
    if node not in keyed:
        return False
    for rule in rules:
        key, selector = rule["topologyKey"], rule["labelSelector"]
        counted = [
            name
            for name in keyed
            if (rule.get("nodeAffinityPolicy") == "Ignore" or selects_node(member.spec, world.nodes[name]))
            and (rule.get("nodeTaintsPolicy") != "Honor" or tolerates_node(member.spec, world.nodes[name]))
        ]
        counts = Counter({world.label(name, key): 0 for name in counted})
        counts.update(
            world.label(at, key)
            for other, at in placed.items()
            if at in counted
            and other.namespace == member.namespace
            and not other.terminating
            and selects(selector, other.labels)
        )
        least = min(counts.values()) if len(counts) >= rule.get("minDomains", 1) else 0
        if counts[world.label(node, key)] + selects(selector, member.labels) - least > rule["maxSkew"]:
            return False
    return True


def passes(world, member, node, placed):
    for other, at in placed.items():
        if at == node and ports_clash(member.spec, other.spec):
            return False
        if any(share(world, key, node, at) for key in repelling_keys(world, member, other)):
            return False
    return affinity_holds(world, member, node, placed) and spread_holds(world, member, node, placed)


def some_order_passes(world, choices, placed, accept=lambda placed: True):
    """Whether the members can be added one by one, in any order, each on one of its `choices` of nodes."""
    dead_ends = set()

    def kind(member):
        return member.namespace, repr(member.spec), repr(member.labels), tuple(choices[member])

    kinds = {member: kind(member) for member in choices}

    def extend(added):
        if len(added) == len(choices):
            return accept(added)
        state = frozenset(Counter((kinds[member], node) for member, node in added.items()).items())
        if state in dead_ends:
            return False
        now = placed | added
        free = world.free(now)
        for member in {kinds[each]: each for each in choices if each not in added}.values():
            for node in choices[member]:
                fits = copies(member.request, free[node]) and passes(world, member, node, now)
                if fits and extend(added | {member: node}):
                    return True
        dead_ends.add(state)
        return False

    return extend({})
