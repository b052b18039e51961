"""Random numbers. Each purpose has a stream of its own, so that one setting does not reshuffle the others."""

import numpy as np

JOBS, ESTIMATES, OUTAGES, NAMES = range(4)


def stream(seed: int, purpose: int) -> np.random.RandomState:
    # Unlike Generator, RandomState promises the same numbers in every release of NumPy.
    return np.random.RandomState([seed, purpose])
