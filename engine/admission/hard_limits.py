"""The kernels' records of ResourceQuotas, which all gangs of a namespace draw on."""

from itertools import chain

from ..model.rows import ResourceQuota
from ..storage.arrays import Array, Arrays
from ..storage.forking import Mutable
from ..storage.resources import LARGEST
from ..storage.runs import Interned, Sweep, indexes_in
from ..storage.store import Store
from .resource_quotas import LimitName, Usage


class HardLimits(Mutable):
    """Owns the hard limit records that gangs have needed, and the charges to them."""

    def __init__(self, arrays: Arrays, store: Store) -> None:
        #: By record. Plans share this list, so it is replaced before an index is reused.
        self.names: list[LimitName] = []
        self._arrays = arrays
        self._store = store
        self._limits: Interned[LimitName] = Interned(arrays.hard_limits)
        self._charges: Interned[Usage] = Interned(arrays.charges)

    def charge(self, usages: list[Usage]) -> int:
        """One that covers each of some pods. Pods of one shape differ at most in their limits and scopes."""
        usage = tuple(dict(sorted(set(chain.from_iterable(usages)))).items())
        if (index := self._charges.first.get(usage)) is None:
            index, arrays = self._charges.add(usage), self._arrays
            needs = [arrays.needs.record(amount=min(each, LARGEST), index=self._index(name)) for name, each in usage]
            arrays.charges.rows[index] = arrays.charges.record(first=arrays.needs.extend(needs), count=len(needs))
        return index

    def _index(self, name: LimitName) -> int:
        if (index := self._limits.first.get(name)) is None:
            index, table = self._limits.add(name), self._arrays.hard_limits
            self.names[index : index + 1] = [name]
            table.rows[index] = table.record()
            for row in self._store.all_in(ResourceQuota, name[0]):
                self.update(row)
        return index

    def update(self, row: ResourceQuota) -> None:
        """Take on a quota's figures."""
        for limit in row.limits:
            if (index := self._limits.first.get((row.namespace, row.name, limit.name))) is not None:
                record = self._arrays.hard_limits.rows[index]
                record["hard"], record["used"] = min(limit.hard, LARGEST), min(limit.used, LARGEST)

    def footprint(self) -> int:
        return len(self._charges) + len(self._limits)

    def sweep(self, sweep: Sweep, charges: Array) -> None:
        """Free all but these charges and the limits that they draw on."""
        arrays = self._arrays
        for usage, index in self._charges.sweep(sweep, charges):
            arrays.needs.give_back(int(arrays.charges.rows["first"][index]), len(usage))
        kept = arrays.charges.rows.take(self._charges.firsts())
        self._limits.sweep(sweep, arrays.needs.rows["index"][indexes_in(kept["first"], kept["count"])])
        self.names = self.names.copy()
