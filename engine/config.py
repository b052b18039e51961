"""Every setting of the engine. A config file holds the same keys."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct, convert, structs
from msgspec import ValidationError as _ValidationError

from .errors import InputError

Strategy = Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
Seconds = Annotated[float, Meta(ge=0)]
_ObjectName = Annotated[str, Meta(pattern=r"^[a-z0-9-]+/[a-z0-9.-]+$")]
_Field = Annotated[str, Meta(pattern=r"^((spec|status)(\.[^.*]+)+)?$")]
_Path = Annotated[str, Meta(pattern=r"^((spec|status)(\.[^.*]+)*(\.\*(\.[^.*]+)+)?)?$")]
_Amount = Annotated[int, Meta(ge=0, le=2**32)]
#: The key of `reserve_after` for all gangs.
EVERY_GANG = "*"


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


class PodSetPaths(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where a workload has one pod set, or a list or map of them."""

    #: The path of its pod template, such as `spec.template`. A step `*` stands for each entry of a list or map.
    template: _Path = ""
    #: The path of a bare pod spec, in place of `template`.
    pod_spec: _Path = ""
    #: Its name. With `*`, the name of the one entry that this is for, or empty for any.
    name: str = ""
    #: With `*`, the path of an entry's name. Without it, that is its key or position.
    name_path: _Path = ""
    #: The path of its number of pods.
    count: _Path = ""
    #: Its number of pods where that field is absent.
    default_count: Annotated[int, Meta(ge=0, le=1_000_000)] = 1
    #: The path of the fewest pods that it can run with.
    minimum: _Path = ""
    #: The name of a planned pod. `{name}`, `{set}` and `{index}` are filled in.
    pod_name: Annotated[str, Meta(pattern=r"^([^{}]|\{(name|set|index)\})+$")] = "{name}-{set}-{index}"
    #: Labels that the controller adds to these pods, with the same placeholders.
    labels: dict[str, str] = {}
    #: The first such pod set that a workload has gets the `leader_labels`, if it has one pod.
    leads: bool = False

    def __post_init__(self) -> None:
        if bool(self.template) == bool(self.pod_spec):
            raise ValueError("needs one of template and pod_spec")
        entries = (self.template or self.pod_spec).rpartition("*")[0]
        if any(path.rpartition("*")[0] not in ("", entries) for path in (self.name_path, self.count, self.minimum)):
            raise ValueError("a path with * must go through the same list or map as the template")


