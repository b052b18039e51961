"""Exclusive placement, as JobSet and LeaderWorkerSet mean it: some pods share a domain that no rival may enter."""

from hashlib import sha1

from msgspec.structs import replace

from ...engine.errors import InputError
from ..kubernetes.podspec import Affinity, PodAffinity, PodTemplate, PodTerm
from ..kubernetes.selectors import Expression, LabelSelector

#: Pods that each need a domain of their own make a pod set each, and one object may make this many.
MAX_POD_SETS = 10_000


def unique_key(first: str, second: str) -> str:
    """The label value by which both controllers tell one group of pods from its rivals."""
    return sha1(f"{first}/{second}".encode(), usedforsecurity=False).hexdigest()


def level_of(annotations: dict[str, str], key: str) -> str | None:
    if annotations.get(key) == "":
        raise InputError(f"{key}: is empty")
    return annotations.get(key)


def apart(template: PodTemplate, level: str, label: str, value: str, *, all_namespaces: bool = False) -> PodTemplate:
    """The template, kept out of domains that hold a pod with another value of `label`."""
    rivals = LabelSelector(match_expressions=(Expression(label, "Exists"), Expression(label, "NotIn", (value,))))
    affinity = template.spec.affinity or Affinity()
    rules = _with_term(affinity.pod_anti_affinity, level, rivals, all_namespaces)
    return replace(template, spec=replace(template.spec, affinity=replace(affinity, pod_anti_affinity=rules)))


def together(template: PodTemplate, level: str, label: str, value: str) -> PodTemplate:
    """The template, kept in one domain with all pods that have this value of `label`."""
    affinity = template.spec.affinity or Affinity()
    rules = _with_term(affinity.pod_affinity, level, LabelSelector({label: value}), False)
    return replace(template, spec=replace(template.spec, affinity=replace(affinity, pod_affinity=rules)))


def _with_term(rules: PodAffinity | None, level: str, selector: LabelSelector, all_namespaces: bool) -> PodAffinity:
    rules = rules or PodAffinity()
    term = PodTerm(level, selector, namespace_selector=LabelSelector() if all_namespaces else None)
    return replace(rules, required=(*rules.required, term))
