"""Every setting of the engine. A config file holds the same keys."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct, convert, structs
from msgspec import ValidationError as _ValidationError

from .errors import InputError

Strategy = Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
Seconds = Annotated[float, Meta(ge=0)]
_ObjectName = Annotated[str, Meta(pattern=r"^[a-z0-9-]+/[a-z0-9.-]+$")]
_Amount = Annotated[int, Meta(ge=0, le=2**32)]


class ExpectedPod(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One kind of pod in a scorer's mix."""

    #: A whole number, or a fraction of one card.
    gpus: Annotated[float, Meta(ge=0, le=2**20)] = 0.0
    cpu_milli: _Amount = 0
    memory_mib: _Amount = 0
    #: The values of the node label `nvidia.com/gpu.product` that it may use. Empty is any.
    models: tuple[str, ...] = ()
    #: How often it comes, relative to the others.
    weight: Annotated[float, Meta(ge=1e-12, le=1e18)] = 1.0

    def __post_init__(self) -> None:
        if 0 < self.gpus < 0.001 or (self.gpus > 1 and self.gpus % 1):
            raise ValueError("gpus is a whole number or a fraction from 0.001 to 1")


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    #: The format of a config file.
    version: Literal[1] = 1
    #: Up to 16 node labels, widest first, that form the topology for gangs whose flavor names none. If it is empty,
    #: gangpack looks for well-known cloud labels.
    levels: Annotated[tuple[str, ...], Meta(max_length=16)] = ()
    #: The resource that counts as a GPU.
    gpu_resource: str = "nvidia.com/gpu"
    #: Plan only pods with one of these `schedulerName` values, or all if it is empty. Bound pods hold capacity whatever
    #: their scheduler. `--scheduler-name` replaces this list.
    scheduler_names: tuple[str, ...] = ()
    #: With "1.36", gangpack treats an Indexed Job whose completions equal its parallelism as a gang. Kubernetes 1.36
    #: does so only with the alpha feature gate `WorkloadWithJob`, which is off by default. With any other value, the
    #: Job has to ask to be a gang. Quote the value in YAML.
    kubernetes_version: Annotated[str, Meta(pattern=r"^1\.\d+$")] = "1.36"
    #: Whether the API server runs the `ExtendedResourceToleration` admission plugin, which lets a pod tolerate the
    #: taint that is named after an extended resource that it requests. Null means yes if any node has GKE's labels.
    extended_resource_toleration: bool | None = None
    #: The steps that the search for one gang may take. Past them, the gang waits as `SearchLimit`.
    search_limit: Annotated[int, Meta(ge=0, le=2**40)] = 2_000_000
    #: Order Kueue's queues, and let them preempt each other, by weighted share.
    fair_sharing: bool = False
    #: With `fair_sharing`, when a gang that borrows may evict from another queue, as in Kueue. Its own share must be at
    #: most that queue's without the victim (`LessThanOrEqualToFinalShare`, which is tried first), or below that queue's
    #: with the victim (`LessThanInitialShare`).
    preemption_strategies: Annotated[tuple[Strategy, ...], Meta(min_length=1)] = (
        "LessThanOrEqualToFinalShare",
        "LessThanInitialShare",
    )
    #: Within a queue, put the namespaces that have used less first.
    history: bool = False
    #: How long past use takes to count half as much.
    history_half_life: Annotated[float, Meta(gt=0)] = 4 * 3600.0
    #: Skip an unschedulable gang until something happens that could help it. Decisions are the same either way.
    cache: bool = True
    #: Try a skipped gang again after this long, whatever happened.
    cache_watchdog: Seconds = 300.0
    #: Allow evictions for other gangs. Priorities and queue policies still decide who may evict whom.
    preemption: bool = True
    #: Pods that started more recently than this are not evicted.
    minimum_run_time: Seconds = 0.0
    #: How long a gang waits before it reserves nodes, by `queue/NAME` or `priority-class/NAME`. Gangs that match no key
    #: never reserve.
    reserve_after: dict[str, Seconds] = {}
    #: Release a gang that has run under its minimum for this long. Null never does.
    repair_timeout: Seconds | None = 600.0

    #: Treat a gang's preferred level as required for this long after its creation, unless no domain of that level could
    #: ever hold it. Meanwhile it waits as `Topology`.
    hold_preferred: Seconds = 0.0
    #: Nodes whose place in the topology is in doubt. Pods with a required level or slice stay off them.
    suspect_nodes: tuple[str, ...] = ()
    #: What chooses among the nodes that fit: `pack`, `spread`, `fragmentation`, or your own as `module:function`.
    scorer: str = "pack"
    #: The pods that the scorer should expect. If it is empty, the scorer learns them from those applied so far.
    scorer_mix: tuple[ExpectedPod, ...] = ()
    #: The ConfigMap of Volcano's scheduler, as `NAMESPACE/NAME`. Copies elsewhere have no effect. Nothing is evicted if
    #: it is unreadable, or if an export has only such a copy.
    volcano_config_map: _ObjectName = "volcano-system/volcano-scheduler-configmap"
    #: The same for the Configuration of Kueue's controller. Its `fairSharing` overrides the settings here.
    kueue_config_map: _ObjectName = "kueue-system/kueue-manager-config"

    def checked(self) -> "Config":
        """Constructors do not check types, so this does."""
        try:
            config = convert(structs.asdict(self), Config)
        except _ValidationError as error:
            raise InputError(f"config: {error}") from None
        if len(set(config.levels)) != len(config.levels):
            raise InputError("config: levels: a label is listed twice")
        for key in config.reserve_after:
            if key.partition("/")[0] not in ("queue", "priority-class") or "/" not in key:
                raise InputError(f"config: reserve_after: {key!r} is neither queue/NAME nor priority-class/NAME")
        if not re.fullmatch(r"pack|spread|fragmentation|\w+(\.\w+)*:\w+", config.scorer):
            raise InputError(f"config: scorer: {config.scorer!r} is not pack, spread, fragmentation or module:function")
        return config
