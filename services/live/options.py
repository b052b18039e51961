"""What the live scheduler can be told, beyond the engine's Config."""

from typing import Literal

from msgspec import Struct


class Options(Struct, frozen=True, kw_only=True):
    """Times are in seconds."""

    #: Where the Lease and the history ConfigMap are kept.
    namespace: str = "kube-system"
    #: Where to serve metrics and health. Null serves nothing.
    listen: tuple[str, int] | None = None
    dry_run: bool = False
    delete_bare_pods: bool = False
    #: Taint nominated nodes, so that other schedulers do not refill them.
    taints: bool = True
    #: Who admits work in Kueue's queues. `auto` looks for Kueue's Deployment.
    admission: Literal["auto", "gangpack", "kueue"] = "auto"
    #: Also place the pods that have the gate `gangpack.io/placement`, and leave their binding to their scheduler.
    gates: bool = False
    #: Treat the gates of GKE's topology scheduler in the same way.
    gke_gates: bool = False
    #: The name of the Kueue AdmissionCheck to answer.
    admission_check: str | None = None
    #: The class of the ProvisioningRequests to file for gangs that lack nodes.
    provisioning_class: str | None = None
    lease_duration: float = 15.0
    #: How long changes gather between two cycles.
    batch_interval: float = 0.05
    discovery_interval: float = 5.0
    report_interval: float = 1.0
    forecast_interval: float = 15.0
    history_interval: float = 30.0
    #: How long nodes stay held for a resumed Job that makes no new pod.
    hold_timeout: float = 60.0
    #: How long a node, victim or Job that the server refused is left alone at first. Each failure doubles it.
    refusal_timeout: float = 30.0
    #: How long room is held for the replacement of a lost member. The Job controller backs off for up to 6 minutes.
    replacement_timeout: float = 420.0
    #: How long the kubelet gets to reject a pod from an overfull node.
    overfull_delay: float = 2.0
    #: How long a pinned pod may stay unschedulable.
    pin_timeout: float = 10.0
    #: How long a gang lacks nodes before they are asked for.
    provisioning_delay: float = 5.0
    #: How long a gang is `Incomplete` or `Held` before an Event says so.
    event_delay: float = 30.0
    #: How long a gang waits for its volumes before it is planned again.
    volume_timeout: float = 600.0
    shutdown_timeout: float = 20.0
    page_size: int = 2000
    #: Bindings and evictions in flight. The server gains nothing from more.
    connections: int = 64
