"""ResourceQuota."""

import msgspec
from msgspec import field

from ...engine.admission.resource_quotas import resource_of
from ...engine.errors import InputError
from ...engine.model.quantity import Quantities, all_millis, rounded
from ...engine.model.rows import HardLimit, Notice, Requirement, ResourceQuota, Row, Selector
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields, Object, identified
from ..kubernetes.selectors import Expression, LabelSelector, label_selector

_SCOPES = (
    *("Terminating", "NotTerminating", "BestEffort", "NotBestEffort"),
    *("PriorityClass", "CrossNamespacePodAffinity", "VolumeAttributesClass"),
)
#: The endings of limits on the claims that are made for pods.
_ON_CLAIMS = (".deviceclass.resource.k8s.io/devices", "/resourceclaims.resource.k8s.io")


class _Scope(Fields):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class _ScopeSelector(Fields):
    match_expressions: tuple[_Scope, ...] = ()


class _Spec(Fields):
    hard: Quantities = field(default_factory=dict)
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = field(default_factory=_ScopeSelector)


class _Status(Fields):
    used: Quantities = field(default_factory=dict)


class _ResourceQuota(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(_ResourceQuota)


def convert(document: Document, context: Context) -> list[Row]:
    quota = decode(document, _DECODER)
    metadata = identified(document, quota.metadata)
    hard, used = all_millis(quota.spec.hard, "spec.hard"), all_millis(quota.status.used, "status.used")
    limits = tuple(
        HardLimit(name, *(rounded(resource_of(name), each) for each in (hard[name], used.get(name, 0))))
        for name in sorted(hard)
    )
    row = ResourceQuota(namespace=metadata.namespace, name=metadata.name, limits=limits, scopes=_scopes(quota.spec))
    messages = []
    if unknown := sorted(hard.keys() - used.keys()):
        messages.append(f"status.used: has no {', '.join(unknown)}, so the pods that exist are not counted")
    if on_claims := [name for name in sorted(hard) if name.endswith(_ON_CLAIMS)]:
        messages.append(f"spec.hard: {', '.join(on_claims)}: claims that do not exist yet are not counted")
    if not messages:
        return [row]
    return [row, Notice(kind=row.kind, namespace=row.namespace, name=row.name, message="; ".join(messages))]


def _scopes(spec: _Spec) -> Selector:
    tests = tuple(
        Expression(each.scope_name, each.operator, each.values) for each in spec.scope_selector.match_expressions
    )
    selector = label_selector(LabelSelector(match_expressions=tests), "spec.scopeSelector")
    selector += tuple(Requirement(scope, "Exists") for scope in spec.scopes)
    for each in selector:
        if each.key not in _SCOPES:
            raise InputError(f"spec: the scope {each.key!r} is none of {', '.join(_SCOPES)}")
    return selector
