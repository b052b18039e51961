"""Turns a world, a policy and jobs into the rows that the engine is given."""

import re
from collections.abc import Iterable, Iterator

from msgspec import structs

from ...adapters.devices.pods import with_share
from ...engine.config import Config
from ...engine.errors import InputError
from ...engine.model.rows import (
    HOSTNAME,
    Flavor,
    Gang,
    Key,
    Locality,
    Node,
    PodSet,
    PriorityClass,
    Queue,
    Quota,
    Requirement,
    ResourceGroup,
    Route,
    Row,
    Selector,
    Settings,
    Shape,
    Toleration,
)
from ...engine.storage.store import id_of
from .draws import NAMES, stream
from .study import Policy, Study
from .trace import Ask, Job
from .world import World

_FLAVOR = Flavor(name="gpus")
_RESERVING = PriorityClass(name="reserving")
_COHORT = "Cohort.kueue.x-k8s.io/cluster"
_ONLY_QUEUE = "default"
_UNLIMITED = 2**40


def reference(row: Row) -> str:
    return id_of(row)[1]


def _is_model(asked: str, label: str) -> bool:
    """`h100` is `NVIDIA-H100-80GB-HBM3`, but `a10` is not `A100`."""
    asked_words, words = (set(re.findall(r"[a-z0-9]+", each.lower())) for each in (asked, label))
    return bool(asked_words) and asked_words <= words


def quotas_of(study: Study, total: int) -> dict[str, int]:
    """Whole GPUs in proportion to the weights. Rounding the running sum makes them add up."""
    weight, given, running, quotas = sum(study.quotas.values()), 0, 0.0, {}
    if study.quotas and not weight:
        raise InputError("quotas: every weight is 0")
    for tenant, share in study.quotas.items():
        running += share
        quotas[tenant] = round(total * running / weight) - given
        given += quotas[tenant]
    return quotas


