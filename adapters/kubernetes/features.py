"""The features that a node declares and a pod needs. Each becomes a node label, which such a pod selects."""

from collections.abc import Collection

from ...engine.model.rows import Labels, Requirement, Selector
from .podspec import PodSpec

_PREFIX = "declared-features.gangpack.io/"
_RESTART_ALL = "RestartAllContainersOnContainerExits"
_USER_NAMESPACES = "UserNamespacesHostNetworkSupport"


def with_declared(labels: Labels, declared: Collection[str]) -> Labels:
    """The other features matter only when a pod is changed."""
    return labels | {_PREFIX + name: "true" for name in (_RESTART_ALL, _USER_NAMESPACES) if name in declared}


def needed(spec: PodSpec) -> Selector:
    rules = [rule.action for each in (*spec.init_containers, *spec.containers) for rule in each.restart_policy_rules]
    needs = {_RESTART_ALL: "RestartAllContainers" in rules, _USER_NAMESPACES: spec.host_network and not spec.host_users}
    return tuple([Requirement(_PREFIX + name, "Exists") for name, is_needed in needs.items() if is_needed])
