"""Short ways to make a plan and to read it."""

from collections import Counter

import gangpack

from .build import EPOCH


def flatten(*parts):
    return [each for part in parts for each in ([part] if isinstance(part, dict) else flatten(*part))]


def schedule(*parts, now=None, **config):
    return gangpack.schedule(flatten(*parts), config=gangpack.Config(**config), now=now if now is None else EPOCH + now)


def loaded(*parts, **config):
    scheduler = gangpack.Scheduler(gangpack.Config(**config))
    scheduler.apply(flatten(*parts))
    return scheduler


def gangs(plan):
    return {row["name"]: row for row in plan.gangs.to_pylist()}


def statuses(plan):
    """Per gang, the reason if it is Pending and else its state."""
    return {name: row["reason"] if row["state"] == "Pending" else row["state"] for name, row in gangs(plan).items()}


def scheduled(plan):
    return set(plan.bindings["gang"].to_pylist())


def rows(table, gang=None, pod_set=None):
    return [row for row in table.to_pylist() if gang in (None, row["gang"]) and pod_set in (None, row.get("pod_set"))]


def nodes(plan, gang=None, pod_set=None):
    """Pods bound per node."""
    return Counter(row["node"] for row in rows(plan.bindings, gang, pod_set))


def racks_used(plan, gang=None, pod_set=None):
    """Pods bound per rack, for nodes from `build.blocks`."""
    return Counter(row["node"][0] for row in rows(plan.bindings, gang, pod_set))


def ranks(plan, gang=None):
    return {row["rank"]: row["node"] for row in rows(plan.bindings, gang)}


def evicted(plan):
    return set(plan.evictions["pod"].to_pylist())


def unordered(table, *columns):
    return sorted((table.select(columns) if columns else table).to_pylist(), key=repr)


def decisions(plan, gang_columns=("namespace", "name", "state", "placed")):
    tables = {name: unordered(getattr(plan, name)) for name in ("bindings", "nominations", "evictions")}
    return tables | {"gangs": unordered(plan.gangs, *gang_columns)}
