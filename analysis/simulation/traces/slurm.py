"""A trace from the output of Slurm's `sacct -P`."""

import re
from collections import Counter
from typing import Any

import pyarrow as pa

from ....adapters.files.sheet import Sheet
from ....engine.errors import InputError
from ..study import LONGEST, MOST_GPUS
from ..trace import SCHEMA, trace_table, with_notes
from . import cells

#: The headings that it needs.
FORM = ("submit", "start", "end", "alloctres")
_NEVER = ("unknown", "none")
_LIMIT = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")
_AMOUNT = cells.within(cells.number, 0, MOST_GPUS * 1000)
#: A smaller number is a spreadsheet's count of days.
_UNIX_TIME = cells.within(cells.number, 10**8, LONGEST)


def _time(cell: Any, sheet: Sheet) -> float | None:
    """`SLURM_TIME_FORMAT=%s` gives Unix seconds."""
    if str(cell).lower() in _NEVER:
        return None
    return cells.moment(cell, sheet) if cells.is_date(cell) else _UNIX_TIME(cell, sheet)


def _resources(cell: Any, sheet: Sheet) -> dict[str, float]:
    pairs = (each.strip().partition("=") for each in str(cell).split(","))
    wanted = ("cpu", "node", "gres/gpu", "gres/mps")
    return {key: _AMOUNT(value, sheet) for key, _, value in pairs if key.partition(":")[0] in wanted}


def _minutes(cell: Any, sheet: Sheet) -> float | None:
    """Null for `UNLIMITED` and `Partition_Limit`."""
    if match := _LIMIT.fullmatch(str(cell)):
        days, hours, minutes, seconds = (int(each or 0) for each in match.groups())
        return min(LONGEST, 86400 * days + 3600 * hours + 60 * minutes + seconds)
    return None if str(cell)[0].isalpha() else 60 * _AMOUNT(cell, sheet)


def _job(row: dict[str, Any]) -> dict[str, Any] | str:
    """A row of the trace, or why there is none."""
    if "." in (row["job"] or ""):
        return "are steps of other jobs"
    if None in (row["submit"], row["start"], row["end"]):
        return "have not finished, or never started"
    resources = row["alloctres"] or {}
    typed = {key.partition(":")[2]: amount for key, amount in resources.items() if key.startswith("gres/gpu:")}
    gpus = resources.get("gres/gpu") or sum(typed.values()) or min(1.0, resources.get("gres/mps", 0) / 100)
    if not gpus:
        return "had no GPU"
    nodes = resources.get("node") or row["nnodes"]
    return {
        "job": row["job"],
        "submit": min(row["submit"], row["start"]),
        "duration": max(0.0, row["end"] - row["start"]),
        "gpus": gpus,
        "gpus_per_pod": int(gpus // nodes) if nodes and not gpus % nodes else None,
        "cpus": resources.get("cpu"),
        "model": "|".join(typed) or None,
        "tenant": row["tenant"],
        "estimate": row["limit"],
    }


def read_accounting(sheet: Sheet, problems: list[str]) -> pa.Table:
    def column(parse: cells.Parser[Any], *headings: str) -> list[Any]:
        heading = next((each for each in headings if each in sheet.columns), None)
        return cells.column(sheet, heading, parse, False, problems) if heading else [None] * len(sheet.lines)

    columns = {name: column(_time, name) for name in ("submit", "start", "end")} | {
        "alloctres": column(_resources, "alloctres"),
        "job": column(cells.name, "jobidraw", "jobid"),
        "tenant": column(cells.name, "account", "user"),
        "nnodes": column(_AMOUNT, "nnodes"),
        "limit": column(_minutes, "timelimitraw", "timelimit"),
    }
    found = [_job(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
    jobs = [each | {"job": each["job"] or f"job-{at}"} for at, each in enumerate(found, 1) if isinstance(each, dict)]
    left_out = Counter(each for each in found if isinstance(each, str))
    notes = [f"{sheet.name}: {count:,} rows {why}, and were left out." for why, count in left_out.items()]
    if not jobs and not problems:
        raise InputError([f"{sheet.name}: has no finished job with GPUs", *notes])
    return with_notes(trace_table(**{key: [job.get(key) for job in jobs] for key in SCHEMA.names}), notes)
