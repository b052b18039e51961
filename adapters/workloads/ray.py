"""RayCluster and RayJob: a head and one pod set per worker group, without ranks of their own."""

from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.rows import Labels, Row, VolumeTemplate
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang, seconds
from ..kubernetes.membership import Controller, Membership
from ..kubernetes.metadata import Fields, Metadata, Object, timestamp
from ..kubernetes.podspec import ClaimSource, Container, PodSpec, PodTemplate, Resources, VolumeSource
from ..kubernetes.ports import with_port
from ..kubernetes.priority import priority
from ..kubernetes.volume_spec import ClaimSpec, StorageFields, volume_spec
from ..volcano import marks as volcano

CLUSTER = "RayCluster.ray.io"
JOB = "RayJob.ray.io"
SERVICE = "RayService.ray.io"

_CLUSTER_LABEL = "ray.io/cluster"
_GROUP_LABEL = "ray.io/group"
_TYPE_LABEL = "ray.io/node-type"
_OPERATOR = "ray.io/kuberay-operator"
_OF_EVERY_POD = {
    "ray.io/is-ray-node": "yes",
    "app.kubernetes.io/name": "kuberay",
    "app.kubernetes.io/created-by": "kuberay-operator",
}
_METRICS_PORT = 8080
#: The containers that the operator adds, with its default requests.
_AUTOSCALER = Container("autoscaler", Resources({"cpu": "500m", "memory": "512Mi"}))
_SUBMITTER = Container("ray-job-submitter", Resources({"cpu": "500m", "memory": "200Mi"}))
_COLLECTOR = Container("collector", Resources({"cpu": "50m", "memory": "64Mi"}))
_GCS_VOLUME = "gcs-storage"


class _Head(Fields):
    template: PodTemplate = field(default_factory=PodTemplate)


class _Workers(_Head):
    group_name: str = ""
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int | None = None
    num_of_hosts: int = 1
    suspend: bool = False


class _SidecarOptions(Fields):
    resources: Resources | None = None


class _HistoryServerOptions(Fields):
    collector_options: _SidecarOptions | None = None


class _Storage(StorageFields):
    claim_name: str = ""
    size: Any = "1Gi"


class _FaultTolerance(Fields):
    backend: str = ""
    storage: _Storage = field(default_factory=_Storage)


