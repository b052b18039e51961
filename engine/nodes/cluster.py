"""Everything that is derived from nodes: each mask, score, key and tree is made once and then kept up to date."""

from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ...kernels import node_ops, records
from ...kernels.core import Kernel
from ..model.rows import NODE_NAME, Domain, NodePreference, Selector, Shape, Taint, Toleration
from ..model.selectors import passes, tolerates
from ..storage.arrays import Array, Arrays
from ..storage.by_selector import BySelector
from ..storage.forking import Mutable
from ..storage.resources import Resources
from ..storage.runs import Interned, Runs, Sweep
from .cards import CardTable
from .columns import FEW, NodeChanges, Nodes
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

    @staticmethod
    def of(shape: Shape) -> "NodeRule":
        """What a shape itself asks of a node, before its queue, flavors and volumes add theirs."""
        return NodeRule(shape.selector, () if shape.any_of is None else (shape.any_of,), shape.tolerations)

    def alternatives(self) -> list[Selector]:
        """Selectors of which every node that it allows meets one."""
        return [self.selector + each for each in self.choices[0]] if self.choices else [self.selector]


class NodePreferences(NamedTuple):
    preferences: tuple[NodePreference, ...]
    tolerations: tuple[Toleration, ...]


class Cluster(Mutable):
    """Owns the nodes, and the masks, scores, keys and trees over them, each shared by all that ask for the same."""

    def __init__(self, arrays: Arrays, resources: Resources) -> None:
        self.nodes = Nodes(arrays, resources)
        self.cards = CardTable(arrays, self.nodes)
        self.trees: list[Tree] = []
        self.tiers = Tiers([], self.nodes, {})
        #: Set when the kernels have to be given the trees again.
        self.trees_changed = True
        #: Whether a node has had a PreferNoSchedule taint. It stays set, as each change would reload every gang.
        self.has_soft_taints = False
        self._arrays = arrays
        self._domains: list[Domain] = []
        self._matched: dict[str, dict[str, bool]] = {}
        self._masks: Interned[NodeRule] = Interned(arrays.mask_freed_at)
        self._masks_by_selector: BySelector[int] = BySelector()
        self._scores: Interned[NodePreferences] = Interned(Runs())
        self._keys: Interned[KeyName] = Interned(arrays.key_is_node)
        self._trees: Interned[TreeName] = Interned(Runs())
        self.mask(NodeRule())
        self.tree(())

    def mask(self, rule: NodeRule) -> int:
        if (index := self._masks.first.get(rule)) is None:
            index = self._masks.add(rule)
            self._arrays.make_row("masks", index, spare=index)
            for selector in (alternatives := rule.alternatives()):
                self._masks_by_selector.add(selector, index)
            slots = self._slots_named(alternatives)
            self._arrays.masks[index, slots] = self.allowed(rule, slots)
        return index

    def rule_of(self, mask: int) -> NodeRule:
        return self._masks.key_at(mask)

    def _slots_named(self, alternatives: list[Selector]) -> Array | slice:
        """The only slots that can match, where each alternative names its nodes. Else all slots."""
        slots, names = self.nodes.slots, list[str]()
        for selector in alternatives:
            named = next((each for each in selector if each.key == NODE_NAME and each.operator == "In"), None)
            if named is None:
                return slice(len(self.nodes))
            names += named.values
        return np.array([slots[name] for name in names if self.nodes.exists(name)], np.intp)

    def score(self, preferences: NodePreferences) -> int:
        """-1 where there is nothing to prefer."""
        if not preferences.preferences and not self.has_soft_taints:
            return -1
        if (index := self._scores.first.get(preferences)) is None:
            index = self._scores.add(preferences)
            self._arrays.make_row("scores", index, spare=index)
            self._arrays.scores[index, : len(self.nodes)] = self._scored(preferences, slice(None))
        return index

    def key(self, name: KeyName) -> int:
        if (index := self._keys.first.get(name)) is None:
            index = self._keys.add(name)
            self._arrays.make_row("keys", index, spare=index)
            self._write_key(name, index)
        return index

    def tree(self, name: TreeName) -> int:
        if (index := self._trees.first.get(name)) is None:
            index = self._trees.add(name)
            self.trees[index : index + 1] = [self._build(name)]
            self.trees_changed = True
        return index

    def allowed(self, rule: NodeRule, slots: Array | slice) -> Array:
        nodes, tolerations = self.nodes, rule.tolerations
        result = nodes.selected(rule.selector, slots)
        for selectors in rule.choices:
            result &= reduce(or_, (nodes.selected(selector, slots) for selector in selectors), False)
        if tolerations is not None:
            result &= nodes.taints.rated(lambda taints: passes(tolerations, taints or ()), slots)
        for name in rule.keys:
            result &= self._codes(name)[slots] >= 0
        return result & nodes.ready[slots] if rule.ready else result

    def _scored(self, preferences: NodePreferences, slots: Array | slice) -> Array:
        def penalty(taints: tuple[Taint, ...] | None) -> int:
            soft = (taint for taint in taints or () if taint.effect == "PreferNoSchedule")
            return -_TAINT_PENALTY * sum(not tolerates(preferences.tolerations, taint) for taint in soft)

        scores = self.nodes.taints.rated(penalty, slots)
        for preference in preferences.preferences:
            scores += preference.weight * self.nodes.selected(preference.selector, slots)
        return scores

    def _codes(self, name: KeyName) -> Array:
        return self.nodes.label(name).codes if isinstance(name, str) else self.tiers.codes(name, len(self.nodes))

    def _write_key(self, name: KeyName, index: int) -> None:
        """Number the values without gaps, so that they stay below the number of nodes."""
        codes = self._codes(name) + 1
        is_used = np.bincount(codes, minlength=1) > 0
        is_used[0] = False
        self._arrays.keys[index, : len(codes)] = (np.cumsum(is_used) - 1).take(codes)
        present = codes[self.nodes.present]
        self._arrays.key_is_node.rows[index] = np.count_nonzero(is_used) == len(present) and present.all()

    def _level(self, key: str) -> Level:
        column = self.nodes.label(key)
        return Level(key, column.codes.copy(), column.values, column.in_order())

    def _build(self, name: TreeName, earlier: tuple[Tree, Array] | None = None) -> Tree:
        levels = self.tiers.levels if name is TIERS else [self._level(key) for key in name]
        return Tree(levels, self._level(NODE_NAME), earlier)

    def bind_trees(self, kernel: Kernel) -> None:
        """Give the kernel the trees, if they have changed."""
        if self.trees_changed:
            kernel.set_trees(self.trees, len(self.nodes))
            self.trees_changed = False

    def set_domains(self, kernel: Kernel, domains: list[Domain]) -> None:
        """Take on new Domain rows, which may move any node."""
        self._domains = domains
        used = {pattern for domain in domains for pattern in domain.node_patterns}
        self._matched = {pattern: known for pattern, known in self._matched.items() if pattern in used}
        self.tiers = Tiers(domains, self.nodes, self._matched)
        for rule, index in self._masks.first.items():
            if any(isinstance(key, int) for key in rule.keys):
                self._arrays.masks[index, : len(self.nodes)] = self.allowed(rule, slice(None))
        for key, index in self._keys.first.items():
            if isinstance(key, int):
                self._write_key(key, index)
        if (tree := self._trees.first.get(TIERS)) is not None:
            self.trees[tree], self.trees_changed = self._build(TIERS), True
        node_ops.all_nodes_changed(kernel)

    def sync(self, kernel: Kernel) -> bool:
        """Follow the nodes that changed, and tell the kernel what that voids. Returns whether it matters at all."""
        if (changes := self.nodes.sync()) is None:
            return False
        slots, arrays = changes.slots, self._arrays
        new_cards = self.cards.sync(slots, kernel)
        moved = self._sync_topology(changes) if changes.labels or changes.presence else False
        before = arrays.masks[:, slots]
        if changes.labels or changes.presence or changes.taints:
            self._sync_masks(slots)
        if changes.resized:
            arrays.header["capacity"] = arrays.allocatable[:3, : len(self.nodes)].sum(axis=1, dtype=np.float64)
        self.bind_trees(kernel)
        if len(slots) > FEW:
            node_ops.all_nodes_changed(kernel)
            return True
        after = arrays.masks[:, slots]
        has_more = changes.larger | (after > before).any(axis=0) | (moved or new_cards) & self.nodes.present[slots]
        node_ops.some_nodes_changed(
            kernel, slots, slots[has_more], (after != before).any(axis=1), changes.resized or new_cards, moved
        )
        return True

    def _sync_topology(self, changes: NodeChanges) -> bool:
        """Returns whether any node may have other neighbours than before."""
        labels, moved = changes.labels, False
        if self._domains:
            self.tiers = Tiers(self._domains, self.nodes, self._matched)
        for key, index in self._keys.first.items():
            if changes.presence or (key in labels if isinstance(key, str) else self._domains):
                self._write_key(key, index)
                moved = True
        renamed = NODE_NAME in labels
        for name, index in self._trees.first.items():
            if renamed or (self._domains if name is TIERS else not labels.isdisjoint(name)):
                earlier = (self.trees[index], changes.slots) if len(changes.slots) <= FEW else None
                self.trees[index] = self._build(name, earlier)
                self.trees_changed = moved = True
        return moved

    def _sync_masks(self, slots: Array) -> None:
        arrays, taints = self._arrays, self.nodes.taints
        if len(slots) > FEW:
            masks = set(self._masks.first.values())
        else:
            rows = [self.nodes.rows[slot] for slot in slots.tolist() if slot not in self.nodes.absent]
            candidates = (self._masks_by_selector.candidates(row.labels | {NODE_NAME: row.name}) for row in rows)
            masks = set[int]().union(*candidates)
        arrays.masks[:, slots] = 0
        for index in masks:
            arrays.masks[index, slots] = self.allowed(self._masks.key_at(index), slots)
        for preferences, index in self._scores.first.items():
            arrays.scores[index, slots] = self._scored(preferences, slots)
        self.has_soft_taints |= bool(taints.rated(_has_soft_taint, slots).any())

    def footprint(self) -> int:
        """What a sweep could free at most, in records. A row over all nodes counts for many."""
        rows = len(self._masks) + 4 * (len(self._scores) + len(self._keys)) + 64 * len(self._trees)
        return rows * (1 + len(self.nodes) // 256) + self.cards.footprint()

    def sweep(self, sweep: Sweep, masks: Array, scores: Array, keys: Array, trees: Array) -> None:
        """Free all but these indexes, and those that always exist."""
        for rule, index in self._masks.sweep(sweep, masks, np.array([records.EVERY_NODE])):
            self._arrays.masks[index] = 0
            for selector in rule.alternatives():
                self._masks_by_selector.remove(selector, index)
        self._scores.sweep(sweep, scores)
        self._keys.sweep(sweep, keys)
        for _, index in self._trees.sweep(sweep, trees, np.array([0])):
            self.trees[index], self.trees_changed = self.trees[0], True


def _has_soft_taint(taints: tuple[Taint, ...] | None) -> bool:
    return any(taint.effect == "PreferNoSchedule" for taint in taints or ())
