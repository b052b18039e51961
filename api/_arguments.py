"""Checks and converts what callers pass."""

import math
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import pyarrow as pa
from gangpack.adapters.devices.pods import with_share
from gangpack.adapters.files.objects import checked_size
from gangpack.adapters.kubernetes.shape import shape_of_spec
from gangpack.engine.config import Config
from gangpack.engine.errors import InputError
from gangpack.engine.model.arrow.read import import_table, is_text
from gangpack.engine.model.quantity import all_millis, rounded_amounts
from gangpack.engine.model.rows import Shape
from gangpack.engine.volumes.catalog import has_volumes

from ._plan import Plan

Time = float | datetime | None
_LARGEST = sys.float_info.max


def checked_config(config: Config | None) -> Config:
    if config is not None and not isinstance(config, Config):
        raise InputError(f"config: expected a gangpack.Config, not {type(config).__name__}")
    return Config() if config is None else config.checked()


def seconds(now: Time) -> float | None:
    if isinstance(now, datetime):
        if now.utcoffset() is None:
            raise InputError("now: a datetime needs a time zone")
        return now.timestamp()
    if now is not None and (isinstance(now, bool) or not isinstance(now, int | float) or not abs(now) <= _LARGEST):
        raise InputError(f"now: {now!r} is neither Unix seconds nor a datetime")
    return now


def duration(name: str, value: float | None) -> float:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0):
        raise InputError(f"{name}: {value!r} is not a number of seconds")
    return math.inf if value is None or value > _LARGEST else value


def optional_text(name: str, value: str | None) -> str | None:
    if value is not None and not (isinstance(value, str) and value):
        raise InputError(f"{name}: {value!r} is not a name")
    return value


def names(name: str, value: object) -> list[str]:
    if not isinstance(value, Iterable):
        raise InputError(f"{name}: {value!r} is not a list of names")
    return [value] if isinstance(value, str) else list(value)


def _bare_shape(requests: Mapping[str, Any], gpu: str, where: str) -> Shape:
    """Less than one GPU is a share of a card."""
    if not all(isinstance(resource, str) for resource in requests):
        raise InputError(f"{where}: the names of resources must be text")
    thousandths = all_millis(requests, where)
    whole, share = divmod(thousandths.get(gpu, 0), 1000)
    if not share:
        return Shape(rounded_amounts(thousandths))
    if whole:
        raise InputError(f"{where}[{gpu}]: {requests[gpu]!r} is neither whole GPUs nor a fraction of one")
    return with_share(Shape(rounded_amounts(thousandths | {gpu: 0})), share)


def shapes_of(shapes: Iterable[Mapping[str, Any]], gpu: str) -> list[tuple[Shape, bool]]:
    """Each shape, and whether it was given as bare resources."""
    if not isinstance(shapes, Iterable):
        raise InputError(f"shapes: {shapes!r} is not a list of shapes")
    found = []
    for place, each in enumerate([shapes] if isinstance(shapes, Mapping) else shapes):
        if not isinstance(each, Mapping):
            raise InputError(f"shapes[{place}]: is neither a dict of resources nor a pod spec")
        checked_size(each, f"shapes[{place}]")
        if "containers" not in each:
            found.append((_bare_shape(each, gpu, f"shapes[{place}]"), True))
            continue
        shape = shape_of_spec(each)
        if shape.ports or shape.affinity or shape.anti_affinity or shape.spread or has_volumes(shape):
            raise InputError(
                f"shapes[{place}]: capacity does not count under host ports, volumes or rules between pods"
            )
        found.append((shape, False))
    return found


def planned_pods(rows: object) -> list[tuple[str, str, str | None]]:
    """The namespace, pod and gang of each row."""
    if isinstance(rows, Plan):
        rows = [rows.bindings, rows.nominations, rows.evictions]
    if isinstance(rows, list) and rows and isinstance(rows[0], pa.Table):
        return [pod for table in rows for pod in planned_pods(table)]
    if hasattr(rows, "__arrow_c_stream__"):
        table = import_table("rows", rows)
        table = table.select([at for at, name in enumerate(table.column_names) if name in ("namespace", "pod", "gang")])
        if odd := [field for field in table.schema if not is_text(field.type)]:
            raise InputError(f"rows: column {odd[0].name}: must be text, not {odd[0].type}")
        rows = table.to_pylist()
    if not isinstance(rows, Iterable):
        raise InputError("rows: is neither a plan, a table nor a list of rows")
    pods = []
    for place, row in enumerate([rows] if isinstance(rows, Mapping) else rows):
        if not isinstance(row, Mapping) or not all(isinstance(row.get(name), str) for name in ("namespace", "pod")):
            raise InputError(f"rows[{place}]: needs a namespace and a pod")
        pods.append((row["namespace"], row["pod"], row.get("gang")))
    return pods
