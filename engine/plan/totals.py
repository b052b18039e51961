"""The rows of a comparison, summed up for the actual placement and for gangpack's."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

ACTUAL, PLANNED = "actual", "gangpack"


def totals(gangs: Iterable[Mapping[str, Any]]) -> Counter[tuple[str, str]]:
    """By measure and side. Domains and stranded GPUs count only for the gangs that both sides run whole."""
    found: Counter[Any] = Counter()
    for gang in gangs:
        amounts = {("gangs", ACTUAL): 1, ("gangs", PLANNED): bool(gang["planned_domains"])}
        amounts |= {("broken_levels", ACTUAL): gang["broken_levels"], ("partial_gangs", ACTUAL): gang["partial"]}
        amounts["partial_gpu_seconds", ACTUAL] = gang["partial_gpu_seconds"] or 0
        for side, prefix in ((ACTUAL, ""), (PLANNED, "planned_")) if gang["planned_domains"] else ():
            if not gang["partial"]:
                amounts |= {(f"domains/{level}", side): count for level, count in gang[f"{prefix}domains"]}
                amounts["stranded_gpus", side] = gang[f"{prefix}stranded"]
        found.update(amounts)
    return found
