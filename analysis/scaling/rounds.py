"""Offers the waiting gangs of a fork new nodes, pool by pool, and notes those that they take."""

from collections.abc import Iterable, Mapping
from itertools import islice

from ...engine.model.status import NEEDS_NODES
from ...engine.plan.columns import rows
from ...engine.plan.gang_rows import gang_table
from ...engine.storage.store import Id
from ..sandbox import Sandbox
from .pools import Fabric, Path, Pool

Place = tuple[Pool, Path]
#: The most new nodes that one round may offer.
_MOST_NODES = 100_000


class Round:
    """Owns a fork with the nodes of earlier rounds, the further ones that it offers, and the gangs that still wait."""

    def __init__(
        self, box: Sandbox, fabric: Fabric, pools: list[Pool], gangs: list[Id], added: Mapping[str, Place]
    ) -> None:
        self._box, self._pools, self._added = box, pools, added
        self._fabric = fabric.with_nodes(path for _, path in added.values())
        self._offered: dict[str, Place] = {}
        self.taken: dict[str, Place] = {}
        self.left = dict.fromkeys(gangs)
        self.started: set[Id] = set()
        self.on_new_nodes: set[Id] = set()
        #: Each gang's namespace, name, kind and queue, and its last reason and message.
        self.titles: dict[Id, tuple[object, ...]] = {}

    def run(self) -> None:
        """Gaps in the racks that there are come first, as a gang can use them together with their neighbours."""
        self._put(self._added)
        self._try()
        for pool in self._pools:
            homes = [*pool.homes * (not pool.is_given), *(path for each, path in self._added.values() if each is pool)]
            if self._lacking():
                self._offer(pool, self._fabric.vacancies(homes))
        for pool in self._pools:
            size, places = 0, self._fabric.new_places(pool.homes[0], pool.is_given)
            # A pool that cannot help shows that with the nodes for the largest gang, twice over for its domain's sake.
            while (pods := self._lacking()) and len(self._offered) < _MOST_NODES:
                size = min(max(2 * max(pods), 4 * size), 2 * sum(pods), _MOST_NODES)
                if not self._offer(pool, islice(places, size)):
                    break

    def _nodes_could_help(self, root: Id) -> bool:
        """A queue that has a share of the cluster gains quota by them."""
        reason, status = self.titles.get(root, (None,) * 6)[4], self._box.info(root).gang_status
        branch = status and status.admission.queue and self._box.cache.queues.branches.get(status.admission.queue)
        return reason in NEEDS_NODES or bool(reason == "Quota" and branch and branch.row.model == "shares")

    def _lacking(self) -> list[int]:
        """The waiting pods of each gang that nodes could help."""
        box = self._box
        gangs = [box.info(root).index for root in self.left if self._nodes_could_help(root)]
        return [int(each) for each in box.arrays.parts.rows["waiting"][box.arrays.gangs.rows["root"][gangs]] if each]

    def _put(self, nodes: Mapping[str, Place]) -> None:
        levels = self._fabric.levels
        self._box.put([pool.node(name, levels[: len(path)], path) for name, (pool, path) in nodes.items()])

    def _offer(self, pool: Pool, paths: Iterable[Path]) -> bool:
        nodes = {f"new node {next(self._fabric.serial):09}": (pool, path) for path in paths}
        self._offered |= nodes
        self._put(nodes)
        return bool(nodes) and self._try()

    def _try(self) -> bool:
        """True if a pod was placed."""
        box = self._box
        last = box.turn([box.info(root).index for root in self.left])
        roots = {gang: status.id for gang, status in zip(last.gangs.tolist(), last.gang_statuses, strict=True)}
        for gang, node in zip(last.bindings.gangs.tolist(), last.bindings.table["node"].to_pylist(), strict=True):
            self.started.add(roots[gang])
            if node in self._offered:
                self.taken[node] = self._offered[node]
            if node in self._offered or node in self._added:
                self.on_new_nodes.add(roots[gang])
        titles = rows(gang_table(last), "namespace", "name", "kind", "queue", "reason", "message")
        self.titles.update(zip(roots.values(), titles, strict=True))
        self.left = dict.fromkeys(filter(box.waits, self.left))
        return bool(len(last.bindings.gangs))
