"""A flat table of jobs as rows."""

import re
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Any, NamedTuple

from ...engine.errors import InputError
from ...engine.model.rows import (
    HOSTNAME,
    MAX_PODS_PER_GANG,
    Gang,
    Locality,
    Pod,
    PodSet,
    Requirement,
    Selector,
    Shape,
)
from ..devices.pods import with_share
from . import quotas
from .nodes import MOST_CPUS, MOST_GIB, MOST_GPUS
from .table import BadCell, Table, number, suggestion, text, whole

KIND, NAMESPACE = "Job", "default"
COLUMNS = (
    *("name", "pods", "gpus", "cpus", "memory_gib", "min_pods"),
    *("queue", "priority", "required", "preferred", "run_time", "selector"),
)
#: What stands for a single node, as a level or in a selector, unless the nodes have such a column.
_NODE = ("name", "node", "host")
_PODS = partial(whole, least=1, most=MAX_PODS_PER_GANG)
_CPUS, _GIB = partial(number, least=0, most=MOST_CPUS), partial(number, least=0, most=MOST_GIB)
_PRIORITY = partial(whole, least=-(2**31), most=2**31 - 1)


class Known(NamedTuple):
    """The names that a job may refer to."""

    jobs: Collection[str]
    nodes: Collection[str]
    labels: Collection[str]
    queues: Collection[str]


def _gpus(value: Any) -> float:
    gpus = number(value, 0, MOST_GPUS)
    if not (gpus.is_integer() or 0.001 <= gpus < 1):
        raise BadCell(f"{value!r} is neither whole GPUs nor a fraction of one, from 0.001")
    return gpus


def _seconds(value: Any) -> float:
    return number(value.total_seconds() if isinstance(value, timedelta) else value, 0, 2**40)


def _moment(value: Any) -> float:
    if isinstance(value, datetime) and value.utcoffset() is None:
        raise BadCell("a datetime needs a time zone")
    return number(value.timestamp() if isinstance(value, datetime) else value, 0, 2**38)


def _label(known: Known, value: Any) -> str:
    if (key := text(value)) in known.labels:
        return key
    if key in _NODE:
        return HOSTNAME
    raise BadCell(f"the nodes have no column {key!r}{suggestion(key, [*known.labels, 'node'])}")


def _queue(known: Known, value: Any) -> str:
    if (name := text(value)) not in known.queues:
        hint = suggestion(name, known.queues) or "; give it one in `quotas`, or None there for no limit"
        raise BadCell(f"the queue {name!r} has no quota{hint}")
    return f"{quotas.KIND}/{name}"


def _selector(known: Known, value: Any) -> Selector:
    """A dict of each label's value or values, or the text `key=value,key=value`."""
    if isinstance(value, str):
        pairs = [each.partition("=") for each in value.split(",") if each.strip()]
        if not all(sign and not key.endswith("!") for key, sign, _ in pairs):
            raise BadCell(f"expected key=value,key=value, got {value!r}")
        wanted: list[tuple[Any, Any]] = [(key.strip(), _spellings(rest)) for key, _, rest in pairs]
    elif isinstance(value, Mapping):
        # A struct column has a null for each key that another row names.
        wanted = [(key, each) for key, each in value.items() if each is not None]
    else:
        raise BadCell(f"expected a dict of labels, got {value!r}")
    return tuple(
        Requirement(_label(known, key), "In", tuple(sorted(map(text, each if _is_list(each) else [each]))))
        for key, each in wanted
    )


def _spellings(written: str) -> set[str]:
    """Cells such as True and 8.0 have become the labels `true` and `8`."""
    value = written.removeprefix("=").strip()
    return {value, value.lower() if value in ("True", "False") else re.sub(r"^([0-9]+)\.0+$", r"\1", value)}


def _is_list(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)


