"""Every setting of a simulation. A study file holds the same keys."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from ...engine.config import EVERY_GANG, Config

#: The largest time, in seconds, that keeps a precision of milliseconds with room to spare.
LONGEST = 1e11
MOST_GPUS = 1_000_000

Seconds = Annotated[float, Meta(ge=0, le=LONGEST)]
Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=1e18)]
Count = Annotated[int, Meta(ge=1, le=MOST_GPUS)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class EvenCluster(Section, frozen=True):
    """The cluster to use when no manifests describe one."""

    nodes: Count = 128
    gpus_per_node: Annotated[int, Meta(ge=1, le=64)] = 8
    nodes_per_rack: Count = 8
    racks_per_block: Count = 4


class Generator(Section, frozen=True):
    """The jobs to use when there is no trace.

    They have Poisson arrivals, log-normal durations with a median of an hour, and sizes from 1 GPU up to 1,024 or a
    quarter of the cluster. About one in five has over 8 GPUs.
    """

    jobs: Annotated[int, Meta(ge=1, le=10_000_000)] = 5000
    #: The work that arrives, as a share of what the cluster can do.
    load: Annotated[float, Meta(ge=0.001, le=100)] = 0.85
    #: Used unless quotas or the cluster's queues name the tenants.
    tenants: Annotated[int, Meta(ge=1, le=10_000)] = 4
    #: The share of gangs over one node that can run at a quarter of their size.
    elastic: Share = 0.0
    #: The share of jobs with a higher priority.
    urgent: Share = 0.0


class Jobs(Section, frozen=True):
    """What is assumed of jobs where the trace is silent."""

    #: The most GPUs in one pod. Null is a whole node.
    gpus_per_pod: Count | None = None
    #: The share of its duration that a job spends in all-reduce, on its tightest placement.
    communication: Share = 0.2
    #: An estimate is the duration times a uniform draw between 1 and this. Null gives no estimates.
    estimate_factor: Annotated[float, Meta(ge=1, le=1000)] | None = 2.0
    #: Seconds of work between checkpoints. With 0, a job that is stopped loses nothing.
    checkpoint: Seconds = 0.0
    #: Seconds that a job holds its GPUs, without progress, each time that it starts again.
    restart: Seconds = 0.0


class Link(Section, frozen=True):
    #: Bytes per second.
    bandwidth: Annotated[float, Meta(ge=1, le=1e18)]
    latency: Seconds = 0.0


class Network(Section, frozen=True):
    #: Bytes in one all-reduce.
    message: Annotated[float, Meta(ge=1, le=1e18)] = 1e9
    #: Within a host, then within each wider level. The last stands for all that remain.
    links: Annotated[tuple[Link, ...], Meta(min_length=1)] = (
        Link(200e9, 2e-6),
        Link(100e9, 5e-6),
        Link(50e9, 10e-6),
        Link(25e9, 20e-6),
    )


class Failures(Section, frozen=True):
    """A failure requeues every job on its node. Failures are drawn until the last job would end if none waited."""

    #: The mean time between failures of one node.
    interval: Positive
    repair: Seconds = 3600.0


class Policy(Section, frozen=True):
    """One way to run the cluster."""

    #: What gangs ask of `level`. `blind` fills nodes tightly, but sees no topology and ignores the trace's levels.
    locality: Literal["blind", "prefer", "require"] = "prefer"
    #: A gang that no domain of this level could hold asks for the narrowest level that can.
    level: str = "host"
    #: Nothing passes a job that waits in its queue.
    strict: bool = False
    #: A tenant may evict others to get its quota back.
    reclaim: bool = False
    #: How long a gang of at least `reserve_gpus` waits before it reserves nodes. Null never does.
    reserve_after: Seconds | None = None
    reserve_gpus: Count = 1
    #: Engine settings, such as `hold_preferred` or `fair_sharing`.
    config: Config = field(default_factory=Config)


class Sweep(Section, frozen=True):
    communication: Annotated[tuple[Share, ...], Meta(min_length=1)] = (0.0, 0.1, 0.2, 0.4, 0.6, 0.8)
    #: The levels to require. Empty is every level.
    levels: tuple[str, ...] = ()


#: The policies that need no definition.
POLICIES = {
    "blind": Policy(locality="blind"),
    "fifo": Policy(strict=True),
    "best-effort": Policy(),
    "backfill": Policy(reserve_after=0.0, reserve_gpus=9),
    "balanced": Policy(config=Config(order="response-ratio", reserve_after={EVERY_GANG: 0.0})),
}


class Study(Section, frozen=True):
    #: The format of a study file.
    version: Literal[1] = 1
    #: The same seed and input give the same tables.
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    cluster: EvenCluster = EvenCluster()
    #: Each tenant's weight. It gets a queue with that share of the GPUs, and may borrow the rest. Empty puts all jobs
    #: in one queue, named `default`.
    quotas: dict[str, Annotated[float, Meta(ge=0, le=1e18)]] = {}
    generator: Generator = Generator()
    jobs: Jobs = Jobs()
    network: Network = Network()
    failures: Failures | None = None
    #: Policies by name, or a list of built-in names. Empty is `best-effort` alone.
    policies: dict[str, Policy] = {}
    sweep: Sweep | None = None
    #: Numbers of nodes to compare. A cluster from manifests loses or gains racks, and its quotas follow.
    sizes: Annotated[tuple[Count, ...], Meta(max_length=64)] = ()
