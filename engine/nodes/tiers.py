"""The tree that Domain rows describe, as one level per tier."""

import numpy as np

from ..model.patterns import compiled
from ..model.rows import LOWEST_TIER, Domain
from ..model.status import Status
from ..storage.arrays import Array
from .columns import Nodes
from .tree import Level

MAX_TIERS = 20


class Tiers:
    """Owns each node's domain at each tier. It never changes once built."""

    def __init__(self, domains: list[Domain], nodes: Nodes, matched: dict[str, dict[str, bool]]) -> None:
        """`matched` remembers which node names each pattern matches."""
        self.warnings = [(domain, domain.problem.message) for domain in domains if domain.problem]
        self._domains = sorted((each for each in domains if not each.problem), key=lambda each: (each.tier, each.name))
        self.tiers = sorted({domain.tier for domain in self._domains}, reverse=True)
        self._parents: dict[str, int] = {}
        self.fault = self._link()
        self.levels = [] if self.fault else self._levels(nodes, matched)

    def _link(self) -> Status | None:
        if len(self.tiers) > MAX_TIERS:
            return Status("Unsupported", f"the HyperNodes have {len(self.tiers)} tiers; the limit is {MAX_TIERS}")
        tiers = {domain.name: domain.tier for domain in self._domains}
        for index, domain in enumerate(self._domains):
            for child in domain.children:
                if child not in tiers:
                    continue
                if tiers[child] >= domain.tier:
                    return Status("Invalid", f"HyperNode {domain.name} holds {child}, whose tier is not below its own")
                if self._parents.setdefault(child, index) != index:
                    other = self._domains[self._parents[child]].name
                    return Status("Invalid", f"HyperNode {child} is under both {other} and {domain.name}")
        return None

    def _levels(self, nodes: Nodes, matched: dict[str, dict[str, bool]]) -> list[Level]:
        home = np.full(len(nodes), -1, np.int32)
        parents = np.array([*(self._parents.get(domain.name, -1) for domain in self._domains), -1], np.int32)
        tiers = np.array([*(domain.tier for domain in self._domains), -1])
        for index, domain in enumerate(self._domains):
            members = members_of(domain, nodes, matched)
            taken = members[home[members] >= 0]
            above = home[taken]
            while (climbing := (above >= 0) & (above != index)).any():
                above = np.where(climbing, parents[above], above)
            if (above < 0).any():
                name = min(nodes.rows[slot].name for slot in taken[above < 0])
                other = self._domains[home[nodes.slots[name]]].name
                self.warnings.append((domain, f"node {name} is also in {other}, and counts only there"))
            home[members[home[members] < 0]] = index
        names = [domain.name for domain in self._domains]
        levels = []
        for tier in reversed(self.tiers):
            here = tiers[home] == tier
            levels.append(Level(self._name_of(tier), np.where(here, home, -1).astype(np.int32), names))
            home = np.where(here, parents[home], home)
        return levels[::-1]

    def _name_of(self, tier: int) -> str:
        return next((each.tier_name for each in self._domains if each.tier == tier and each.tier_name), f"tier-{tier}")

    def level_named(self, name: str) -> int | None:
        """The level that a tier's name or number stands for. 0 is the whole cluster; null is no such tier."""
        if name == LOWEST_TIER:
            return len(self.tiers)
        number = name.removeprefix("tier:")
        if number != name and number.isdecimal():
            if self.tiers and int(number) > self.tiers[0]:
                return 0
            return next((level for level, tier in enumerate(self.tiers, 1) if tier <= int(number)), None)
        tier = max((domain.tier for domain in self._domains if domain.tier_name == name), default=None)
        return None if tier is None else self.tiers.index(tier) + 1

    def home_of(self, slot: int) -> Domain | None:
        """The narrowest domain that holds a node."""
        return next((self._domains[each.codes[slot]] for each in self.levels[::-1] if each.codes[slot] >= 0), None)

    def exact_level(self, name: str) -> int | None:
        """Like `level_named`, but a number means that very tier."""
        level, number = self.level_named(name), name.removeprefix("tier:")
        is_other = level and number != name and number.isdecimal() and self.tiers[level - 1] != int(number)
        return None if is_other else level

    def codes(self, level: int, size: int) -> Array:
        """Each node's widest domain at or under a level, or -1. A negated level leaves out those under it."""
        codes = np.full(size, -1, np.int32)
        for each in reversed(self.levels[level - 1 :] if level > 0 else self.levels[-level - 1 : -level]):
            codes = np.where(each.codes >= 0, each.codes, codes)
        return codes


def members_of(domain: Domain, nodes: Nodes, matched: dict[str, dict[str, bool]]) -> Array:
    slots = {nodes.slots[name] for name in domain.nodes if name in nodes.slots}
    for selector in domain.node_selectors:
        slots.update(np.flatnonzero(nodes.selected(selector, slice(None))).tolist())
    for pattern in domain.node_patterns:
        known = matched.setdefault(pattern, {})
        for name in known.keys() - nodes.slots.keys():
            del known[name]
        if unseen := nodes.slots.keys() - known.keys():
            search = compiled(pattern).search
            known.update({name: search(name) is not None for name in unseen})
        slots.update(nodes.slots[name] for name, found in known.items() if found)
    return np.array(sorted(slots), np.intp)
