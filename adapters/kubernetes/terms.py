"""Rules about other pods: affinity, anti-affinity and spread."""

from collections.abc import Iterable, Iterator, Mapping

from ...engine.errors import InputError
from ...engine.model.rows import Preference, Requirement, Selector, Spread, Term
from .podspec import PREFERRED, REQUIRED, PodAffinity, PodSpec, PodTerm, SpreadConstraint
from .selectors import NOTHING, label_selector

Labels = Mapping[str, str]


def has_terms(spec: PodSpec) -> bool:
    affinity = spec.affinity
    return bool(
        spec.topology_spread_constraints or (affinity and (affinity.pod_affinity or affinity.pod_anti_affinity))
    )


def label_keys(spec: PodSpec, *, hard_only: bool = False) -> Iterator[str]:
    """The pod's own labels whose values its terms take."""
    for constraint in spec.topology_spread_constraints:
        if not hard_only or constraint.when_unsatisfiable != "ScheduleAnyway":
            yield from constraint.match_label_keys
    for term in _pod_terms(spec, hard_only):
        yield from term.match_label_keys
        yield from term.mismatch_label_keys


def selected_keys(spec: PodSpec) -> Iterator[str]:
    """The labels of other pods that its hard rules read."""
    hard = (each for each in spec.topology_spread_constraints if each.when_unsatisfiable != "ScheduleAnyway")
    for selector in filter(None, (each.label_selector for rules in (hard, _pod_terms(spec, True)) for each in rules)):
        yield from selector.match_labels or ()
        yield from (each.key for each in selector.match_expressions)


def crosses_namespaces(spec: PodSpec) -> bool:
    return any(term.namespaces or term.namespace_selector is not None for term in _pod_terms(spec, hard_only=False))


def _pod_terms(spec: PodSpec, hard_only: bool) -> Iterator[PodTerm]:
    for rules in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ():
        if rules is not None:
            yield from rules.required
            yield from () if hard_only else (each.pod_affinity_term for each in rules.preferred)


def required(rules: PodAffinity | None, namespace: str, labels: Labels, field: str) -> tuple[Term, ...]:
    terms = enumerate(rules.required if rules else ())
    return tuple(_term(term, namespace, labels, f"{field}.{REQUIRED}[{position}]") for position, term in terms)


def preferred(
    rules: PodAffinity | None, sign: int, namespace: str, labels: Labels, field: str
) -> tuple[Preference, ...]:
    result = []
    for position, each in enumerate(rules.preferred if rules else ()):
        path = f"{field}.{PREFERRED}[{position}]"
        term = _term(each.pod_affinity_term, namespace, labels, f"{path}.podAffinityTerm")
        result.append(Preference(sign * weight(each.weight, path), term))
    return tuple(result)


def weight(value: int, field: str) -> int:
    if not 1 <= value <= 100:
        raise InputError(f"{field}.weight: {value} is not from 1 to 100")
    return value


def spread(constraints: Iterable[SpreadConstraint], namespace: str, labels: Labels) -> tuple[Spread, ...]:
    result = []
    for position, constraint in enumerate(constraints):
        field = f"spec.topologySpreadConstraints[{position}]"
        if constraint.when_unsatisfiable == "ScheduleAnyway":
            continue
        if fault := _spread_fault(constraint):
            raise InputError(f"{field}.{fault}")
        selector: Selector = ()
        if constraint.label_selector is not None:
            selector = label_selector(constraint.label_selector, f"{field}.labelSelector")
            selector = _with_own_labels(selector, labels, constraint.match_label_keys, ())
        result.append(
            Spread(
                Term(constraint.topology_key, selector or NOTHING, (namespace,)),
                constraint.max_skew,
                constraint.min_domains,
                honor_selectors=constraint.node_affinity_policy == "Honor",
                honor_taints=constraint.node_taints_policy == "Honor",
            )
        )
    return tuple(result)


def soft_spread(constraints: Iterable[SpreadConstraint], namespace: str, labels: Labels) -> tuple[Preference, ...]:
    """`ScheduleAnyway` breaks ties, as the lightest preferred anti-affinity does."""
    return tuple(
        Preference(-1, _term(term, namespace, labels, f"spec.topologySpreadConstraints[{position}]"))
        for position, each in enumerate(constraints)
        if each.when_unsatisfiable == "ScheduleAnyway" and each.topology_key and each.label_selector
        for term in [PodTerm(each.topology_key, each.label_selector, match_label_keys=each.match_label_keys)]
    )


def _spread_fault(constraint: SpreadConstraint) -> str | None:
    if constraint.when_unsatisfiable != "DoNotSchedule":
        return f"whenUnsatisfiable: {constraint.when_unsatisfiable!r} is neither DoNotSchedule nor ScheduleAnyway"
    if not constraint.topology_key:
        return "topologyKey: is missing"
    for name, number in (("maxSkew", constraint.max_skew), ("minDomains", constraint.min_domains)):
        if not 1 <= number < 2**31:
            return f"{name}: {number} is not from 1 to {2**31 - 1}"
    policies = {
        "nodeAffinityPolicy": constraint.node_affinity_policy,
        "nodeTaintsPolicy": constraint.node_taints_policy,
    }
    for name, policy in policies.items():
        if policy not in ("Honor", "Ignore"):
            return f"{name}: {policy!r} is neither Honor nor Ignore"
    return None


def _term(term: PodTerm, namespace: str, labels: Labels, field: str) -> Term:
    if not term.topology_key:
        raise InputError(f"{field}.topologyKey: is missing")
    selector = NOTHING
    if term.label_selector is not None:
        selector = label_selector(term.label_selector, f"{field}.labelSelector")
        # The API server merges these keys when it creates the pod. Later changes to its labels do not count.
        merged = {each.key for each in term.label_selector.match_expressions if each.operator in ("In", "NotIn")}
        same, other = (
            [key for key in keys if key not in merged] for keys in (term.match_label_keys, term.mismatch_label_keys)
        )
        selector = _with_own_labels(selector, labels, same, other)
    namespaces = tuple(sorted(set(term.namespaces)))
    if term.namespace_selector is None:
        return Term(term.topology_key, selector, namespaces or (namespace,))
    scope = label_selector(term.namespace_selector, f"{field}.namespaceSelector")
    return Term(term.topology_key, selector, namespaces, scope)


def _with_own_labels(selector: Selector, labels: Labels, same: Iterable[str], other: Iterable[str]) -> Selector:
    """Keys that the pod lacks are skipped."""
    added = [Requirement(key, "In", (labels[key],)) for key in same if key in labels]
    added += [Requirement(key, "NotIn", (labels[key],)) for key in other if key in labels]
    return tuple(dict.fromkeys((*selector, *added)))
