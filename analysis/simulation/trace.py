"""The table of jobs that a simulation replays, and the defaults that fill its gaps."""

import json
import math
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from ...engine.errors import InputError
from .draws import ESTIMATES, stream
from .study import Study

#: The first four are never null.
SCHEMA = pa.schema(
    [
        ("job", pa.string()),
        ("submit", pa.float64()),
        ("duration", pa.float64()),
        ("gpus", pa.float64()),
        ("tenant", pa.string()),
        ("priority", pa.int64()),
        ("gpus_per_pod", pa.int64()),
        ("min_gpus", pa.int64()),
        ("estimate", pa.float64()),
        ("communication", pa.float64()),
        ("required", pa.string()),
        ("preferred", pa.string()),
        ("cpus", pa.float64()),
        ("model", pa.string()),
    ]
)
DEFAULT_TENANT = "default"


class Ask(Struct, frozen=True, gc=False, cache_hash=True):
    """All that decides whether a job could run on an empty cluster. Most jobs share theirs with many others."""

    tenant: str
    pods: int
    min_pods: int
    #: Under 1 only for a job of one pod.
    gpus_per_pod: float
    required: str | None
    preferred: str | None
    millicores_per_pod: int = 0
    model: str | None = None


class Job(Struct, frozen=True, gc=False):
    name: str
    #: Seconds since the first submission.
    submit: float
    duration: float
    ask: Ask
    priority: int
    estimate: float | None
    communication: float


def trace_table(**columns: Any) -> pa.Table:
    size = len(columns["job"])
    arrays = [pa.array(columns.get(field.name, [None] * size), field.type) for field in SCHEMA]
    return pa.Table.from_arrays(arrays, schema=SCHEMA)


def with_notes(trace: pa.Table, notes: list[str]) -> pa.Table:
    """What its reader has left out."""
    return trace.replace_schema_metadata({"notes": json.dumps(notes)})


def notes_of(trace: pa.Table) -> list[str]:
    return list(json.loads((trace.schema.metadata or {}).get(b"notes", b"[]")))


def _ask(fields: tuple[Any, ...], largest_pod: int, job: str) -> Ask:
    tenant, gpus, gpus_per_pod, min_gpus, required, preferred, cpus, model = fields
    millicores = round((cpus or 0) * 1000)
    if gpus < 1:
        return Ask(tenant or DEFAULT_TENANT, 1, 1, gpus, required, preferred, millicores, model)
    gpus, min_gpus = int(gpus), min_gpus or int(gpus)
    common = math.gcd(gpus, min_gpus)
    if gpus_per_pod is None:
        gpus_per_pod = next(size for size in range(min(common, largest_pod), 0, -1) if common % size == 0)
    if common % gpus_per_pod:
        raise InputError(f"job {job}: gpus_per_pod: {gpus_per_pod} does not divide its gpus and min_gpus")
    pods, min_pods = gpus // gpus_per_pod, min_gpus // gpus_per_pod
    return Ask(tenant or DEFAULT_TENANT, pods, min_pods, gpus_per_pod, required, preferred, millicores // pods, model)


def jobs_of(trace: pa.Table, study: Study, gpus_per_node: int) -> list[Job]:
    """The jobs in the order of their arrival, which is the trace's among equals."""
    defaults = study.jobs
    trace = trace.take(np.argsort(trace["submit"].to_numpy(), kind="stable"))
    submits, durations = trace["submit"].to_numpy(), trace["duration"].to_numpy()
    estimates = trace["estimate"].to_pylist()
    if defaults.estimate_factor is not None:
        made_up = durations * stream(study.seed, ESTIMATES).uniform(1, defaults.estimate_factor, len(trace))
        estimates = [guess if own is None else own for own, guess in zip(estimates, made_up.tolist(), strict=True)]
    largest_pod = min(gpus_per_node, defaults.gpus_per_pod or gpus_per_node)
    names = trace["job"].to_pylist()
    asked = ("tenant", "gpus", "gpus_per_pod", "min_gpus", "required", "preferred", "cpus", "model")
    known: dict[tuple[Any, ...], Ask] = {}
    asks = [
        known.get(fields) or known.setdefault(fields, _ask(fields, largest_pod, name))
        for name, fields in zip(names, zip(*(trace[each].to_pylist() for each in asked), strict=True), strict=True)
    ]
    priorities = trace["priority"].fill_null(0).to_pylist()
    shares = trace["communication"].fill_null(defaults.communication).to_pylist()
    times = (submits - submits[0]).tolist()
    return list(map(Job, names, times, durations.tolist(), asks, priorities, estimates, shares))
