"""The domains of one level, as a number for each node."""

import numpy as np

from ..engine.cache.cache import Cache
from ..engine.errors import InputError
from ..engine.model.rows import HOSTNAME
from ..engine.nodes.cluster import TIERS
from ..engine.nodes.levels import Levels, Named, Question
from ..engine.nodes.tree import Tree
from ..engine.plan.messages import level_title
from ..engine.storage.arrays import Array


class Partition:
    """Owns each node's domain at one level of a tree."""

    def __init__(self, tree: Tree, level: int) -> None:
        """Level 0 is the whole cluster, and the one after the tree's last is that of single nodes."""
        levels = (*tree.levels, tree.names)
        self.name = levels[level - 1].name if level else "cluster"
        self.title = level_title(self.name)
        self._tree, self.number = tree, level
        self._firsts = tree.firsts[tree.level_of[level]]
        self.size = len(self._firsts)
        self.first_nodes: Array = tree.order[self._firsts[: len(tree.order)]]
        self.of_node: Array = tree.domain_at(level, tree.position[:-1])
        #: False for a node that has no value at the level, and so stands alone.
        self.placed: Array = levels[level - 1].codes >= 0 if level else np.ones(len(self.of_node), np.bool_)

    def path(self, domain: int) -> str:
        first = int(self._firsts[domain])
        if self.title == "node":
            return self._tree.names.values[int(self._tree.names.codes[self._tree.order[first]])]
        return "/".join(self._tree.path(first, self.number))

    def sums(self, per_node: Array) -> Array:
        return np.bincount(self.of_node, per_node, self.size).astype(np.int64)


def partition_named(cache: Cache, level: str | None) -> Partition:
    """For a label, the part of it after the slash, or a tier. Null is single nodes."""
    cluster, finder = cache.cluster, cache.references.finder
    if level in (None, "node", HOSTNAME):
        return Partition(cluster.trees[0], 1)
    assert level is not None
    tiers = [each.name for each in cluster.tiers.levels]
    if number := tiers.index(level) + 1 if level in tiers else cluster.tiers.level_named(level):
        return Partition(cluster.trees[cluster.tree(TIERS)], number)
    usual = finder.resolve(Question(None, ()))
    assert isinstance(usual, Levels)
    known = [each.name for each in cluster.trees[usual.tree].levels]
    key = next((each for each in known if level in (each, level_title(each))), level)
    found = finder.resolve(Question(None, (Named("topology", key, True),)))
    if not isinstance(found, Levels):
        choices = ", ".join(dict.fromkeys((*known, *tiers, "node")))
        raise InputError(f"level: {level!r} is neither a node label nor a tier; the levels are {choices}")
    return Partition(cluster.trees[found.tree], found.numbers[0])
