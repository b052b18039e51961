"""BestFit and FGD, written as a user's scorers. Both round scores down to integers, as the originals do."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]
GPU, CPU, MEMORY, SHARE, ID = range(5)
#: FGD expects only the most frequent kinds of pod, which make up this much of the list.
TYPICAL = 0.95
SLOTS = 512


@njit(cache=True)
def best_fit(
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
    """The smallest leftover, with CPU counted out of 128 cores and GPUs out of 8."""
    for node in range(len(fits)):
        if fits[node] > 0:
            idle = -1000 * pod[GPU] - pod[SHARE]
            for card in range(card_free.shape[1]):
                idle += max(card_free[node, card], 0)
            leftover = (free[CPU, node] - pod[CPU]) / 128_000 / 2 + idle / 8000 / 2
            scores[node] = -int(100 * (1 - leftover))


@njit(cache=True)
def fragments(typical: Array, model: int, cpu: int, rooms: Array) -> float:
    """The idle thousandths that a typical pod could not use, on average."""
    idle = 0
    for room in rooms:
        idle += max(room, 0)
    total = 0.0
    for kind in range(len(typical)):
        count, milli, needs_cpu, weight = typical[kind, 0], typical[kind, 1], typical[kind, 2], typical[kind, 3]
        lost = idle
        if count and needs_cpu <= cpu and typical[kind, 4 + model]:
            holders = slivers = 0
            for room in rooms:
                if room >= milli:
                    holders += 1
                elif room > 0:
                    slivers += room
            if holders >= count:
                lost = slivers
        total += weight * lost
    return total


@njit(cache=True)
def descent(typical: Array, model: int, cpu: int, rooms: Array, pod: Array) -> tuple[int, int]:
    """The score from 0 to 100 for how far the node's fragments fall, and the best card."""
    before, after = fragments(typical, model, cpu, rooms), rooms.copy()
    best, chosen = -1, -1
    for card in range(len(rooms) if pod[SHARE] else 1):
        if pod[SHARE] and rooms[card] < pod[SHARE]:
            continue
        after[:] = rooms
        after[card] -= pod[SHARE]
        after[np.flatnonzero(rooms == 1000)[: pod[GPU]]] = 0
        fall = (before - fragments(typical, model, cpu - pod[CPU], after)) / 1000
        points = int(100 / (1 + math.exp(-fall)))
        if points > best:
            best, chosen = points, card
    return best, chosen


@njit(cache=True)
def fgd(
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
    kinds, columns = int(data[0]), int(data[1])
    typical = data[2 : 2 + kinds * columns].reshape((kinds, columns))
    known = data[2 + kinds * columns :].reshape((SLOTS, -1, 4))[pod[ID] % SLOTS]
    for node in range(len(fits)):
        if fits[node] > 0:
            if known[node, 0] != pod[ID] + 1 or known[node, 1] != version[node]:
                known[node, 0], known[node, 1] = pod[ID] + 1, version[node]
                known[node, 2], known[node, 3] = descent(typical, model[node], free[CPU, node], card_free[node], pod)
            scores[node], cards[node] = -known[node, 2], known[node, 3]


def typical_pods(outlook: Any) -> Array:
    groups: Counter[tuple[int, int, int, tuple[bool, ...]]] = Counter()
    for (gpus, cpu, _, share), weight, allowed in zip(outlook.pods, outlook.weights, outlook.allowed, strict=True):
        groups[1 if share else gpus, share or 1000, cpu, tuple(allowed)] += weight
    rows, covered = [], 0.0
    for (count, milli, cpu, allowed), weight in groups.most_common():
        if covered < TYPICAL:
            rows.append((count, milli, cpu, weight, *allowed))
            covered += weight
    typical = np.array(rows, np.float64)
    typical[:, 3] /= covered
    return np.concatenate((typical.shape, typical.ravel(), np.zeros(SLOTS * len(outlook.model) * 4)))


fgd.prepare = typical_pods  # type: ignore[attr-defined]
