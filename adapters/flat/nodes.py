"""A flat table of nodes as rows."""

import re
from collections.abc import Collection
from functools import cache, partial

from ...engine.errors import InputError
from ...engine.model.rows import HOSTNAME, Amounts, Node
from .table import Table, is_number, label, number, plain, suggestion, whole

COLUMNS = ("name", "gpus", "cpus", "memory_gib")
MOST_GPUS, MOST_CPUS, MOST_GIB = 2**20, 2**22, 2**16
_PODS = 2**20
_AMOUNT = re.compile(r" *([0-9.]+ ?(m|[kKMGT]i?B?)?)? *")


def _may_be_amount(cell: object) -> bool:
    """Also as text, as a CSV file or a Kubernetes quantity has it."""
    return bool(_AMOUNT.fullmatch(cell)) if isinstance(cell, str) else is_number(cell) or plain(cell) is None


def _refuse_misspellings(table: Table, levels: Collection[str]) -> None:
    """Any other column is a label, so only one of amounts can be told from a misspelt one."""
    absent = [name for name in COLUMNS if name not in table.columns]
    for name, cells in table.columns.items():
        if name in COLUMNS or name in levels or not all(map(_may_be_amount, cells)):
            continue
        hint = suggestion(name, absent, 0.72)
        for word, column in (("cpu", "cpus"), ("cores", "cpus"), ("mem", "memory_gib"), ("ram", "memory_gib")):
            words = re.findall("[a-z]+", name.lower())
            if (
                not hint
                and column in absent
                and "gpu" not in words
                and any(x.removeprefix("v").startswith(word) for x in words)
            ):
                hint = f"; did you mean {column!r}?"
        if hint:
            raise InputError(f"{table.title}: column {name!r} would be a label{hint}")


def node_rows(source: object, levels: Collection[str], gpu: str, taken: Collection[str]) -> list[Node]:
    """A node that states no CPUs or memory sets no limit on them."""
    table = Table("nodes", source)
    table.require("name", "gpus")
    for level in levels if table.size else ():
        if level != HOSTNAME and level not in table.columns:
            raise InputError(f"levels: the nodes have no column {level!r}{suggestion(level, table.columns)}")
    _refuse_misspellings(table, levels)
    names = table.names(taken, "node")
    sizes = zip(
        table.column("gpus", partial(whole, least=0, most=MOST_GPUS), required=True),
        table.column("cpus", partial(number, least=0, most=MOST_CPUS)),
        table.column("memory_gib", partial(number, least=0, most=MOST_GIB)),
        strict=True,
    )
    labels = {key: table.column(key, label) for key in table.columns if key not in COLUMNS}
    table.check()

    @cache
    def allocatable(gpus: int, cpus: float | None, gib: float | None) -> Amounts:
        cpu, memory = MOST_CPUS if cpus is None else cpus, MOST_GIB if gib is None else gib
        amounts = {gpu: gpus, "cpu": round(cpu * 1000), "memory": round(memory * 2**30), "pods": _PODS}
        return tuple(sorted(pair for pair in amounts.items() if pair[1]))

    all_labels = [{HOSTNAME: name} for name in names]
    for key, column in labels.items():
        for own, value in zip(all_labels, column, strict=True):
            if value is not None:
                own[key] = value
    return [
        Node(name=name, labels=own, allocatable=allocatable(*size))
        for name, own, size in zip(names, all_labels, sizes, strict=True)
    ]
