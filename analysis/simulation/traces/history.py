"""A trace from the finished Jobs and Kueue Workloads of an export."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from msgspec import DecodeError, Raw, json

from ....adapters.document import Document
from ....adapters.files.manifests import Manifest
from ....adapters.files.sources import load
from ....adapters.kubernetes.metadata import dig, text_at, timestamp
from ....adapters.reader import Reader
from ....engine.config import Config
from ....engine.errors import InputError
from ....engine.model.rows import Gang, PodSet
from ....engine.storage.store import name_in
from ..layout import MODEL_LABELS
from ..trace import SCHEMA, trace_table, with_notes

_KINDS = {("batch", "Job"), ("kueue.x-k8s.io", "Workload")}


class _Found(NamedTuple):
    manifest: Manifest
    body: dict[str, Any]
    #: Itself and its owners, each as a namespace, kind and name.
    names: list[tuple[str, str, str]]


def _objects(source: object, left_out: Counter[str]) -> Iterator[_Found]:
    problems: list[str] = []
    for each in load([source], problems):
        if isinstance(each, Manifest) and (each.api_version.partition("/")[0], each.kind) in _KINDS:
            try:
                body = json.decode(each.body)
            except DecodeError as error:
                problems.append(f"{each.origin}: {error}")
                continue
            owners = dig(body, "metadata", "ownerReferences")
            names = [(each.kind, text_at(body, "metadata", "name"))]
            names += [(text_at(x, "kind"), text_at(x, "name")) for x in (owners if isinstance(owners, list) else ())]
            yield _Found(each, body, [(text_at(body, "metadata", "namespace"), *name) for name in names])
        else:
            left_out["are neither Jobs nor Workloads"] += 1
    if problems:
        raise InputError(problems)


def _times(body: dict[str, Any]) -> tuple[float | None, float | None]:
    """Of its last start, and of its end."""
    conditions = dig(body, "status", "conditions")
    held = {
        text_at(each, "type"): text_at(each, "lastTransitionTime")
        for each in (conditions if isinstance(conditions, list) else ())
        if str(dig(each, "status")) == "True"
    }
    ends = (text_at(body, "status", "completionTime"), *map(held.get, ("Finished", "Complete", "Failed")))
    start = text_at(body, "status", "startTime") or held.get("Admitted")
    return timestamp(start, "status.startTime"), timestamp(next(filter(None, ends), None), "status.conditions")


def _gpus(pod_set: PodSet, config: Config) -> float:
    shape, resources = pod_set.shape, {config.gpu_resource, *config.accelerators}
    share = max(shape.cards.milli, shape.cards.memory_milli) / 1000 if shape.cards else 0
    return sum(amount for resource, amount in shape.requests if resource in resources) or share


def _job(found: _Found, reader: Reader, config: Config) -> dict[str, Any] | str:
    """A row of the trace, or why there is none."""
    manifest, body = found.manifest, found.body
    start, end = _times(body)
    if start is None or end is None:
        return "have not finished, or never started"
    # Without its status, it has all its pods again.
    whole = Raw(json.encode({key: value for key, value in body.items() if key != "status"}))
    rows = reader.rows_of(Document(manifest.api_version, manifest.kind, whole, manifest.origin))
    gang = next(row for row in rows if type(row) is Gang)
    if gang.problem and gang.problem.reason == "Invalid":
        raise InputError(gang.problem.message)
    if not (sets := [each for each in gang.pod_sets if each.count and _gpus(each, config)]):
        return "ask for no GPU, or only through claims"
    main = max(sets, key=lambda each: each.count * _gpus(each, config))
    size, gpus = _gpus(main, config), sum(each.count * _gpus(each, config) for each in sets)
    if gpus >= 1 and (size < 1 or gpus % 1):
        return "have several pods with fractions of a GPU"
    locality = main.locality or gang.locality
    models = (
        x.values
        for x in main.shape.selector + (main.shape.any_of or ((),))[0]
        if x.key in MODEL_LABELS and x.operator == "In"
    )
    return {
        "job": f"{gang.namespace}/{gang.name}",
        "submit": start if gang.created is None else min(gang.created, start),
        "duration": max(0.0, end - start),
        "gpus": gpus,
        "gpus_per_pod": int(size) if size >= 1 and not gpus % size else None,
        "cpus": sum(each.count * dict(each.shape.requests).get("cpu", 0) for each in sets) / 1000 or None,
        "model": "|".join(next(models, ())) or None,
        "tenant": text_at(body, "status", "admission", "clusterQueue") or name_in(gang.queue or f"/{gang.namespace}"),
        "priority": gang.priority,
        "estimate": gang.run_time,
        "required": locality and locality.required,
        "preferred": locality and locality.preferred,
    }


def read_history(source: object, name: str, config: Config) -> pa.Table:
    """A Workload stands for its job, and for that job's own Jobs."""
    jobs, left_out = [], Counter[str]()
    objects, reader = list(_objects(source, left_out)), Reader(config)
    covered = {owner for each in objects if each.manifest.kind == "Workload" for owner in each.names[1:]}
    for each in objects:
        if each.manifest.kind == "Job" and not covered.isdisjoint(each.names):
            continue
        try:
            job = _job(each, reader, config)
        except InputError as error:
            place = f"{each.manifest.origin}: {each.manifest.kind}"
            raise InputError(str(error) if place in str(error) else f"{place} {each.names[0][2]}: {error}") from None
        if isinstance(job, str):
            left_out[job] += 1
        else:
            jobs.append(job)
    notes = [f"{name}: {count:,} objects {why}, and were left out." for why, count in left_out.items()]
    if not jobs:
        raise InputError([f"{name}: has no finished Job or Workload with GPUs", *notes])
    return with_notes(trace_table(**{key: [job.get(key) for job in jobs] for key in SCHEMA.names}), notes)
