"""An index of label selectors."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from ..model.rows import Labels, Selector
from .forking import Mutable

Item = TypeVar("Item", bound=Hashable)
_Pair = tuple[str, str]


def _demands(selector: Selector) -> list[list[_Pair]]:
    """For each requirement that lists values, the pairs of which labels must have one."""
    return [[(each.key, value) for value in each.values] for each in selector if each.operator == "In"]


class BySelector(Mutable, Generic[Item]):
    """Owns an index of items by one label that each selector demands, to find the few that might match some labels."""

    def __init__(self) -> None:
        self._by_pair: dict[_Pair, dict[Item, None]] = {}
        self._others: dict[Item, None] = {}

    def __bool__(self) -> bool:
        return bool(self._by_pair or self._others)

    def add(self, selector: Selector, item: Item) -> None:
        if not (demands := _demands(selector)):
            self._others[item] = None
        for pair in min(demands, key=self._crowding, default=()):
            self._by_pair.setdefault(pair, {})[item] = None

    def remove(self, selector: Selector, item: Item) -> None:
        self._others.pop(item, None)
        for pair in self._by_pair.keys() & {pair for pairs in _demands(selector) for pair in pairs}:
            self._by_pair[pair].pop(item, None)
            if not self._by_pair[pair]:
                del self._by_pair[pair]

    def _crowding(self, pairs: list[_Pair]) -> int:
        return sum(len(self._by_pair.get(pair, ())) for pair in pairs)

    def candidates(self, labels: Labels) -> list[Item]:
        return [*self._others, *(item for pair in labels.items() for item in self._by_pair.get(pair, ()))]
