"""HyperNode."""

import msgspec
from msgspec import field

from ...engine.errors import InputError
from ...engine.model.patterns import first_fault
from ...engine.model.rows import Domain, Problem, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields, Object, identified, readable_metadata
from ..kubernetes.podspec import Named
from ..kubernetes.selectors import LabelSelector, label_selector
from ..queue_fields import with_notices
from .network import checked_tier


class _Pattern(Fields):
    pattern: str = ""


class _Selector(Fields):
    exact_match: Named | None = None
    regex_match: _Pattern | None = None
    label_match: LabelSelector | None = None


class _Member(Fields):
    type: str = ""
    selector: _Selector = field(default_factory=_Selector)


class _Spec(Fields):
    tier: int | None = None
    tier_name: str = ""
    members: tuple[_Member, ...] = ()


class _HyperNode(Object):
    spec: _Spec = field(default_factory=_Spec)


_DECODER = msgspec.json.Decoder(_HyperNode)


def convert(document: Document, context: Context) -> list[Row]:
    hypernode = decode(document, _DECODER)
    spec = hypernode.spec
    if spec.tier is None:
        raise InputError("spec.tier: is missing")
    children: list[str] = []
    nodes: list[str] = []
    patterns, places, selectors = [], [], []
    notices = [] if spec.members else ["spec.members: is empty"]
    for position, member in enumerate(spec.members):
        path = f"spec.members[{position}]"
        exact, regex, labels = _checked_selector(member, path)
        if exact is not None:
            (nodes if member.type == "Node" else children).append(exact.name)
        elif member.type == "HyperNode":
            notices.append(f"{path}: selects nothing, since only exactMatch selects a HyperNode")
        elif regex is not None:
            patterns.append(regex.pattern)
            places.append(position)
        elif labels is not None and (selector := label_selector(labels, f"{path}.selector.labelMatch")):
            selectors.append(selector)
        else:
            notices.append(f"{path}: selects nothing, since its labelMatch is empty")
    if fault := first_fault(patterns):
        raise InputError(f"spec.members[{places[fault[0]]}].selector.regexMatch.pattern: {fault[1]}")
    row = Domain(
        name=identified(document, hypernode.metadata).name,
        tier=checked_tier(spec.tier, "spec.tier"),
        tier_name=spec.tier_name or None,
        children=tuple(dict.fromkeys(children)),
        nodes=tuple(dict.fromkeys(nodes)),
        node_patterns=tuple(patterns),
        node_selectors=tuple(selectors),
    )
    return with_notices(row, notices)


def salvage(document: Document, context: Context, problem: Problem) -> list[Domain]:
    return [Domain(name=readable_metadata(document).name, problem=problem)]


def _checked_selector(member: _Member, path: str) -> tuple[Named | None, _Pattern | None, LabelSelector | None]:
    if member.type not in ("Node", "HyperNode"):
        raise InputError(f"{path}.type: {member.type!r:.60} is neither Node nor HyperNode")
    ways = exact, _, _ = member.selector.exact_match, member.selector.regex_match, member.selector.label_match
    if ways.count(None) != 2:
        raise InputError(f"{path}.selector: needs exactly one of exactMatch, regexMatch and labelMatch")
    if exact is not None and not exact.name:
        raise InputError(f"{path}.selector.exactMatch.name: is missing")
    return ways
