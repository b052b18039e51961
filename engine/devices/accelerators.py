"""Counts other vendors' accelerators as GPUs, so that packing and preemption weigh them as such.

Their nodes and pods get the GPU resource beside their own, and a label and a selector that keep each to its own kind.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from ..model.rows import ACCELERATOR, Key, Node, Requirement, Shape
from ..storage.forking import Mutable
from . import mechanisms
from .mechanisms import confined, with_amount


class Accelerators(Mutable):
    """Owns which nodes have which of them."""

    def __init__(self, gpu: str, names: Iterable[str]) -> None:
        self.names = frozenset(names) - {gpu}
        self._gpu = gpu
        self._on_node: dict[Key, frozenset[str]] = {}
        self._nodes: Counter[frozenset[str]] = Counter()

    def are_on(self, node: Node) -> bool:
        return not self.names.isdisjoint(dict(node.allocatable))

    def note(self, key: Key, node: Node | None, has_gpus: bool) -> None:
        """A node has come, changed or gone."""
        if old := self._on_node.pop(key, None):
            self._nodes[old] -= 1
        if node and (found := self.names.intersection(name for name, amount in node.allocatable if amount)):
            self._on_node[key] = found = found | {self._gpu} if has_gpus else found
            self._nodes[found] += 1

    def counted(self) -> frozenset[str]:
        """Those that some node has, and none beside another."""
        kinds = [each for each, nodes in self._nodes.items() if nodes]
        mixed = (each for each in kinds if len(each) > 1)
        return frozenset[str]().union(*kinds).difference(*mixed)


def node_with_gpus(node: Node, gpu: str, counted: frozenset[str]) -> Node:
    for name, amount in node.allocatable:
        if name in counted and amount:
            labels = node.labels | {mechanisms.LABEL: mechanisms.OTHER, ACCELERATOR: name}
            return replace(node, labels=labels, allocatable=with_amount(node.allocatable, gpu, amount))
    return node


def shape_with_gpus(shape: Shape, gpu: str, counted: frozenset[str]) -> Shape:
    """One that asks for two kinds fits nowhere, and stays as it is."""
    asked = [pair for pair in shape.requests if pair[0] in counted or pair[0] == gpu]
    if len(asked) != 1 or asked[0][0] == gpu or (shape.cards and not shape.cards.demand):
        return shape
    [(name, amount)] = asked
    shape = replace(shape, requests=with_amount(shape.requests, gpu, amount))
    return confined(shape, Requirement(ACCELERATOR, "In", (name,)))
