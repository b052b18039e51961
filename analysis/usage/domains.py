"""The domains that reports list."""

from typing import NamedTuple

import numpy as np

from ...engine.cache.cache import Cache
from ...engine.nodes.cluster import TIERS
from ...engine.nodes.levels import Levels, Question
from ...engine.nodes.tree import Tree
from ...engine.storage.arrays import Array


class Domains(NamedTuple):
    """The cluster, then each level's domains. Domain d holds the nodes order[bounds[0, d]:bounds[1, d]]."""

    levels: list[str]
    paths: list[str]
    order: Array
    bounds: Array

    def at(self, level: str) -> "Domains":
        first = self.levels.index(level)
        span = slice(first, first + self.levels.count(level))
        return Domains(self.levels[span], self.paths[span], self.order, self.bounds[:, span])

    def sums(self, per_node: Array) -> Array:
        running = np.zeros(len(self.order) + 1, np.int64)
        np.cumsum(per_node.take(self.order), out=running[1:])
        sums: Array = running.take(self.bounds[1]) - running.take(self.bounds[0])
        return sums


def default_tree(cache: Cache) -> Tree:
    """That of the default topology, or else the tier tree. This brings the cache up to date."""
    cluster = cache.cluster
    levels = cache.references.finder.resolve(Question(None, ()))
    assert isinstance(levels, Levels)
    tree = cluster.trees[levels.tree]
    if cluster.tiers.levels and len(tree.levels) <= 1:
        tree = cluster.trees[cluster.tree(TIERS)]
    cache.sync()
    return tree


def default_domains(cache: Cache) -> Domains:
    tree, cluster = default_tree(cache), cache.cluster
    size = len(cluster.nodes)
    names, paths, starts, ends = ["cluster"], [""], [0], [size]
    for named, level in enumerate(tree.levels or (tree.names,), 1):
        firsts = tree.firsts[tree.level_of[named]].tolist()
        for first, end in zip(firsts, [*firsts[1:], size], strict=False):
            node = tree.order[first]
            if level.codes[node] >= 0 and cluster.nodes.present[node]:
                names.append("node" if level is tree.names else level.name)
                paths.append("/".join(tree.path(first, named)))
                starts.append(first)
                ends.append(end)
    return Domains(names, paths, tree.order, np.array([starts, ends], np.intp))
