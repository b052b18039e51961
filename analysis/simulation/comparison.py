"""A simulation's results side by side, in words and units that people read."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from ...engine.plan.columns import values

Tables = Mapping[str, pa.Table]


class Section(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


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


def sections(tables: Tables) -> Iterator[Section]:
    summary = tables["summary"]
    policies = values(summary, "policy")
    lines = [[title, *(_text(write, each) for each in values(summary, column))] for title, column, write in LINES]
    yield Section("Summary", ["", *policies], lines)
    waits = _pairs(tables["sizes"], "size", duration, "wait_p50", "wait_p99")
    yield Section("Wait by gang size: median / 99th percentile", ["GPUs", *policies], waits)
    if reasons := [row for row in _pairs(tables["reasons"], "reason", amount, "hours") if set(row[1:]) != {"0"}]:
        yield Section("Hours waited, by reason", ["reason", *policies], reasons)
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