class _ClusterSpec(Fields):
    head_group_spec: _Head = field(default_factory=_Head)
    worker_group_specs: tuple[_Workers, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: _SidecarOptions = field(default_factory=_SidecarOptions)
    history_server_options: _HistoryServerOptions = field(default_factory=_HistoryServerOptions)
    gcs_fault_tolerance_options: _FaultTolerance = field(default_factory=_FaultTolerance)
    suspend: bool = False
    managed_by: str = ""


class _Cluster(Object):
    spec: _ClusterSpec = field(default_factory=_ClusterSpec)


class _JobSpec(Fields):
    ray_cluster_spec: _ClusterSpec | None = None
    cluster_selector: dict[str, str] | None = None
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: PodTemplate | None = None
    shutdown_after_job_finishes: bool = False
    active_deadline_seconds: int | None = None
    suspend: bool = False
    managed_by: str = ""


class _JobStatus(Fields):
    job_deployment_status: str = ""
    ray_cluster_name: str = ""
    start_time: str | None = None


class _Job(Object):
    spec: _JobSpec = field(default_factory=_JobSpec)
    status: _JobStatus = field(default_factory=_JobStatus)


class _ServiceSpec(Fields):
    ray_cluster_config: _ClusterSpec = field(default_factory=_ClusterSpec)
    suspend: bool = False


class _ActiveCluster(Fields):
    ray_cluster_name: str = ""


class _ServiceStatus(Fields):
    active_service_status: _ActiveCluster = field(default_factory=_ActiveCluster)
    pending_service_status: _ActiveCluster = field(default_factory=_ActiveCluster)


class _Service(Object):
    spec: _ServiceSpec = field(default_factory=_ServiceSpec)
    status: _ServiceStatus = field(default_factory=_ServiceStatus)


_SERVICE = msgspec.json.Decoder(_Service)
_CLUSTER = msgspec.json.Decoder(_Cluster)
_JOB = msgspec.json.Decoder(_Job)


def convert_cluster(document: Document, context: Context) -> list[Row]:
    cluster = decode(document, _CLUSTER)
    builder = GangBuilder(document, CLUSTER, cluster.metadata, context)
    _add_cluster(builder, cluster.spec, builder.metadata.name, (), "spec")
    # During an upgrade a service has two clusters, and each is a gang.
    if (owner := builder.metadata.owner() or "").startswith(SERVICE):
        return _rows(builder, cluster.spec, owner=None)
    # A job that is tried again gets a new cluster.
    is_current = owner.startswith(JOB) and builder.metadata.deletion_timestamp is None
    return _rows(builder, cluster.spec, runs_for_owner=is_current)


def convert_service(document: Document, context: Context) -> list[Row]:
    """It stands in for its first cluster until it has made that."""
    service = decode(document, _SERVICE)
    spec, status = service.spec.ray_cluster_config, service.status
    builder = GangBuilder(document, SERVICE, service.metadata, context)
    _add_cluster(builder, spec, builder.metadata.name, (), "spec.rayClusterConfig")
    if service.spec.suspend:
        builder.report("Held", "spec.suspend: it is suspended")
    if builder.queue is not None:  # It passes this to its cluster, which the queue then resumes.
        spec = replace(spec, suspend=False)
    if cluster := status.active_service_status.ray_cluster_name or status.pending_service_status.ray_cluster_name:
        # It hands its Workload on to that cluster.
        return _rows(builder, spec, finished=True, owner=f"{CLUSTER}/{cluster}")
    return _rows(builder, spec)


def convert_job(document: Document, context: Context) -> list[Row]:
    job = decode(document, _JOB)
    spec, status = job.spec, job.status
    builder = GangBuilder(document, JOB, job.metadata, context)
    if spec.cluster_selector:
        # It runs on a cluster that exists.
        return [builder.gang(finished=True)]
    if spec.ray_cluster_spec is None:
        raise InputError("spec.rayClusterSpec: is missing, and there is no clusterSelector")
    finished = status.job_deployment_status in ("Complete", "Failed", "ValidationFailed")
    if finished and not spec.shutdown_after_job_finishes and builder.queue is None:
        # Its cluster may live on, with whatever pods the operator gives it.
        return _rows(builder, spec, independent=True)
    sidecars = (_SUBMITTER,) if spec.submission_mode == "SidecarMode" else ()
    name = builder.metadata.name
    _add_cluster(builder, spec.ray_cluster_spec, status.ray_cluster_name or name, sidecars, "spec.rayClusterSpec")
    # The submitter starts once the cluster is ready. Only a queue holds room for it from the start.
    if builder.queue is not None and spec.submission_mode == "K8sJobMode":
        submitter = spec.submitter_pod_template or PodTemplate(spec=PodSpec(containers=(_SUBMITTER,)))
        builder.add("submitter", submitter, 1, "spec.submitterPodTemplate", pod_name=name)
        builder.staged = True
    return _rows(
        builder,
        spec,
        finished=finished,
        counts_succeeded=True,
        run_time=seconds(spec.active_deadline_seconds, "spec.activeDeadlineSeconds"),
        started=timestamp(status.start_time, "status.startTime"),
    )


def _rows(builder: GangBuilder, spec: _ClusterSpec | _JobSpec, **fields: Any) -> list[Row]:
    labels = builder.metadata.labels
    if spec.suspend:
        builder.suspended("spec.suspend")
    builder.managed_by(spec.managed_by, _OPERATOR, "spec.managedBy")
    if name := labels.get("ray.io/priority-class-name"):
        fields["priority"], fields["priority_class"] = priority(None, name)
    if builder.queue is None and (name := labels.get("volcano.sh/queue-name")):
        fields["queue"] = volcano.queue_reference(name)
    if locality := volcano.labelled_locality(labels):
        fields["locality"] = locality
    return builder.rows(builder.gang(**fields))


def _labels(cluster: str, group: str, role: str) -> Labels:
    own = {_CLUSTER_LABEL: cluster, _GROUP_LABEL: group, _TYPE_LABEL: role, "ray.io/identifier": f"{cluster}-{role}"}
    return _OF_EVERY_POD | own


def _sidecar(container: Container, options: _SidecarOptions | None) -> tuple[Container, ...]:
    return () if options is None else (replace(container, resources=options.resources or container.resources),)


def _with_sidecars(template: PodTemplate, sidecars: tuple[Container, ...]) -> PodTemplate:
    spec = template.spec
    if not (sidecars and spec.containers):
        return template
    return replace(template, spec=replace(spec, containers=spec.containers + sidecars))


def _with_storage(
    head: PodTemplate, options: _FaultTolerance, name: str, at: str
) -> tuple[PodTemplate, dict[str, VolumeTemplate]]:
    """The head mounts a claim for its embedded store: the one that is named, or one that the operator makes."""
    storage = options.storage
    if options.backend != "rocksdb":
        return head, {}
    if storage.claim_name:
        volume = VolumeSource(ClaimSource(storage.claim_name), _GCS_VOLUME)
        return replace(head, spec=replace(head.spec, volumes=(*head.spec.volumes, volume))), {}
    claim = ClaimSpec(storage.storage_class_name, storage.access_modes or ("ReadWriteOnce",))
    asked = volume_spec(claim, {}, {"storage": storage.size}, f"{at}.gcsFaultToleranceOptions.storage")
    return head, {_GCS_VOLUME: VolumeTemplate(f"{name}-gcs-pvc", asked)}


def _add_cluster(builder: GangBuilder, spec: _ClusterSpec, name: str, sidecars: tuple[Container, ...], at: str) -> None:
    collector = _sidecar(_COLLECTOR, spec.history_server_options.collector_options)
    autoscaler = _sidecar(_AUTOSCALER, spec.autoscaler_options if spec.enable_in_tree_autoscaling else None)
    head = _with_sidecars(spec.head_group_spec.template, sidecars + autoscaler + collector)
    head, claims = _with_storage(head, spec.gcs_fault_tolerance_options, name, at)
    labels = _labels(name, "headgroup", "head")
    builder.add(
        "head",
        with_port(head, _METRICS_PORT, "metrics"),
        1,
        f"{at}.headGroupSpec.template",
        labels=labels,
        pod_name=f"{name}-head",
        claims=claims,
    )
    for position, group in enumerate(spec.worker_group_specs):
        path = f"{at}.workerGroupSpecs[{position}]"
        if not group.group_name:
            raise InputError(f"{path}.groupName: is missing")
        hosts = checked_count(group.num_of_hosts, f"{path}.numOfHosts", 1)
        fewest = checked_count(group.min_replicas, f"{path}.minReplicas")
        replicas = max(checked_count(group.replicas, f"{path}.replicas"), fewest)
        if group.max_replicas is not None:
            if group.max_replicas < fewest:
                raise InputError(f"{path}.maxReplicas: {group.max_replicas} is less than minReplicas")
            replicas = min(replicas, group.max_replicas)
        count = 0 if group.suspend else checked_count(replicas * hosts, f"{path}.replicas times numOfHosts")
        is_elastic = spec.enable_in_tree_autoscaling and builder.queue is None and count > 0
        builder.add(
            group.group_name.lower(),
            with_port(_with_sidecars(group.template, collector), _METRICS_PORT, "metrics"),
            count,
            f"{path}.template",
            labels=_labels(name, group.group_name, "worker"),
            pod_name=f"{name}-{group.group_name.lower()}-worker-{{index}}",
            minimum=fewest * hosts if is_elastic else None,
            step=hosts if is_elastic else 1,
        )


def member(pod: Metadata, controller: Controller | None) -> Membership | None:
    cluster, role = pod.labels.get(_CLUSTER_LABEL), pod.labels.get(_TYPE_LABEL)
    if cluster is None or role not in ("head", "worker"):
        return None
    # A RayJob's cluster names its owner. Only without the cluster does the pattern of its name have to tell.
    job = cluster.rpartition("-")[0].removesuffix("-raycluster")
    owners = (f"{CLUSTER}/{cluster}", *([f"{JOB}/{job}"] if job else ()))
    return Membership(owners, "head" if role == "head" else pod.labels.get(_GROUP_LABEL, "").lower() or None)


KINDS = (
    Kind(
        "ray.io",
        "RayCluster",
        "rayclusters",
        ("v1", "v1alpha1"),
        True,
        convert_cluster,
        invalid_gang,
        suspend="spec.suspend",
    ),
    Kind("ray.io", "RayJob", "rayjobs", ("v1", "v1alpha1"), True, convert_job, invalid_gang, suspend="spec.suspend"),
    Kind("ray.io", "RayService", "rayservices", ("v1", "v1alpha1"), True, convert_service, invalid_gang),
)
