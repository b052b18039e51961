"""Who may evict whom, as kube-scheduler, Kueue and Volcano state it. Quota is in GPUs alone.

A `Case` is one gang's evictions. Each policy yields what is wrong with the victims that are its concern.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from functools import cache, cached_property
from math import ceil, inf

import yaml

from . import build as b
from .quota import KueueTree, VolcanoTree, gpus_by_queue, queue_of
from .workloads import annotations_of, labels_of

STRATEGIES = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")


class Policies:
    def __init__(self, world, config, now):
        self.world, self.config, self.now = world, config, now
        self.gang_of = {member: gang for gang in world.gangs.values() for member in gang.members}
        self.kueue, self.volcano = Kueue(world, config), Volcano(world)

    def of(self, gang):
        """The policy of the gang's queue, if it has one."""
        return next((each for each in (self.kueue, self.volcano) if queue_of(gang) in each.tree.specs), None)

    def pod_priority(self, member):
        name = member.spec.get("priorityClassName")
        return self.world.kinds["PriorityClass"][name]["value"] if name else 0

    def is_evicted_whole(self, gang):
        return gang.whole or self.of(gang) is self.kueue

    def is_protected(self, member):
        started = datetime.fromisoformat(member.pod["status"]["startTime"]).timestamp()
        if self.now - started < (self.config.minimum_run_time or 0):
            return True
        if annotations_of(member.pod).get("volcano.sh/preemptable") == "false":
            return True
        critical = member.namespace == "kube-system" or member.spec.get("priorityClassName", "").startswith("system-")
        return critical and member.spec.get("schedulerName") == "volcano"

    def may_preempt(self, gang):
        name = gang.members[0].spec.get("priorityClassName")
        return not name or self.world.kinds["PriorityClass"][name].get("preemptionPolicy") != "Never"

    def objections(self, case):
        if not self.may_preempt(case.gang):
            yield "its preemptionPolicy is Never"
        policy, lowest = self.of(case.gang), min(map(self.pod_priority, case.placed))
        for victim in case.victims:
            gang = self.gang_of[victim]
            if self.is_protected(victim):
                yield f"{victim.name} is protected"
            if self.is_evicted_whole(gang) and not {m for m in gang.members if m in case.before} <= case.victims:
                yield f"{gang.name} is evicted in part"
            if not policy or not self.of(gang):
                if self.pod_priority(victim) >= lowest:
                    yield f"{victim.name} has no lower pod priority"
                if policy and self.pod_priority(victim) >= 0:
                    yield f"{victim.name} is in no queue, and is no filler"
            elif self.of(gang) is not policy:
                yield f"{victim.name} is in another scheduler's queue"
        if policy:
            yield from policy.objections(case, {m: self.gang_of[m] for m in case.victims})


@dataclass
class Case:
    """`before` and `placed` give pods their nodes: all that hold room as the gang's turn begins, and its new ones."""

    world: object
    gang: object
    before: dict
    placed: dict
    victims: set

    @cached_property
    def after(self):
        return {member: node for member, node in self.before.items() if member not in self.victims} | self.placed

    @property
    def flavor(self):
        return self.world.label(next(iter(self.placed.values())), "pool")


def in_some_order(units, may_go):
    """Whether all can go one by one, each while `may_go(unit, gone)`."""

    @cache
    def rest_can_go(gone):
        return gone == units or any(may_go(unit, gone) and rest_can_go(gone | {unit}) for unit in units - gone)

    units = frozenset(units)
    return rest_can_go(frozenset())