class WorkloadKind(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A workload kind, described by the dotted paths of its fields. An empty path means that it has no such field."""

    #: Its API group.
    group: Annotated[str, Meta(pattern=r"^[a-z0-9.-]+$")]
    #: Its kind.
    kind: Annotated[str, Meta(pattern=r"^\w+$")]
    #: The name of its resource, which the live scheduler watches.
    plural: Annotated[str, Meta(pattern=r"^[a-z0-9-]+$")]
    #: Its versions, the preferred one first.
    versions: Annotated[tuple[str, ...], Meta(min_length=1)] = ("v1",)
    #: Its pod sets, in the order of their ranks.
    pod_sets: Annotated[tuple[PodSetPaths, ...], Meta(min_length=1)]
    #: False if its pods start one by one.
    gang: bool = True
    #: The path of the fewest pods that it needs in all.
    minimum: _Field = ""
    #: The path of the resources that must be free before it starts.
    minimum_resources: _Field = ""
    #: The path of its switch for suspending.
    suspend: _Field = ""
    #: The path of the controller that runs it. If that is not `manager`, only existing pods are planned.
    managed_by: _Field = ""
    #: The name of its usual controller.
    manager: str = ""
    #: The path of its PriorityClass.
    priority_class: _Field = ""
    #: The path of its Volcano queue.
    volcano_queue: _Field = ""
    #: The path of its longest run time, in seconds.
    run_time: _Field = ""
    #: The path of the time when it started.
    start_time: _Field = ""
    #: The types of the conditions that say that it has ended.
    finished_conditions: tuple[str, ...] = ("Complete", "Completed", "Succeeded", "Failed")
    #: Paths of text fields, each with the values that say that it has ended.
    finished: dict[_Field, tuple[str, ...]] = {}
    #: The same for values that make its controller create some pods only once others run.
    staged: dict[_Field, tuple[str, ...]] = {}
    #: The pod label with the workload's name. Only pods that it does not control directly need one.
    name_label: str = ""
    #: The pod label with the name of its pod set.
    pod_set_label: str = ""
    #: The pod label with its index in that set. Without it, a gang's pod has the number that ends its name.
    index_label: str = ""
    #: Labels that the controller adds to all pods. `{name}` and `{set}` are filled in.
    labels: dict[str, str] = {}
    #: Labels that it adds to the leading pod.
    leader_labels: dict[str, str] = {}
    #: A port that it adds to each pod, which under `hostNetwork` is a host port.
    port: Annotated[int, Meta(ge=0, le=65535)] = 0
    #: The port is not added to a container that has one of this name.
    port_name: str = ""
    #: The container that gets it, if there is one of this name. Otherwise the first does.
    port_container: str = ""


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    #: The format of a config file.
    version: Literal[1] = 1
    #: Up to 16 node labels, widest first, that form the topology for gangs whose flavor names none. If it is empty,
    #: gangpack looks for well-known cloud labels.
    levels: Annotated[tuple[str, ...], Meta(max_length=16)] = ()
    #: The resource that counts as a GPU.
    gpu_resource: str = "nvidia.com/gpu"
    #: Further resources that placement and preemption treat as GPUs. Each keeps its own name in quotas. One is an
    #: ordinary resource while some node has it beside another of these, or while a DeviceClass answers it.
    accelerators: tuple[str, ...] = (
        *("amd.com/gpu", "aws.amazon.com/neuron", "google.com/tpu", "habana.ai/gaudi"),
        *("huawei.com/Ascend310P", "huawei.com/Ascend910", "nvidia.com/gpu"),
    )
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
    #: Skip an unschedulable gang until something happens that could help it. Decisions are the same either way,
    #: except for rare ties in who reserves first under `response-ratio`.
    cache: bool = True
    #: Try a skipped gang again after this long, whatever happened.
    cache_watchdog: Seconds = 300.0
    #: Allow evictions for other gangs. Priorities and queue policies still decide who may evict whom.
    preemption: bool = True
    #: Pods that started more recently than this are not evicted.
    minimum_run_time: Seconds = 0.0
    #: How long a gang waits before it reserves nodes, by `queue/NAME`, `priority-class/NAME`, or `*` for every gang
    #: but those held back by a quota that is smaller than their nodes. Gangs that match no key never reserve.
    reserve_after: dict[str, Seconds] = {}
    #: Release a gang that has run under its minimum for this long. Null never does. `gangpack run` has the
    #: default 30.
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
    #: More kinds to plan as workloads.
    workload_kinds: tuple[WorkloadKind, ...] = ()
    #: Place the gangs that one cycle starts together, and give the room that this gains to the next in their order.
    repack: bool = False
    #: The order of gangs of one priority: the oldest first, or the highest (wait + run time) / run time. With the
    #: second, the oldest gang that may reserve still goes first, and a strict queue keeps to age.
    order: Literal["age", "response-ratio"] = "age"

    def checked(self) -> "Config":
        """Constructors do not check types, so this does."""
        try:
            config = convert(structs.asdict(self), Config)
        except _ValidationError as error:
            raise InputError(f"config: {error}") from None
        if len(set(config.levels)) != len(config.levels):
            raise InputError("config: levels: a label is listed twice")
        for key in sorted(config.reserve_after.keys() - {EVERY_GANG}):
            if key.partition("/")[0] not in ("queue", "priority-class") or "/" not in key:
                raise InputError(f"config: reserve_after: {key!r} is not queue/NAME, priority-class/NAME or *")
        if not re.fullmatch(r"pack|spread|fragmentation|\w+(\.\w+)*:\w+", config.scorer):
            raise InputError(f"config: scorer: {config.scorer!r} is not pack, spread, fragmentation or module:function")
        return config
