import math
import random
from fractions import Fraction

import numpy as np
import pytest
from gangpack.engine.model.rows import MAX_AMOUNT as MAX
from gangpack.engine.queues.shares import UNSET, divide


def arrays(total, queues):
    """Queues are dicts of one resource's figures; the root is added as row 0."""
    rows = [{}, *queues]
    figures = {
        key: np.array([[row.get(key, default)] for row in rows], np.int64)
        for key, default in (("capability", UNSET), ("deserved", UNSET), ("guarantee", UNSET), ("demand", 0))
    }
    return figures | {
        "parent": np.array([row.get("parent", 0) for row in rows], np.int64),
        "weight": np.array([row.get("weight", 1) for row in rows], np.float64),
        "by_capacity": np.array([row.get("capacity", False) for row in rows]),
        "total": np.array([total], np.int64),
    }


def shares(total, *queues):
    result = divide(**arrays(total, queues))
    return result.limit[1:, 0].tolist(), result.deserved[1:, 0].tolist()


def test_weights_split_the_cluster():
    assert shares(32, {"demand": 32}, {"weight": 3, "demand": 32}) == ([8, 24], [8, 24])


def test_what_one_queue_does_not_want_goes_to_the_others():
    assert shares(30, {"demand": 4}, {"demand": 99}, {"demand": 99}, {}) == ([MAX, 13, 13, MAX], [4, 13, 13, 0])


def test_the_size_of_the_cluster_is_no_limit():
    assert shares(8, {"demand": 99}) == ([MAX], [8])
    assert shares(8, {"demand": 99, "capacity": True}) == ([MAX], [0])
    assert shares(0, {"demand": 99}, {"demand": 99}) == ([MAX, MAX], [0, 0])
    assert shares(8) == ([], [])


def test_a_capability_is_a_limit_whatever_the_demand():
    assert shares(32, {"capability": 16, "demand": 8}, {"capability": 64, "demand": 1})[0] == [16, 64]
    assert shares(32, {"capability": 0, "demand": 8})[0] == [0]


def test_no_gpu_is_lost_to_rounding():
    assert shares(8, *[{"demand": 8}] * 3)[0] == [3, 3, 3]


def test_an_idle_guarantee_is_kept():
    assert shares(32, {"guarantee": 8}, {"demand": 32}) == ([MAX, 24], [8, 24])


def test_capacity_queues_borrow_above_what_they_deserve():
    queue = {"capacity": True, "deserved": 8, "demand": 32}
    assert shares(32, queue, queue | {"capability": 20}) == ([MAX, 20], [8, 8])


def test_weights_split_what_capacity_queues_are_not_owed():
    assert shares(32, {"capacity": True, "deserved": 8, "demand": 32}, {"demand": 32}) == ([MAX, 24], [8, 24])
    assert shares(32, {"capacity": True, "deserved": 8}, {"demand": 32}) == ([MAX, MAX], [8, 32])


def test_a_tenant_stays_under_its_parent():
    tenant = {"capacity": True, "parent": 1, "demand": 99}
    limit, _ = shares(64, {"capacity": True, "capability": 16}, tenant | {"capability": 40}, tenant | {"guarantee": 4})
    assert limit == [16, 12, 16]


def test_weights_apply_at_every_depth():
    child = {"parent": 1, "demand": 99}
    assert shares(32, {}, {"demand": 99}, child, child | {"weight": 3})[0] == [16, 16, 4, 12]


def test_a_child_before_its_parent_is_refused():
    with pytest.raises(ValueError, match="after its parent"):
        shares(8, {"parent": 2}, {})


def reference(total, queues):
    """Volcano's rounds, in exact fractions."""
    guarantees = sum(queue["guarantee"] for queue in queues)
    deserved = [Fraction(0)] * len(queues)
    unsettled, left = set(range(len(queues))), Fraction(total)
    while unsettled and left > 0:
        weights = sum(queues[index]["weight"] for index in unsettled)
        for index in sorted(unsettled):
            queue = queues[index]
            most = min(queue["capability"], max(total - guarantees, 0) + queue["guarantee"], queue["demand"])
            deserved[index] = max(queue["guarantee"], min(deserved[index] + left * queue["weight"] / weights, most))
            if deserved[index] >= most:
                unsettled.remove(index)
        left = total - sum(deserved)
    return [math.ceil(amount) for amount in deserved]


@pytest.mark.parametrize("unit", [1, 2**30, 2**52])
def test_water_filling_matches_exact_fractions(unit):
    rng = random.Random(unit)
    for _ in range(300):
        total = rng.randint(40, 200) * unit
        queues = [
            {
                "weight": rng.choice([1, 1, 2, 3, 7, 100]),
                "demand": rng.randint(1, 90) * unit,
                "guarantee": rng.choice([0, 0, 5]) * unit,
                "capability": rng.choice([MAX, rng.randint(5, 60) * unit]),
            }
            for _ in range(rng.randint(1, 8))
        ]
        for found, exact in zip(shares(total, *queues)[1], reference(total, queues), strict=True):
            assert exact <= found <= exact + (total >> 44)


@pytest.mark.parametrize("amounts", [range(40), [0, 1, 2**53 + 1, 2**62, MAX - 1, MAX]])
def test_limits_hold_down_any_tree(amounts):
    rng = np.random.default_rng(4)
    for _ in range(300):
        count = int(rng.integers(1, 14))
        shape = (count, 3)
        given = {
            key: np.where(rng.random(shape) < 0.6, UNSET, rng.choice(amounts, shape))
            for key in ("capability", "deserved", "guarantee")
        }
        parent = np.array([rng.integers(max(row, 1)) for row in range(count)])
        given |= {"parent": parent, "demand": rng.choice(amounts, shape), "total": rng.choice(amounts, 3)}
        given |= {"weight": rng.integers(1, 65536, count).astype(float), "by_capacity": rng.random(count) < 0.5}
        before = {key: value.copy() for key, value in given.items()}
        with np.errstate(all="raise", under="ignore"):
            limit, deserved = divide(**given)
        assert limit.dtype == deserved.dtype == np.int64
        assert (deserved >= 0).all() and (deserved <= limit).all()
        assert (limit <= limit[parent]).all()
        assert ((limit <= given["capability"]) | (given["capability"] == UNSET)).all()
        assert all((given[key] == value).all() for key, value in before.items())
