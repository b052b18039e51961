"""Manifests of nodes whose cards are told apart, and of pods that ask for cards."""

from copy import deepcopy

from ..reference import build as b
from ..reference.outcome import rows

MODEL = "nvidia.com/gpu.product"
INDEXES = "gangpack.io/gpu-indexes"
LINK = "gangpack.io/required-gpu-link"
MODELS = "gangpack.io/gpu-models"
ALIBABA = "alibabacloud.com/gpu-"
VGPU = "volcano.sh/vgpu-"
DRA, DRIVER = "resource.k8s.io/v1", "gpu.nvidia.com"
ROOT = "resource.kubernetes.io/pcieRoot"


def cards(plan, table="bindings"):
    """The indexes that each pod got."""
    return {row["pod"]: row["gpus"] for row in rows(getattr(plan, table))}


def seats(plan):
    return {row["pod"]: (row["node"], row["gpus"]) for row in rows(plan.bindings)}


def annotated(manifest, annotations):
    made = deepcopy(manifest)
    made["metadata"]["annotations"] = made["metadata"].get("annotations", {}) | annotations
    return made


def running(pod, node, indexes=()):
    return annotated(b.bound(pod, node), {INDEXES: ",".join(map(str, indexes))} if indexes else {})


# Nodes


def node(name, gpus=2, *, mib=None, model=None, offers=None, labels=None, marks=None, **options):
    """`marks` are annotations after `gangpack.io/`; `offers` are further allocatable resources."""
    labels = b.present(**{"nvidia.com/gpu.memory": mib and str(mib), MODEL: model}) | (labels or {})
    made = b.node(name, gpus, labels=labels, **options)
    made["status"]["allocatable"] |= {key: str(amount) for key, amount in (offers or {}).items()}
    return annotated(made, {f"gangpack.io/{key}": text for key, text in (marks or {}).items()})


def alibaba_node(name, gpus=2, model="T4"):
    offers = {ALIBABA + "count": gpus, ALIBABA + "milli": 1000 * gpus}
    return node(name, 0, offers=offers, labels={ALIBABA + "card-model": model})


def vgpu_card(mib=16000, slots=10, kind="NVIDIA-T4", healthy=True, mode="hami-core"):
    return f"{slots},{mib},{kind},{str(healthy).lower()},{mode}"


def vgpu_node(name, *listed, **options):
    """Its cards have the uuids `name`-0 and so on."""
    register = "".join(f"{name}-{index},{card}:" for index, card in enumerate(listed))
    made = node(name, 0, offers={VGPU + each: 10**7 for each in ("number", "memory", "cores")}, **options)
    return annotated(made, {"volcano.sh/node-vgpu-register": register})


# Pods


def limited(limits, **fields):
    made = b.spec(0, **fields)
    made["containers"][0]["resources"]["limits"] = {key: str(amount) for key, amount in limits.items()}
    return made


def asking(name, annotations, gpus=0, priority=None, **metadata):
    annotations = {key: str(value) for key, value in annotations.items()}
    return b.pod(name, b.spec(gpus, priority=priority), annotations=annotations, **metadata)


def whole(name, gpus=1, link=None, **options):
    return asking(name, {LINK: link} if link else {}, gpus, **options)


def fraction(name, share, **options):
    return asking(name, {"gpu-fraction": share}, **options)


def vgpu(name, number=1, *, memory=None, cores=None, percentage=None, priority=None, **metadata):
    limits = b.present(number=number, memory=memory, cores=cores, **{"memory-percentage": percentage})
    return b.pod(name, limited({VGPU + key: amount for key, amount in limits.items()}, priority=priority), **metadata)


# Dynamic resource allocation


def device(index, product="H100", memory="80Gi", root=None, attributes=None, **fields):
    known = {
        "type": {"string": "gpu"},
        "productName": {"string": product},
        **({ROOT: {"string": root}} if root else {}),
    }
    capacity = {"memory": {"value": memory}}
    return {"name": f"gpu-{index}", "attributes": known | (attributes or {}), "capacity": capacity, **fields}


def resource_slice(node_name, devices, *, name=None, generation=1, slices=1, driver=DRIVER):
    """`devices` is a list, or a number of equal ones. The pool has the node's name."""
    devices = [device(index) for index in range(devices)] if isinstance(devices, int) else devices
    pool = {"name": node_name, "generation": generation, "resourceSliceCount": slices}
    body = {"spec": {"driver": driver, "nodeName": node_name, "pool": pool, "devices": devices}}
    return b.manifest(DRA, "ResourceSlice", name or f"{node_name}-gpus", body)


def dra_node(name, devices=2, **options):
    return [node(name, 0, **options), resource_slice(name, devices)]


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", expression=f"device.driver == '{DRIVER}'", **fields):
    return b.manifest(DRA, "DeviceClass", name, {"spec": {"selectors": selectors(expression), **fields}})


def taint_rule(name, **selector):
    body = {"spec": {"deviceSelector": selector, "taint": b.taint("broken")}}
    return b.manifest(DRA, "DeviceTaintRule", name, body)


def request(count=1, *expressions, name="gpus", **fields):
    exactly = {"deviceClassName": "gpu", "count": count, "selectors": selectors(*expressions), **fields}
    return {"name": name, "exactly": exactly}


def claim_spec(*requests, match=None, constraints=()):
    constraints = [{"matchAttribute": match}] if match else list(constraints)
    return {"devices": {"requests": list(requests) or [request()], "constraints": constraints}}


def claim(name, *requests, **options):
    return b.manifest(DRA, "ResourceClaim", name, {"spec": claim_spec(*requests, **options)}, "default")


def claim_template(name, *requests, **options):
    body = {"spec": {"spec": claim_spec(*requests, **options)}}
    return b.manifest(DRA, "ResourceClaimTemplate", name, body, "default")


def allocated(unallocated, pool, indexes, pod=None):
    results = [{"request": "gpus", "driver": DRIVER, "pool": pool, "device": f"gpu-{index}"} for index in indexes]
    reserved = [{"resource": "pods", "name": pod}] if pod else []
    return unallocated | {"status": {"allocation": {"devices": {"results": results}}, "reservedFor": reserved}}


def using(*claims, templates=(), gpus=0, **fields):
    """A pod spec."""
    uses = [{"name": each, "resourceClaimName": each} for each in claims]
    uses += [{"name": f"t{place}", "resourceClaimTemplateName": each} for place, each in enumerate(templates)]
    return b.spec(gpus, resourceClaims=uses, **fields)


def claimant(name, *requests, priority=None, created=None, labels=None, **options):
    """A pod, followed by its claim of the same name."""
    pod = b.pod(name, using(name, priority=priority), created=created, labels=labels)
    return [pod, claim(name, *requests, **options)]


def holder(name, node_name, indexes, **options):
    """The same for a running pod."""
    pod, own = claimant(name, request(len(indexes)), **options)
    return [b.bound(pod, node_name), allocated(own, node_name, indexes, name)]
