"""Counts how many pods of many shapes fit in each domain. Importing this loads Numba, so import it late."""

import contextlib
import threading
from typing import TypeVar

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

Integer = TypeVar("Integer", bound=np.integer)

#: Counts are exact up to this, and stop there.
MOST = np.iinfo(np.int64).max

# Numba's fallback thread pool aborts the process if two threads launch kernels at once.
_launch = threading.Lock()


def pods_per_domain(
    free: NDArray[np.int64],
    requests: NDArray[np.int64],
    masks: NDArray[np.uint8],
    mask_of: NDArray[np.int32],
    order: NDArray[np.int32],
    starts: NDArray[np.int32],
    ends: NDArray[np.int32],
) -> NDArray[np.int64]:
    """Returns counts[shape, domain], for each shape on its own.

    The arrays are free[resource, node], requests[shape, resource], masks[mask, node] and mask_of[shape].
    Domain d holds the nodes order[starts[d]:ends[d]]. Zero requests are skipped, and negative free amounts are none.
    """
    free = _typed("free", free, np.int64, 2)
    requests = _typed("requests", requests, np.int64, 2)
    masks = _typed("masks", masks, np.uint8, 2)
    mask_of = _typed("mask_of", mask_of, np.int32, 1)
    order = _typed("order", order, np.int32, 1)
    starts = _typed("starts", starts, np.int32, 1)
    ends = _typed("ends", ends, np.int32, 1)
    resources, nodes = free.shape
    if requests.shape != (len(mask_of), resources) or masks.shape[1] != nodes or len(starts) != len(ends):
        raise ValueError("the arrays disagree on the number of shapes, resources, nodes or domains")
    _check_range("requests", requests, 0, MOST)
    _check_range("mask_of", mask_of, 0, len(masks) - 1)
    _check_range("order", order, 0, nodes - 1)
    _check_range("ends", ends, 0, len(order))
    _check_range("starts", starts, 0, ends)
    counts = np.empty((len(requests), len(starts)), np.int64)
    with _launch:
        _count(free, requests, masks, mask_of, order, starts, ends, counts)
    return counts


def _typed(name: str, array: NDArray[Integer], dtype: type[Integer], dimensions: int) -> NDArray[Integer]:
    if array.dtype != dtype or array.ndim != dimensions:
        raise TypeError(f"{name} must be a {dimensions}-dimensional array of {dtype.__name__}")
    return np.ascontiguousarray(array)


def _check_range(name: str, array: NDArray[np.integer], lowest: int, highest: int | NDArray[np.int32]) -> None:
    if (array < lowest).any() or (array > highest).any():
        raise ValueError(f"{name} has a value out of range")


@njit(parallel=True, nogil=True, error_model="numpy")
def _count(
    free: NDArray[np.int64],
    requests: NDArray[np.int64],
    masks: NDArray[np.uint8],
    mask_of: NDArray[np.int32],
    order: NDArray[np.int32],
    starts: NDArray[np.int32],
    ends: NDArray[np.int32],
    counts: NDArray[np.int64],
) -> None:
    resources, nodes = free.shape
    for shape in prange(len(requests)):
        mask = masks[mask_of[shape]]
        fit = np.empty(nodes, np.int64)
        for node in range(nodes):
            fit[node] = MOST if mask[node] else 0
        for resource in range(resources):
            request = requests[shape, resource]
            if request == 0:
                continue
            for node in range(nodes):
                amount = free[resource, node]
                if amount < request:
                    fit[node] = 0
                elif fit[node]:
                    fit[node] = min(fit[node], amount // request)
        for domain in range(len(starts)):
            total = 0
            for place in range(starts[domain], ends[domain]):
                total += min(fit[order[place]], MOST - total)
            counts[shape, domain] = total


# With no writable folder, as in a read-only container, each process compiles for itself.
with contextlib.suppress(RuntimeError):
    _count.enable_caching()
