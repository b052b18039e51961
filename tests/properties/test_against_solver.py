"""A slice of the comparisons that `python -m bench.quality` runs in full."""

import pytest

from ..reference import placement_trial, victim_trial


@pytest.fixture(scope="module")
def placements():
    return [placement_trial.run(seed) for seed in range(200)]


@pytest.fixture(scope="module")
def preemptions():
    return [victim_trial.run(seed) for seed in range(100)]


def test_no_plan_is_invalid_and_no_refusal_is_false(placements):
    assert [trial for trial in placements if trial.faults] == []


def test_feasible_gangs_are_placed(placements):
    feasible = [trial for trial in placements if trial.feasible]
    missed = [trial.seed for trial in feasible if not trial.placed]
    assert len(feasible) > 100
    assert len(missed) <= 0.001 * len(feasible), missed


def test_gangs_span_the_fewest_domains(placements):
    compared = [trial for trial in placements if trial.spans]
    missed = [trial for trial in compared if trial.spans != trial.fewest]
    assert len(compared) > 100
    assert len(missed) <= 0.01 * len(compared), missed


def test_victims_are_allowed_sufficient_and_all_needed(preemptions):
    assert [trial for trial in preemptions if trial.faults] == []


def test_victims_are_the_cheapest(preemptions):
    needy = [trial for trial in preemptions if trial.cheapest and any(trial.cheapest)]
    missed = [trial for trial in needy if trial.cost != trial.cheapest]
    assert len(needy) > 50
    assert len(missed) <= 0.05 * len(needy), missed
