"""Everything that is derived from the store, and how each kind of change reaches it."""

import math

import numpy as np

from ...kernels import node_ops, records
from ...kernels.core import Kernel
from ..config import Config
from ..gangs.budgets import Budgets
from ..gangs.costs import Costs
from ..gangs.labels import LabelIndex
from ..gangs.loader import Loader
from ..gangs.options import OptionWriter
from ..gangs.pods import PodWriter
from ..gangs.references import References
from ..gangs.spec import Sources
from ..gangs.tags import Tags
from ..gangs.writer import Writer
from ..model.rows import (
    Budget,
    Domain,
    Flavor,
    Gang,
    Namespace,
    Node,
    Pod,
    PriorityClass,
    Queue,
    Route,
    Row,
    Settings,
    Topology,
    Volume,
)
from ..nodes.cluster import Cluster
from ..queues.history import History
from ..queues.quota import QuotaNodes
from ..queues.tree import QueueTree
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.resources import Resources
from ..storage.store import Id, Store, id_of

_QUEUEING = {Queue, Route, Flavor, Topology, Namespace, Settings}
_WORTH_GROUPING = 16


class Cache(Mutable):
    def __init__(self, store: Store, config: Config, history: History, partial: bool) -> None:
        self.arrays = arrays = Arrays()
        self.kernel = Kernel(arrays)
        self.resources = Resources(arrays, config.gpu_resource)
        self.cluster = Cluster(arrays, self.resources)
        self.quota_nodes = QuotaNodes(arrays, self.resources, config)
        self.references = References(store, arrays, self.cluster, config, partial)
        #: Replaced whenever nodes change.
        self.nodes_epoch = object()
        self._store = store
        self._history = history
        costs = Costs(self.resources, self.cluster.cards, self.references)
        self._options = OptionWriter(
            arrays, self.cluster, self.resources, costs, self.quota_nodes, self.references, config.suspect_nodes
        )
        pods = PodWriter(arrays, self.kernel, self.cluster.nodes, costs, self.quota_nodes, history)
        writer = Writer(arrays, self.cluster, self.resources, costs, self.quota_nodes, self._options, pods)
        self.sources = Sources(config, self.references, Tags(arrays), Budgets(arrays), LabelIndex())
        self.loader = Loader(store, arrays, self.kernel, self.quota_nodes, self.sources, writer, pods)
        self._changed: set[type[Row]] = set()
        header = arrays.header[0]
        header["now"], header["watchdog"], header["minimum_run_time"] = (
            math.nan,
            config.cache_watchdog,
            config.minimum_run_time,
        )
        header["repair_timeout"] = math.inf if config.repair_timeout is None else config.repair_timeout
        header["search_limit"], header["lowest_priority"] = config.search_limit, 2**62
        header["hold_preferred"] = config.hold_preferred
        header["clock"] = header["freed_at"] = header["invalidated_at"] = 1
        header["cache"], header["preemption"], header["reservations"] = (
            config.cache,
            config.preemption,
            bool(config.reserve_after),
        )

    @property
    def queues(self) -> QueueTree:
        return self.references.admissions.tree

    def notice(self, row: Row, present: bool) -> None:
        """A row has entered or left the store."""
        if type(row) is Pod:
            self.loader.touch_pod(id_of(row), row)
        elif type(row) is Gang:
            self.loader.touch_gang(id_of(row))
        elif type(row) is Node and present:
            self.cluster.nodes.put(row)
        elif type(row) is Node:
            self.cluster.nodes.remove(row.name)
        else:
            self._changed.add(type(row))
            if type(row) is Budget:
                self.sources.budgets.notice(row, present)

    def sync(self) -> None:
        """Bring every record up to date with what has been noticed."""
        nodes, changed, self._changed = self.cluster.nodes, self._changed, set()
        names = {nodes.rows[slot].name for slot in nodes.changed}
        if len(newcomers := nodes.newcomers()) >= _WORTH_GROUPING:
            nodes.group_newcomers(self.references.finder.likely_levels(newcomers[0].labels))
        if names or Domain in changed:
            self.cluster.sync(self.kernel, list(self._store.all(Domain)) if Domain in changed else None)
        if names or changed:
            self._unload_affected(changed, names)
        self.loader.load()
        if ghosts := bool(nodes.changed):
            self.cluster.sync(self.kernel)
        reshaped = bool(names) or ghosts or Domain in changed
        helps = self.quota_nodes.sync(self.queues, reshaped)
        if self.cluster.trees_changed:
            self.kernel.set_trees(self.cluster.trees, len(nodes))
            self.cluster.trees_changed = False
        if reshaped:
            node_ops.nodes_changed(self.kernel)
            self.nodes_epoch = object()
        elif helps or Budget in changed:
            self.kernel.wake_all()
        self.loader.write_pods()

    def _unload_affected(self, changed: set[type[Row]], nodes: set[str]) -> None:
        references = self.references
        dropped = references.nodes.refresh(nodes)
        self.loader.templates.clear()
        if changed & {Queue, Settings}:
            references.admissions.tree = QueueTree(self._store)
            self.quota_nodes.stale = True
        if changed & _QUEUEING:
            dropped |= references.queues.refresh()
        if nodes or changed & {Domain, Topology}:
            dropped |= references.levels.refresh() | references.tiers.refresh() | references.smallest_card.refresh()
        if nodes or changed & (_QUEUEING | {Domain}):
            self._options.forget()
        for table, lookup in (
            (PriorityClass, references.priorities),
            (Volume, references.mounts),
            (Namespace, references.namespaces),
        ):
            if table in changed:
                dropped |= lookup.refresh()
        for root in references.dependents.of(dropped) | self._promised_lost_nodes(nodes):
            self.loader.unload(root)

    def _promised_lost_nodes(self, names: set[str]) -> set[Id]:
        """The gangs that a cycle placed on nodes that have now been deleted."""
        nodes, pods = self.cluster.nodes, self.arrays.pods.rows
        lost = [slot for slot in nodes.absent if nodes.rows[slot].name in names]
        if not lost:
            return set()
        gangs = pods["gang"][(pods["state"] >= records.ASSUMED) & np.isin(pods["node"], lost)]
        return {self.arrays.gang_statuses[gang].id for gang in set(gangs.tolist())}

    def weight(self) -> int:
        """Roughly what is kept until the state is derived afresh, whether or not it is still needed."""
        lookups = len(self.references.nodes) + len(self.references.mounts)
        return self.arrays.weight() + self.cluster.nodes.weight() + lookups + len(self._history.usage)
