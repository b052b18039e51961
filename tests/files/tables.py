"""Rows that use every part of the model."""

from gangpack.engine.model import rows as m
from gangpack.engine.model.batch import Batch

SELECTOR = (m.Requirement("pool", "In", ("a", "b")), m.Requirement("generation", "Gt", ("3",)))
TERM = m.Term("rack", SELECTOR, ("ml",), ())
SHAPE = m.Shape(
    requests=(("cpu", 1500), ("memory", m.MAX_AMOUNT)),
    selector=SELECTOR,
    any_of=(SELECTOR, ()),
    tolerations=(m.Toleration(), m.Toleration("gpu", "", "NoSchedule")),
    ports=(m.Port(80),),
    anti_affinity=(TERM,),
    spread=(m.Spread(TERM),),
    volumes=("PersistentVolumeClaim/data",),
    volume_templates=(m.VolumeTemplate("{pod}-scratch", ephemeral=True),),
    node_preferences=(m.NodePreference(5, SELECTOR),),
    pod_preferences=(m.Preference(-5, TERM),),
)
LOCALITY = m.Locality(required="block", slices=(m.Slice("rack", 4), m.Slice("host", 2)))
POD_SET = m.PodSet(shape=SHAPE, count=8, minimum=4, done=((0, 1), (5, 5)), pod_name="a-{index}", locality=LOCALITY)
ROWS = [
    m.Node(name="n1", labels={"rack": "r1", "é": ""}, allocatable=(("cpu", 8), ("pods", 9)), taints=(m.Taint("gpu"),)),
    m.Node(name="n2", ready=False),
    m.Pod(name="p1", shape=SHAPE, node="n1", created=1.5, implied=m.Gang(name="g", minimum=2), priority=-1),
    m.Pod(name="p2", shape=SHAPE, state="terminating", problem=m.Problem("Held", "gated")),
    m.Pod(name="p3", shape=m.Shape(any_of=())),
    m.Gang(name="a", queue="Queue/q", pod_sets=(POD_SET, m.PodSet(name="leader")), set_minimums=(("main", 2),)),
    m.Gang(name="b", subgroups=(m.Subgroups("s", keys=("k",)),), disruption="gang", labels={"team": "x"}),
    m.Namespace(name="ml", redirects=(("Queue/a", "Queue/b"),)),
    m.PriorityClass(name="high", value=10),
    m.Topology(name="t", levels=("block", "rack")),
    m.Domain(name="d", node_patterns=("^n[0-9]+$",), node_selectors=(SELECTOR,)),
    m.Flavor(name="f", node_labels={"pool": "a"}, topology="Topology/t"),
    m.Queue(name="q", quotas=(m.Quota("cpu", nominal=5),), checks=(("c", ""),), weight=0.5),
    m.Queue(name="r", namespace_selector=None, resource_groups=(m.ResourceGroup(("cpu",), ("Flavor/f",)),)),
    m.Route(name="main", queue="Queue/q"),
    m.Volume(name="v", any_of=(SELECTOR,), spec=m.VolumeSpec("fast", 2**40, ("ReadWriteOnce",))),
    m.StorageClass(name="fast", driver="disk.example.com", any_of=(SELECTOR,)),
    m.VolumeDriver(name="disk.example.com"),
    m.StorageCapacity(name="c", storage_class="fast", storage=2**40),
    m.AttachLimits(name="n1", limits=(m.AttachLimit("disk.example.com", 0),)),
    m.DeviceSlice(name="s", driver="gpu.example.com", pool="p", devices=(m.Offer("d", (m.Attribute("a/b"),)),)),
    m.DeviceClass(name="c", selectors=("true",)),
    m.NodeZones(name="n1", zones=(m.Zone((("nvidia.com/gpu", 4),), (("nvidia.com/gpu", 2),)),)),
    m.DeviceTaint(name="t", pool="p", taints=(m.Taint("broken"),)),
    m.Claim(name="c", requests=(m.DeviceRequest("r", "c"),), allocation=(m.DeviceId("gpu.example.com", "p", "d"),)),
    m.Budget(name="b", allowed=1),
    m.Settings(name="s", rules="capacity", history_half_life=60.0),
    m.Notice(kind="Pod", name="p1", message="first"),
    m.Notice(kind="Pod", name="p1", message="second"),
    m.LimitRange(name="l", defaults=(m.Resource("cpu", 1, 2),), limits=(m.Limit("cpu", most=4),)),
    m.ResourceQuota(name="q", limits=(m.HardLimit("pods", 9, 1),)),
    m.RuntimeClass(name="r", overhead=(("cpu", 1),)),
]


def tables_of(rows):
    batch = Batch.from_rows(rows)
    return {name: getattr(batch, name) for name in m.TABLES}