@lru_cache(4096)
def _pod_sets(
    gpu: str,
    count: int,
    minimum: int | None,
    gpus: float,
    cpus: float | None,
    gib: float | None,
    selector: Selector | None,
    required: str | None,
    preferred: str | None,
) -> tuple[PodSet]:
    amounts = {gpu: int(gpus), "cpu": round((cpus or 0) * 1000), "memory": round((gib or 0) * 2**30)}
    shape = Shape(tuple(sorted(pair for pair in amounts.items() if pair[1])), selector or ())
    if not gpus.is_integer():
        shape = with_share(shape, round(gpus * 1000))
    locality = Locality(required, preferred) if required or preferred else None
    return (PodSet(shape=shape, count=count, minimum=minimum, locality=locality),)


def _gangs(table: Table, known: Known, gpu: str, position: int, more: tuple[str, ...] = ()) -> list[Gang]:
    for name in table.columns:
        if name not in COLUMNS and name not in more:
            hint = suggestion(name, COLUMNS + more) or f"; a job has {', '.join(COLUMNS + more)}"
            raise InputError(f"{table.title}: there is no such column as {name!r}{hint}")
    table.require("name", "pods", "gpus", *more)
    names, label = table.names(known.jobs, "job"), partial(_label, known)
    counts, minimums = table.column("pods", _PODS, required=True), table.column("min_pods", _PODS)
    for at, (count, minimum) in enumerate(zip(counts, minimums, strict=True)):
        if count and minimum and minimum > count:
            table.refuse(at, "min_pods", f"must be at most pods, {count}, got {minimum}")
    asks = zip(
        counts,
        minimums,
        table.column("gpus", _gpus, required=True),
        table.column("cpus", _CPUS),
        table.column("memory_gib", _GIB),
        table.column("selector", partial(_selector, known)),
        table.column("required", label),
        table.column("preferred", label),
        strict=True,
    )
    queues, priorities = table.column("queue", partial(_queue, known)), table.column("priority", _PRIORITY)
    run_times = table.column("run_time", _seconds)
    table.check()
    return [
        Gang(
            kind=KIND,
            name=name,
            uid=str(position + at),
            position=position + at,
            queue=queues[at],
            priority=priorities[at] or 0,
            pod_sets=_pod_sets(gpu, *ask),
            disruption="gang" if ask[1] in (None, ask[0]) else "pod",
            run_time=run_times[at],
        )
        for at, (name, ask) in enumerate(zip(names, asks, strict=True))
    ]


def job_rows(source: object, known: Known, gpu: str, position: int) -> list[Gang]:
    """The first job gets this position in the queue."""
    return _gangs(Table("jobs", source), known, gpu, position)


def running_job_rows(source: object, known: Known, gpu: str, position: int, now: float | None) -> list[Gang | Pod]:
    """The column `nodes` has the node of each pod, by rank."""

    def nodes_of(value: Any) -> list[str]:
        names = list(map(text, value if _is_list(value) else [value]))
        if unknown := [name for name in names if name not in known.nodes]:
            raise BadCell(f"there is no node {unknown[0]!r}")
        return names

    table = Table("jobs", source)
    started = table.column("started", _moment)
    table.columns.pop("started", None)
    gangs = _gangs(table, known, gpu, position, ("nodes",))
    rows: list[Gang | Pod] = [*gangs]
    for at, (gang, nodes) in enumerate(zip(gangs, table.column("nodes", nodes_of, required=True), strict=True)):
        (pod_set,) = gang.pod_sets
        least = pod_set.minimum or pod_set.count
        if nodes is not None and not least <= len(nodes) <= pod_set.count:
            table.refuse(at, "nodes", f"needs a node for each of its {least} pods, got {len(nodes)}")
        rows += [
            Pod(
                name=f"{gang.name}-{pod_set.name}-{rank}",
                shape=pod_set.shape,
                node=node,
                owners=(f"{KIND}/{gang.name}",),
                index=rank,
                priority=gang.priority,
                controlled=True,
                started=now if started[at] is None else started[at],
            )
            for rank, node in enumerate(nodes or ())
        ]
    table.check()
    return rows
