"""What a pod of some shape takes of its node and of its queue."""

from ..model.rows import Amounts, Shape
from ..nodes.cards import WHOLE, CardTable, accelerator_of, demand_of, is_fraction, thousandths
from ..queues.accounting import Accounting
from ..storage.forking import Mutable
from ..storage.memo import Dependencies
from ..storage.resources import Resources, with_pod
from ..volumes.needs import needs_of
from .references import References


class Costs(Mutable):
    """Turns shapes into requests and quota amounts. It owns nothing."""

    def __init__(self, resources: Resources, cards: CardTable, references: References) -> None:
        self._resources = resources
        self._cards = cards
        self._references = references

    def _thousandths(self, shape: Shape, asked: Dependencies) -> int:
        smallest = self._references.smallest_card.ask(None, asked) if shape.cards and shape.cards.memory else 0
        return thousandths(shape, self._resources.names[0], smallest)

    def request(self, shape: Shape, asked: Dependencies) -> int:
        needs = needs_of(shape)
        amounts = shape.requests + needs.amounts
        if shape.cards and ((share := self._thousandths(shape, asked)) or shape.cards.demand):
            return self._resources.request(with_pod(amounts), self._cards.ask(shape.cards), share, needs.shared)
        if needs.shared:
            return self._resources.request(with_pod(amounts), shared=needs.shared)
        return self._resources.pod_request(amounts)

    def quota(self, shape: Shape, asked: Dependencies) -> Amounts:
        """In the units of quota nodes, which count thousandths of a GPU."""
        gpu = self._resources.names[0]
        others = (pair for pair in with_pod(shape.requests) if pair[0] != gpu)
        share = self._thousandths(shape, asked) + (WHOLE * demand.more_gpus if (demand := demand_of(shape)) else 0)
        return ((gpu, share), *others) if share and not accelerator_of(shape) else tuple(others)

    def charged(self, shape: Shape, accounting: Accounting, asked: Dependencies) -> Amounts:
        return accounting.charged(self.quota(shape, asked), shape, self._resources.names[0], WHOLE)

    def is_mixed(self, shape: Shape) -> bool:
        return is_fraction(shape.cards) and any(name == self._resources.names[0] for name, _ in shape.requests)
