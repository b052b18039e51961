"""LimitRange, ResourceQuota and RuntimeClass."""

from ...engine.model.rows import Notice, Problem
from ..context import Context
from ..document import Document
from ..kind import Kind
from ..kubernetes.metadata import readable_metadata
from . import limit_range, resource_quota, runtime_class


def _not_applied(document: Document, context: Context, problem: Problem) -> list[Notice]:
    metadata, message = readable_metadata(document), f"{problem.message}; pods are planned without it"
    return [Notice(kind=document.kind, namespace=metadata.namespace, name=metadata.name, message=message)]


KINDS = (
    Kind("", "LimitRange", "limitranges", ("v1",), True, limit_range.convert, _not_applied),
    Kind("", "ResourceQuota", "resourcequotas", ("v1",), True, resource_quota.convert, _not_applied),
    Kind("node.k8s.io", "RuntimeClass", "runtimeclasses", ("v1",), False, runtime_class.convert, runtime_class.salvage),
)
