"""Puts the results of a study's replays side by side, with the break-even points and notes."""

from collections.abc import Sequence
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from .experiment import NO_LEVEL, Tables, Task
from .trace import DEFAULT_TENANT, notes_of


def break_even(shares: Sequence[float], gains: Sequence[float]) -> float | None:
    """The share above which the gain stays positive, interpolated between the two replays around it."""
    if gains[-1] <= 0:
        return None
    for (high, won), (low, lost) in pairwise(reversed(list(zip(shares, gains, strict=True)))):
        if lost <= 0:
            return low + (high - low) * -lost / (won - lost)
    return shares[0]


def _break_even_table(sweep: pa.Table) -> pa.Table:
    times: dict[str, dict[float, float]] = {}
    for row in sweep.to_pylist():
        times.setdefault(row["level"], {})[row["communication"]] = row["completion_mean"] or 0.0
    free = times.pop(NO_LEVEL)
    found = [break_even(list(free), [free[share] - own[share] for share in free]) for own in times.values()]
    return pa.table({"level": list(times), "communication": pa.array(found, pa.float64())})


def _notes(task: Task, summary: pa.Table) -> list[str]:
    trace, settings = task.trace, task.study.jobs
    notes = ["Communication time, cross-rack traffic and the stretch of spread-out gangs are modelled, not measured."]
    if missing := trace["communication"].null_count:
        notes.append(f"A communication share of {settings.communication:g} was assumed for {missing:,} of the jobs.")
    if (missing := trace["estimate"].null_count) and settings.estimate_factor is not None:
        notes.append(
            f"Run-time estimates were synthesised for {missing:,} of the jobs, "
            f"at 1 to {settings.estimate_factor:g} times the duration."
        )
    blind = [name for name, policy in task.study.policies.items() if policy.locality == "blind"]
    if blind and (strict := len(trace) - trace["required"].null_count):
        notes.append(f"Under {', '.join(blind)}, the required levels of {strict:,} of the jobs were ignored.")
    tenants = set(trace["tenant"].fill_null(DEFAULT_TENANT).unique().to_pylist())
    if task.study.quotas and (without_quota := tenants - set(task.study.quotas)):
        notes.append(f"{len(without_quota):,} of the {len(tenants):,} tenants had no quota, and could only borrow.")
    layout = task.world.layout
    for column, what, is_known in (("cpus", "CPUs", layout.has_cpus), ("model", "GPU models", layout.models)):
        if (stated := len(trace) - trace[column].null_count) and not is_known:
            notes.append(f"The cluster's nodes state no {what}, so those of {stated:,} of the jobs were ignored.")
    notes += notes_of(trace)
    if task.study.failures:
        notes.append("Node failures were drawn at random.")
    if rejected := pc.max(summary["rejected"]).as_py():
        notes.append(f"{rejected:,} of the jobs could not run even on the empty cluster, and were left out.")
    for row in summary.to_pylist():
        if stuck := row["jobs"] - row["finished"] - row["rejected"]:
            notes.append(f"Under {row['policy']}, {stuck:,} of the jobs still waited when nothing more could happen.")
    return notes


def combine(tasks: Sequence[Task], results: Sequence[Tables]) -> Tables:
    names = dict.fromkeys(name for tables in results for name in tables)
    combined = {name: pa.concat_tables(tables[name] for tables in results if name in tables) for name in names}
    if "sweep" in combined:
        combined["break_even"] = _break_even_table(combined["sweep"])
    return combined | {"notes": pa.table({"note": _notes(tasks[0], combined["summary"])})}
