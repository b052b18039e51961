"""The node rows as one cycle saw them, for messages that are worded later."""

from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter

from ..model.rows import NODE_NAME, Node, Selector


def label_of(node: Node, key: str) -> str | None:
    return node.name if key == NODE_NAME else node.labels.get(key)


class FrozenNodes:
    """Its rows never change, so that plans can share it. It indexes a label when that is first asked for."""

    def __init__(self, rows: Sequence[Node]) -> None:
        self.rows = tuple(rows)
        self._by_label: dict[str, dict[str | None, list[Node]]] = {}

    @cached_property
    def _by_name(self) -> list[Node]:
        return sorted(self.rows, key=attrgetter("name"))

    def candidates(self, selector: Selector) -> Sequence[Node]:
        """Rows among which are all that meet the selector."""
        listing = [each for each in selector if each.operator == "In"]
        found = ([self._index(each.key).get(value, []) for value in each.values] for each in listing)
        fewest = min(found, key=lambda lists: sum(map(len, lists)), default=None)
        return self._by_name if fewest is None else [row for rows in fewest for row in rows]

    def _index(self, key: str) -> dict[str | None, list[Node]]:
        if (index := self._by_label.get(key)) is None:
            index = {}
            for row in self._by_name:
                index.setdefault(label_of(row, key), []).append(row)
            self._by_label[key] = index
        return index
