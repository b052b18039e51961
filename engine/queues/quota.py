"""The kernels' queue and quota node records. Indexes last, so that running pods keep their charges."""

from collections import Counter

import numpy as np

from ...kernels import queue_ops, records
from ...kernels.core import Kernel
from ..config import Config
from ..model.rows import ACCELERATOR, Amounts, Quota
from ..nodes.columns import Nodes
from ..storage.arrays import Array, Arrays, grown
from ..storage.forking import Mutable
from ..storage.resources import LARGEST, Resources
from ..storage.runs import Interned, Runs, Sweep, indexes_in
from ..storage.store import Id
from .shares import UNSET, divide
from .tree import ROOT, Branch, QueueTree

UNLIMITED = queue_ops.UNLIMITED
#: A flavor's reference, or null, and a resource.
Column = tuple[str | None, str]
_POLICIES = {
    "never": records.NEVER,
    "lower": records.LOWER,
    "lower_or_newer": records.LOWER_OR_NEWER,
    "any": records.ANY,
}
_STRATEGIES = {"LessThanOrEqualToFinalShare": records.FINAL_SHARE, "LessThanInitialShare": records.INITIAL_SHARE}
#: What a queue's row says of one of its quota nodes, before its children are counted.
_STATED = np.dtype([("nominal", np.int64), ("lending_limit", np.int64), ("is_listed", np.bool_)], align=True)


