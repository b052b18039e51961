"""Adds up what disruption budgets would lose. The server checks each eviction alone, even in a dry run."""

from collections.abc import Sequence
from contextlib import aclosing

from msgspec import field

from ....engine.model.rows import Budget, Pod
from ....engine.model.selectors import matches
from ..apiserver.client import Client, decode
from ..apiserver.discovery import PODS, Resource
from ..apiserver.objects import Details, Part
from ..apiserver.reflector import pages
from ..cache.cache import InformerCache


class _Spec(Part):
    unhealthy_pod_eviction_policy: str | None = None


class _Status(Part):
    current_healthy: int = 0
    desired_healthy: int = 0


class _Health(Part):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    def costs(self, pod: Details) -> bool:
        """As the Eviction API counts."""
        if pod.status.phase in ("Pending", "Succeeded", "Failed"):
            return False
        is_healthy = self.status.current_healthy >= self.status.desired_healthy > 0
        frees_unready = is_healthy or self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        return pod.condition("Ready").get("status") == "True" or not frees_unready


async def broken_budget(client: Client, cache: InformerCache, pods: Sequence[Pod], page_size: int) -> str | None:
    """Why the pods cannot all be evicted, going by fresh copies of the budgets."""
    for namespace in {pod.namespace for pod in pods}:
        resource = Resource("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets", namespace=namespace)
        async with aclosing(pages(client, resource, page_size)) as listing:
            bodies = [body async for page in listing for body in page.items or ()]
        for body in bodies:
            for budget in (row for row in cache.rows_of(resource, body) if type(row) is Budget):
                if len(guarded := [pod for pod in pods if _guards(budget, pod)]) <= budget.allowed:
                    continue
                health, count = decode(body, _Health), 0
                for pod in guarded:
                    count += health.costs(
                        decode(await client.send_retrying("GET", PODS.path(namespace, pod.name)), Details)
                    )
                if count > budget.allowed:
                    return f"PodDisruptionBudget {budget.name} allows {budget.allowed} of {count} evictions"
    return None


def _guards(budget: Budget, pod: Pod) -> bool:
    return (
        pod.namespace == budget.namespace
        and pod.node is not None
        and pod.name not in budget.disrupted
        and matches(budget.selector, pod.labels)
    )
