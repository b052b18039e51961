"""Verifies that every eviction of a plan is allowed, needed and enough.

A plan does not say in which order the gangs had their turns. So a gang's evictions are right if they are right for
some choice of which other gangs held room by then.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import chain, combinations

from .checker import pod_faults, victims
from .policies import Case


def subsets(items):
    """The largest first."""
    return chain.from_iterable(combinations(items, size) for size in range(len(items), -1, -1))


def by_gang(policies, placed):
    grouped = defaultdict(dict)
    for member, node in placed.items():
        grouped[policies.gang_of[member]][member] = node
    return grouped


def placement(policies, gang, flavor, before):
    """Nodes for what a gang of one shape lacks of its minimum, if it fits as things are. Plain first fit."""
    world, held = policies.world, [before[member] for member in gang.members if member in before]
    pods = [member for member in gang.waiting if member not in before][: gang.minimum - len(held)]
    room = world.room(gang.members[0], world.free(before))
    levels = [rule.level for rule in gang.rules]
    for nodes in world.domains(levels[0]).values() if levels else [list(world.nodes)]:
        if policies.of(gang) is policies.kueue:
            nodes = [node for node in nodes if world.label(node, "pool") == flavor]
        if not set(held) <= set(nodes):
            continue
        placed = {}
        for node in nodes:
            for _ in range(min(room.get(node, 0), len(pods) - len(placed))):
                more = placed | {pods[len(placed)]: node}
                if not any(pod_faults(world, more, before)):
                    placed = more
        if len(placed) == len(pods):
            return placed
    return None


def starts(policies, case):
    """Whether the gang may start with these victims, where it was placed or anywhere else in that flavor."""
    staying = {member: node for member, node in case.before.items() if member not in case.victims}
    placed = case.placed
    if any(pod_faults(case.world, placed, staying)):
        placed = placement(policies, case.gang, case.flavor, staying)
    if not placed:
        return False
    case = replace(case, placed=placed)
    return has_quota(policies, case) and not any(policies.objections(case))


def has_quota(policies, case):
    policy = policies.of(case.gang)
    return not policy or policy.has_quota(case.gang, case.flavor, case.after)


def units(policies, members):
    """What can be spared on its own."""
    grouped = by_gang(policies, dict.fromkeys(members))
    whole = [set(pods) for gang, pods in grouped.items() if policies.is_evicted_whole(gang)]
    return whole + [{member} for member in set(members).difference(*whole)]


def enough_among(policies, case, gangs):
    """The names of some of these Kueue gangs that may go, and make way, if there are such. Few are tried."""
    for some in subsets(gangs[:6]):
        gone = {member for gang in some for member in gang.members if member in case.before}
        if gone and starts(policies, replace(case, victims=gone)):
            return [gang.name for gang in some]
    return []


def evictable(policies, case):
    """The gangs in the preemptor's cohort and flavor that run, and that its queue's policies name."""
    kueue, world = policies.kueue, policies.world
    root = kueue.tree.path(case.gang.queue)[-1]
    return [
        gang
        for gang in world.gangs.values()
        if policies.of(gang) is kueue and kueue.tree.path(gang.queue)[-1] == root and gang is not case.gang
        if gang.running and all(m in case.before and not policies.is_protected(m) for m in gang.running)
        if world.label(gang.running[0].node, "pool") == case.flavor and kueue.passes(case.gang, gang)
    ]


def borrowers_that_suffice(policies, case):
    """A queue that is within its nominal quota takes back what it has lent before it evicts its own work."""
    kueue, queue = policies.kueue, case.gang.queue
    if policies.of(case.gang) is not kueue or all(policies.gang_of[each].queue != queue for each in case.victims):
        return []
    if kueue.tree.borrowed(queue, case.flavor, kueue.used(case.before | case.placed)[case.flavor]):
        return []
    return enough_among(policies, case, [gang for gang in evictable(policies, case) if gang.queue != queue])


def missed(policies):
    """At rest: the Kueue gangs that wait though they could start within nominal quota, after allowed evictions."""
    world, kueue = policies.world, policies.kueue
    for gang in world.gangs.values():
        if policies.of(gang) is kueue and not gang.running:
            for flavor in kueue.flavors:
                if not (placed := placement(policies, gang, flavor, {})):
                    continue
                case = Case(world, gang, world.running, placed, set())
                gangs = evictable(policies, case)
                own = {member for each in gangs if each.queue == gang.queue for member in each.running}
                if kueue.tree.borrowed(gang.queue, flavor, kueue.used(replace(case, victims=own).after)[flavor]):
                    continue
                if names := enough_among(policies, case, gangs):
                    yield f"{gang.name} waits, though it could evict {names}"


def case_faults(policies, case, *, room_may_be_reserved):
    found = [f"not allowed: {text}" for text in policies.objections(case)]
    if not has_quota(policies, case):
        found.append("not enough: it lacks quota even so")
    if not found and not room_may_be_reserved:
        for unit in units(policies, case.victims):
            if starts(policies, replace(case, victims=case.victims - unit)):
                found.append(f"not needed: {sorted(member.name for member in unit)}")
        if instead := borrowers_that_suffice(policies, case):
            found.append(f"its own queue's work goes before that of borrowers: {instead}")
    return found


def still_waiting(world, rows):
    named = {(row["gang"], row["pod"] if row["uid"] else row["rank"]): row["node"] for row in rows}
    keys = {m: (gang.name, m.name if m.pod else m.rank) for gang in world.gangs.values() for m in gang.waiting}
    return {member: named[key] for member, key in keys.items() if key in named}


def faults(policies, plan, nominated_before=()):
    """`nominated_before` is the last plan's rows. That there is room enough, `checker.faults` verifies."""
    world = policies.world
    gone = {(member.namespace, member.name): member for member in victims(world, plan)}
    nominated = by_gang(policies, world.placement(plan.nominations))
    holders = [*by_gang(policies, world.placement(plan.bindings)).items(), *nominated.items()]
    holders += [
        each for each in by_gang(policies, still_waiting(world, nominated_before)).items() if each not in holders
    ]
    staying = {member: node for member, node in world.running.items() if not member.terminating}
    waiting = [row["name"] for row in plan.gangs.to_pylist() if row["state"] == "Pending"]
    reserved = bool(policies.config.reserve_after and waiting)
    turns = defaultdict(set)
    for row in plan.evictions.to_pylist():
        turns[row["preemptor"]].add(gone[row["namespace"], row["pod"]])
    found = []
    for name, evicted in turns.items():
        if name:
            (gang,) = (each for each in world.gangs.values() if each.name == name)
            placed = nominated.get(gang) or next((pods for each, pods in holders if each is gang), None)
            if not placed:
                found.append(f"{name} evicts, and is not nominated")
                continue
            tries = []
            for some in subsets([pods for each, pods in holders if each is not gang]):
                before = staying | {member: node for pods in some for member, node in pods.items()}
                case = Case(world, gang, before, placed, evicted)
                tries.append(case_faults(policies, case, room_may_be_reserved=reserved))
                if not tries[-1]:
                    break
            found += [f"{name} evicts {sorted(m.name for m in evicted)}, {text}" for text in tries[0] if tries[-1]]
        staying = {member: node for member, node in staying.items() if member not in evicted}
    return found
