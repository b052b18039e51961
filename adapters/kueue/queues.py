"""ClusterQueue, Cohort and LocalQueue."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import field

from ...engine.errors import InputError
from ...engine.model.quantity import millis
from ...engine.model.rows import Problem, Queue, Route, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import qualified
from ..kubernetes.metadata import Fields, Object, Present, identified, located, readable_metadata, text_at, untyped
from ..kubernetes.priority import int32
from ..kubernetes.selectors import LabelSelector, label_selector
from ..mark_values import INT32_MAX
from ..queue_fields import choice, with_notices
from .marks import CLUSTER_QUEUE, COHORT, FLAVOR, GROUP
from .quotas import GroupFields, read_groups

_STOPS = {"None": False, "Hold": True, "HoldAndDrain": True}
_STRICT = {"BestEffortFIFO": False, "StrictFIFO": True}
_AVOID_BORROWING = {"MayStopSearch": False, "Borrow": False, "TryNextFlavor": True}
_AVOID_PREEMPTION = {"TryNextFlavor": True, "MayStopSearch": False, "Preempt": False}
_PREFER_PREEMPTION = {"BorrowingOverPreemption": False, "PreemptionOverBorrowing": True}
_BORROW_PREEMPTS = {"Never": False, "LowerPriority": True}
_WITHIN: dict[str, Literal["never", "lower", "lower_or_newer"]] = {
    "Never": "never",
    "LowerPriority": "lower",
    "LowerOrNewerEqualPriority": "lower_or_newer",
}
_RECLAIM: dict[str, Literal["never", "lower", "any"]] = {"Never": "never", "LowerPriority": "lower", "Any": "any"}


class _FairSharing(Fields):
    weight: Any = None

    def read(self) -> float:
        try:
            return 1.0 if self.weight is None else millis(self.weight) / 1000
        except InputError as error:
            raise InputError(f"spec.fairSharing.weight: {error}") from None


class _Fungibility(Fields):
    when_can_borrow: str = ""
    when_can_preempt: str = ""
    preference: str = ""


class _Borrowing(Fields):
    policy: str = ""
    max_priority_threshold: int = INT32_MAX


class _Preemption(Fields):
    within_cluster_queue: str = ""
    reclaim_within_cohort: str = ""
    borrow_within_cohort: _Borrowing = field(default_factory=_Borrowing)


class _Check(Fields):
    name: str = ""
    on_flavors: tuple[str, ...] = ()


class _Checks(Fields):
    admission_checks: tuple[_Check, ...] = ()


class _Scope(Fields):
    admission_mode: str = ""


class _CohortSpec(Fields):
    parent_name: str = ""
    parent: str = ""
    resource_groups: tuple[GroupFields, ...] = ()
    fair_sharing: _FairSharing = field(default_factory=_FairSharing)


class _Cohort(Object):
    spec: _CohortSpec = field(default_factory=_CohortSpec)


class _QueueSpec(Fields):
    cohort_name: str = ""
    cohort: str = ""
    resource_groups: tuple[GroupFields, ...] = ()
    fair_sharing: _FairSharing = field(default_factory=_FairSharing)
    queueing_strategy: str = ""
    namespace_selector: LabelSelector | None = None
    stop_policy: str = ""
    flavor_fungibility: _Fungibility = field(default_factory=_Fungibility)
    preemption: _Preemption = field(default_factory=_Preemption)
    admission_checks: tuple[str, ...] = ()
    admission_checks_strategy: _Checks = field(default_factory=_Checks)
    admission_scope: _Scope = field(default_factory=_Scope)
    concurrent_admission_policy: Present | None = None


class _ClusterQueue(Object):
    spec: _QueueSpec = field(default_factory=_QueueSpec)


class _LocalSpec(Fields):
    cluster_queue: str = ""
    stop_policy: str = ""
    fair_sharing: _FairSharing = field(default_factory=_FairSharing)


class _LocalQueue(Object):
    spec: _LocalSpec = field(default_factory=_LocalSpec)


_COHORT = msgspec.json.Decoder(_Cohort)
_CLUSTER_QUEUE = msgspec.json.Decoder(_ClusterQueue)
_LOCAL_QUEUE = msgspec.json.Decoder(_LocalQueue)


def convert_cohort(document: Document, context: Context) -> list[Row]:
    cohort = decode(document, _COHORT)
    spec = cohort.spec
    groups, quotas = read_groups(spec.resource_groups, is_leaf=False)
    row = Queue(
        kind=COHORT,
        name=identified(document, cohort.metadata).name,
        parent=_cohort(spec.parent_name or spec.parent),
        takes_gangs=False,
        quotas=quotas,
        resource_groups=groups,
        weight=spec.fair_sharing.read(),
    )
    return with_notices(row, _idle_limits(row))


def convert_cluster_queue(document: Document, context: Context) -> list[Row]:
    queue = decode(document, _CLUSTER_QUEUE)
    spec = queue.spec
    selector, fungibility, preemption = spec.namespace_selector, spec.flavor_fungibility, spec.preemption
    groups, quotas = read_groups(spec.resource_groups, is_leaf=True)
    reclaim = choice(preemption.reclaim_within_cohort, _RECLAIM, "spec.preemption.reclaimWithinCohort")
    row = Queue(
        kind=CLUSTER_QUEUE,
        name=identified(document, queue.metadata).name,
        parent=_cohort(spec.cohort_name or spec.cohort),
        quotas=quotas,
        resource_groups=groups,
        weight=spec.fair_sharing.read(),
        strict=choice(spec.queueing_strategy, _STRICT, "spec.queueingStrategy"),
        namespace_selector=None if selector is None else label_selector(selector, "spec.namespaceSelector"),
        checks=tuple(_checks(spec)),
        avoid_borrowing=choice(fungibility.when_can_borrow, _AVOID_BORROWING, "spec.flavorFungibility.whenCanBorrow"),
        avoid_preemption=choice(
            fungibility.when_can_preempt, _AVOID_PREEMPTION, "spec.flavorFungibility.whenCanPreempt"
        ),
        prefer_preemption=choice(fungibility.preference, _PREFER_PREEMPTION, "spec.flavorFungibility.preference"),
        preempt_within=choice(preemption.within_cluster_queue, _WITHIN, "spec.preemption.withinClusterQueue"),
        reclaim=reclaim,
        # Kueue compares the field with `Never`, which only the API server fills in.
        preempt_to_borrow=not preemption.reclaim_within_cohort,
        borrow_preempt_below=_borrowing_threshold(preemption.borrow_within_cohort, reclaim != "never"),
        problem=_stop(document, spec.stop_policy, namespaced=False) or _deletion(document, queue),
    )
    return with_notices(row, (*_idle_limits(row), *_idle_choices(spec)))


def salvage_queue(document: Document, context: Context, problem: Problem) -> list[Queue]:
    """A bad ClusterQueue or Cohort keeps its place in the tree, and gives it no quota."""
    body, kind = untyped(document), qualified(GROUP, document.kind)
    keys = ("parentName", "parent") if kind == COHORT else ("cohortName", "cohort")
    parent = _cohort(text_at(body, "spec", keys[0]) or text_at(body, "spec", keys[1]))
    name = readable_metadata(document).name
    return [Queue(kind=kind, name=name, parent=parent, takes_gangs=kind != COHORT, problem=problem)]


def convert_local_queue(document: Document, context: Context) -> list[Row]:
    queue = decode(document, _LOCAL_QUEUE)
    metadata, spec = identified(document, queue.metadata), queue.spec
    if not spec.cluster_queue:
        raise InputError("spec.clusterQueue: is missing")
    row = Route(
        namespace=metadata.namespace,
        name=metadata.name,
        queue=f"{CLUSTER_QUEUE}/{spec.cluster_queue}",
        problem=_stop(document, spec.stop_policy, namespaced=True),
    )
    return with_notices(row, () if spec.fair_sharing.read() == 1 else ["spec.fairSharing.weight: has no effect"])


def salvage_local_queue(document: Document, context: Context, problem: Problem) -> list[Route]:
    metadata = readable_metadata(document)
    name = text_at(untyped(document), "spec", "clusterQueue") or "(missing)"
    queue = f"{CLUSTER_QUEUE}/{name}"
    return [Route(namespace=metadata.namespace, name=metadata.name, queue=queue, problem=problem)]


def _cohort(name: str) -> str | None:
    return f"{COHORT}/{name}" if name else None


def _stop(document: Document, policy: str, namespaced: bool) -> Problem | None:
    if choice(policy, _STOPS, "spec.stopPolicy"):
        return Problem("Held", located(document, f"spec.stopPolicy: is {policy}", namespaced))
    return None


def _deletion(document: Document, queue: _ClusterQueue) -> Problem | None:
    if queue.metadata.deletion_timestamp is None:
        return None
    return Problem("Held", located(document, "metadata.deletionTimestamp: it is being deleted", False))


def _checks(spec: _QueueSpec) -> Iterator[tuple[str, str]]:
    for check in (*map(_Check, spec.admission_checks), *spec.admission_checks_strategy.admission_checks):
        for flavor in check.on_flavors or ("",):
            yield check.name, flavor and f"{FLAVOR}/{flavor}"


def _borrowing_threshold(borrowing: _Borrowing, reclaims: bool) -> int | None:
    path = "spec.preemption.borrowWithinCohort"
    if not choice(borrowing.policy, _BORROW_PREEMPTS, f"{path}.policy"):
        return None
    if not reclaims:
        raise InputError(f"{path}.policy: must be Never while reclaimWithinCohort is Never")
    return int32(borrowing.max_priority_threshold, f"{path}.maxPriorityThreshold")


def _idle_limits(row: Queue) -> Iterator[str]:
    if row.parent is None and any((each.borrowing_limit, each.lending_limit) != (None, None) for each in row.quotas):
        yield "spec.resourceGroups: borrowing and lending limits have no effect without a cohort above"


def _idle_choices(spec: _QueueSpec) -> Iterator[str]:
    if spec.admission_scope.admission_mode == "UsageBasedAdmissionFairSharing":
        yield "spec.admissionScope: has no effect; the `history` setting orders gangs by past use"
    if spec.concurrent_admission_policy:
        yield "spec.concurrentAdmissionPolicy: has no effect"