class QuotaNodes(Mutable):
    """Owns the queue, quota node and charge records. It rewrites only the queues that changed."""

    def __init__(self, arrays: Arrays, resources: Resources, nodes: Nodes, config: Config) -> None:
        #: By quota node. Plans share this list, so it is replaced before an index is reused.
        self.names: list[tuple[Id, Column]] = []
        self.of_queue: dict[Id, dict[Column, int]] = {}
        self._arrays = arrays
        self._resources = resources
        self._nodes = nodes
        self._config = config
        self._queues: Interned[Id] = Interned(arrays.queues)
        self._quota_nodes: Interned[tuple[Id, Column]] = Interned(arrays.quota_nodes)
        self._columns: Interned[Column] = Interned(Runs())
        self._charges: Interned[tuple[tuple[int, int], ...]] = Interned(arrays.charges)
        self._stated: Array = np.zeros(0, _STATED)
        self._demand: dict[Id, Counter[str]] = {}
        self._dirty: set[Id] = set()
        self._shares_stale = False

    def unit(self, resource: str) -> int:
        """What one of a resource counts for in a quota node."""
        return 1000 if resource == self._resources.names[0] else 1

    def queue(self, identity: Id) -> int:
        if (index := self._queues.first.get(identity)) is None:
            index = self._queues.add(identity)
            self.of_queue[identity] = {}
            self._dirty.add(identity)
        return index

    def quota_node(self, identity: Id, column: Column) -> int:
        if (index := self._quota_nodes.first.get((identity, column))) is None:
            queue, table = self.queue(identity), self._arrays.quota_nodes
            if column not in self._columns.first:
                self._columns.add(column)
            index = self.of_queue[identity][column] = self._quota_nodes.add((identity, column))
            resource, number = self._resources.index(column[1]), self._columns.first[column]
            table.rows[index] = table.record(deserved=-1, parent=-1, queue=queue, resource=resource, column=number)
            self.names[index : index + 1] = [(identity, column)]
            self._dirty.add(identity)
        return index

    def charge(self, identity: Id, amounts: list[tuple[Column, int]]) -> int:
        needs = tuple([(min(each, LARGEST), self.quota_node(identity, column)) for column, each in amounts if each])
        if (index := self._charges.first.get(needs)) is None:
            index, table = self._charges.add(needs), self._arrays.charges
            written = [self._arrays.needs.record(amount=amount, index=node) for amount, node in needs]
            table.rows[index] = table.record(first=self._arrays.needs.extend(written), count=len(needs))
        return index

    def mark_dirty(self, queues: set[Id]) -> None:
        """These queues have come, gone or changed."""
        self._dirty |= queues

    def add_demand(self, identity: Id, amounts: Amounts, sign: int) -> None:
        """What the gangs of a `shares` queue hold or wait for."""
        demand = self._demand.setdefault(identity, Counter())
        for resource, amount in amounts:
            demand[resource] += sign * amount
        self._shares_stale = True

    def sync(self, kernel: Kernel, tree: QueueTree, nodes_changed: bool) -> bool:
        """Bring the records up to date. Returns whether anything changed that could help a gang."""
        changed, shares = bool(self._dirty), tree.shares
        if changed:
            self._lay_out(kernel, tree)
        is_due = changed or self._shares_stale or (nodes_changed and self._demand)
        if is_due and shares and (self._demand or len(shares) > 2 or any(branch.stated for branch in shares)):
            changed |= self._divide(shares, tree)
        self._shares_stale = False
        return changed

    def _lay_out(self, kernel: Kernel, tree: QueueTree) -> None:
        """Rewrite the dirty queues, and have the figures that depend on them worked out again."""
        # Children go first, as they may give their parents new quota nodes.
        for branch in reversed(tree.order):
            if branch.id in self._dirty:
                self._write_quota_nodes(branch)
        for identity in self._dirty & self._queues.first.keys():
            self._write_queue(identity, tree)
        self._dirty = set()
        indexes, lending = self._queues.first, [branch for branch in tree.order if branch.row.model == "lending"]
        every = np.array([indexes[branch.id] for branch in tree.order], np.int32)
        stated = self._stated_for_all()
        queue_ops.add_up(kernel, every, stated["nominal"], stated["lending_limit"])
        weights = np.array([branch.row.weight for branch in lending], np.float64)
        queue_ops.weigh(kernel, np.array([indexes[branch.id] for branch in lending], np.int32), weights)

    def _write_quota_nodes(self, branch: Branch) -> None:
        self.queue(branch.id)
        row = branch.row
        listed = {(quota.flavor, quota.resource): quota for quota in row.quotas}
        for column in listed:
            self.quota_node(branch.id, column)
        for column, index in self.of_queue[branch.id].items():
            quota, unit = listed.get(column) or Quota(column[1]), self.unit(column[1])
            # Nothing may be borrowed of what a queue has no quota for.
            lends = row.model == "lending" and (column in listed or not row.takes_gangs)
            parent = -1
            if branch.parent and (lends or row.model == "shares"):
                parent = self.quota_node(branch.parent.id, column)
            record, stated = self._arrays.quota_nodes.rows[index], self._stated_for_all()[index]
            record["parent"], record["borrow"] = parent, _limit(quota.borrowing_limit, unit) if lends else 0
            stated["nominal"] = _limit(quota.nominal if row.model == "lending" else None, unit)
            stated["lending_limit"] = _limit(quota.lending_limit if lends else None, unit)
            stated["is_listed"] = column in listed

    def _stated_for_all(self) -> Array:
        if len(self._stated) < self._arrays.quota_nodes.size:
            self._stated = grown(self._stated, len(self._arrays.quota_nodes.rows))
        return self._stated

    def _divide(self, shares: list[Branch], tree: QueueTree) -> bool:
        names = [resource for _, resource in self.of_queue[ROOT]]
        rows = {branch.id: row for row, branch in enumerate(shares)}
        stated = np.full((3, len(shares), len(names)), UNSET, np.int64)
        demand = np.zeros(stated.shape[1:], np.int64)
        quota_nodes = np.full(demand.shape, -1)
        for row, branch in enumerate(shares):
            for quota in branch.row.quotas:
                figures = branch.figures(quota)
                stated[:, row, names.index(quota.resource)] = [UNSET if each is None else each for each in figures]
            for (_, resource), quota_node in self.of_queue[branch.id].items():
                quota_nodes[row, names.index(resource)] = quota_node
                demand[row, names.index(resource)] = min(UNLIMITED, self._demand.get(branch.id, Counter())[resource])
        units = np.array([self.unit(name) for name in names], np.int64)
        by_capacity = np.array([_by_capacity(branch, tree) for branch in shares])
        limit, deserved = divide(
            parent=np.array([rows[branch.parent.id] if branch.parent else -1 for branch in shares]),
            weight=np.array([branch.row.weight for branch in shares]),
            capability=stated[0],
            deserved=stated[1],
            guarantee=stated[2],
            demand=-(-demand // units),
            total=self._totals(names),
            by_capacity=by_capacity,
        )
        deserved = np.where(by_capacity[:, None] & (stated[1] < 0) & (stated[2] < 0), -1, deserved)
        used = quota_nodes >= 0
        scaled = (
            np.where(each > UNLIMITED // units, UNLIMITED, np.maximum(each * units, -1))
            for each in (limit, deserved, stated[2])
        )
        return self._write_shares(quota_nodes[used], *(each[used] for each in scaled))

    def _totals(self, names: list[str]) -> Array:
        arrays = self._arrays
        amounts = arrays.allocatable[[self._resources.index(name) for name in names]] * arrays.masks[records.EVERY_NODE]
        if ACCELERATOR in self._nodes.label_keys and (gpu := self._resources.names[0]) in names:
            amounts[names.index(gpu), np.flatnonzero(self._nodes.label(ACCELERATOR).codes >= 0)] = 0
        return np.where(amounts.sum(axis=1, dtype=np.float64) < UNLIMITED, amounts.sum(axis=1), UNLIMITED)

    def _write_shares(self, quota_nodes: Array, limit: Array, deserved: Array, guarantee: Array) -> bool:
        rows = self._arrays.quota_nodes.rows
        changed = bool((limit > rows["quota"][quota_nodes]).any())
        if (deserved != rows["deserved"][quota_nodes]).any():
            self._arrays.header["pending_events"] |= records.VICTIMS_CHANGED
        rows["quota"][quota_nodes], rows["deserved"][quota_nodes], rows["guarantee"][quota_nodes] = (
            limit,
            deserved,
            np.maximum(guarantee, 0),
        )
        rows["scale"][quota_nodes] = (deserved > 0) / np.maximum(deserved, 1)
        return changed

    def _write_queue(self, identity: Id, tree: QueueTree) -> None:
        table, quota_nodes = self._arrays.queues, self.of_queue[identity]
        by_resource = tuple([quota_nodes[column] for column in sorted(quota_nodes, key=lambda each: each[1])])
        if branch := tree.branches.get(identity):
            fields = self._fields(branch, tree)
        else:
            fields = {"parent": -1}
            self._arrays.quota_nodes.rows["parent"][list(by_resource)] = -1
            self._stated_for_all()["is_listed"][list(by_resource)] = False
        table.rows[self._queues.first[identity]] = table.record(quota_nodes=self._arrays.list_of(by_resource), **fields)

    def _fields(self, branch: Branch, tree: QueueTree) -> dict[str, float]:
        row, settings, shares = branch.row, tree.settings, branch.row.model == "shares"
        is_fair = self._config.fair_sharing or bool(settings.fair_sharing)
        strategies = settings.preemption_strategies or self._config.preemption_strategies
        by_capacity = shares and _by_capacity(branch, tree)
        ordering = records.BY_FAIR_SHARE if is_fair else records.BY_BORROWING
        has_share = any(quota.deserved or quota.guarantee for quota in row.quotas)
        never_reclaims = branch.is_alone or (shares and settings.reclaim is False)
        return {
            "idle_share": by_capacity and not has_share,
            "parent": self.queue(branch.parent.id) if branch.parent else -1,
            "ordering": records.BY_HEAD if branch.is_alone else records.BY_USE if shares else ordering,
            "priority": row.priority,
            "strict": row.strict,
            "drf": shares and settings.drf is not False,
            "avoid_borrowing": row.avoid_borrowing,
            "avoid_preemption": row.avoid_preemption,
            "prefer_preemption": row.prefer_preemption,
            "lends": not shares,
            "preempts_to_borrow": row.borrow_preempt_below is not None
            or (is_fair and (row.reclaim != "never" or row.preempt_to_borrow)),
            "strategies": sum({_STRATEGIES[name] for name in strategies}),
            "preempt_within": records.NEVER if shares and settings.preempt is False else _POLICIES[row.preempt_within],
            "reclaim": records.NEVER if never_reclaims else _POLICIES[row.reclaim],
            "reclaimable": row.reclaimable,
            "borrow_preempt_below": -UNLIMITED if row.borrow_preempt_below is None else row.borrow_preempt_below,
            "claims_by_any_resource": by_capacity,
            "ancestor_levels": settings.ancestor_reclaim_level or 0,
            "preempt_spares_minimum": shares and bool(settings.preempt_spares_minimum),
            "reclaim_spares_minimum": shares and bool(settings.reclaim_spares_minimum),
            "keeps_budgets": shares and bool(settings.keep_budgets),
        }

    def footprint(self) -> int:
        return len(self._charges) + len(self._quota_nodes) + len(self._queues)

    def sweep(self, sweep: Sweep, tree: QueueTree, charges: list[Array], gangs: Array) -> tuple[Array, Array]:
        """Free all but these charges, the queues and held quota of these gangs, and what they or the tree need.

        Returns the resources and the lists that are still in use. `sync` has to follow.
        """
        arrays = self._arrays
        for needs, index in self._charges.sweep(sweep, *charges):
            arrays.needs.give_back(int(arrays.charges.rows["first"][index]), len(needs))
        kept = arrays.charges.rows.take(self._charges.firsts())
        in_use = indexes_in(kept["first"], kept["count"]), indexes_in(gangs["first_held"], gangs["held"])
        self._sweep_quota_nodes(sweep, arrays.needs.rows["index"][np.concatenate(in_use)])
        quota_nodes = arrays.quota_nodes.rows.take(self._quota_nodes.firsts())
        self._columns.sweep(sweep, quota_nodes["column"])
        in_tree = np.array([self._queues.first[identity] for identity in tree.branches], np.intp)
        for identity, index in self._queues.sweep(sweep, gangs["queue"], quota_nodes["queue"], in_tree):
            arrays.queues.rows[index] = arrays.queues.record(parent=-1, quota_nodes=arrays.list_of(()))
            del self.of_queue[identity]
            self._demand.pop(identity, None)
        self._demand = {identity: +demand for identity, demand in self._demand.items()}
        return quota_nodes["resource"], arrays.queues.rows["quota_nodes"][: arrays.queues.size]

    def _sweep_quota_nodes(self, sweep: Sweep, charged: Array) -> None:
        table = self._arrays.quota_nodes
        listed, parents = np.flatnonzero(self._stated["is_listed"]), table.rows["parent"][: table.size]
        for (identity, column), index in self._quota_nodes.sweep(sweep, charged, listed, parents):
            table.rows[index] = table.record(deserved=-1, parent=-1)
            del self.of_queue[identity][column]
            self._dirty.add(identity)
        self.names = self.names.copy()


def _limit(amount: int | None, unit: int) -> int:
    return UNLIMITED if amount is None else min(UNLIMITED, unit * amount)


def _by_capacity(branch: Branch, tree: QueueTree) -> bool:
    if tree.settings.rules:
        return tree.settings.rules == "capacity"
    return branch.depth > 1 or bool(branch.children) or any(quota.deserved is not None for quota in branch.row.quotas)
