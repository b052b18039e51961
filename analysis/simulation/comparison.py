"""A simulation's results side by side, in words and units that people read."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from ...engine.plan.columns import values
from ...engine.plan.words import counted, duration

Tables = Mapping[str, pa.Table]


class Section(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}"


def size(count: float) -> str:
    unit = min((len(f"{count:.0f}") - 1) // 3, 6)
    return f"{count / 1000**unit:,.1f} {' kMGTPE'[unit].strip()}B"


PERCENT = "{:.1%}".format
FACTOR = "{:.2f}".format
#: Each line of the summary: its title, its column and how to write it.
LINES: tuple[tuple[str, str, Callable[[float], str]], ...] = (
    ("jobs finished", "finished", amount),
    ("utilisation", "utilisation", PERCENT),
    ("wait, median", "wait_p50", duration),
    ("wait, 99th percentile", "wait_p99", duration),
    ("wait, longest", "wait_max", duration),
    ("admission latency, mean", "admission_mean", duration),
    ("completion time, mean", "completion_mean", duration),
    ("completion time, 99th percentile", "completion_p99", duration),
    ("GPU-hours held idle by reservations", "reserved_gpu_hours", amount),
    ("GPU-hours idle while jobs wait", "idle_with_queue_gpu_hours", amount),
    ("GPU-hours of lost work", "lost_gpu_hours", amount),
    ("gang time packed tightly", "locality", PERCENT),
    ("stretch of gangs (modelled)", "stretch", FACTOR),
    ("hours in all-reduce (modelled)", "communication_hours", amount),
    ("cross-rack traffic (modelled)", "cross_rack_bytes", size),
    ("preemptions", "preemptions", amount),
    ("requeues", "requeues", amount),
)


def _text(write: Callable[[float], str], value: float | None) -> str:
    return "-" if value is None else write(value)


def pivot(table: pa.Table, key: str, by: str = "policy") -> dict[Any, list[dict[str, Any]]]:
    """For each value of a column, its rows, which come in the order of the other column."""
    found: dict[Any, dict[Any, dict[str, Any]]] = {}
    for row in table.to_pylist():
        found.setdefault(row[key], {})[row[by]] = row
    return {name: list(rows.values()) for name, rows in found.items()}


def _pairs(table: pa.Table, key: str, write: Callable[[float], str], *columns: str) -> list[list[str]]:
    return [
        [name, *(" / ".join(_text(write, row[each]) for each in columns) for row in rows)]
        for name, rows in pivot(table, key).items()
    ]


def _against_first(times: list[float | None]) -> list[str]:
    first, *others = times
    return [_text(duration, first), *(f"{each / first - 1:+.1%}" if each and first else "-" for each in others)]


def _best(what: str, times: dict[str, float | None]) -> Iterator[str]:
    if not (known := {name: time for name, time in times.items() if time is not None}):
        return
    (best, least), (worst, most) = (pick(known.items(), key=lambda each: each[1]) for pick in (min, max))
    if len(known) > 1 and duration(least) != duration(most):
        yield f"{what} is shortest under {best}: {duration(least)}, against {duration(most)} under {worst}."
    else:
        yield f"{what} is {duration(least)}{' in every replay' * (len(known) > 1)}."


def conclusion(tables: Tables) -> list[str]:
    """Only the replays that finish the most jobs are ranked, as leaving jobs out shortens every time."""
    replays = tables["summary"].to_pylist()
    most = max(row["finished"] for row in replays)
    summary = [row for row in replays if row["finished"] == most]
    unranked = [row["policy"] for row in replays if row["finished"] < most]
    large = [row for row in pivot(tables["sizes"], "size").get("over 8", []) if row["policy"] not in unranked]
    lines = [
        *_best("The mean completion time", {row["policy"]: row["completion_mean"] for row in summary}),
        *_best("The 99th-percentile wait of gangs over 8 GPUs", {row["policy"]: row["wait_p99"] for row in large}),
        *_best("The longest wait", {row["policy"]: row["wait_max"] for row in summary}),
    ]
    hours = {reason: sum(row["hours"] for row in rows) for reason, rows in pivot(tables["reasons"], "reason").items()}
    if total := sum(hours.values()):
        reason = max(hours, key=hours.__getitem__)
        lines.append(f"The commonest reason for waiting is {reason}, with {hours[reason] / total:.0%} of the time.")
    if left_out := summary[0]["jobs"] - most:
        lines.append(f"These times leave out {counted(left_out, 'job')} that never ran.")
    if unranked:
        lines.insert(0, f"Fewer jobs finish under {'; '.join(unranked)}, so only the others are compared.")
    return lines


def sections(tables: Tables) -> Iterator[Section]:
    summary = tables["summary"]
    policies = values(summary, "policy")
    lines = [[title, *(_text(write, each) for each in values(summary, column))] for title, column, write in LINES]
    yield Section("Summary", ["", *policies], lines)
    waits = _pairs(tables["sizes"], "size", duration, "wait_p50", "wait_p99")
    yield Section("Wait by gang size: median / 99th percentile", ["GPUs", *policies], waits)
    if reasons := [row for row in _pairs(tables["reasons"], "reason", amount, "hours") if set(row[1:]) != {"0"}]:
        yield Section("Hours waited, by reason", ["reason", *policies], reasons)
    waits = _pairs(tables["tenants"], "tenant", duration, "wait_p50", "wait_p99")
    yield Section("Wait by tenant: median / 99th percentile", ["tenant", *policies], waits)
    tenants = _pairs(tables["tenants"], "tenant", PERCENT, "share", "locality")
    yield Section("Tenants: share of GPU time / gang time packed tightly", ["tenant", *policies], tenants)
    if "sweep" in tables:
        levels = list(pivot(tables["sweep"], "level", "communication"))
        rows = [
            [f"{share:g}", *_against_first([row["completion_mean"] for row in each])]
            for share, each in pivot(tables["sweep"], "communication", "level").items()
        ]
        points = [_text("{:.2g}".format, each) for each in values(tables["break_even"], "communication")]
        rows.append(["pays from", "", *(f"not by {rows[-1][0]}" if point == "-" else point for point in points)])
        yield Section("Mean completion time by the level required (modelled)", ["communication", *levels], rows)
