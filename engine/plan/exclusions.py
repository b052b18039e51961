"""Names the taint or selector that keeps a gang off nodes that are large enough, with one such node."""

from itertools import islice

from ..model.rows import CORDON, MAINTENANCE, Amounts, Node, Requirement, Selector, Taint
from ..model.selectors import holds, passes
from ..nodes.cluster import NodeRule
from ..nodes.frozen import FrozenNodes, label_of

#: How many nodes are looked at for a better example than the first.
_MOST_NODES = 256


def requirement_text(requirement: Requirement) -> str:
    key, values = requirement.key, requirement.values
    if requirement.operator in ("In", "NotIn") and len(values) == 1:
        return f"{key}{'=' if requirement.operator == 'In' else '!='}{values[0]}"
    return f"{key} {requirement.operator} {', '.join(values)}".rstrip()


def _unmet(selector: Selector, node: Node) -> Requirement | None:
    return next((each for each in selector if not holds(each, label_of(node, each.key))), None)


def _unselected(rule: NodeRule, node: Node) -> str | None:
    if unmet := _unmet(rule.selector, node):
        if unmet.key == MAINTENANCE:
            return "has a maintenance window, and the gang states no run time that ends before it"
        return f"does not match {requirement_text(unmet)}"
    for selectors in rule.choices:
        each_unmet = [each for selector in selectors if (each := _unmet(selector, node))]
        if len(each_unmet) == len(selectors):
            others = " or any alternative" * (len(selectors) > 1)
            return f"does not match {requirement_text(each_unmet[0])}{others}" if selectors else "is not allowed"
    return None


def _taint_text(taint: Taint) -> str:
    value = f"={taint.value}" if taint.value else ""
    return "is cordoned" if taint.key == CORDON else f"has the taint {taint.key}{value}:{taint.effect}"


def _barred(rule: NodeRule, node: Node) -> str | None:
    """What rules out a node that the selectors allow."""
    if rule.tolerations is not None:
        for taint in node.taints:
            if not passes(rule.tolerations, (taint,)):
                return _taint_text(taint)
    lacked = (key for key in rule.keys if isinstance(key, str) and label_of(node, key) is None)
    return next((f"lacks the topology label {key}" for key in lacked), None)


def _is_large_enough(node: Node, requests: Amounts, gpu: str) -> bool:
    has = dict(node.allocatable) | ({gpu: len(node.devices)} if node.devices else {})
    return all(amount <= has.get(name, 0) for name, amount in requests)


def exclusion(nodes: FrozenNodes, first: Node, rule: NodeRule, requests: Amounts, gpu: str) -> str:
    """`first` is large enough and ruled out. A node that the gang selects, but for a taint, makes a better example."""
    selected = (node for selector in rule.alternatives() for node in nodes.candidates(selector))
    for node in (first, *islice(selected, _MOST_NODES)):
        why = None if _unselected(rule, node) else _barred(rule, node)
        if why and (node is first or (node.ready and _is_large_enough(node, requests, gpu))):
            return f"node {node.name} {why}"
    return f"node {first.name} {_unselected(rule, first) or 'is not allowed'}"
