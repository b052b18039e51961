"""Prefers the node that would be least used, and its emptiest card."""

from .calling import CPU, GPU, MEMORY, SHARE, WHOLE, Ints, Longs, Reals, arrays, entry_point, kernel


@kernel
def score(
    free: Longs,
    allocatable: Longs,
    card_free: Ints,
    model: Ints,
    version: Ints,
    fits: Ints,
    pod: Longs,
    data: Reals,
    scores: Reals,
    cards: Ints,
) -> None:
    asked = pod[GPU] * WHOLE + pod[SHARE]
    for node in range(len(fits)):
        if fits[node] <= 0:
            continue
        idle = 0.0
        for resource in (CPU, MEMORY):
            idle += (free[resource, node] - pod[resource]) / max(allocatable[resource, node], 1)
        if asked:
            left, most = free[GPU, node] * WHOLE - asked, pod[SHARE] - 1
            for card in range(card_free.shape[1]):
                room = card_free[node, card]
                if 0 < room < WHOLE:
                    left += room
                if pod[SHARE] and room > most:
                    cards[node], most = card, room
            idle += left / max(allocatable[GPU, node] * WHOLE, 1)
        scores[node] = -idle


@entry_point
def entry(nodes, stride, width, free, total, card_free, model, version, fits, pod, data, out, cards):  # type: ignore[no-untyped-def]
    score(*arrays((nodes, stride, width, free, total, card_free, model, version, fits, pod, data, out, cards)))
