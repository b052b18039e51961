"""Gives the cycle a scorer, and the arrays that only a scorer reads."""

from collections import Counter

import numpy as np

from ..cache.cache import Cache
from ..model.rows import Gang, Pod, Row, Shape
from ..storage.arrays import Array
from ..storage.forking import Mutable
from .mix import MODEL_LABEL
from .protocol import Scorer, Survey

_MOST_SHAPES = 4096


class ScorerLink(Mutable):
    """Owns what a scorer keeps between cycles: the mix of shapes seen, its data, and a version of each node."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self.seen: Counter[Shape] = Counter()
        self._data: Array | None = None
        self._versions = np.zeros(0, np.int32)
        self._before = np.zeros((0, 0), np.int64)
        self._epoch: object = None

    def see(self, row: Row) -> None:
        """Count the pods of a new object towards the mix."""
        if type(row) is Pod:
            self.seen[row.shape] += 1
        elif type(row) is Gang and not row.owner:
            self.seen.update({each.shape: each.count for each in row.pod_sets})
        if len(self.seen) > _MOST_SHAPES:
            self.seen = Counter(dict(self.seen.most_common(_MOST_SHAPES // 2)))

    def attach(self, cache: Cache) -> tuple[Array, ...]:
        """Returns the arrays that the caller has to keep alive until the cycle is over."""
        arrays, nodes = cache.arrays, cache.cluster.nodes
        column, card_free = nodes.label(MODEL_LABEL), arrays.card_free
        if self._epoch is not cache.nodes_epoch:
            self._epoch, self._data = cache.nodes_epoch, None
        allocatable, smallest = arrays.allocatable[:, : len(nodes)], cache.references.smallest_card.ask(None, set())
        survey = Survey(allocatable, column.codes, column.values, self.seen, cache.resources.names[0], smallest)
        self._data = self._scorer.prepare(survey, self._data)
        now = self._node_state(cache, card_free)
        if now.shape != self._before.shape:
            self._versions = np.full(now.shape[1], self._versions.max(initial=0) + 1, np.int32)
        else:
            self._versions += (now != self._before).any(axis=0)
        kept = (self._data, card_free, np.append(column.codes, np.int32(-1)), self._versions)
        cache.kernel.use_scorer(self._scorer.address, *kept)
        return kept

    def detach(self, cache: Cache, kept: tuple[Array, ...]) -> None:
        cache.kernel.use_scorer(0, None, None, None, None)
        self._before = self._node_state(cache, kept[1])

    @staticmethod
    def _node_state(cache: Cache, card_free: Array) -> Array:
        """All that a scorer can tell about each node."""
        return np.concatenate((cache.arrays.free[:3], card_free.T))
