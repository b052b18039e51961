"""Manifests of storage objects, and of pods that mount them."""

from ..reference import build as b

STORAGE, DRIVER, ZONE = "storage.k8s.io/v1", "disk.example.com", "topology.kubernetes.io/zone"
SELECTED = "volume.kubernetes.io/selected-node"
ONCE, MANY = "ReadWriteOnce", "ReadWriteMany"


def zoned(**zones):
    """Nodes a1, a2, ... for `a=2`."""
    return [b.node(f"{zone}{n + 1}", labels={ZONE: zone}) for zone, count in zones.items() for n in range(count)]


def storage_class(name="fast", zones=None, *, driver=DRIVER, waits=True, default=False):
    body = {"provisioner": driver or "kubernetes.io/no-provisioner"}
    body["volumeBindingMode"] = "WaitForFirstConsumer" if waits else "Immediate"
    if zones:
        body["allowedTopologies"] = [{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}]
    marks = {"storageclass.kubernetes.io/is-default-class": "true"} if default else None
    return b.manifest(STORAGE, "StorageClass", name, body, annotations=marks)


def driver(name=DRIVER, **spec):
    return b.manifest(STORAGE, "CSIDriver", name, {"spec": spec})


def attach_limit(node, count, name=DRIVER):
    drivers = [{"name": name, "nodeID": node, "allocatable": {"count": count}}]
    return b.manifest(STORAGE, "CSINode", node, {"spec": {"drivers": drivers}})


def capacity(zone, size, of="fast", key=ZONE):
    body = {"storageClassName": of, "capacity": f"{size}Gi", "nodeTopology": {"matchLabels": {key: zone}}}
    return b.manifest(STORAGE, "CSIStorageCapacity", f"{of}-{zone}", body, "default")


def asked(size=10, of="fast", mode=ONCE, **fields):
    return b.present(
        accessModes=[mode], storageClassName=of, resources={"requests": {"storage": f"{size}Gi"}}, **fields
    )


def claim(name, *arguments, node=None, namespace="default", **options):
    body, marks = {"spec": asked(*arguments, **options)}, node and {SELECTED: node}
    return b.manifest("v1", "PersistentVolumeClaim", name, body, namespace, annotations=marks)


def volume(name, size=10, of="fast", mode=ONCE, *, host=None, zone=None, labels=None, **fields):
    """Local to `host`, or else a disk of the driver."""
    spec = {"capacity": {"storage": f"{size}Gi"}, "accessModes": [mode], "storageClassName": of}
    spec |= {"local": {"path": "/mnt"}} if host else {"csi": {"driver": DRIVER, "volumeHandle": name}}
    if host or zone:
        spec["nodeAffinity"] = {"required": b.node_terms(b.HOST if host else ZONE, "In", host or zone)}
    return b.manifest("v1", "PersistentVolume", name, {"spec": spec | fields}, labels=labels)


def joined(unbound, free):
    """A claim and a volume, bound to each other."""
    reference = {key: unbound["metadata"][key] for key in ("namespace", "name")}
    return [
        unbound | {"spec": unbound["spec"] | {"volumeName": free["metadata"]["name"]}, "status": {"phase": "Bound"}},
        free | {"spec": free["spec"] | {"claimRef": reference}, "status": {"phase": "Bound"}},
    ]


def disk(name, mode=ONCE, **options):
    return joined(claim(name, mode=mode), volume(f"pv-{name}", mode=mode, **options))


def mounting(*claims, gpus=1, **fields):
    return b.spec(gpus, volumes=b.mount(*claims), **fields)


def scratch(gpus=1, **options):
    return b.spec(gpus, volumes=[{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": asked(**options)}}}])


def stateful_set(name, count, gpus=8, **options):
    """A gang whose pods each get the claim `data-POD`."""
    templates = [{"metadata": {"name": "data"}, "spec": asked(**options)}]
    body = {"replicas": count, "template": b.template(b.spec(gpus)), "volumeClaimTemplates": templates}
    marks = {b.MIN_COUNT: str(count)}
    return b.manifest("apps/v1", "StatefulSet", name, {"spec": body}, "default", annotations=marks)
