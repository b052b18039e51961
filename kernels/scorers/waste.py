"""How much of each node's idle GPU capacity a mix of pods could not use, and why."""

import numpy as np
from numpy.typing import NDArray

from .calling import CPU, GPU, MEMORY, SHARE, WHOLE, Ints, Longs, Reals, kernel

IDLE, STRANDED, FRAGMENTED = range(3)


@kernel
def waste(free: Longs, card_free: Ints, model: Ints, pods: Longs, demand: Reals, allowed: NDArray[np.bool_]) -> Reals:
    """Returns [IDLE, STRANDED or FRAGMENTED, node] in cards, averaged over the GPU pods that may use the node's model.

    For one kind of pod, what is in pieces too small for it is fragmented. Of the rest, the part for whose pods the node
    lacks the CPU or memory is stranded. On a model that no kind may use, everything is fragmented.
    """
    result = np.zeros((3, len(model)))
    for node in range(len(model)):
        whole = max(free[GPU, node], 0)
        idle = whole * WHOLE
        for room in card_free[node]:
            if 0 < room < WHOLE:
                idle += room
        if not idle:
            continue
        stranded = fragmented = total = 0.0
        for kind in range(len(pods)):
            if not allowed[kind, model[node]]:
                continue
            share = pods[kind, SHARE]
            if share:
                held, reached = whole * (WHOLE // share), whole * WHOLE
                for room in card_free[node]:
                    if share <= room < WHOLE:
                        held, reached = held + room // share, reached + room
            else:
                held = whole // pods[kind, GPU]
                reached = held * pods[kind, GPU] * WHOLE
            fed = held
            for resource in (CPU, MEMORY):
                if pods[kind, resource]:
                    fed = min(fed, max(free[resource, node], 0) // pods[kind, resource])
            total += demand[kind]
            fragmented += demand[kind] * (idle - reached)
            stranded += demand[kind] * reached * (held - fed) / max(held, 1)
        result[IDLE, node] = idle / WHOLE
        result[STRANDED, node] = stranded / total / WHOLE if total else 0.0
        result[FRAGMENTED, node] = (fragmented / total if total else idle) / WHOLE
    return result
