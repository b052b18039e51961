"""Free, stranded and fragmented GPUs per model and domain."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ...engine.cache.cache import Cache
from ...engine.config import Config
from ...engine.model.rows import CORDON, Shape, Taint
from ...engine.nodes.cards import WHOLE
from ...engine.plan import schemas
from ...engine.plan.columns import gathered, numbers
from ...engine.scoring.mix import MODEL_LABEL, Mix, given_mix, learned_mix
from ...engine.storage.arrays import Array
from .domains import default_domains


def _mix(cache: Cache, config: Config, models: list[str]) -> Mix:
    """The GPU pods of the config's mix, or else those that run or wait now, weighted by the GPUs that they ask for."""
    if config.scorer_mix:
        mix = given_mix(config.scorer_mix, models)
    else:
        shapes: Counter[Shape] = Counter()
        for info in map(cache.loader.info, cache.loader.loaded):
            for _, member in info.members:
                shapes[member.shape] += len(member.ranks)
        mix = learned_mix(shapes, models, config.gpu_resource, cache.cluster.cards.smallest_memory())
    demand = mix.weights * (mix.pods[:, 0] + mix.pods[:, 3] / WHOLE)
    if not demand.any():
        return Mix(np.array([[1, 0, 0, 0]], np.int64), np.ones(1), np.ones((1, len(models) + 1), np.bool_))
    return Mix(mix.pods[demand > 0], demand[demand > 0], mix.allowed[demand > 0])


class Waste:
    """Owns the mix of pods by which free GPUs count as wasted."""

    def __init__(self, cache: Cache, config: Config) -> None:
        self._cache, self.models = cache, cache.cluster.nodes.label(MODEL_LABEL)
        self._mix = _mix(cache, config, self.models.values)

    def by_node(self, nodes: Array) -> Array:
        """The idle, stranded and fragmented GPUs of each."""
        from ...kernels.scorers.waste import waste

        arrays = self._cache.arrays
        free = np.ascontiguousarray(arrays.free[:3, nodes])
        return waste(free, np.ascontiguousarray(arrays.card_free[nodes]), self.models.codes[nodes], *self._mix)

    def on(self, nodes: Iterable[int]) -> float:
        """The stranded and fragmented GPUs of these nodes together."""
        return float(self.by_node(np.array(sorted(set(nodes)), np.intp))[1:].sum())


def _uncordoned(taints: tuple[Taint, ...] | None) -> bool:
    return all(taint.key != CORDON for taint in taints or ())


def gpu_table(cache: Cache, config: Config) -> pa.Table:
    """One row for each domain and each model of which it has a GPU on a node that is ready and not cordoned."""
    levels, paths, order, bounds = default_domains(cache)
    nodes, arrays = cache.cluster.nodes, cache.arrays
    size, waste = len(nodes), Waste(cache, config)
    column, models, wasted = waste.models, waste.models.values, waste.by_node(np.arange(size))
    in_use = nodes.ready & nodes.taints.table(_uncordoned)[nodes.taints.codes]
    amounts = (np.vstack((arrays.allocatable[0, :size], wasted)) * in_use)[:, order]
    codes = np.array([*sorted(range(len(models)), key=models.__getitem__), -1])
    sums = np.zeros((4, len(levels), len(codes)))
    running = np.zeros((4, size + 1))
    for place, code in enumerate(codes):
        running[:, 1:] = np.cumsum(amounts * (column.codes[order] == code), axis=1)
        sums[:, :, place] = running[:, bounds[1]] - running[:, bounds[0]]
    domains, places = np.nonzero(sums[0])
    gpus, *idle = sums[:, domains, places].round(3)
    columns = [
        gathered(np.array([*models, None], object), codes[places] % len(codes)),
        gathered(np.array(levels, object), domains),
        gathered(np.array(paths, object), domains),
        numbers(gpus, pa.int64()),
        *(numbers(each, pa.float64()) for each in idle),
    ]
    return pa.Table.from_arrays(columns, schema=schemas.GPUS)
