"""A cluster's nodes by name, and each tree that they are arranged in."""

from collections.abc import Sequence
from typing import NamedTuple

from ...engine.engine import Engine
from ...engine.model.rows import HOSTNAME, Flavor, Node, Topology
from ...engine.model.selectors import matches, selector_of
from ...engine.nodes.levels import ZONES
from ...engine.storage.store import id_of
from ...kernels import records

#: A node's domain at each level, widest first.
Path = tuple[str | None, ...]


class Layout(NamedTuple):
    levels: tuple[str, ...]
    #: For each node that should have a place in it.
    paths: dict[str, Path]

    def domain(self, node: str, depth: int) -> str | None:
        """The path down to a level, as plans give it. Null if the node has no place there."""
        path = self.paths.get(node)
        return None if not path or path[depth] is None else "/".join(filter(None, path[: depth + 1]))


class Survey:
    """Owns the facts about nodes that the checks share."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        nodes, installed = engine.cache.cluster.nodes, engine.cache.arrays.allocatable[records.GPU].tolist()
        self.nodes: dict[str, Node] = {
            name: nodes.rows[slot] for name, slot in sorted(nodes.slots.items()) if slot not in nodes.absent
        }
        self.gpus: dict[str, int] = {name: installed[nodes.slots[name]] for name in self.nodes}
        self.topologies = [row for row in engine.store.all(Topology) if not row.problem]
        self.by_labels = self._by_labels()
        #: Null without HyperNodes, or if they form no tree.
        self.by_tiers = self._by_tiers()
        self.layouts = [*self.by_labels, *([self.by_tiers] if self.by_tiers else [])]

    def labelled(self, levels: tuple[str, ...], names: Sequence[str]) -> Layout:
        return Layout(levels, {name: tuple(map(self.nodes[name].labels.get, levels)) for name in names})

    def _by_labels(self) -> list[Layout]:
        configured, members = self.engine.config.levels, dict[tuple[str, ...], set[str]]()
        if configured or not self.topologies:
            levels = self.engine.cache.references.finder.default_levels()
            members |= {levels: self._carrying(levels)} if levels else {}
        for row in self.topologies:
            flavors = [each for each in self.engine.store.all(Flavor) if each.topology == id_of(row)[1]]
            selectors = [selector_of(each.node_labels) for each in flavors]
            chosen = {name for name, node in self.nodes.items() if any(matches(s, node.labels) for s in selectors)}
            members.setdefault(row.levels, set()).update(chosen if flavors else self._carrying(row.levels))
        # A GPU node that has lost all its labels must not escape notice, unless a flavor means it to have no place.
        plain = [selector_of(each.node_labels) for each in self.engine.store.all(Flavor) if not each.topology]
        placed = set[str]().union(*members.values())
        strays = (name for name in self.nodes if self.gpus[name] and name not in placed)
        next(iter(members.values()), placed).update(
            name for name in strays if not any(each and matches(each, self.nodes[name].labels) for each in plain)
        )
        return [self.labelled(levels, sorted(names)) for levels, names in members.items()]

    def _carrying(self, levels: tuple[str, ...]) -> set[str]:
        """Every node has a zone and a host name, so those do not show that it belongs to a fabric."""
        telling = set(levels).difference(ZONES, (HOSTNAME,)) or set(levels)
        return {name for name, node in self.nodes.items() if not telling.isdisjoint(node.labels)}

    def _by_tiers(self) -> Layout | None:
        cluster = self.engine.cache.cluster
        if not cluster.tiers.levels:
            return None
        columns = [(each.codes.tolist(), [*each.values, None]) for each in cluster.tiers.levels]
        paths = {
            name: path
            for name in self.nodes
            if any(path := tuple(values[codes[cluster.nodes.slots[name]]] for codes, values in columns))
            or self.gpus[name]
        }
        names = [each.name for each in cluster.tiers.levels]
        numbered = zip(names, cluster.tiers.tiers, strict=True)
        return Layout(tuple(name if names.count(name) == 1 else f"tier-{tier}" for name, tier in numbered), paths)
