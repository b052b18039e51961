"""Gives a queued pod the tolerations of its flavor, as Kueue would. A pod may gain tolerations at any time."""

from typing import Any

from ....adapters.kubernetes.provisioning import toleration_of
from ....engine.model.rows import Flavor, Pod, Toleration
from ....engine.model.selectors import tolerates
from ..cache.cache import InformerCache


def lacking(cache: InformerCache, pod: Pod, node: str) -> list[Toleration]:
    """The tolerations of the node's flavors for those of its taints that the pod does not tolerate."""
    row = cache.node(node)
    taints = [each for each in row.taints if not tolerates(pod.shape.tolerations, each)]
    flavors = (each for each in cache.queueing.values() if type(each) is Flavor) if taints else ()
    offered = (x for flavor in flavors if flavor.node_labels.items() <= row.labels.items() for x in flavor.tolerations)
    return [each for each in dict.fromkeys(offered) if any(tolerates((each,), taint) for taint in taints)]


def adding(pod: Pod, tolerations: list[Toleration]) -> list[dict[str, Any]]:
    """A JSON patch."""
    patch: list[dict[str, Any]] = [{"op": "test", "path": "/metadata/uid", "value": pod.uid}]
    if not pod.shape.tolerations:
        patch.append({"op": "add", "path": "/spec/tolerations", "value": []})
    return patch + [{"op": "add", "path": "/spec/tolerations/-", "value": toleration_of(each)} for each in tolerations]
