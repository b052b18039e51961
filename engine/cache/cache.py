"""Everything that is derived from the store, and how each kind of change reaches it."""

import math

from ...kernels import node_ops
from ...kernels.core import Kernel
from ..admission.hard_limits import HardLimits
from ..config import Config
from ..gangs.budgets import Budgets
from ..gangs.costs import Costs
from ..gangs.labels import LabelIndex
from ..gangs.layouts import Layouts
from ..gangs.loader import Loader
from ..gangs.maintenance import Maintenance
from ..gangs.options import OptionWriter
from ..gangs.pods import PodWriter
from ..gangs.references import References
from ..gangs.spec import Sources
from ..gangs.tags import Tags
from ..gangs.writer import Writer
from ..model.rows import MAINTENANCE, Budget, Domain, ResourceQuota, Row, Topology
from ..nodes.cluster import Cluster
from ..queues.history import History
from ..queues.quota import QuotaNodes
from ..queues.tree import QueueTree
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.memo import Dependencies
from ..storage.resources import Resources
from ..storage.store import RowsByTable, Store

_WORTH_GROUPING = 16


class Cache(Mutable):
    """Owns the arrays, the kernel over them, and all that writes them. `notice` collects changes for `sync`."""

    def __init__(self, store: Store, config: Config, history: History, partial: bool) -> None:
        self.arrays = arrays = Arrays()
        self.kernel = Kernel(arrays)
        self.resources = Resources(arrays, config.gpu_resource)
        self.cluster = Cluster(arrays, self.resources)
        self.quota_nodes = QuotaNodes(arrays, self.resources, self.cluster.nodes, config)
        self.references = References(store, self.cluster, config, partial)
        self.quota_nodes.mark_dirty(set(self.queues.branches))
        #: Replaced whenever nodes change.
        self.nodes_epoch = object()
        self._store = store
        costs = Costs(self.resources, self.cluster.cards, self.references)
        self._layouts = Layouts(arrays, self.cluster, self.resources, costs, self.references, config.suspect_nodes)
        self.options = OptionWriter(arrays, self.resources, costs, self.quota_nodes, self._layouts)
        pods = PodWriter(arrays, self.kernel, self.cluster.nodes, costs, self.quota_nodes, history)
        writer = Writer(arrays, self.cluster, self.resources, costs, self.quota_nodes, self.options, pods)
        self.sources = Sources(
            config,
            self.references,
            Tags(arrays),
            Budgets(arrays),
            LabelIndex(),
            costs,
            HardLimits(arrays, store),
            Maintenance(),
        )
        self.loader = Loader(store, arrays, self.kernel, self.quota_nodes, self.sources, writer, pods)
        #: The rows that have come or gone, other than nodes, gangs and pods.
        self._changed: list[Row] = []
        header = arrays.header[0]
        header["now"], header["watchdog"], header["minimum_run_time"] = (
            math.nan,
            config.cache_watchdog,
            config.minimum_run_time,
        )
        header["search_limit"], header["lowest_priority"] = config.search_limit, 2**62
        header["hold_preferred"] = config.hold_preferred
        header["clock"] = header["freed_at"] = header["invalidated_at"] = 1
        header["cache"], header["reservations"] = config.cache, bool(config.reserve_after)
        header["repack"] = config.repack
        self._allow_evictions()

    @property
    def queues(self) -> QueueTree:
        return self.references.admissions.tree

    def notice(self, rows: RowsByTable, present: bool) -> None:
        """Rows have entered or left the store. One that changes leaves and then enters."""
        self.loader.touch(rows, present)
        if present:
            self.cluster.nodes.put_all(rows.nodes)
        else:
            for node in rows.nodes:
                self.cluster.nodes.remove(node.name)
        self.references.volumes.notice(rows, present)
        self._changed += rows.others
        for row in rows.others:
            if type(row) is Budget:
                self.sources.budgets.notice(row, present)
            elif type(row) is ResourceQuota and present:
                self.sources.hard_limits.update(row)

    def sync(self) -> None:
        """Bring every record up to date with what has been noticed."""
        nodes, epoch, changed, self._changed = self.cluster.nodes, self.nodes_epoch, self._changed, []
        dropped = self.references.volumes.sync()
        if nodes.changed or changed or dropped:
            self._follow(changed, dropped)
        self.loader.load()
        if nodes.changed:  # pods are bound to nodes that are not known yet
            self.cluster.sync(self.kernel)
            self.nodes_epoch = object()
        reshaped = self.nodes_epoch is not epoch
        self.cluster.bind_trees(self.kernel)
        if self.quota_nodes.sync(self.kernel, self.queues, reshaped):
            self.kernel.wake_all()
        elif changed and any(type(row) is Budget for row in changed):
            self.arrays.header["clock"] += 1  # budgets only rank victims, so a proven refusal stands
        self.loader.write_pods()
        if reshaped:
            nodes.release_slots()

    def set_time(self, now: float) -> None:
        """Also compiles again the gangs that a maintenance window now closes to, or opens to."""
        self.arrays.header["now"] = now
        nodes, maintenance = self.cluster.nodes, self.sources.maintenance
        if not maintenance.windows and MAINTENANCE not in nodes.label_keys:
            return
        gangs = self.loader.waiting.gangs()
        changed = maintenance.follow(nodes.label(MAINTENANCE).values, now, self.arrays.gangs.rows["run_time"][gangs])
        if changed.any():
            self.loader.templates.clear()
            for status in self.arrays.gang_statuses[gangs[changed]].tolist():
                self.loader.unload(status.id)
            self.sync()

    def _follow(self, changed: list[Row], dropped: Dependencies) -> None:
        """Take on the changes to nodes and other rows, and unload the gangs that depend on what they changed."""
        nodes, references = self.cluster.nodes, self.references
        lost = list(nodes.absent.intersection(nodes.changed))
        altered = [slot for slot, before in nodes.changed.items() if before]
        dropped |= references.nodes.refresh([nodes.rows[slot].name for slot in nodes.changed])
        dropped |= self._follow_topology({type(row) for row in changed})
        if changed:
            queues = references.admissions.update_tree(changed)
            self.quota_nodes.mark_dirty(queues)
            if queues:  # new rules may entitle a victim to its room
                self.arrays.gangs.rows["evicted_by"] = -1
            self._allow_evictions()
            dropped |= references.refresh(changed, queues)
        if dropped:
            self.loader.templates.clear()
        # A nomination or reservation that its node no longer allows must not hold other room until its turn.
        promises = self.arrays.gangs.rows["promised"]
        gangs = {gang for gang in node_ops.gangs_promised(self.kernel, altered) if promises[gang]}
        promised = [self.arrays.gang_statuses[gang].id for gang in gangs | node_ops.gangs_promised(self.kernel, lost)]
        for root in references.dependents.of(dropped).union(promised):
            self.loader.unload(root)

    def _allow_evictions(self) -> None:
        header, config, is_known = self.arrays.header[0], self.sources.config, self.queues.settings.missing is None
        header["preemption"] = config.preemption and is_known
        header["repair_timeout"] = config.repair_timeout if is_known and config.repair_timeout is not None else math.inf

    def _follow_topology(self, tables: set[type[Row]]) -> Dependencies:
        """Returns the answers that are dropped."""
        cluster, nodes, references = self.cluster, self.cluster.nodes, self.references
        if len(newcomers := nodes.newcomers()) >= _WORTH_GROUPING:
            nodes.group_newcomers(references.finder.likely_levels(newcomers[0].labels))
        reshaped = cluster.sync(self.kernel)
        if moved := cluster.cards.moved:
            cluster.cards.moved = {}
            self.loader.assumptions.renumber(moved)
        if Domain in tables:
            cluster.set_domains(self.kernel, list(self._store.all(Domain)))
        if reshaped or Domain in tables:
            self.nodes_epoch = object()
        elif Topology not in tables:
            return set()
        if dropped := references.levels.refresh() | references.tiers.refresh():
            self._layouts.forget()
        return dropped | references.smallest_card.refresh() | references.creation.follow_nodes(nodes)
