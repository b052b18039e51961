"""The patches that suspend and resume a workload of any kind."""

from typing import Any

from ....adapters.kubernetes.annotations import PARALLELISM, SUSPENDED
from ....engine.model.rows import Gang
from ..apiserver.objects import Details
from ..cache.policy import JOB

Patch = dict[str, Any]


def suspending(switch: str, details: Details, is_queued: bool) -> Patch:
    """Outside a queue, an annotation tells any leader that the workload is to be resumed."""
    return _patch(switch, True, details, {} if is_queued else {SUSPENDED: "true"})


def at_full_size(patch: Patch, gang: Gang, details: Details) -> Patch | None:
    """The same for a Job that a partial admission has cut. Null for any other."""
    before = details.metadata.annotations.parallelism or ""
    if gang.kind != JOB or not before.isdecimal() or len(before) > 9:
        return None
    metadata = patch["metadata"] | {"annotations": patch["metadata"]["annotations"] | {PARALLELISM: None}}
    return {"metadata": metadata, "spec": patch["spec"] | _sized(details, int(before))}


def resuming(switch: str, gang: Gang, details: Details, pods: int) -> Patch:
    """As under Kueue, a Job that accepts a partial admission is cut to the pods that it has been given."""
    patch = _patch(switch, False, details, {SUSPENDED: None})
    annotations = details.metadata.annotations
    if gang.kind == JOB and annotations.min_parallelism and 0 < pods < gang.pod_sets[0].count:
        patch["metadata"]["annotations"][PARALLELISM] = annotations.parallelism or str(details.spec.parallelism)
        patch["spec"] |= _sized(details, pods)
    return patch


def _patch(switch: str, value: bool, details: Details, annotations: dict[str, str | None]) -> Patch:
    patch: Any = value
    for step in reversed(switch.split(".")):
        patch = {step: patch}
    return {**patch, "metadata": {"uid": details.metadata.uid, "annotations": annotations}}


def _sized(details: Details, pods: int) -> Patch:
    follows = details.metadata.annotations.completions_follow == "true"
    return {"parallelism": pods} | ({"completions": pods} if follows else {})
