"""What Volcano's labels and annotations say about a pod, a template or a pod's owner.

A bad value raises InputError, which names the label or annotation.
"""

from ...engine.errors import InputError
from ...engine.model.rows import LOWEST_TIER, MAX_PODS_PER_GANG, Gang, Locality
from ..mark_values import Marks, flag, number

SCHEDULER = "volcano"
GROUP = "scheduling.volcano.sh"
POD_GROUP = f"PodGroup.{GROUP}"
QUEUE = f"Queue.{GROUP}"
NAMESPACE_QUEUE = f"NamespaceQueue.{GROUP}"
JOB = "Job.batch.volcano.sh"
DEFAULT_QUEUE = f"{QUEUE}/default"

TASK = "volcano.sh/task-spec"
TASK_INDEX = "volcano.sh/task-index"
NODE_GROUP = "volcano.sh/nodegroup-name"
_GROUP_NAME = "scheduling.k8s.io/group-name"
_QUEUE_NAME = f"{GROUP}/queue-name"
_MIN_MEMBER = f"{GROUP}/group-min-member"
_TOPOLOGY_MODE = "volcano.sh/network-topology-mode"
_HIGHEST_TIER = "volcano.sh/network-topology-highest-tier"
_PREEMPTABLE = "volcano.sh/preemptable"
_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


def queue_reference(name: str | None) -> str:
    """In `namespace/NAME`, `namespace/` is literal text: the queue is in the workload's own namespace."""
    if name and name.startswith("namespace/") and name != "namespace/":
        return f"{NAMESPACE_QUEUE}/{name.removeprefix('namespace/')}"
    return f"{QUEUE}/{name}" if name else DEFAULT_QUEUE


def tier_level(tier: int | None, name: str | None) -> str | None:
    return name or (None if tier is None else f"tier:{tier}")


def tier_locality(hard: bool, level: str | None) -> Locality:
    """Volcano tries tiers from the lowest in either mode, and a soft mode ignores the tier that it names."""
    return Locality(level if hard else None, LOWEST_TIER, "tiers")


def pod_group(annotations: Marks) -> str | None:
    name = annotations.get(_GROUP_NAME)
    return f"{POD_GROUP}/{name}" if name else None


def role(labels: Marks, annotations: Marks) -> str | None:
    return annotations.get(TASK) or labels.get(TASK) or None


def index(labels: Marks, annotations: Marks) -> int | None:
    return number(annotations if TASK_INDEX in annotations else labels, TASK_INDEX)


def queue(annotations: Marks, scheduler: str) -> str | None:
    """The queue of a pod or template that names no PodGroup. Only Volcano's own pods have one."""
    return queue_reference(annotations.get(_QUEUE_NAME)) if scheduler == SCHEDULER else None


def named_queue(annotations: Marks) -> str | None:
    """The queue that an owner names for the PodGroup that its controller will make."""
    return queue_reference(name) if (name := annotations.get(_QUEUE_NAME)) else None


def redirects(annotations: Marks) -> tuple[tuple[str, str], ...]:
    """The queue that a Namespace uses in place of `default`."""
    name = annotations.get(_QUEUE_NAME)
    return ((DEFAULT_QUEUE, queue_reference(name)),) if name else ()


def min_member(annotations: Marks) -> int | None:
    """The minimum that an owner, such as a Deployment, sets for the PodGroup that Volcano makes for its pods."""
    return number(annotations, _MIN_MEMBER, 0, MAX_PODS_PER_GANG)


def locality(annotations: Marks, tier_key: str = _HIGHEST_TIER) -> Locality | None:
    if _TOPOLOGY_MODE not in annotations and tier_key not in annotations:
        return None
    mode = annotations.get(_TOPOLOGY_MODE, "hard").lower()
    if mode not in ("hard", "soft"):
        raise InputError(f"{_TOPOLOGY_MODE}: {mode!r} is neither hard nor soft")
    return tier_locality(mode == "hard", tier_level(number(annotations, tier_key), None))


def labelled_locality(labels: Marks) -> Locality | None:
    """KubeRay spells the tier's key differently, and reads it only beside a mode."""
    return locality(labels, f"{_HIGHEST_TIER}-allowed") if _TOPOLOGY_MODE in labels else None


def preemptable(labels: Marks, annotations: Marks) -> bool:
    return flag(annotations if _PREEMPTABLE in annotations else labels, _PREEMPTABLE) is not False


def is_critical(namespace: str, priority_class: str | None, scheduler: str, annotations: Marks) -> bool:
    """Whether Volcano's conformance plugin spares the pod."""
    is_system = namespace == "kube-system" or priority_class in _CRITICAL_CLASSES
    return is_system and (scheduler == SCHEDULER or _GROUP_NAME in annotations)


def lone_gang(namespace: str, name: str, annotations: Marks, scheduler: str) -> Gang | None:
    """The gang of one that Volcano's pod forms when it has neither a PodGroup nor an owner."""
    if scheduler != SCHEDULER:
        return None
    return Gang(
        kind="Pod",
        namespace=namespace,
        name=name,
        queue=queue(annotations, scheduler),
        minimum=1,
        locality=locality(annotations),
    )
