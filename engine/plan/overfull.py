"""Warnings for nodes whose running pods hold more than the node has."""

from ...kernels import node_ops, records
from ..cache.cache import Cache
from ..model.quantity import quantity
from ..model.rows import ACCELERATOR
from ..storage.forking import Mutable

Line = tuple[str, str, str, str]
#: How such a warning begins.
OVERFULL = "its pods hold"


class Overfull(Mutable):
    """Owns the excesses of one cache's nodes, as far as the kernel's journal has been read."""

    def __init__(self) -> None:
        #: By node: a resource, what its pods hold and what it has.
        self._excesses: dict[int, tuple[tuple[int, int, int], ...]] = {}
        self._lines: tuple[Line, ...] = ()
        self._epoch: object = None

    def lines(self, cache: Cache) -> tuple[Line, ...]:
        changed = node_ops.update_overfull(cache.kernel, self._excesses)
        if changed or (self._excesses and self._epoch is not cache.nodes_epoch):
            nodes, self._epoch = cache.cluster.nodes, cache.nodes_epoch
            self._lines = tuple(
                ("Node", "", nodes.rows[slot].name, _text(cache.resources.names[resource], held, has))
                for slot, excesses in self._excesses.items()
                if slot not in nodes.absent
                for resource, held, has in excesses
                if resource != records.GPU or ACCELERATOR not in nodes.rows[slot].labels
            )
        return self._lines


def _text(resource: str, held: int, has: int) -> str:
    return f"{OVERFULL} {quantity(resource, held)} {resource}, but it has {quantity(resource, has)} allocatable"
