"""Which tree serves the levels that a gang names."""

from typing import NamedTuple

import numpy as np

from ..model.rows import HOSTNAME, NODE_POOL, Labels, Topology
from ..model.status import Status
from ..storage.forking import Mutable
from ..storage.store import Store
from .cluster import TIERS, Cluster, KeyName

ZONES = ("topology.kubernetes.io/region", "topology.kubernetes.io/zone")
#: The fabric labels of each provider, widest first.
_FABRICS = (
    tuple(f"cloud.google.com/gce-topology-{level}" for level in ("block", "subblock", "host")),
    tuple(f"topology.k8s.aws/network-node-layer-{layer}" for layer in (1, 2, 3, 4)),
    tuple(f"oci.oraclecloud.com/rdma.{level}_id" for level in ("hpc_island", "network_block", "local_block", "host")),
    tuple(f"oci.oraclecloud.com/host.{level}_id" for level in ("network_block", "rack")),
    tuple(f"network.topology.nvidia.com/{level}" for level in ("core", "spine", "leaf")),
    tuple(f"fabric.topograph.run/tier-{tier}" for tier in range(7, -1, -1)),
    ("ib/pkey", "ib/torset"),
)
_HOST_ENDINGS = ("hostname", "-host", ".host_id")
#: NVLink domains. Their names are unique in a cluster, and they need not nest in its switch tree.
_ISLANDS = frozenset(
    ("nvidia.com/gpu.clique", "accelerator.topograph.run/domain", "network.topology.nvidia.com/accelerator")
)
_WELL_KNOWN = _ISLANDS.union(ZONES, *_FABRICS, (NODE_POOL,))
_MOST_LEVELS = 21


class Named(NamedTuple):
    """A level as a gang names it."""

    tree: str
    level: str
    required: bool


class Question(NamedTuple):
    #: The levels of the flavor's topology, if there is one.
    topology: tuple[str, ...] | None
    named: tuple[Named, ...]


class Levels(NamedTuple):
    tree: int
    #: For each level named in the question: its number, and the key under which nodes in its domains have a value.
    numbers: tuple[int, ...]
    keys: tuple[KeyName | None, ...]
    #: The number of the level of single nodes.
    deepest: int
    #: Preferences are scored only once some node has such a taint, so gangs have to hear of it.
    soft_taints: bool