class Kueue:
    def __init__(self, world, config):
        self.world, self.config, self.tree = world, config, KueueTree(world)
        self.flavors = list(world.kinds["ResourceFlavor"])

    def priority(self, gang):
        name = labels_of(gang.source).get(b.KUEUE + "priority-class")
        return self.world.kinds["WorkloadPriorityClass"][name]["value"] if name else self.world.priority(gang)

    def used(self, placed):
        return {flavor: gpus_by_queue(self.world, placed, flavor) for flavor in self.flavors}

    def has_quota(self, gang, flavor, placed):
        """Whether the gang's pods, which are among `placed`, take no queue over a limit, or further over it."""
        others = {member: node for member, node in placed.items() if member not in gang.waiting}
        used, before = (gpus_by_queue(self.world, each, flavor) for each in (placed, others))
        path = self.tree.path(gang.queue)
        return all(self.tree.excess(name, flavor, used) <= self.tree.excess(name, flavor, before) for name in path)

    def share(self, name, used):
        borrowed = sum(self.tree.borrowed(name, flavor, used[flavor]) for flavor in self.flavors)
        lendable = sum(self.tree.most(self.tree.parents[name], flavor) for flavor in self.flavors)
        weight = self.tree.specs.get(name, {}).get("fairSharing", {}).get("weight", 1)
        return borrowed and (Fraction(borrowed) / Fraction(lendable * weight) if weight * lendable else inf)

    def passes(self, gang, victim):
        field = "withinClusterQueue" if victim.queue == gang.queue else "reclaimWithinCohort"
        policy = self.tree.specs[gang.queue].get("preemption", {}).get(field, "Never")
        ours, theirs = self.priority(gang), self.priority(victim)
        created = [each.source["metadata"]["creationTimestamp"] for each in (gang, victim)]
        return {
            "Never": False,
            "LowerPriority": theirs < ours,
            "LowerOrNewerEqualPriority": theirs < ours or (theirs == ours and created[1] > created[0]),
            "Any": True,
        }[policy]

    def objections(self, case, gangs):
        tree, queue, flavor = self.tree, case.gang.queue, case.flavor
        policy = tree.specs[queue].get("preemption", {})
        victims = {gang for gang in gangs.values() if gang.queue in tree.specs}
        others = {gang for gang in victims if gang.queue != queue}
        for gang in victims:
            if not self.passes(case.gang, gang):
                yield f"its queue's policy spares {gang.name}"
            if tree.path(gang.queue)[-1] != tree.path(queue)[-1]:
                yield f"{gang.name} is in another cohort"
                return
        if victims and not self.may_look_for_quota(case, policy):
            yield "it asks for more than its nominal quota, and may not preempt while it borrows"

        def may_go(gang, gone):
            # The queue's own victims do not change who else borrows.
            staying = {m: node for m, node in case.before.items() if gangs.get(m) not in gone}
            used = self.used(staying)
            if not all(tree.borrowed(name, flavor, used[flavor]) for name in tree.apart(gang.queue, queue)):
                return False
            if not tree.borrowed(queue, flavor, self.used(case.after)[flavor]):
                return True
            if self.config.fair_sharing:
                return self.has_lower_share(case, gang, staying)
            return self.is_closer(case, gang) or self.may_borrow_from(case, gang, policy)

        if not in_some_order(others, may_go):
            yield f"it has no claim to the quota of {sorted(gang.name for gang in others)}"

    def may_look_for_quota(self, case, policy):
        tree, queue, flavor = self.tree, case.gang.queue, case.flavor
        if self.has_quota(case.gang, flavor, case.before | case.placed):
            return True
        if self.used(case.placed)[flavor][queue] <= tree.quota(queue, flavor):
            return True
        used = self.used(case.before | case.placed)[flavor]
        if any(not tree.borrowed(name, flavor, used) for name in tree.path(queue)[:-1]):
            return True
        if self.config.fair_sharing and policy.get("reclaimWithinCohort") != "Never":
            return True
        return policy.get("borrowWithinCohort", {}).get("policy", "Never") != "Never"

    def is_closer(self, case, victim):
        """Whether a subtree that has the gang, but not the victim, has the quota for it."""
        used = self.used(case.before | case.placed)[case.flavor]
        ours = self.tree.apart(case.gang.queue, victim.queue)
        return any(not self.tree.borrowed(name, case.flavor, used) for name in ours)

    def may_borrow_from(self, case, victim, policy):
        borrow, theirs = policy.get("borrowWithinCohort", {}), self.priority(victim)
        below = theirs < self.priority(case.gang) and theirs <= borrow.get("maxPriorityThreshold", inf)
        return borrow.get("policy", "Never") != "Never" and below

    def has_lower_share(self, case, victim, staying):
        ours = self.share(self.tree.apart(case.gang.queue, victim.queue)[-1], self.used(case.after))
        without = {member: node for member, node in staying.items() if member not in victim.members}
        theirs = self.tree.apart(victim.queue, case.gang.queue)[-1]
        initial, final = (self.share(theirs, self.used(each)) for each in (staying, without))
        passed = {"LessThanOrEqualToFinalShare": ours <= final, "LessThanInitialShare": ours < initial}
        return any(passed[name] for name in self.config.preemption_strategies)


