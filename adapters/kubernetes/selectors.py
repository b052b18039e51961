"""Label selectors, node selectors, taints and tolerations."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, cast

from msgspec import field

from ...engine.errors import InputError
from ...engine.model.rows import NODE_NAME, Requirement, Selector, Taint, Toleration
from .metadata import Fields

#: Matches no set of labels.
NOTHING: Selector = (Requirement("none", "Exists"), Requirement("none", "DoesNotExist"))

_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_NODE_OPERATORS = (*_LABEL_OPERATORS, "Gt", "Lt")
_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Expression(Fields):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class LabelSelector(Fields):
    match_labels: dict[str, str] = field(default_factory=dict)
    match_expressions: tuple[Expression, ...] = ()


class NodeSelectorTerm(Fields):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Fields):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class TaintFields(Fields):
    key: str = ""
    value: str = ""
    effect: str = ""


class TolerationFields(Fields):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


def match_labels(labels: Mapping[str, str]) -> Selector:
    return tuple([Requirement(key, "In", (value,)) for key, value in sorted(labels.items())])


def label_selector(selector: LabelSelector, field: str) -> Selector:
    expressions = _requirements(selector.match_expressions, _LABEL_OPERATORS, f"{field}.matchExpressions")
    return match_labels(selector.match_labels) + expressions


def node_term(term: NodeSelectorTerm, field: str) -> Selector:
    """A term's requirements. The caller must know that an empty term matches no node."""
    for position, test in enumerate(term.match_fields):
        if test.key != NODE_NAME or len(test.values) != 1:
            raise InputError(f"{field}.matchFields[{position}]: must test {NODE_NAME} against exactly one value")
    labels = _requirements(term.match_expressions, _NODE_OPERATORS, f"{field}.matchExpressions")
    return labels + _requirements(term.match_fields, ("In", "NotIn"), f"{field}.matchFields")


def node_selector(selector: NodeSelector, field: str) -> tuple[Selector, ...]:
    """The terms of which one must hold. A malformed one matches nothing, and is an error if no other is left."""
    terms, errors = [], []
    for position, term in enumerate(selector.node_selector_terms):
        try:
            terms.append(node_term(term, f"{field}.nodeSelectorTerms[{position}]"))
        except InputError as error:
            errors.append(error)
    if errors and not any(terms):
        raise errors[0]
    return tuple(filter(None, terms))


def _requirements(expressions: Iterable[Expression], operators: tuple[str, ...], field: str) -> Selector:
    result = []
    for position, expression in enumerate(expressions):
        if fault := _fault(expression, operators):
            raise InputError(f"{field}[{position}].{fault}")
        values = tuple(sorted(set(expression.values)))
        result.append(Requirement(expression.key, cast(Any, expression.operator), values))
    return tuple(result)


def _fault(expression: Expression, operators: tuple[str, ...]) -> str | None:
    operator, values = expression.operator, expression.values
    if not expression.key:
        return "key: is missing"
    if operator not in operators:
        return f"operator: {operator!r} is none of {', '.join(operators)}"
    if operator in ("In", "NotIn"):
        return None if values else f"values: {operator} needs at least one"
    if operator in ("Gt", "Lt"):
        is_integer = len(values) == 1 and _INTEGER.fullmatch(values[0]) and -(2**63) <= int(values[0]) < 2**63
        return None if is_integer else f"values: {operator} needs exactly one integer"
    return f"values: {operator} takes none" if values else None


def taints(entries: Iterable[TaintFields], field: str) -> tuple[Taint, ...]:
    result = []
    for position, taint in enumerate(entries):
        if taint.effect not in _EFFECTS:
            raise InputError(f"{field}[{position}].effect: {taint.effect!r} is none of {', '.join(_EFFECTS)}")
        result.append(Taint(taint.key, taint.value, cast(Any, taint.effect)))
    return tuple(result)


def tolerations(entries: Iterable[TolerationFields], field: str) -> tuple[Toleration, ...]:
    """`Gt` and `Lt` tolerate nothing, as in a cluster without their feature gate."""
    result = []
    for position, entry in enumerate(entries):
        if entry.operator not in ("", "Equal", "Exists", "Gt", "Lt"):
            raise InputError(f"{field}[{position}].operator: {entry.operator!r} is neither Equal nor Exists")
        if entry.effect and entry.effect not in _EFFECTS:
            raise InputError(f"{field}[{position}].effect: {entry.effect!r} is none of {', '.join(_EFFECTS)}")
        if entry.operator not in ("Gt", "Lt"):
            result.append(Toleration(entry.key, None if entry.operator == "Exists" else entry.value, entry.effect))
    return tuple(result)
