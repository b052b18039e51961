"""Compares gangpack with an exact solver. Run `python -m bench.quality placement|victims` in a checkout."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any

from tests.reference import placement_trial, victim_trial


def report(title: str, trials: Sequence[Any], holds: Callable[[Any], bool], goal: float) -> bool:
    missed = [trial.seed for trial in trials if not holds(trial)]
    met = len(trials) - len(missed)
    share = met / len(trials) if trials else 1.0
    print(f"{title}: {met} of {len(trials)} ({share:.2%}, goal {goal:.1%})")
    if missed:
        print("  missed at seeds", *missed)
    return share >= goal


def placement(trials: Sequence[Any]) -> list[bool]:
    print("feasibility not decided by the solver:", sum(trial.feasible is None for trial in trials))
    print("infeasible:", sum(trial.feasible is False for trial in trials))
    print("  of those reported as SearchLimit:", sum(t.feasible is False and t.reason == "SearchLimit" for t in trials))
    feasible = [trial for trial in trials if trial.feasible]
    compared = [trial for trial in trials if trial.spans]
    return [
        report("feasible gangs placed", feasible, lambda trial: trial.placed, 0.999),
        report("fewest domains, of gangs that prefer a level", compared, lambda t: t.spans == t.fewest, 0.99),
    ]


def victims(trials: Sequence[Any]) -> list[bool]:
    print("hopeless:", sum(trial.cheapest is None for trial in trials))
    print("fit without victims:", sum(trial.cheapest == (0, 0, 0, 0) for trial in trials))
    needy = [trial for trial in trials if trial.cheapest and any(trial.cheapest)]
    return [
        report("started, of gangs that need victims", needy, lambda trial: trial.cost is not None, 0.95),
        report("cheapest victim set", needy, lambda trial: trial.cost == trial.cheapest, 0.95),
    ]


COMPARISONS = {"placement": (placement_trial.run, placement, 2000), "victims": (victim_trial.run, victims, 1000)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.quality", description=__doc__)
    parser.add_argument("comparison", choices=COMPARISONS)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--cases", type=int, help="how many seeds (default: 2000 placements, 1000 preemptions)")
    parser.add_argument("--verbose", action="store_true", help="print every case")
    arguments = parser.parse_args()
    run, summarise, cases = COMPARISONS[arguments.comparison]
    trials = []
    for seed in range(arguments.first, arguments.first + (arguments.cases or cases)):
        trials.append(run(seed))
        if arguments.verbose or trials[-1].faults:
            print(trials[-1], flush=True)
    results = [report("plans without a fault", trials, lambda trial: not trial.faults, 1.0), *summarise(trials)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
