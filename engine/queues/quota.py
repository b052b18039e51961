"""The kernels' queue and cell records. Indexes last, so that running pods keep their charges when queues change."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ...kernels import records
from ..config import Config
from ..model.rows import Amounts, Quota
from ..storage.arrays import Array, Arrays
from ..storage.forking import Mutable
from ..storage.resources import LARGEST, Resources
from ..storage.store import Id
from .shares import UNSET, divide
from .tree import ROOT, Branch, QueueTree

#: No limit. Sums of a few of these still fit 64 bits.
UNLIMITED = 2**60
#: A flavor's reference, or null, and a resource.
Column = tuple[str | None, str]
_POLICIES = {
    "never": records.NEVER,
    "lower": records.LOWER,
    "lower_or_newer": records.LOWER_OR_NEWER,
    "any": records.ANY,
}


@dataclass(slots=True)
class _Figures:
    quota: int = 0
    local_quota: int = 0
    borrow: int = 0
    deserved: int = -1
    guarantee: int = 0
    baseline: int = 0
    scale: float = 0.0
    most: int = 0
    used: int = 0


class QuotaNodes(Mutable):
    def __init__(self, arrays: Arrays, resources: Resources, config: Config) -> None:
        self.stale = True
        #: By cell.
        self.names: list[tuple[Id, Column]] = []
        self.of_queue: dict[Id, dict[Column, int]] = {}
        self._arrays = arrays
        self._resources = resources
        self._config = config
        self._queues: dict[Id, int] = {}
        self._columns: dict[Column, int] = {}
        self._charges: dict[tuple[tuple[int, int], ...], int] = {}
        self._demand: dict[Id, Counter[str]] = {}
        self._shares_stale = False

    def unit(self, resource: str) -> int:
        """What one of a resource counts for in a cell."""
        return 1000 if resource == self._resources.names[0] else 1

    def queue(self, identity: Id) -> int:
        if (index := self._queues.get(identity)) is None:
            index = self._queues[identity] = self._arrays.queues.take()
            self.of_queue[identity] = {}
            self.stale = True
        return index

    def quota_node(self, identity: Id, column: Column) -> int:
        queue = self.queue(identity)
        if (index := self.of_queue[identity].get(column)) is None:
            number = self._columns.setdefault(column, len(self._columns))
            record = (0, 0, 0, -1, 0, 0, 0, 0, 0.0, -1, queue, self._resources.index(column[1]), number)
            index = self.of_queue[identity][column] = self._arrays.quota_nodes.add(record)
            self.names.append((identity, column))
            self.stale = True
        return index

    def charge(self, identity: Id, amounts: list[tuple[Column, int]]) -> int:
        needs = tuple((min(amount, LARGEST), self.quota_node(identity, column)) for column, amount in amounts if amount)
        if (index := self._charges.get(needs)) is None:
            index = self._charges[needs] = self._arrays.charges.add(
                (self._arrays.needs.extend(list(needs)), len(needs))
            )
        return index

    def add_demand(self, identity: Id, amounts: Amounts, sign: int) -> None:
        """What the gangs of a `shares` queue hold or wait for."""
        demand = self._demand.setdefault(identity, Counter())
        for resource, amount in amounts:
            demand[resource] += sign * amount
        self._shares_stale = True

    def sync(self, tree: QueueTree, nodes_changed: bool) -> bool:
        """Bring the records up to date. Returns whether anything changed that could help a gang."""
        shares = (
            [branch for branch in tree.order if branch.row.model == "shares" and _under_root(branch)]
            if (self.stale or self._shares_stale or (nodes_changed and self._demand))
            else []
        )
        changed = self.stale
        if self.stale:
            self._lay_out(tree)
        if shares and (self._demand or len(shares) > 2 or any(branch.stated for branch in shares)):
            changed |= self._divide(shares, tree)
        if self.stale:
            self._write_queues(tree)
        self.stale = self._shares_stale = False
        return changed

    def _lay_out(self, tree: QueueTree) -> None:
        """Give each cell one above it, and work out the lending figures and the use that parents see."""
        figures: dict[int, _Figures] = {}
        parents: dict[int, int] = {}
        own = self._arrays.quota_nodes.rows["own"].tolist()
        for branch in reversed(tree.order):
            self.queue(branch.id)
            stated = {(quota.flavor, quota.resource): quota for quota in branch.row.quotas}
            for column in stated:
                self.quota_node(branch.id, column)
            for column, quota_node in self.of_queue[branch.id].items():
                mine = figures.setdefault(quota_node, _Figures())
                mine.used += own[quota_node] if quota_node < len(own) else 0
                if branch.row.model == "shares":
                    mine.quota = UNLIMITED
                elif column in stated or not branch.row.takes_gangs:
                    _add_own_quota(mine, stated.get(column) or Quota(column[1]), self.unit(column[1]))
                else:
                    continue  # nothing may be borrowed of what a queue has no quota for
                if branch.parent:
                    parents[quota_node] = self.quota_node(branch.parent.id, column)
                    above = figures.setdefault(parents[quota_node], _Figures())
                    above.quota = min(UNLIMITED, above.quota + mine.quota - mine.local_quota)
                    above.used += max(0, mine.used - mine.local_quota)
        for branch in tree.order:
            if branch.row.model == "lending":
                self._weigh(branch, figures, parents)
        rows = self._arrays.quota_nodes.rows
        rows["parent"], rows["used"], rows["local_quota"] = -1, rows["own"], 0
        quota_nodes = list(figures)
        rows["parent"][quota_nodes] = [parents.get(quota_node, -1) for quota_node in quota_nodes]
        for name in ("quota", "local_quota", "borrow", "deserved", "guarantee", "baseline", "scale", "used"):
            rows[name][quota_nodes] = [getattr(each, name) for each in figures.values()]

    def _weigh(self, branch: Branch, figures: dict[int, _Figures], parents: dict[int, int]) -> None:
        """A share is what a queue borrows, over what its parent could lend of that resource, over its weight."""
        lendable: Counter[str] = Counter()
        for (_, resource), quota_node in self.of_queue[branch.parent.id].items() if branch.parent else ():
            lendable[resource] += figures[quota_node].most
        for (_, resource), quota_node in self.of_queue[branch.id].items():
            mine = figures[quota_node]
            mine.most = mine.deserved = mine.baseline = mine.quota
            if quota_node in parents:
                mine.most = min(mine.local_quota + figures[parents[quota_node]].most, mine.quota + mine.borrow)
                mine.scale = 1 / max(1, lendable[resource]) / (branch.row.weight or 1e-100)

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
        return np.where(amounts.sum(axis=1, dtype=np.float64) < UNLIMITED, amounts.sum(axis=1), UNLIMITED)

    def _write_shares(self, quota_nodes: Array, limit: Array, deserved: Array, guarantee: Array) -> bool:
        rows = self._arrays.quota_nodes.rows
        changed = bool((limit > rows["quota"][quota_nodes]).any())
        self._arrays.header["clock"] += bool((deserved != rows["deserved"][quota_nodes]).any())
        rows["quota"][quota_nodes], rows["deserved"][quota_nodes], rows["guarantee"][quota_nodes] = (
            limit,
            deserved,
            np.maximum(guarantee, 0),
        )
        rows["scale"][quota_nodes] = (deserved > 0) / np.maximum(deserved, 1)
        return changed

    def _write_queues(self, tree: QueueTree) -> None:
        for identity, index in self._queues.items():
            quota_nodes = self.of_queue[identity]
            listed = self._arrays.list_of(
                tuple(quota_nodes[column] for column in sorted(quota_nodes, key=lambda each: each[1]))
            )
            branch = tree.branches.get(identity)
            self._arrays.queues.rows[index] = (
                self._record(branch, tree, listed) if branch else (0.0, -1, listed, *(0,) * 10)
            )

    def _record(self, branch: Branch, tree: QueueTree, quota_nodes: int) -> tuple[float, ...]:
        row, settings, shares = branch.row, tree.settings, branch.row.model == "shares"
        ordering = records.BY_FAIR_SHARE if self._config.fair_sharing else records.BY_BORROWING
        is_alone = all(len(each.children) == 1 for each in branch.ancestors())
        has_share = any(quota.deserved or quota.guarantee for quota in row.quotas)
        return (
            float(shares and _by_capacity(branch, tree) and not has_share),
            self._queues[branch.parent.id] if branch.parent else -1,
            quota_nodes,
            records.BY_HEAD if is_alone else records.BY_USE if shares else ordering,
            row.priority,
            row.strict,
            shares and settings.drf is not False,
            row.avoid_borrowing,
            row.avoid_preemption,
            records.NEVER if shares and settings.preempt is False else _POLICIES[row.preempt_within],
            records.NEVER if is_alone or (shares and settings.reclaim is False) else _POLICIES[row.reclaim],
            row.reclaimable,
            -UNLIMITED if row.borrow_preempt_below is None else row.borrow_preempt_below,
        )


def _add_own_quota(figures: _Figures, quota: Quota, unit: int) -> None:
    figures.quota = min(UNLIMITED, figures.quota + unit * quota.nominal)
    figures.local_quota = 0 if quota.lending_limit is None else max(0, figures.quota - unit * quota.lending_limit)
    figures.borrow = UNLIMITED if quota.borrowing_limit is None else min(UNLIMITED, unit * quota.borrowing_limit)


def _under_root(branch: Branch) -> bool:
    return branch.id == ROOT or any(each.id == ROOT for each in branch.ancestors())


def _by_capacity(branch: Branch, tree: QueueTree) -> bool:
    if tree.settings.rules:
        return tree.settings.rules == "capacity"
    return branch.depth > 1 or bool(branch.children) or any(quota.deserved is not None for quota in branch.row.quotas)
