from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gangpack.kernels.capacity import MOST, pods_per_domain


def reference(free, requests, masks, mask_of, order, starts, ends):
    def fit(shape, node):
        if not masks[mask_of[shape], node]:
            return 0
        pairs = zip(free[:, node].tolist(), requests[shape].tolist(), strict=True)
        return min((max(amount, 0) // request for amount, request in pairs if request), default=MOST)

    return [
        [min(MOST, sum(fit(shape, node) for node in order[start:end])) for start, end in zip(starts, ends, strict=True)]
        for shape in range(len(requests))
    ]


def case(seed, nodes=40, shapes=9, domains=12):
    rng = np.random.default_rng(seed)
    top = (10, 2**41, MOST)[seed % 3]
    bounds = np.sort(rng.integers(0, nodes + 1, (2, domains), np.int32), axis=0)
    return {
        "free": rng.integers(-top // 4, top, (3, nodes)),
        "requests": rng.integers(0, top, (shapes, 3)) >> rng.integers(0, top.bit_length(), (shapes, 3)),
        "masks": (rng.random((4, nodes)) < 0.8).astype(np.uint8),
        "mask_of": rng.integers(0, 4, shapes, np.int32),
        "order": rng.permutation(nodes).astype(np.int32),
        "starts": bounds[0],
        "ends": bounds[1],
    }


def one_domain(free, request):
    nodes = len(free)
    indexes = [np.array(values, np.int32) for values in ([0], range(nodes), [0], [nodes])]
    return pods_per_domain(np.array([free]), np.array([[request]]), np.ones((1, nodes), np.uint8), *indexes).item()


@pytest.mark.parametrize("seed", range(30))
def test_matches_the_reference(seed):
    assert pods_per_domain(**case(seed)).tolist() == reference(**case(seed))


@pytest.mark.parametrize(
    ("free", "asked", "pods"),
    [
        ([7, 7], 4, 2),
        ([-8, 8], 4, 2),
        ([2**62 - 1], 2**61, 1),
        ([2**53 + 1], 1, 2**53 + 1),
        ([MOST, MOST], 1, MOST),
        ([-1], 0, MOST),
    ],
)
def test_counts_are_exact(free, asked, pods):
    assert one_domain(free, asked) == pods


@pytest.mark.parametrize("empty", ["nodes", "shapes", "domains"])
def test_empty_input(empty):
    arrays = case(0, **{empty: 0})
    assert pods_per_domain(**arrays).tolist() == reference(**arrays)


@pytest.mark.parametrize(
    ("name", "value"),
    [("requests", -1), ("mask_of", 4), ("mask_of", -1), ("order", 40), ("order", -1), ("starts", -1), ("ends", 41)],
)
def test_values_out_of_range_are_refused(name, value):
    arrays = case(0)
    arrays[name].flat[0] = value
    with pytest.raises(ValueError, match=name):
        pods_per_domain(**arrays)


@pytest.mark.parametrize("name", ["free", "requests", "masks", "mask_of", "starts"])
def test_wrong_sizes_and_types_are_refused(name):
    arrays = case(0)
    with pytest.raises(ValueError, match="disagree"):
        pods_per_domain(**{**arrays, name: arrays[name][..., 1:]})
    with pytest.raises(TypeError, match=name):
        pods_per_domain(**{**arrays, name: arrays[name].astype(float)})


def test_threads_may_call_at_once():
    cases = [case(seed, nodes=200) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda arrays: pods_per_domain(**arrays).tolist(), cases))
    assert results == [reference(**arrays) for arrays in cases]
