"""Finds the gangs that a new term or budget might select, without looking at the others."""

from collections.abc import Iterable, Iterator

from ..model.rows import Labels, Selector
from ..storage.forking import Mutable
from ..storage.store import Id, link

#: Those of a pod's labels that some selector reads. Pods that agree on them are alike to every term and budget.
Selected = tuple[tuple[str, str], ...]


class LabelIndex(Mutable):
    """Owns the label keys that terms and budgets read, and the gangs that carry each value of those keys."""

    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._gangs: dict[tuple[str, str], set[Id]] = {}

    def selected(self, labels: Labels) -> Selected:
        keys = self._keys
        return () if keys.isdisjoint(labels) else tuple([pair for pair in labels.items() if pair[0] in keys])

    def watch(self, selectors: Iterable[Selector], gangs: Iterator[tuple[Id, Labels]]) -> None:
        """Index the keys of these selectors. `gangs` has all loaded labels, and is read only if a key is new."""
        new = {each.key for selector in selectors for each in selector} - self._keys
        if not new:
            return
        self._keys |= new
        for root, labels in gangs:
            if not new.isdisjoint(labels):
                self.put(root, (labels,), True)

    def put(self, root: Id, all_labels: Iterable[Labels], present: bool) -> None:
        if not (keys := self._keys):
            return
        distinct = {id(labels): labels for labels in all_labels}.values()
        for pair in {(key, labels[key]) for labels in distinct for key in labels if key in keys}:
            link(self._gangs, pair, root, present)

    def candidates(self, selector: Selector) -> set[Id] | None:
        """A superset of the gangs with a pod that matches. Null if the selector demands no value."""
        choices = [
            [self._gangs.get((each.key, value), ()) for value in each.values]
            for each in selector
            if each.operator == "In"
        ]
        return set().union(*min(choices, key=lambda sets: sum(map(len, sets)))) if choices else None
