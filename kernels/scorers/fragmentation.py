"""Prefers the node and card that lose the least of what the expected mix of pods could use.

A node's value, in cards, is what its cards' remainders are worth to the mix, less a penalty for being short of the CPU
or memory to use them, plus a bonus for each multi-GPU shape that still fits. A pod's score is the value that it
destroys, plus a charge for using a GPU model that other pods cannot do without.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from . import remainders
from .calling import (
    CPU,
    GPU,
    ID,
    MEMORY,
    SHARE,
    WHOLE,
    Ints,
    Longs,
    Outlook,
    Reals,
    arrays,
    entry_point,
    kernel,
)

#: How much of a remainder's worth assumes the best pods for it, and not random ones.
_FORESIGHT = 0.82
#: Among remainders of equal worth, these prefer one large to two small, and leave untouched cards alone.
_SQUARE, _LINEAR, _UNTOUCHED = 0.012, -0.022, 0.01
#: The penalty with nothing left, and how fast it falls as the node gets what its cards need.
_NO_CPU, _CPU_DECAY, _NO_MEMORY, _MEMORY_DECAY = 1.8, 3.6, 0.2, 2.9
_ROOM_BONUS = 0.07
#: A model's charge is _CHARGE * min(its scarcity, _MOST_SCARCE) ** _STEEPNESS for each GPU.
_CHARGE, _MOST_SCARCE, _STEEPNESS = 0.9, 1.1, 5

_MOST_LARGE_SHAPES = 32
#: Limits on the cache of scores: kinds of pod, and those times nodes.
_MOST_SLOTS, _MOST_ENTRIES = 512, 2**20
#: Worths are multiples of this, so that running sums are exact and do not depend on what happened before.
_GRAIN = 2.0**-20

# The head of `data`.
_NODES, _MODELS, _SHAPES, _SLOTS, _CPU_PER_CARD, _MEMORY_PER_CARD, _HEAD = range(7)
# The columns of `models`, `nodes` and `losses`. A stamp is a version plus _STAMPED, so that 0 matches no version.
_NEEDED, _SUPPLY, _PRICE = range(3)
_STAMP, _USABLE, _VALUE = range(3)
_LOSS, _CARD = 1, 2
_STAMPED = 0.5


class Tables(NamedTuple):
    """The parts of `data`."""

    #: [thousandths left]: the cards' worth of pods that it will hold, and the small preference on top of that.
    usable: Reals
    taste: Reals
    #: [shape]: a multi-GPU shape's GPUs, CPU and memory, then its bonus on each model.
    large: Reals
    #: [model]: its share of demand that can go nowhere else, its usable cards, and its charge.
    models: Reals
    #: [node], as last seen.
    nodes: Reals
    #: [slot]: the pod whose scores a slot holds; and [slot, node]: those scores, less the model's charge.
    owners: Reals
    losses: Reals


@kernel
def _ends(head: Reals) -> Longs:
    nodes, models, shapes, slots = int(head[_NODES]), int(head[_MODELS]), int(head[_SHAPES]), int(head[_SLOTS])
    sizes = (_HEAD, WHOLE + 1, WHOLE + 1, shapes * (3 + models), models * 3, nodes * 3, slots * ID, slots * nodes * 3)
    return np.cumsum(np.array(sizes))


@kernel
def _tables(data: Reals) -> Tables:
    nodes, models, shapes, slots = int(data[_NODES]), int(data[_MODELS]), int(data[_SHAPES]), int(data[_SLOTS])
    ends = _ends(data)
    return Tables(
        data[ends[0] : ends[1]],
        data[ends[1] : ends[2]],
        data[ends[2] : ends[3]].reshape((shapes, 3 + models)),
        data[ends[3] : ends[4]].reshape((models, 3)),
        data[ends[4] : ends[5]].reshape((nodes, 3)),
        data[ends[5] : ends[6]].reshape((slots, ID)),
        data[ends[6] : ends[7]].reshape((slots, nodes, 3)),
    )


def prepare(outlook: Outlook) -> Reals:
    pods, weights, allowed = _gpu_pods(outlook)
    demand = weights * (pods[:, GPU] + pods[:, SHARE] / WHOLE)
    per_card = [max((weights * pods[:, resource]).sum() / demand.sum(), 1.0) for resource in (CPU, MEMORY)]
    demand /= demand.sum()
    large = np.flatnonzero(pods[:, GPU] > 1)
    large = large[np.argsort(-demand[large], kind="stable")[:_MOST_LARGE_SHAPES]]
    nodes, models = len(outlook.model), allowed.shape[1]
    slots = min(max(_MOST_ENTRIES // max(nodes, 1), 1), _MOST_SLOTS)
    head = np.array([nodes, models, len(large), slots, *per_card], np.float64)
    data = np.zeros(_ends(head)[-1])
    data[:_HEAD] = head
    tables = _tables(data)

    sizes = np.where(pods[:, SHARE] > 0, pods[:, SHARE], WHOLE)
    frequency = np.bincount(sizes, weights * np.maximum(pods[:, GPU], 1), WHOLE + 1).astype(np.float64)
    usable = _FORESIGHT * remainders.priced(frequency) + (1 - _FORESIGHT) * remainders.filled(frequency)
    left = np.arange(WHOLE + 1) / WHOLE
    tables.usable[:] = np.round(usable / _GRAIN) * _GRAIN
    tables.taste[:] = np.round((_SQUARE * left**2 + _LINEAR * left + _UNTOUCHED * (left == 1)) / _GRAIN) * _GRAIN

    tables.large[:, :3] = pods[large, :3]
    tables.large[:, 3:] = allowed[large] * (_ROOM_BONUS * demand[large] / np.sqrt(demand[large].sum()))[:, None]

    # A pod that allows several models needs each in proportion to its number of GPUs.
    capacity = np.bincount(outlook.model % models, outlook.allocatable[GPU, :nodes], models)
    offered = allowed * capacity
    restricted = offered.sum(axis=1) < capacity.sum()
    split = offered / np.maximum(offered.sum(axis=1, keepdims=True), 1)
    tables.models[:, _NEEDED] = (split * (demand * restricted)[:, None]).sum(axis=0)
    return data


def _gpu_pods(outlook: Outlook) -> tuple[Longs, Reals, Any]:
    """With none in the mix, expect pods that take one GPU and its share of the cluster's CPU and memory."""
    wanted = (outlook.pods[:, GPU] > 0) | (outlook.pods[:, SHARE] > 0)
    if wanted.any():
        return outlook.pods[wanted], outlook.weights[wanted], outlook.allowed[wanted]
    totals = outlook.allocatable[:3, outlook.allocatable[GPU] > 0].sum(axis=1, dtype=np.float64)
    pod = [1, *(totals[1:] // max(totals[GPU], 1)), 0]
    return np.array([pod], np.int64), np.ones(1), np.ones((1, outlook.allowed.shape[1]), np.bool_)


@kernel
def _hunger(usable: float, cpu: float, memory: float) -> float:
    """The penalty of a node whose CPU and memory would serve this many cards."""
    if usable <= 0:
        return 0.0
    short = _NO_CPU * math.exp(-_CPU_DECAY * max(cpu, 0.0) / usable)
    short += _NO_MEMORY * math.exp(-_MEMORY_DECAY * max(memory, 0.0) / usable)
    return float(usable ** (1 / 3) * short)


@kernel
def _room(large: Reals, model: int, gpus: int, cpu: int, memory: int) -> float:
    bonus = 0.0
    if gpus > 1:
        column = 3 + model if model >= 0 else large.shape[1] - 1
        for shape in range(len(large)):
            if large[shape, GPU] <= gpus and large[shape, CPU] <= cpu and large[shape, MEMORY] <= memory:
                bonus += large[shape, column]
    return bonus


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
    usable, taste, large, models, nodes, owners, losses = _tables(data)
    per_cpu, per_memory = 1 / data[_CPU_PER_CARD], 1 / data[_MEMORY_PER_CARD]
    count, share = min(len(fits), len(nodes)), pod[SHARE]

    for node in range(count):
        if nodes[node, _STAMP] == version[node] + _STAMPED:
            continue
        gpus, cpu, memory = max(free[GPU, node], 0), free[CPU, node], free[MEMORY, node]
        held = gpus * usable[WHOLE]
        for card in range(card_free.shape[1]):
            if 0 < card_free[node, card] < WHOLE:
                held += usable[card_free[node, card]]
        models[model[node], _SUPPLY] += held - nodes[node, _USABLE]
        nodes[node, _STAMP], nodes[node, _USABLE] = version[node] + _STAMPED, held
        nodes[node, _VALUE] = _room(large, model[node], gpus, cpu, memory)
        nodes[node, _VALUE] -= _hunger(held, cpu * per_cpu, memory * per_memory)

    _charge_for_models(models, pod[GPU] + share / WHOLE)
    slot = pod[ID] % len(owners)
    for entry in range(ID):
        if owners[slot, entry] != pod[entry]:
            owners[slot, entry] = pod[entry]
            losses[slot, :, _STAMP] = 0

    for node in range(count):
        if fits[node] <= 0:
            continue
        if losses[slot, node, _STAMP] != nodes[node, _STAMP]:
            cpu, memory = free[CPU, node] - pod[CPU], free[MEMORY, node] - pod[MEMORY]
            least, chosen, tried = np.inf, -1, -1
            # Card -1 stands for taking whole GPUs, or none.
            for card in range(0 if share else -1, card_free.shape[1] if share else 0):
                room = card_free[node, card] if share else WHOLE
                if room < share or room == tried:
                    continue
                tried = room
                taken, left = (1, room - share) if share else (pod[GPU], 0)
                used = taken * (usable[room] - usable[left])
                loss = used + taken * (taste[room] - taste[left])
                loss += _hunger(nodes[node, _USABLE] - used, cpu * per_cpu, memory * per_memory)
                loss -= _room(large, model[node], free[GPU, node] - taken * (room == WHOLE), cpu, memory)
                if loss < least:
                    least, chosen = loss, card
            losses[slot, node, _STAMP] = nodes[node, _STAMP]
            losses[slot, node, _LOSS], losses[slot, node, _CARD] = least + nodes[node, _VALUE], chosen
        scores[node] = losses[slot, node, _LOSS] + models[model[node], _PRICE]
        cards[node] = losses[slot, node, _CARD]


@kernel
def _charge_for_models(models: Reals, gpus: float) -> None:
    """A model is scarce when its share of the demand that needs it nears its share of what is still usable."""
    supply = models[:, _SUPPLY].sum()
    for model in range(len(models)):
        scarcity = models[model, _NEEDED] * supply / max(models[model, _SUPPLY], _GRAIN)
        models[model, _PRICE] = gpus * _CHARGE * min(scarcity, _MOST_SCARCE) ** _STEEPNESS


@entry_point
def entry(nodes, stride, width, free, total, card_free, model, version, fits, pod, data, out, cards):  # type: ignore[no-untyped-def]
    score(*arrays((nodes, stride, width, free, total, card_free, model, version, fits, pod, data, out, cards)))
