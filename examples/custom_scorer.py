"""A scorer of your own, which fills the cheapest GPU model first and, within it, the fullest node."""

from pathlib import Path
from typing import Any

import gangpack
import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]
PRICES = {"T4": 0.5, "A100": 3.0}
UNKNOWN_PRICE = 10.0


@njit
def cheapest(
    free: Array,
    allocatable: Array,
    card_free: Array,
    model: Array,
    version: Array,
    fits: Array,
    pod: Array,
    data: Array,
    scores: Array,
    cards: Array,
) -> None:
    for node in range(len(fits)):
        if fits[node] > 0:
            scores[node] = data[model[node]] + free[0, node] / 1000


def prices(outlook: Any) -> Array:
    """Becomes `data`. A node without a model has -1, which finds the last price."""
    return np.array([*(PRICES.get(name, UNKNOWN_PRICE) for name in outlook.models), UNKNOWN_PRICE])


cheapest.prepare = prices  # type: ignore[attr-defined]


def node(name: str, model: str) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"nvidia.com/gpu.product": model}},
        "status": {"allocatable": {"nvidia.com/gpu": "2", "pods": "110"}},
    }


def pod(name: str) -> dict[str, Any]:
    container = {"name": "main", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container]}}


if __name__ == "__main__":
    config = gangpack.Config(scorer=f"{Path(__file__).stem}:cheapest")
    plan = gangpack.schedule([node("dear", "A100"), node("thrifty", "T4"), *map(pod, "abc")], config=config)
    for row in plan.bindings.to_pylist():
        print(row["pod"], row["node"])
