"""What nodes have for volumes, as amounts beside their allocatable resources."""

from collections import Counter

from msgspec.structs import replace

from ..model.rows import HOSTNAME, AttachLimits, Node, Row, Volume
from ..nodes.columns import Nodes
from ..storage.forking import Mutable
from .catalog import VolumeCatalog
from .pools import PoolName, Profile, host_of, reaches, size_of

_NO_LIMIT = 2**31
_FREE = "volumes of StorageClass"


def attachments(driver: str) -> str:
    """The name of an amount. It has spaces, so that no pod can request it."""
    return f"attachments of {driver}"


def free_volumes(pool: PoolName, size: int | None) -> str:
    """Likewise. No node has those without a size."""
    kind = f"{'block ' * pool.block}{_FREE} {pool.storage_class}"
    kind += f" and attributes {pool.attributes_class}" if pool.attributes_class else ""
    return f"suitable {kind}" if size is None else f"local {kind} of {size:,} bytes or more"


def is_free_volumes(name: str) -> bool:
    return _FREE in name


class Supply(Mutable):
    """Owns the node rows as given, once some node has an attach limit or a local volume. Until then it is empty."""

    def __init__(self, catalog: VolumeCatalog, nodes: Nodes) -> None:
        self._catalog = catalog
        self._nodes = nodes
        self._given: dict[str, Node] = {}
        self._by_host: dict[str, set[str]] = {}
        self._is_active = False
        self._stale: set[str] = set()
        #: As of the last `sync`.
        self._limited: frozenset[str] = frozenset()
        self._sizes: dict[PoolName, tuple[int, ...]] = {}

    def notice_nodes(self, rows: list[Node], present: bool) -> None:
        for row in rows if self._is_active else ():
            host = row.labels.get(HOSTNAME, "")
            named = self._by_host.setdefault(host, set())
            if present:
                self._given[row.name] = row
                named.add(row.name)
            else:
                del self._given[row.name]
                named.discard(row.name)
            self._stale.update(named if host else (row.name,))
            if not named:
                del self._by_host[host]

    def notice(self, row: Row) -> None:
        if type(row) is AttachLimits:
            self._stale.add(row.name)
        elif type(row) is Volume and row.free and (host := host_of(row)):
            self._stale.update(self._by_host.get(host, ()))

    def sync(self, profiles: dict[PoolName, Profile]) -> None:
        """Give the nodes their amounts. `profiles` has the pools whose local volumes are counted."""
        nodes, limited = self._nodes, frozenset(self._catalog.limited)
        sizes = {name: profile.sizes for name, profile in profiles.items() if profile.sizes}
        if (limited, sizes) != (self._limited, self._sizes):
            self._limited, self._sizes = limited, sizes
            if not self._is_active:
                self._is_active = True
                self.notice_nodes([nodes.rows[slot] for name, slot in nodes.slots.items() if nodes.exists(name)], True)
            self._stale.update(self._given)
        stale, self._stale = self._stale, set()
        for name in sorted(stale):
            if row := self._given.get(name):
                own = (each for each in row.allocatable if " " not in each[0])  # it may be a copy of another node
                nodes.put(replace(row, allocatable=(*own, *self._amounts(row).items())))

    def _amounts(self, node: Node) -> Counter[str]:
        limits = self._catalog.limits.get(node.name)
        stated = {each.driver: each.volumes for each in limits.limits} if limits else {}
        amounts = Counter({attachments(driver): stated.get(driver, _NO_LIMIT) for driver in sorted(self._limited)})
        host = node.labels.get(HOSTNAME)
        # Should nodes share a host name, only one of them may count its volumes.
        for name, sizes in self._sizes.items() if host and node.name == min(self._by_host[host]) else ():
            for volume in self._catalog.pools[name].free.get(host, {}).values():
                if reaches(volume, node.labels):
                    amounts.update(free_volumes(name, size) for size in sizes if size <= size_of(volume))
        return amounts
