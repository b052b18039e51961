"""The mix of pods to expect, from the config or from shapes that were asked for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import ExpectedPod
from ..model.rows import Selector, Shape
from ..model.selectors import holds
from ..nodes.cards import WHOLE, thousandths
from ..storage.resources import LARGEST

MODEL_LABEL = "nvidia.com/gpu.product"

#: Whole GPUs, CPU, memory and thousandths of one card; then whether it may use each model, and a node without one.
_Kind = tuple[tuple[int, int, int, int], tuple[bool, ...]]


class Mix(NamedTuple):
    """Distinct kinds of pod in a fixed order, laid out as in the scorers' Outlook."""

    pods: NDArray[np.int64]
    weights: NDArray[np.float64]
    allowed: NDArray[np.bool_]


def given_mix(expected: Iterable[ExpectedPod], models: list[str]) -> Mix:
    def kind(pod: ExpectedPod) -> _Kind:
        gpus, share = divmod(round(pod.gpus * WHOLE), WHOLE)
        allowed = tuple(not pod.models or model in pod.models for model in (*models, None))
        return (gpus, pod.cpu_milli, pod.memory_mib << 20, share), allowed

    return _merged(((kind(pod), pod.weight) for pod in expected), len(models))


def learned_mix(seen: Mapping[Shape, int], models: list[str], gpu_resource: str, smallest_card: int) -> Mix:
    def kind(shape: Shape) -> _Kind:
        requests = dict(shape.requests)
        gpus, cpu, memory = (min(requests.get(name, 0), LARGEST) for name in (gpu_resource, "cpu", "memory"))
        share = 0 if gpus or not shape.cards else thousandths(shape, gpu_resource, smallest_card) // shape.cards.count
        if shape.cards and share:
            gpus, share = (shape.cards.count, 0) if share >= WHOLE else (0, share)
        return (gpus, cpu, memory, share), tuple(_may_use(shape, model) for model in (*models, None))

    return _merged(((kind(shape), count) for shape, count in seen.items() if count > 0), len(models))


def _may_use(shape: Shape, model: str | None) -> bool:
    def allows(selector: Selector) -> bool:
        return all(holds(requirement, model) for requirement in selector if requirement.key == MODEL_LABEL)

    return allows(shape.selector) and (shape.any_of is None or any(map(allows, shape.any_of)))


def _merged(weighted: Iterable[tuple[_Kind, float]], models: int) -> Mix:
    totals: dict[_Kind, float] = defaultdict(float)
    for kind, weight in weighted:
        totals[kind] += weight
    kinds = sorted(totals)
    weights = np.array([totals[kind] for kind in kinds], np.float64)
    return Mix(
        np.array([pod for pod, _ in kinds], np.int64).reshape(-1, 4),
        weights / weights.sum(),
        np.array([allowed for _, allowed in kinds], np.bool_).reshape(-1, models + 1),
    )