class Volcano:
    def __init__(self, world):
        self.world, self.tree = world, VolcanoTree(world)
        maps = [each["data"]["volcano-scheduler.conf"] for each in world.kinds["ConfigMap"].values()]
        conf = yaml.safe_load(maps[0]) if maps else {"actions": "gangpreempt, gangreclaim", "tiers": []}
        self.actions = {each.strip() for each in conf["actions"].split(",")}
        self.plugins = {each["name"]: each for tier in conf["tiers"] for each in tier["plugins"]}
        self.levels = self.plugins.get("capacity", {}).get("arguments", {}).get("ancestorReclaimLevel", 0)
        self.by_weight = not any("deserved" in spec for spec in self.tree.specs.values())

    def priority(self, gang):
        return self.world.priority(gang)

    @cached_property
    def shares(self):
        """The proportion plugin's: GPUs go round by weight, up to what each queue asks for."""
        tree, asked = self.tree, Counter()
        for gang in self.world.gangs.values():
            asked[queue_of(gang)] += sum(member.request[b.GPU] for member in gang.members if not member.terminating)
        names = [name for name in tree.specs if asked[name]]

        def at(level):
            most = {name: min(level * tree.specs[name]["weight"], tree.ceiling(name), asked[name]) for name in names}
            return {name: max(tree.guarantee(name), most[name]) for name in names}

        low, high = 0, tree.total
        for _ in range(40):
            level = (low + high) / 2
            low, high = (level, high) if sum(at(level).values()) < tree.total else (low, level)
        return {name: round(share, 6) for name, share in at(high).items()}

    def deserved(self, name):
        if self.by_weight:
            return self.shares.get(name, 0)
        return max(self.tree.guarantee(name), self.tree.specs[name].get("deserved", {}).get(b.GPU, 0))

    def has_quota(self, gang, flavor, placed):
        used, queue = gpus_by_queue(self.world, placed), queue_of(gang)
        if self.by_weight and used[queue] > ceil(self.deserved(queue)):
            return False
        return not any(self.tree.excess(name, used) for name in self.tree.path(queue))

    def spares_minimum(self, action, switch):
        plugin = self.plugins.get("gang")
        return f"gang{action}" not in self.actions and plugin is not None and plugin.get(switch, True)

    def objections(self, case, gangs):
        tree, queue = self.tree, queue_of(case.gang)
        victims = {member for member, gang in gangs.items() if queue_of(gang) in tree.specs}
        others = {member for member in victims if queue_of(gangs[member]) != queue}
        for member in victims:
            gang = gangs[member]
            action, switch = ("reclaim", "enableReclaimable") if member in others else ("preempt", "enablePreemptable")
            if not {action, f"gang{action}"} & self.actions:
                yield f"{member.name} is evicted without the {action} action"
            if self.spares_minimum(action, switch) and sum(m in case.after for m in gang.members) < gang.minimum:
                yield f"the gang plugin protects {member.name}"
            if member not in others and self.priority(gang) >= self.priority(case.gang):
                yield f"{member.name} has no lower priority"
            if member in others and not tree.specs[queue_of(gang)].get("reclaimable", True):
                yield f"the queue of {member.name} is not reclaimable"
        after = gpus_by_queue(self.world, case.after)
        claimants = tree.path(queue)[:-1][: self.levels + 1]
        if others and all(tree.use(name, after) > ceil(self.deserved(name)) for name in claimants):
            yield "it reclaims more than its queue deserves"

        def may_go(member, gone):
            used = gpus_by_queue(self.world, {m: node for m, node in case.before.items() if m not in gone})
            theirs = queue_of(gangs[member])
            if not self.by_weight and used[theirs] - member.request[b.GPU] < tree.guarantee(theirs):
                return False
            over = tree.apart(theirs, queue)[: self.levels + 1]
            return all(tree.use(name, used) > self.deserved(name) for name in over)

        if not in_some_order(others, may_go):
            yield f"the queues of {sorted(member.name for member in others)} deserve them"
