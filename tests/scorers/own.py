"""Scorers as a user might write them, mistakes included."""

import numpy as np
from numba import njit


@njit
def careless(free, allocatable, card_free, model, version, fits, pod, data, scores, cards):
    scores[0], scores[1] = np.nan, np.inf
    cards[0], cards[1], cards[2] = 99, 0, 1


@njit
def raises(free, allocatable, card_free, model, version, fits, pod, data, scores, cards):
    scores[0] = np.nan
    raise ValueError("a mistake")


@njit
def too_few_arguments(scores):
    scores[0] = 1


@njit
def badly_typed(free, allocatable, card_free, model, version, fits, pod, data, scores, cards):
    scores[0] = "one"


def plain(*arguments):
    pass
