"""Traces in gangpack's own columns, Philly's or ITP's, or in another form; and tenants' weights."""

import difflib
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ....adapters.files.sheet import Sheet, read_sheet
from ....adapters.files.sources import SUFFIXES
from ....engine.config import Config
from ....engine.errors import InputError
from ..study import LONGEST, MOST_GPUS
from ..trace import SCHEMA, notes_of, trace_table, with_notes
from . import cells, slurm
from .history import read_history

_NEEDED = ("submit", "duration", "gpus")
#: For each format, the headings that differ from the schema's.
_FORMATS: tuple[dict[str, str], ...] = (
    {},
    {"submit": "timestamp", "gpus": "num_gpus", "tenant": "cluster"},  # Philly
    {"submit": "submission_time", "gpus": "num_gpu", "job": "job_id"},  # ITP
)
_WEIGHT_FORMATS = (("tenant", "weight"), ("vc", "node_num"))
_MOST_PROBLEMS = 20
#: How spreadsheets number the days from 2000 to 2050.
_DAY_NUMBERS = (36_526, 54_789)

_TIME = cells.within(cells.seconds, 0, LONGEST)
_GPUS = cells.within(cells.whole, 1, MOST_GPUS)


def _whole_or_fraction(cell: Any, sheet: Sheet) -> float:
    return value if 0.001 <= (value := cells.number(cell, sheet)) < 1 else _GPUS(cell, sheet)


_PARSERS: dict[str, cells.Parser[Any]] = {
    "submit": cells.within(cells.seconds, -LONGEST, LONGEST),
    "duration": _TIME,
    "estimate": _TIME,
    "gpus": _whole_or_fraction,
    "cpus": cells.within(cells.number, 0, 1000 * MOST_GPUS),
    "gpus_per_pod": _GPUS,
    "min_gpus": _GPUS,
    "priority": cells.within(cells.whole, -(2**31) + 1, 2**31 - 2),
    "communication": cells.within(cells.share, 0, 1),
}


def _raise_any(problems: list[str]) -> None:
    if (more := len(problems) - _MOST_PROBLEMS) > 0:
        raise InputError([*problems[:_MOST_PROBLEMS], f"and {more:,} more"])
    if problems:
        raise InputError(problems)


def _misspellings(sheet: Sheet, headings: dict[str, str]) -> list[str]:
    """Other columns are ignored, so a slip in a heading would drop a rule without a word."""
    absent = [each for each in headings.values() if each not in sheet.columns]
    return [
        f"{sheet.name}: {heading}: no such column; did you mean {close[0]}?"
        for heading in sheet.columns
        if heading not in headings.values() and (close := difflib.get_close_matches(heading, absent, 1, 0.85))
    ]


def _contradictions(sheet: Sheet, columns: dict[str, list[Any]]) -> list[str]:
    absent = [None] * len(sheet.lines)
    sizes = zip(*(columns.get(each, absent) for each in ("gpus", "min_gpus", "gpus_per_pod")), strict=True)
    problems = []
    for row, (gpus, least, per_pod) in enumerate(sizes):
        if gpus and least and least > gpus:
            problems.append(f"{sheet.place(row)}: min_gpus: {least} is more than its {gpus} GPUs")
        if gpus and per_pod and (gpus % per_pod or (least or 0) % per_pod):
            problems.append(f"{sheet.place(row)}: gpus_per_pod: {per_pod} does not divide its gpus and min_gpus")
    return problems


def _look_like_days(times: list[float]) -> bool:
    low, high = _DAY_NUMBERS
    return len(times) > 1 and low <= min(times) and max(times) <= high and any(time % 1 for time in times)


def _is_total(name: str | None, amount: float, others: Iterable[float]) -> bool:
    """Whether a row is the sum that a spreadsheet has under its data."""
    return (name or "").lower() in ("total", "sum") and math.isclose(amount, sum(others))


