"""Disruption budgets: their records, and which of them guard a pod."""

from collections.abc import Iterator

from ..model.rows import Budget, Labels, Selector
from ..model.selectors import matches
from ..storage.arrays import Arrays
from ..storage.by_selector import BySelector
from ..storage.forking import Mutable
from ..storage.store import Id, id_of, link


class Budgets(Mutable):
    """Owns the budget records. An update that keeps a budget's selector writes one record and reloads no gang."""

    def __init__(self, arrays: Arrays) -> None:
        #: For each pod that some budgets have counted already, those budgets.
        self.disrupted: dict[Id, set[Id]] = {}
        self._arrays = arrays
        self._rows: dict[Id, Budget] = {}
        self._records: dict[Id, int] = {}
        self._by_namespace: dict[str, BySelector[Id]] = {}
        self._changes: dict[Id, Budget | None] = {}

    def notice(self, row: Budget, present: bool) -> None:
        self._changes[id_of(row)] = row if present else None

    def sync(self) -> tuple[list[tuple[str, Selector]], set[Id]]:
        """Returns the selectors that came or went, with their namespaces, and the pods that are counted differently."""
        selectors: list[tuple[str, Selector]] = []
        pods: set[Id] = set()
        changes, self._changes = self._changes, {}
        for identity, new in changes.items():
            namespace, old = identity[0], self._rows.pop(identity, None)
            self._write(identity, new)
            if not (old and new and old.selector == new.selector):
                selectors += [(namespace, row.selector) for row in (old, new) if row]
                index = self._by_namespace.setdefault(namespace, BySelector())
                if old:
                    index.remove(old.selector, identity)
                if new:
                    index.add(new.selector, identity)
                elif not index:
                    del self._by_namespace[namespace]
            counted = set(_disrupted(new))
            for pod in counted.symmetric_difference(_disrupted(old)):
                link(self.disrupted, pod, identity, pod in counted)
                pods.add(pod)
        return selectors, pods

    def _write(self, identity: Id, row: Budget | None) -> None:
        table = self._arrays.budgets
        if row:
            if identity not in self._records:
                self._records[identity] = table.take()
            self._rows[identity], table.rows["allowed"][self._records[identity]] = row, row.allowed
        elif identity in self._records:
            table.give_back(self._records.pop(identity))

    def guarding(self, namespace: str, labels: Labels, pod: Id | None) -> tuple[int, ...]:
        """The records of the budgets that an eviction of the pod would spend."""
        if (index := self._by_namespace.get(namespace)) is None:
            return ()
        found = set(index.candidates(labels)).difference(self.disrupted.get(pod, ()) if pod else ())
        return tuple(self._records[each] for each in sorted(found) if matches(self._rows[each].selector, labels))


def _disrupted(row: Budget | None) -> Iterator[Id]:
    return ((row.namespace, f"Pod/{name}") for name in row.disrupted) if row else iter(())
