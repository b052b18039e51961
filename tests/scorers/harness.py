"""A cluster in plain arrays that calls a scorer's C function as the cycle does."""

import ctypes

import gangpack
import numpy as np
from gangpack.engine.scoring.protocol import Survey
from gangpack.engine.scoring.scorers import scorer_for

GPU = "nvidia.com/gpu"
MODELS = ["big", "small"]
WIDTH = 8
SCORE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 10)


def pod(gpus=0, cpu=0, memory=0):
    """`gpus` may be a fraction; CPU is in cores and memory in GiB."""
    whole, share = divmod(round(gpus * 1000), 1000)
    return whole, cpu * 1000, memory << 30, share


def kind(gpus, cpu=0, memory=0, **fields):
    return {"gpus": gpus, "cpu_milli": cpu * 1000, "memory_mib": memory << 10, **fields}


def node(cards, cpu=64, memory=512, model=-1):
    """`cards` is how many are untouched, or what each has left."""
    return [1000] * cards if isinstance(cards, int) else cards, cpu * 1000, memory << 30, model


class Harness:
    def __init__(self, scorer, nodes, mix=()):
        self.scorer = scorer_for(gangpack.Config(scorer=scorer, scorer_mix=mix).checked())
        self.card_free = np.array([[*cards, *[-1] * (WIDTH - len(cards))] for cards, *_ in nodes], np.int32)
        # Rows are longer than the nodes, as the engine's are.
        self.allocatable = np.zeros((4, len(nodes) + 3), np.int64)
        self.allocatable[:3, : len(nodes)] = np.array([(len(cards), cpu, memory) for cards, cpu, memory, _ in nodes]).T
        self.free = self.allocatable.copy()
        self.free[0, : len(nodes)] = (self.card_free == 1000).sum(axis=1)
        self.model = np.array([model for *_, model in nodes], np.int32)
        self.version = np.zeros(len(nodes), np.int32)
        self.ids = {}
        self.prepare()

    def prepare(self, seen=None, previous=None):
        self.data = self.scorer.prepare(Survey(self.allocatable, self.model, MODELS, seen or {}, GPU, 0), previous)
        return self.data

    def score(self, pod):
        """The score and card of each node that fits."""
        size = len(self.model)
        fits = (pod[:3] <= self.free[:3, :size].T).all(axis=1) & (self.card_free.max(axis=1) >= (pod[3] or -1))
        scores, cards = np.full(size, np.nan), np.full(size, -1, np.int32)
        entries = np.array([*pod, self.ids.setdefault(pod, len(self.ids))], np.int64)
        state = (self.free, self.allocatable, self.card_free, self.model, self.version)
        arrays = (*state, fits.astype(np.int32), entries, self.data, scores, cards)
        SCORE(self.scorer.address)(size, self.free.shape[1], WIDTH, *(array.ctypes.data for array in arrays))
        return {int(node): (float(scores[node]), int(cards[node])) for node in np.flatnonzero(fits)}

    def choose(self, pod):
        scores = self.score(pod)
        best = min(scores, key=lambda node: scores[node][0], default=None)
        return None if best is None else (best, scores[best][1])

    def place(self, pod):
        """Returns the node, or null."""
        if (choice := self.choose(pod)) is None:
            return None
        node, card = choice
        rooms = self.card_free[node]
        rooms[np.flatnonzero(rooms == 1000)[: pod[0]]] = 0
        if pod[3]:
            holders = np.flatnonzero(rooms >= pod[3])
            assert card < 0 or card in holders
            rooms[min(holders, key=rooms.__getitem__) if card < 0 else card] -= pod[3]
        self.free[:3, node] = (rooms == 1000).sum(), *(self.free[1:3, node] - pod[1:3])
        self.version[node] += 1
        return node