class RowBuilder:
    """Owns the nodes, queues and config that one policy gives the engine, and a pod set for each distinct ask."""

    def __init__(self, world: World, study: Study, policy: Policy, tenants: Iterable[str]) -> None:
        self._world, self._policy = world, policy
        layout = world.layout
        #: The label of each span. The engine sees these in place of whatever gave the layout.
        self._labels = [HOSTNAME, *(f"simulation/{level}" for level in layout.levels[1:])]
        self._level = layout.span_named(policy.level, "level")
        self._blind = policy.locality == "blind"
        self.nodes = list(self._nodes(study.seed))
        self._queue_of: dict[str, str] = {}
        self._queueing = self._cluster_queues(tenants) if world.queueing else self._generated_queues(study, tenants)
        reserve = {} if policy.reserve_after is None else {f"priority-class/{_RESERVING.name}": policy.reserve_after}
        self.config: Config = structs.replace(
            policy.config,
            levels=(HOSTNAME,) if self._blind else tuple(reversed(self._labels)),
            gpu_resource=world.gpu_resource,
            scheduler_names=(),
            reserve_after=policy.config.reserve_after | reserve,
        )
        #: Whether each cycle counts, even with nothing to place.
        self.keeps_history = policy.config.history or any(
            type(row) is Settings and row.history for row in self._queueing
        )
        self._pod_sets: dict[Ask, tuple[PodSet]] = {}

    def _nodes(self, seed: int) -> Iterator[Node]:
        layout = self._world.layout
        # Names break ties, and usually follow the racks. A blind scheduler gets no such help.
        aliases = stream(seed, NAMES).permutation(len(layout.nodes)).tolist()
        for node, alias, domains in zip(layout.nodes, aliases, layout.domains.T.tolist(), strict=True):
            name = f"{alias:07}" if self._blind else node.name
            labels = {label: f"{domain:07}" for label, domain in zip(self._labels, domains, strict=False)}
            yield structs.replace(node, name=name, labels=node.labels | labels | {HOSTNAME: name})

    def _generated_queues(self, study: Study, tenants: Iterable[str]) -> list[Row]:
        resource, policy = self._world.gpu_resource, self._policy
        quotas = quotas_of(study, self._world.layout.total)
        queues = {
            name: Queue(
                name=name,
                parent=_COHORT if quotas else None,
                quotas=(Quota(resource, reference(_FLAVOR), nominal), Quota("cpu", reference(_FLAVOR), _UNLIMITED)),
                resource_groups=(ResourceGroup((resource, "cpu"), (reference(_FLAVOR),)),),
                weight=len(quotas) * max(nominal, 1) / self._world.layout.total if quotas else 1.0,
                strict=policy.strict,
                preempt_within="lower",
                reclaim="any" if policy.reclaim else "never",
            )
            for name, nominal in (dict.fromkeys(tenants, 0) | quotas if quotas else {_ONLY_QUEUE: _UNLIMITED}).items()
        }
        self._queue_of = {tenant: reference(queues[tenant if quotas else _ONLY_QUEUE]) for tenant in tenants}
        return [_FLAVOR, *queues.values()]

    def _cluster_queues(self, tenants: Iterable[str]) -> list[Row]:
        rows, policy = self._world.queueing, self._policy
        named = {row.name: row.queue for row in rows if type(row) is Route}
        named |= {row.name: reference(row) for row in rows if type(row) is Queue and row.takes_gangs}
        if unknown := sorted(set(tenants) - set(named)):
            raise InputError(
                f"tenant: the cluster has no queue named {', '.join(unknown[:5])}; it has {', '.join(sorted(named))}"
            )
        self._queue_of = named
        return [
            structs.replace(row, strict=row.strict or policy.strict, reclaim="any" if policy.reclaim else row.reclaim)
            if type(row) is Queue
            else row
            for row in rows
        ]

    def rows(self) -> list[Row]:
        return [*self.nodes, *self._queueing, _RESERVING]

    def _locality(self, job: Job) -> Locality | None:
        ask, layout = job.ask, self._world.layout
        required, preferred = (
            self._labels[layout.span_named(level, f"job {job.name}: {field}")] if level else None
            for field, level in (("required", ask.required), ("preferred", ask.preferred))
        )
        if self._blind or ask.pods == 1:
            return None
        if required or preferred:
            return Locality(required, preferred)
        tightest = layout.tightest_span(ask.pods, ask.gpus_per_pod)
        if self._policy.locality == "prefer":
            return Locality(preferred=self._labels[min(max(self._level, tightest), len(self._labels) - 1)])
        label = [*self._labels, None][max(self._level, tightest)]
        return Locality(label, self._labels[min(tightest, len(self._labels) - 1)])

    def _shape(self, ask: Ask) -> Shape:
        """Traces say nothing of taints, so their jobs tolerate all. What no node states is not asked for."""
        layout, selector = self._world.layout, Selector()
        amounts = {self._world.gpu_resource: int(ask.gpus_per_pod), "cpu": ask.millicores_per_pod * layout.has_cpus}
        if ask.model and layout.models:
            label, known = layout.models
            models = (each for each in sorted(known) if any(_is_model(x, each) for x in ask.model.split("|")))
            selector = (Requirement(label, "In", tuple(models)),)
        shape = Shape(tuple(sorted(each for each in amounts.items() if each[1])), selector, tolerations=(Toleration(),))
        return with_share(shape, round(ask.gpus_per_pod * 1000)) if ask.gpus_per_pod < 1 else shape

    def gang(self, number: int, job: Job, estimate: float | None) -> Gang:
        ask = job.ask
        if (pod_sets := self._pod_sets.get(ask)) is None:
            pod_set = PodSet(shape=self._shape(ask), count=ask.pods, minimum=ask.min_pods, locality=self._locality(job))
            pod_sets = self._pod_sets[ask] = (pod_set,)
        reserves = self._policy.reserve_after is not None and ask.pods * ask.gpus_per_pod >= self._policy.reserve_gpus
        return Gang(
            namespace=ask.tenant,
            name=f"{number:09}",
            created=job.submit,
            queue=self._queue_of[ask.tenant],
            priority=job.priority,
            priority_class=reference(_RESERVING) if reserves else None,
            pod_sets=pod_sets,
            disruption="gang" if ask.min_pods == ask.pods else "pod",
            run_time=estimate,
        )

    @staticmethod
    def key(number: int, job: Job) -> Key:
        return Key("Gang", job.ask.tenant, f"{number:09}")
