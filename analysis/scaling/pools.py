"""Node pools, and the places where each can grow."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import count

from msgspec.structs import replace

from ...engine.cache.cache import Cache
from ...engine.model.rows import HOSTNAME, MAINTENANCE, NODE_POOL, Node
from ...engine.nodes.levels import ZONES
from ...engine.plan.messages import level_title
from ...engine.scoring.mix import MODEL_LABEL
from ...kernels import records

#: A node's values at each level, widest first.
Path = tuple[str, ...]
_POOL_LABELS = (
    *(NODE_POOL, "eks.amazonaws.com/nodegroup", "karpenter.sh/nodepool", "kubernetes.azure.com/agentpool"),
    *("node.kubernetes.io/instance-type", MODEL_LABEL, "pool"),
)
#: Taints that Kubernetes itself puts on a node for a while.
_PASSING = "node.kubernetes.io/"


def pool_name(node: Node, gpu: str) -> str:
    size = f"{dict(node.allocatable).get(gpu, 0)}-gpu"
    return next((node.labels[key] for key in _POOL_LABELS if key in node.labels), size)


class Fabric:
    """Owns the number of children of each domain, as nodes are added.

    A domain holds at most as many as the largest of its level. A zone, or the only domain of its level, has no limit.
    """

    def __init__(self, nodes: Sequence[Node], levels: Sequence[str]) -> None:
        self.levels = levels
        self._children: defaultdict[Path, set[str]] = defaultdict(set)
        self.serial = count(1)
        for node in nodes:
            if path := self.path_of(node):
                self._add((*path, node.name))
        sizes = [[len(x) for path, x in self._children.items() if len(path) == at] for at in range(len(levels) + 1)]
        is_limited = [at > 0 and len(each) > 1 and levels[at - 1] not in ZONES for at, each in enumerate(sizes)]
        self._limits = [max(each) if limited else None for each, limited in zip(sizes, is_limited, strict=True)]

    def with_nodes(self, paths: Iterable[Path]) -> "Fabric":
        """A copy that has a further node in each of these places."""
        other = copy(self)
        other._children = defaultdict(set, {path: set(each) for path, each in self._children.items()})
        for path in paths:
            other._add((*path, f"#{next(self.serial)}"))
        return other

    def path_of(self, node: Node) -> Path:
        """As far as the node has labels."""
        values = [node.labels.get(level) for level in self.levels]
        return tuple(filter(None, values[: values.index(None)] if None in values else values))

    def _add(self, path: Path) -> None:
        for depth in range(len(path)):
            self._children[path[:depth]].add(path[depth])

    def _has_room(self, domain: Path) -> bool:
        limit = self._limits[len(domain)]
        return limit is None or len(self._children[domain]) < limit

    def vacancies(self, homes: Sequence[Path]) -> Iterator[Path]:
        """A place for each node that the narrowest of these domains have room for."""
        for home in homes if self._limits[-1] else ():
            while len(home) == len(self.levels) and self._has_room(home):
                self._add((*home, f"#{next(self.serial)}"))
                yield home

    def new_places(self, home: Path, is_fixed: bool) -> Iterator[Path]:
        """Places without end, as near the home as there is room. With `is_fixed`, all are inside it."""
        fixed = len(home) * is_fixed
        while True:
            depth = len(home)
            while depth > fixed and not self._has_room(home[:depth]):
                depth -= 1
            fresh = (f"new-{level_title(level)}-{next(self.serial):09}" for level in self.levels[depth:])
            home = (*home[:depth], *fresh)
            self._add((*home, f"#{next(self.serial)}"))
            yield home


class Pool:
    """Owns the node that new ones are copies of, and the domains that the pool has nodes in, the fullest first."""

    def __init__(self, name: str, template: Node, homes: list[Path], is_given: bool) -> None:
        self.name, self.homes, self.is_given = name, homes, is_given
        labels = {key: value for key, value in template.labels.items() if key != MAINTENANCE}
        taints = tuple(each for each in template.taints if not each.key.startswith(_PASSING))
        self.template = replace(template, labels=labels, taints=taints, ready=True)

    def node(self, name: str, levels: Sequence[str], path: Path) -> Node:
        own = {key: name for key in self.template.labels if level_title(key) in ("node", "host")} | {HOSTNAME: name}
        return replace(
            self.template, name=name, labels=self.template.labels | own | dict(zip(levels, path, strict=True))
        )


def _without_daemons(cache: Cache, node: Node) -> Node:
    """Each new node gets the pods of DaemonSets too."""
    arrays, left = cache.arrays, Counter(dict(node.allocatable))
    pods = arrays.pods.rows[: arrays.pods.size]
    is_tied = (pods["node"] == cache.cluster.nodes.slots[node.name]) & (pods["flags"] & records.TIED != 0)
    for request in arrays.requests.rows[pods["request"][is_tied & (pods["state"] == records.BOUND)]]:
        for need in arrays.needs.rows[request["first"] : request["first"] + request["count"]]:
            left[cache.resources.names[need["index"]]] -= int(need["amount"])
    return replace(node, allocatable=tuple(sorted((+left).items())))


def pools_of(cache: Cache, nodes: Sequence[Node], fabric: Fabric, gpu: str) -> list[Pool]:
    """Those without GPUs come first, so that no GPU is bought for pods that need none. Then the largest does."""
    groups: defaultdict[tuple[str, str | None], list[Node]] = defaultdict(list)
    for node in nodes:
        groups[pool_name(node, gpu), node.labels.get(MODEL_LABEL)].append(node)
    pools = []
    for (name, _), members in sorted(groups.items(), key=lambda each: (-len(each[1]), each[0][0])):
        usual = Counter((each.allocatable, each.taints) for each in members).most_common(1)[0][0]
        template = next(each for each in members if (each.allocatable, each.taints) == usual)
        homes = [path for path, _ in Counter(map(fabric.path_of, members)).most_common()]
        pools.append(Pool(name, _without_daemons(cache, template), homes, is_given=False))
    return sorted(pools, key=lambda pool: dict(pool.template.allocatable).get(gpu, 0) > 0)
