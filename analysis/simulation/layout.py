"""A cluster's nodes and the domains that they lie in, as the simulation and the map see them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from ...engine.cache.cache import Cache
from ...engine.errors import InputError
from ...engine.model.rows import CORDON, HOSTNAME, NODE_NAME, Node, Topology
from ...engine.nodes.tree import Level, Tree
from ...engine.plan.messages import level_title
from ...engine.scoring.mix import MODEL_LABEL
from ...engine.storage.arrays import Array
from .study import EvenCluster

HOST = "host"
MODEL_LABELS = (MODEL_LABEL, "cloud.google.com/gke-accelerator")
EVEN_LEVELS: tuple[str, ...] = ("block", "rack")
#: Its multiples spread evenly, however many are taken.
_GOLDEN_RATIO = 0.6180339887498949


@dataclass(frozen=True)
class Layout:
    """Nodes are in tree order. A *span* counts levels upwards: 0 is a host, and the last is the whole cluster."""

    nodes: list[Node]
    gpus: Array
    #: The name of each span but the last.
    levels: tuple[str, ...]
    #: For each span and node, the number of its domain.
    domains: Array
    #: For each node, the names of its domains above the host, widest first.
    paths: list[list[str]]

    @cached_property
    def total(self) -> int:
        return int(self.gpus.sum())

    @cached_property
    def has_cpus(self) -> bool:
        return any("cpu" in dict(node.allocatable) for node in self.nodes)

    @cached_property
    def models(self) -> tuple[str, set[str]] | None:
        """The label that names the nodes' GPU models, and its values."""
        found = ((key, {node.labels[key] for node in self.nodes if key in node.labels}) for key in MODEL_LABELS)
        return next((each for each in found if each[1]), None)

    def resized(self, size: int) -> "Layout":
        """Racks are left out, or copied into their own block, evenly over the cluster."""
        racks = self.domains[min(1, len(self.levels) - 1)]
        in_turn = np.argsort(racks * _GOLDEN_RATIO % 1, kind="stable")
        sources, copies = in_turn[np.arange(size) % len(in_turn)], np.arange(size) // len(in_turn)
        order = np.lexsort((sources, copies, racks[sources]))
        sources, copies = sources[order], copies[order]
        keys = [
            self.domains[span][sources] * (size + 1) + copies * (span < min(2, len(self.levels)))
            for span in range(len(self.domains))
        ]
        domains = np.array([np.cumsum(np.diff(each, prepend=each[0]) != 0) for each in keys])
        pairs = [
            (source, f"+{copy}" if copy else "") for source, copy in zip(sources.tolist(), copies.tolist(), strict=True)
        ]
        nodes = [replace(self.nodes[source], name=self.nodes[source].name + mark) for source, mark in pairs]
        paths = [
            [*self.paths[source][:-1], *(each + mark for each in self.paths[source][-1:])] for source, mark in pairs
        ]
        return Layout(nodes, self.gpus[sources], self.levels, domains, paths)

    def span_named(self, level: str, where: str) -> int:
        for name in (level, level_title(level).replace("node", HOST)):
            if name in self.levels:
                return self.levels.index(name)
        raise InputError(f"{where}: the cluster has no level {level!r}; it has {', '.join(self.levels)}")

    def tightest_span(self, pods: int, gpus_per_pod: float) -> int:
        """The narrowest span at which an empty domain holds these pods."""
        room = self.gpus // gpus_per_pod
        fitting = (span for span, domains in enumerate(self.domains) if np.bincount(domains, room).max() >= pods)
        return next(fitting, len(self.levels))


def is_schedulable(node: Node) -> bool:
    return node.ready and all(taint.key != CORDON for taint in node.taints)


def even_nodes(cluster: EvenCluster, gpu_resource: str) -> Iterator[Node]:
    allocatable = tuple(sorted({gpu_resource: cluster.gpus_per_node, "pods": 110}.items()))
    digits = len(str(cluster.nodes - 1))
    for number in range(cluster.nodes):
        rack = number // cluster.nodes_per_rack
        labels = {"block": f"block-{rack // cluster.racks_per_block:0{digits}}", "rack": f"rack-{rack:0{digits}}"}
        yield Node(name=f"node-{number:0{digits}}", labels=labels, allocatable=allocatable)


def _levels(cache: Cache, configured: tuple[str, ...], topologies: list[Topology]) -> list[Level]:
    """The configured labels, else those of the first Topology, else HyperNode tiers, else well-known labels."""
    nodes = cache.cluster.nodes
    keys = configured or next((row.levels for row in topologies if not row.problem), ())
    if not keys and cache.cluster.tiers.levels:
        return list(cache.cluster.tiers.levels)
    keys = keys or cache.references.finder.default_levels()
    return [Level(key, nodes.label(key).codes, nodes.label(key).values) for key in keys if key != HOSTNAME]


def layout_of(cache: Cache, configured: tuple[str, ...], topologies: list[Topology]) -> tuple[Layout, Array]:
    """The layout of the nodes that exist, and each one's slot in the engine."""
    nodes = cache.cluster.nodes
    levels = _levels(cache, configured, sorted(topologies, key=lambda row: row.name))
    if levels and level_title(levels[-1].name) == HOST and len(levels[-1].values) >= nodes.present.sum():
        levels.pop()
    tree = Tree(levels, Level(NODE_NAME, nodes.label(NODE_NAME).codes, nodes.label(NODE_NAME).values))
    positions = np.flatnonzero(nodes.present[tree.order])
    slots = tree.order[positions]
    titles = [level_title(level.name) for level in levels]
    names = [
        title if titles.count(title) == 1 and title not in (HOST, "node") else f"{level.name} group"
        for title, level in zip(titles, levels, strict=True)
    ]
    domains = np.array([tree.domain_at(named, positions) for named in range(len(levels) + 1, -1, -1)])
    values = [np.array([*level.values, ""], object)[level.codes[slots]].tolist() for level in levels]
    paths = [list(path) for path in zip(*values, strict=True)] if levels else [[] for _ in slots]
    rows = [nodes.rows[slot] for slot in slots.tolist()]
    return Layout(rows, cache.arrays.allocatable[0, slots], (HOST, *reversed(names)), domains, paths), slots