def _without_total(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    *others, last = columns["gpus"]
    if others and any(_is_total(columns[field][-1], last, others) for field in ("job", "tenant") if field in columns):
        return {field: values[:-1] for field, values in columns.items()}
    return columns


def _is_export(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, bytes | dict | list)
    return Path(source).is_dir() or os.fspath(source).lower().removesuffix(".gz").endswith(SUFFIXES)


def _read_one(source: object, one_of_several: bool, config: Config) -> tuple[pa.Table, bool]:
    """The jobs, and whether their times are dates."""
    if _is_export(source):
        return read_history(
            source, os.fspath(source) if isinstance(source, str | os.PathLike) else "trace", config
        ), True
    forms = [[renamed.get(each, each) for each in _NEEDED] for renamed in _FORMATS]
    sheet = read_sheet(source, [*forms, slurm.FORM], unquoted=slurm.FORM)
    if not sheet.lines:
        raise InputError(f"{sheet.name}: has no jobs")
    if set(slurm.FORM) <= set(sheet.columns):
        faults: list[str] = []
        trace = slurm.read_accounting(sheet, faults)
        _raise_any(faults)
        return trace, True
    renamed = next(each for each, form in zip(_FORMATS, forms, strict=True) if set(form) <= set(sheet.columns))
    headings = {field: renamed.get(field, field) for field in SCHEMA.names}
    dated = headings["submit"] == "timestamp" or cells.is_date(sheet.columns[headings["submit"]][0])
    parsers = _PARSERS | {"submit": cells.moment} if dated else _PARSERS
    problems = _misspellings(sheet, headings)
    columns: dict[str, list[Any]] = {
        field: cells.column(sheet, heading, parsers.get(field, cells.name), field in _NEEDED, problems)
        for field, heading in headings.items()
        if heading in sheet.columns
    }
    _raise_any(problems + _contradictions(sheet, columns))
    columns = _without_total(columns)
    if not dated and _look_like_days(columns["submit"]):
        raise InputError(
            f"{sheet.name}: {headings['submit']}: could be seconds or a spreadsheet's day numbers; "
            "save them as dates, or as seconds since the first"
        )
    stem = Path(sheet.name).name.partition(".")[0] if one_of_several else None
    absent = [None] * len(columns["gpus"])
    prefix = stem or "job"
    columns["job"] = [own or f"{prefix}-{row}" for row, own in enumerate(columns.get("job", absent), 1)]
    columns["tenant"] = [own or stem for own in columns.get("tenant", absent)]
    return trace_table(**columns), dated


def read_trace(sources: Sequence[object], config: Config | None = None) -> pa.Table:
    """Where there are several files, a job without a tenant has its file's name for one."""
    tables, dated = zip(*(_read_one(source, len(sources) > 1, config or Config()) for source in sources), strict=True)
    if len(set(dated)) > 1:
        raise InputError("some of the traces give dates and others seconds, so they have no common clock")
    return with_notes(pa.concat_tables(tables), [note for table in tables for note in notes_of(table)])


def read_weights(source: object) -> dict[str, float]:
    sheet = read_sheet(source, _WEIGHT_FORMATS)
    tenant, weight = next(form for form in _WEIGHT_FORMATS if set(form) <= set(sheet.columns))
    problems: list[str] = [] if sheet.lines else [f"{sheet.name}: has no tenants"]
    names = cells.column(sheet, tenant, cells.name, True, problems)
    amounts = cells.column(sheet, weight, cells.within(cells.share, 0, 1e18), True, problems)
    weights: dict[str, float] = {}
    for row, (name, amount) in enumerate(zip(names, amounts, strict=True)):
        if name in weights:
            problems.append(f"{sheet.place(row)}: {tenant}: {name!r} is listed twice")
        elif name and not _is_total(name, amount or 0, weights.values()):
            weights[name] = amount or 0.0
    _raise_any(problems)
    return weights
