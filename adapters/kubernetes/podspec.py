"""The fields of a pod's spec and status that scheduling reads."""

from msgspec import Raw, field

from ...engine.model.quantity import Quantities
from .metadata import Fields, Present
from .selectors import LabelSelector, NodeSelector, NodeSelectorTerm, TolerationFields
from .volume_spec import ClaimTemplate

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NO_CONDITIONS = Raw(b"[]")


class Resources(Fields):
    requests: Quantities | None = None
    limits: Quantities | None = None


class ContainerPort(Fields):
    container_port: int = 0
    host_port: int = 0
    protocol: str = ""
    host_ip: str = field(default="", name="hostIP")
    name: str = ""


class RestartRule(Fields):
    action: str = ""


class Container(Fields, omit_defaults=True):
    name: str = ""
    resources: Resources | None = None
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()


class PreferredNodes(Fields):
    weight: int = 0
    preference: NodeSelectorTerm = field(default_factory=NodeSelectorTerm)


class NodeAffinity(Fields):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: tuple[PreferredNodes, ...] = field(default=(), name=PREFERRED)


class PodTerm(Fields):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPods(Fields):
    weight: int = 0
    pod_affinity_term: PodTerm = field(default_factory=PodTerm)


class PodAffinity(Fields):
    required: tuple[PodTerm, ...] = field(default=(), name=REQUIRED)
    preferred: tuple[PreferredPods, ...] = field(default=(), name=PREFERRED)


class Affinity(Fields):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Fields):
    topology_key: str = ""
    max_skew: int = 0
    min_domains: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class ClaimSource(Fields):
    claim_name: str = ""


class _Ephemeral(Fields):
    volume_claim_template: ClaimTemplate | None = None


class VolumeSource(Fields, omit_defaults=True):
    """Only a claim keeps its name. A token's differs in each pod, and would keep like pods from sharing a reading."""

    persistent_volume_claim: ClaimSource | None = None
    name: str = ""
    ephemeral: _Ephemeral | None = None
    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    gce_persistent_disk: Present | None = None
    iscsi: Present | None = None
    rbd: Present | None = None

    def __post_init__(self) -> None:
        if not (self.ephemeral or self.persistent_volume_claim):
            self.name = ""


class Named(Fields):
    name: str = ""


class PodClaim(Fields):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGroup(Fields):
    pod_group_name: str = ""


class WorkloadRef(Fields):
    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class PodSpec(Fields, omit_defaults=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Quantities | None = None
    node_name: str = ""
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[TolerationFields, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    host_network: bool = False
    host_users: bool = True
    os: Named | None = None
    volumes: tuple[VolumeSource, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    runtime_class_name: str = ""
    scheduler_name: str = ""
    scheduling_gates: tuple[Named, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadRef | None = None
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    active_deadline_seconds: int | None = None


class ContainerStatus(Fields, omit_defaults=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: Quantities | None = None


class ClaimedResources(Fields):
    resources: Quantities = field(default_factory=dict)


class PodStatus(Fields):
    phase: str = ""
    start_time: str | None = None
    #: Left as text, since every pod has several and only a rare one matters.
    conditions: Raw = NO_CONDITIONS
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: Quantities | None = None
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    extended_resource_claim_status: PodClaim | None = None
    node_allocatable_resource_claim_statuses: tuple[ClaimedResources, ...] = ()


class TemplateMetadata(Fields):
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)


class PodTemplate(Fields):
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)
    spec: PodSpec = field(default_factory=PodSpec)
