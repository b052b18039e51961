"""What the free part of a card is worth to a mix of pods, in cards."""

import numpy as np

from .calling import WHOLE, Longs, Reals, kernel

#: The programme is solved for at most this many sizes, those with the most demand.
_MOST_SIZES = 64
_MOST_PIVOTS = 2000
_TOLERANCE = 1e-9


def priced(frequency: Reals) -> Reals:
    """For each remainder, the dearest set of pods that it holds. `frequency` and the result are by thousandths."""
    demand = frequency * np.arange(WHOLE + 1)
    sizes = np.sort(np.argsort(-demand, kind="stable")[: min(_MOST_SIZES, np.count_nonzero(demand))])
    return knapsack(sizes, prices(sizes, frequency[sizes]))[0]


@kernel
def knapsack(sizes: Longs, values: Reals) -> tuple[Reals, Longs]:
    """For each room, the most value that fits, and an item of that filling (or -1)."""
    best, last = np.zeros(WHOLE + 1), np.full(WHOLE + 1, -1, np.int64)
    for item in range(len(sizes)):
        for room in range(sizes[item], WHOLE + 1):
            value = best[room - sizes[item]] + values[item]
            if value > best[room]:
                best[room], last[room] = value, item
    return best, last


@kernel
def prices(sizes: Longs, counts: Reals) -> Reals:
    """The cards that one more pod of each size costs when the mix is packed onto the fewest cards.

    These are the duals of the cutting-stock programme, by the revised simplex method. It starts with one size to a
    card, and a knapsack finds each better way to fill one.
    """
    kinds = len(sizes)
    inverse, used, duals = np.zeros((kinds, kinds)), np.zeros(kinds), np.zeros(kinds)
    for item in range(kinds):
        inverse[item, item] = duals[item] = 1 / (WHOLE // sizes[item])
        used[item] = counts[item] * duals[item]
    for _ in range(_MOST_PIVOTS):
        best, last = knapsack(sizes, duals)
        if best[WHOLE] <= 1 + _TOLERANCE:
            break
        direction, room = np.zeros(kinds), WHOLE
        while last[room] >= 0:
            for row in range(kinds):
                direction[row] += inverse[row, last[room]]
            room -= sizes[last[room]]
        leaving, step = -1, np.inf
        for row in range(kinds):
            if direction[row] > _TOLERANCE and used[row] / direction[row] < step:
                leaving, step = row, used[row] / direction[row]
        for item in range(kinds):
            pivot = inverse[leaving, item] / direction[leaving]
            for row in range(kinds):
                inverse[row, item] -= direction[row] * pivot
            inverse[leaving, item] = pivot
            duals[item] -= (best[WHOLE] - 1) * pivot
        for row in range(kinds):
            used[row] -= direction[row] * step
        used[leaving] = step
    return duals


@kernel
def filled(frequency: Reals) -> Reals:
    """For each remainder, how much is used on average when pods that fit are drawn until none does."""
    fill = np.zeros(WHOLE + 1)
    for room in range(1, WHOLE + 1):
        total = chance = 0.0
        for size in range(1, room + 1):
            if frequency[size]:
                total += frequency[size] * (size / WHOLE + fill[room - size])
                chance += frequency[size]
        if chance:
            fill[room] = total / chance
    return fill
