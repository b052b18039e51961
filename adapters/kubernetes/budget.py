"""PodDisruptionBudget."""

import msgspec
from msgspec import field

from ...engine.model.rows import Budget, Notice, Problem, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from .metadata import Fields, Object, identified, readable_metadata
from .priority import int32
from .selectors import NOTHING, LabelSelector, label_selector


class _Spec(Fields):
    selector: LabelSelector | None = None
    max_unavailable: int | str | None = None


class _Status(Fields):
    disruptions_allowed: int | None = None
    disrupted_pods: dict[str, str] = field(default_factory=dict)


class _Budget(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(_Budget)


def convert(document: Document, context: Context) -> list[Row]:
    budget = decode(document, _DECODER)
    metadata, spec = identified(document, budget.metadata), budget.spec
    allowed = budget.status.disruptions_allowed
    if allowed is None and isinstance(spec.max_unavailable, int):
        allowed = int32(spec.max_unavailable, "spec.maxUnavailable")
    row = Budget(
        namespace=metadata.namespace,
        name=metadata.name,
        selector=NOTHING if spec.selector is None else label_selector(spec.selector, "spec.selector"),
        allowed=max(0, int32(allowed or 0, "status.disruptionsAllowed")),
        disrupted=tuple(sorted(budget.status.disrupted_pods)),
    )
    if allowed is None:
        return [row, _notice(row, "status.disruptionsAllowed: is missing, so any eviction counts as breaking it")]
    return [row]


def salvage(document: Document, context: Context, problem: Problem) -> list[Row]:
    metadata = readable_metadata(document)
    row = Budget(namespace=metadata.namespace, name=metadata.name)
    return [row, _notice(row, f"{problem.message}; any eviction in its namespace counts as breaking it")]


def _notice(budget: Budget, message: str) -> Notice:
    return Notice(kind=budget.kind, namespace=budget.namespace, name=budget.name, message=message)
