"""What the values in a caller's tables must satisfy, beyond their types.

A rule returns None or a fault: the path below the value, a colon and the cause.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from msgspec.structs import fields

from .. import rows as model
from ..patterns import first_fault
from ..rows import MAX_AMOUNT, MAX_DEVICES, MAX_PODS_PER_GANG

Rule = Callable[[Any], str | None]

_MAX_INT32 = 2**31 - 1
_MAX_LEVELS = 16
#: The year 9999 ends here, so a time that was given in milliseconds by mistake is refused.
_MAX_TIME = 253_402_300_800
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")


def one_of(*choices: object) -> Rule:
    return lambda value: (
        None if value in choices else f": must be one of {', '.join(map(repr, choices))}, got {value!r}"
    )


def distinct(values: Sequence[object]) -> str | None:
    if len(set(values)) == len(values):
        return None
    return f": {Counter(values).most_common(1)[0][0]!r} appears twice"


def amounts(entries: Mapping[str, int]) -> str | None:
    return next(
        (f"[{name!r}]: must not be negative, got {value}" for name, value in entries.items() if value < 0), None
    )


def _between(low: float, high: float) -> Rule:
    return lambda value: None if low <= value <= high else f": must be from {low:,} to {high:,}, got {value}"


def _each(rule: Rule) -> Rule:
    return lambda values: next((f"[{i}]{fault}" for i, value in enumerate(values) if (fault := rule(value))), None)


def filled(text: str) -> str | None:
    return None if text else ": must not be empty"


def _kind(text: str) -> str | None:
    return None if text and "/" not in text else f": must be a kind, with its group after a dot, got {text!r}"


def _reference(text: str) -> str | None:
    return None if text.find("/") > 0 else f": must be a reference, kind/name, got {text!r}"


def _distinct_names(values: Sequence[Any]) -> str | None:
    return distinct([value.name for value in values]) if len(values) > 1 else None


def _patterns(patterns: tuple[str, ...]) -> str | None:
    fault = first_fault(patterns)
    return fault and f"[{fault[0]}]: {fault[1]}"


def _levels(levels: tuple[str, ...]) -> str | None:
    if len(levels) > _MAX_LEVELS:
        return f": must have at most {_MAX_LEVELS} levels"
    return _each(filled)(levels) or distinct(levels)


def _slices(slices: tuple[model.Slice, ...]) -> str | None:
    for index, (outer, inner) in enumerate(pairwise(slices), 1):
        if outer.size % inner.size:
            return f"[{index}].size: must divide the size before it, {outer.size}, got {inner.size}"
    return None


def _ranges(ranges: tuple[tuple[int, int], ...]) -> str | None:
    previous = -1
    for index, (first, last) in enumerate(ranges):
        if not previous < first <= last <= _MAX_INT32:
            return f"[{index}]: ranges must rise from 0 to {_MAX_INT32:,} without overlap, got {first} to {last}"
        previous = last
    return None


def _requirement(requirement: model.Requirement) -> str | None:
    operator, values = requirement.operator, requirement.values
    if operator in ("Gt", "Lt") and not (len(values) == 1 and _INTEGER.fullmatch(values[0])):
        return f".values: {operator} takes one integer, got {list(values)}"
    return f".values: {operator} takes none" if values and operator in ("Exists", "DoesNotExist") else None


def _pod_set(pod_set: model.PodSet) -> str | None:
    count, pattern = pod_set.count, pod_set.pod_name
    if pod_set.minimum is not None and pod_set.minimum > count:
        return f".minimum: must be at most count, {count}, got {pod_set.minimum}"
    if pattern is None:
        return None
    literal = pattern.replace("{index}", "0").replace("{replica}", "0")
    if not literal or "{" in literal or "}" in literal:
        return f".pod_name: must be text in which only {{index}} and {{replica}} have braces, got {pattern!r}"
    if "{index}" not in pattern and count > 1 and pod_set.replica_size != 1:
        return f".pod_name: needs {{index}} to tell its pods apart, got {pattern!r}"
    if 0 < pod_set.replica_size < count and "{replica}" not in pattern:
        return f".pod_name: needs {{replica}} to tell its pods apart, got {pattern!r}"
    return None


def _gang(gang: model.Gang) -> str | None:
    if gang.locality and gang.locality.slices:
        return ".locality.slices: only a pod set may have slices"
    if len(gang.pod_sets) > 1 and sum(pod_set.count for pod_set in gang.pod_sets) > MAX_PODS_PER_GANG:
        return f".pod_sets: must have at most {MAX_PODS_PER_GANG:,} pods in all"
    return None


def _devices(devices: tuple[object, ...]) -> str | None:
    return f": must have at most {MAX_DEVICES} devices" if len(devices) > MAX_DEVICES else None


def _attributes(pairs: tuple[tuple[str, str], ...]) -> str | None:
    keys = [key for key, _ in pairs]
    return _each(filled)(keys) or distinct(keys) or (None if keys == sorted(keys) else ": must be sorted by key")


_COUNT = _between(0, MAX_PODS_PER_GANG)
_SIZE = _between(1, MAX_PODS_PER_GANG)
_INDEX = _between(0, _MAX_INT32)
_INT32 = _between(-_MAX_INT32 - 1, _MAX_INT32)
_AMOUNT = _between(0, MAX_AMOUNT)
_TIME = _between(-_MAX_TIME, _MAX_TIME)

#: By field name, in any class.
_BY_NAME: dict[str, Rule] = {
    "kind": _kind,
    **dict.fromkeys(("name", "source", "level", "key", "node", "pod_set", "resource", "preferred"), filled),
    **dict.fromkeys(("owner", "group", "queue", "priority_class", "parent", "topology", "flavor", "uses"), _reference),
    **dict.fromkeys(("owners", "volumes", "flavors", "history_queues"), _each(_reference)),
    **dict.fromkeys(("count", "minimum", "minimum_groups"), _COUNT),
    **dict.fromkeys(("step", "size"), _SIZE),
    **dict.fromkeys(("index", "replica", "first_index", "replica_size", "tier", "allowed"), _INDEX),
    **dict.fromkeys(("max_skew", "min_domains"), _between(1, _MAX_INT32)),
    **dict.fromkeys(("priority", "weight"), _INT32),
    **dict.fromkeys(("nominal", "borrowing_limit", "lending_limit", "capability", "deserved", "guarantee"), _AMOUNT),
    **dict.fromkeys(("created", "started"), _TIME),
    **dict.fromkeys(("pod_sets", "subgroups"), _distinct_names),
    "run_time": _between(0, MAX_AMOUNT),
    "pod_run_time": _between(0, MAX_AMOUNT),
    "port": _between(1, 65535),
    "protocol": one_of("TCP", "UDP", "SCTP"),
    "levels": _levels,
    "slices": _slices,
    "done": _ranges,
    "node_patterns": _patterns,
    "redirects": _each(_each(_reference)),
    "set_minimums": lambda pairs: next((f"[{name!r}]{fault}" for name, n in pairs if (fault := _COUNT(n))), None),
    "requests": lambda pairs: "['pods']: every pod takes one; do not list it" if "pods" in dict(pairs) else None,
    "quotas": lambda quotas: distinct([(quota.flavor, quota.resource) for quota in quotas]),
    "resource_groups": lambda groups: distinct([resource for group in groups for resource in group.resources]),
    "history_half_life": lambda seconds: None if seconds > 0 else f": must be positive, got {seconds}",
}
#: Where a name means something else.
_BY_CLASS: dict[tuple[type, str], Rule | None] = {
    (model.Node, "namespace"): one_of(""),
    (model.Namespace, "namespace"): one_of(""),
    (model.Pod, "namespace"): filled,
    (model.Toleration, "key"): None,
    **dict.fromkeys(((model.VolumeSpec, "storage"), (model.StorageCapacity, "storage")), _AMOUNT),
    (model.VolumeTemplate, "claim"): filled,
    (model.Counter, "thousandths"): _AMOUNT,
    (model.AttachLimit, "volumes"): _INDEX,
    (model.Container, "name"): None,
    (model.Creation, "runtime_class"): _reference,
    **dict.fromkeys(((model.Progress, name) for name in ("first_rank", "size", "remaining")), _COUNT),
    (model.PodSet, "fewest"): _COUNT,
    (model.Spreading, "max_share"): _between(1, 999),
    **dict.fromkeys(((model.Resource, "request"), (model.Resource, "limit")), _AMOUNT),
    **dict.fromkeys(((model.Limit, name) for name in ("least", "most", "max_ratio")), _AMOUNT),
    **dict.fromkeys(((model.HardLimit, "hard"), (model.HardLimit, "used")), _AMOUNT),
    (model.ResourceQuota, "limits"): _distinct_names,
    (model.RuntimeClass, "namespace"): one_of(""),
    (model.Toleration, "effect"): one_of("", "NoSchedule", "NoExecute", "PreferNoSchedule"),
    (model.Locality, "required"): filled,
    (model.Locality, "group"): filled,
    (model.Assignment, "flavor"): filled,
    (model.Assignment, "amount"): _AMOUNT,
    (model.PodSetUpdate, "pod_set"): None,
    (model.Gang, "replaces"): _reference,
    (model.Gang, "position"): _AMOUNT,
    (model.Transformation, "outputs"): _each(lambda pair: _between(-MAX_AMOUNT, MAX_AMOUNT)(pair[1])),
    (model.PriorityClass, "value"): _INT32,
    (model.Queue, "weight"): _AMOUNT,
    (model.Node, "devices"): _devices,
    (model.Pod, "devices"): lambda indexes: _each(_between(0, MAX_DEVICES - 1))(indexes) or distinct(indexes),
    (model.Device, "name"): None,
    (model.Device, "memory"): _INDEX,
    (model.Device, "slots"): _INDEX,
    (model.Device, "attributes"): _attributes,
    (model.Cards, "count"): _between(1, MAX_DEVICES),
    (model.Cards, "milli"): _between(0, 1000),
    (model.Cards, "memory"): _INDEX,
    (model.Cards, "memory_milli"): _between(0, 1000),
    (model.Cards, "linked_by"): filled,
    (model.DeviceSlice, "namespace"): one_of(""),
    (model.DeviceSlice, "generation"): _AMOUNT,
    (model.DeviceSlice, "slices"): _between(1, _MAX_INT32),
    (model.DeviceClass, "namespace"): one_of(""),
    (model.DeviceRequest, "count"): _between(1, MAX_DEVICES),
    (model.DeviceMatch, "requests"): None,
    (model.Claim, "requests"): _distinct_names,
}
_STRUCTS: dict[type, Rule] = {
    model.Requirement: _requirement,
    model.PodSet: _pod_set,
    model.Gang: _gang,
    model.ClaimUse: lambda use: None if use.claim or use.template else ": needs a claim or a template",
}


def _default_kind(cls: Any) -> str:
    return next(str(field.default) for field in fields(cls) if field.name == "kind")


_REFERRED = {
    name: _default_kind(cls)
    for cls, names in {
        model.Queue: ("queue", "parent", "history_queues"),
        model.PriorityClass: ("priority_class",),
        model.Flavor: ("flavor", "flavors"),
        model.Topology: ("topology",),
        model.Gang: ("owner", "owners", "group"),
    }.items()
    for name in names
}


def referred_kind(cls: type, name: str) -> str | None:
    """The kind that a bare name in this field has: the default of the table that it refers to."""
    return None if (cls, name) in _BY_CLASS else _REFERRED.get(name)


def of_field(cls: type, name: str) -> Rule | None:
    return _BY_CLASS.get((cls, name), _BY_NAME.get(name))


def of_struct(cls: type) -> Rule | None:
    """A rule over several fields, each of which has passed its own."""
    return _STRUCTS.get(cls)