class LevelFinder(Mutable):
    """Answers questions about levels from the nodes and the Topology rows. It owns nothing."""

    def __init__(self, cluster: Cluster, store: Store, configured: tuple[str, ...]) -> None:
        self._cluster = cluster
        self._store = store
        self._configured = configured

    def default_levels(self) -> tuple[str, ...]:
        if self._configured:
            return self._configured
        known = self._cluster.nodes.label_keys
        fabric = next((fabric for fabric in _FABRICS if not known.isdisjoint(fabric)), ())
        return tuple(key for key in (*ZONES, *fabric) if key in known and self._cluster.nodes.distinct(key))

    def likely_levels(self, labels: Labels) -> tuple[str, ...]:
        """The levels above single hosts that gangs will probably name, on nodes that are labelled like this one."""
        stated = (self._configured, *(row.levels for row in self._store.all(Topology)), *_FABRICS)
        levels = next((each for each in stated if not labels.keys().isdisjoint(each)), ())
        return tuple(key for key in levels if key in labels and not key.endswith(_HOST_ENDINGS))

    def resolve(self, question: Question) -> Levels | Status:
        by_tier = [each for each in question.named if each.tree == "tiers"]
        if by_tier and len(by_tier) < len(question.named):
            return Status("Unsupported", "it names both HyperNode tiers and node labels as levels")
        return self._tiers(question) if by_tier else self._on_nodes(question)

    def _on_nodes(self, question: Question) -> Levels | Status:
        """Allows for aliases, and for levels that no node has yet, as in a pool that is scaled to zero."""
        topologies = [row for row in self._store.all(Topology) if not row.problem] if question.named else []
        labels = dict(pair for row in reversed(topologies) for pair in row.aliases)
        named = [each._replace(level=labels.get(each.level, each.level)) for each in question.named]
        known = _WELL_KNOWN.union(self._configured, *(row.levels for row in topologies)) - {HOSTNAME}
        absent = [
            each
            for each in named
            if each.level in known
            and not (
                question.topology and each.tree == "topology" and each.level not in {*question.topology, *_ISLANDS}
            )
            and not self._cluster.nodes.distinct(each.level)
        ]
        present = tuple(each for each in named if each not in absent)
        levels = self._labels(Question(question.topology, present))
        if isinstance(levels, Status):
            return levels
        if required := [each.level for each in absent if each.required]:
            return Status("Capacity", f"no node has the label {required[0]} yet, which it requires as a topology level")
        numbers, keys = dict(zip(present, levels.numbers, strict=True)), dict(zip(present, levels.keys, strict=True))
        return levels._replace(numbers=tuple(numbers.get(each, 0) for each in named), keys=tuple(map(keys.get, named)))

    def _tiers(self, question: Question) -> Levels | Status:
        tiers = self._cluster.tiers
        if tiers.fault:
            return tiers.fault
        numbers = []
        for each in question.named:
            number = tiers.level_named(each.level)
            if number is None and each.required:
                return Status("Invalid", f"no HyperNode has {_tier_text(each.level)}")
            numbers.append(len(tiers.tiers) if number is None else number)
        keys = tuple(number or None for number in numbers)
        return Levels(
            self._cluster.tree(TIERS), tuple(numbers), keys, len(tiers.tiers) + 1, self._cluster.has_soft_taints
        )

    def _labels(self, question: Question) -> Levels | Status:
        wanted = dict.fromkeys(each.level for each in question.named)
        levels = question.topology or self._levels_with(set(wanted) - {HOSTNAME})
        named = [each for each in question.named if each.level != HOSTNAME]
        by_path = {each.level for each in named if each.tree == "topology"} - _ISLANDS
        unknown = [key for key in wanted if key not in levels and key != HOSTNAME]
        for key in unknown:
            if question.topology and key in by_path:
                return Status("Invalid", f"{key} is not a level of its flavor's topology ({', '.join(levels)})")
            if not self._cluster.nodes.distinct(key):
                return Status("Invalid", f"no node has the label {key}, which it names as a topology level")
        if unknown or not _ISLANDS.isdisjoint(wanted):
            levels = self._improvised(levels, named, by_path)
        elif by_value := [each.level for each in question.named if each.tree == "label" and each.level in levels]:
            # Equal values are one domain whatever lies above them, unless the gang names that too.
            first = min(levels.index(key) for key in wanted if key in levels)
            levels = levels[first:] if levels[first] in by_value else levels
        if HOSTNAME in wanted and HOSTNAME not in levels:
            levels = (*levels, HOSTNAME)
        if len(levels) > _MOST_LEVELS:
            return Status("Unsupported", f"it needs {len(levels)} topology levels; the limit is {_MOST_LEVELS}")
        numbers = tuple(levels.index(each.level) + 1 for each in question.named)
        keys = tuple(each.level for each in question.named)
        return Levels(self._cluster.tree(levels), numbers, keys, len(levels) + 1, self._cluster.has_soft_taints)

    def _levels_with(self, wanted: set[str]) -> tuple[str, ...]:
        """Without a flavor: the configured levels, else a Topology that has the wanted ones, else well-known labels."""
        if self._configured and wanted.issubset(self._configured):
            return self._configured
        usable = (row.levels for row in self._store.all(Topology) if not row.problem and wanted.issubset(row.levels))
        return next(usable, None) or self.default_levels()

    def _improvised(self, known: tuple[str, ...], named: list[Named], by_path: set[str]) -> tuple[str, ...]:
        """The wanted labels, the one with fewest values first, and under them the known levels that are finer."""
        distinct = self._cluster.nodes.distinct
        wanted = sorted(dict.fromkeys(each.level for each in named), key=distinct)
        finer = [key for key in known if key not in wanted and distinct(key) > distinct(wanted[-1])]
        required = {each.level for each in named if each.required}
        # A level that is only preferred must not split the domains of a required one.
        wanted.sort(key=lambda key: key not in required and any(self._splits(key, each) for each in required))
        levels: list[str] = []
        for key in wanted:
            path = known[: known.index(key)] if key in by_path and key in known else ()
            levels += [*(each for each in path if each not in wanted), key]
        return tuple(dict.fromkeys((*levels, *finer)))

    def _splits(self, key: str, other: str) -> bool:
        """Whether nodes that agree on the other label differ in this one."""
        nodes = self._cluster.nodes
        mine, theirs = nodes.label(key).codes, nodes.label(other).codes
        one_of_mine = np.zeros(theirs.max(initial=0) + 2, np.int32)
        one_of_mine[theirs] = mine
        return bool(((one_of_mine[theirs] != mine) & (theirs >= 0)).any())


def _tier_text(level: str) -> str:
    number = level.removeprefix("tier:")
    return f"a tier of {number} or lower" if number != level else f"the tier name {level}"
