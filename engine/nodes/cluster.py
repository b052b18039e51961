"""Everything that is derived from nodes: each mask, score, key and tree is made once and then kept up to date."""

from typing import NamedTuple

import numpy as np

from ...kernels.core import Kernel
from ..model.rows import NODE_NAME, Domain, NodePreference, Selector, Taint, Toleration
from ..model.selectors import passes, tolerates
from ..storage.arrays import Array, Arrays
from ..storage.forking import Mutable
from ..storage.resources import Resources
from .cards import CardTable
from .columns import Nodes
from .tiers import Tiers
from .tree import Level, Tree

#: Stands for the tier tree where labels are expected.
TIERS = None
#: A tree's labels, widest first, or TIERS.
TreeName = tuple[str, ...] | None
#: A node label, or a level of the tier tree as `Tiers.codes` takes it.
KeyName = str | int
#: An untolerated PreferNoSchedule taint outweighs preferred affinity, as in kube-scheduler.
_TAINT_PENALTY = 300


class NodeRule(NamedTuple):
    selector: Selector = ()
    #: Of each of these, one selector must hold.
    choices: tuple[tuple[Selector, ...], ...] = ()
    #: Null ignores taints.
    tolerations: tuple[Toleration, ...] | None = None
    #: Keys under which the node must have a value.
    keys: tuple[KeyName, ...] = ()
    ready: bool = True


class NodePreferences(NamedTuple):
    preferences: tuple[NodePreference, ...]
    tolerations: tuple[Toleration, ...]


class Cluster(Mutable):
    def __init__(self, arrays: Arrays, resources: Resources) -> None:
        self.nodes = Nodes(arrays, resources)
        self.cards = CardTable(arrays, self.nodes)
        self.trees: list[Tree] = []
        self.tiers = Tiers([], self.nodes, {})
        #: Set when the kernels have to be given the trees again.
        self.trees_changed = True
        self._arrays = arrays
        self._domains: list[Domain] = []
        self._matched: dict[str, dict[str, bool]] = {}
        self._masks: dict[NodeRule, int] = {}
        self._scores: dict[NodePreferences, int] = {}
        self._keys: dict[KeyName, int] = {}
        self._trees: dict[TreeName, int] = {}
        self.mask(NodeRule())
        self.tree(())

    def mask(self, rule: NodeRule) -> int:
        if (index := self._masks.get(rule)) is None:
            index = self._masks[rule] = self._arrays.mask_freed_at.take()
            self._arrays.make_row("masks", index, spare=index)
            self._arrays.masks[index, : len(self.nodes)] = self.allowed(rule, slice(None))
        return index

    def score(self, preferences: NodePreferences) -> int:
        """-1 where there is nothing to prefer."""
        if not preferences.preferences and not self.has_soft_taints():
            return -1
        if (index := self._scores.get(preferences)) is None:
            index = self._scores[preferences] = len(self._scores)
            self._arrays.make_row("scores", index, spare=index)
            self._arrays.scores[index, : len(self.nodes)] = self._liked(preferences, slice(None))
        return index

    def key(self, name: KeyName) -> int:
        if (index := self._keys.get(name)) is None:
            index = self._keys[name] = self._arrays.key_is_node.take()
            self._arrays.make_row("keys", index)
            self._write_key(name, index)
        return index

    def tree(self, name: TreeName) -> int:
        if (index := self._trees.get(name)) is None:
            index = self._trees[name] = len(self.trees)
            self.trees.append(self._build(name))
            self.trees_changed = True
        return index

    def has_soft_taints(self) -> bool:
        return any(taint.effect == "PreferNoSchedule" for taints in self.nodes.taints.values for taint in taints)

    def allowed(self, rule: NodeRule, slots: Array | slice) -> Array:
        nodes, tolerations = self.nodes, rule.tolerations
        result = nodes.selected(rule.selector, slots)
        for selectors in rule.choices:
            result &= np.any([nodes.selected(selector, slots) for selector in selectors], axis=0)
        if tolerations is not None:
            result &= nodes.taints.table(lambda taints: passes(tolerations, taints or ()))[nodes.taints.codes[slots]]
        for name in rule.keys:
            result &= self._codes(name)[slots] >= 0
        return result & nodes.ready[slots] if rule.ready else result

    def _liked(self, preferences: NodePreferences, slots: Array | slice) -> Array:
        def penalty(taints: tuple[Taint, ...] | None) -> int:
            soft = (taint for taint in taints or () if taint.effect == "PreferNoSchedule")
            return -_TAINT_PENALTY * sum(not tolerates(preferences.tolerations, taint) for taint in soft)

        scores: Array = self.nodes.taints.table(penalty)[self.nodes.taints.codes[slots]]
        for preference in preferences.preferences:
            scores += preference.weight * self.nodes.selected(preference.selector, slots)
        return scores

    def _codes(self, name: KeyName) -> Array:
        return self.nodes.label(name).codes if isinstance(name, str) else self.tiers.codes(name, len(self.nodes))

    def _write_key(self, name: KeyName, index: int) -> None:
        codes = self._codes(name)
        values, dense = np.unique(codes, return_inverse=True)
        self._arrays.keys[index, : len(codes)] = dense - (len(values) > 0 and values[0] < 0)
        present = codes[self.nodes.present]
        self._arrays.key_is_node.rows[index] = np.count_nonzero(values >= 0) == len(present) and (present >= 0).all()

    def _level(self, key: str) -> Level:
        column = self.nodes.label(key)
        return Level(key, column.codes.copy(), column.values, column.in_order())

    def _build(self, name: TreeName) -> Tree:
        levels = self.tiers.levels if name is TIERS else [self._level(key) for key in name]
        return Tree(levels, self._level(NODE_NAME))

    def sync(self, kernel: Kernel, domains: list[Domain] | None = None) -> None:
        """Follow the nodes that changed, and take on new Domain rows if any are given."""
        slots, labels = self.nodes.sync()
        self.cards.sync(slots, kernel)
        grew = len(self.nodes) != len(self.trees[0].order)
        if domains is not None:
            self._domains = domains
            used = {pattern for domain in domains for pattern in domain.node_patterns}
            self._matched = {pattern: known for pattern, known in self._matched.items() if pattern in used}
        new_tiers = domains is not None or bool(self._domains and (grew or labels))
        if new_tiers:
            self.tiers = Tiers(self._domains, self.nodes, self._matched)
        for rule, index in self._masks.items():
            changed = np.arange(len(self.nodes)) if new_tiers and rule.keys else slots
            self._arrays.masks[index, changed] = self.allowed(rule, changed)
        for preferences, index in self._scores.items():
            self._arrays.scores[index, slots] = self._liked(preferences, slots)
        for key, index in self._keys.items():
            if grew or (key in labels if isinstance(key, str) else new_tiers):
                self._write_key(key, index)
        for name, index in self._trees.items():
            if grew or (new_tiers if name is TIERS else not labels.isdisjoint(name)):
                self.trees[index] = self._build(name)
                self.trees_changed = True
        amounts = self._arrays.allocatable[:3, : len(self.nodes)]
        self._arrays.header["capacity"] = amounts.sum(axis=1, dtype=np.float64)
