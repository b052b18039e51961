"""Racks of 18 nodes on one NVLink fabric each, and Jobs that claim a channel and NICs beside their GPUs."""

import random
from collections.abc import Iterator

from . import objects
from .objects import GPU, Object

RACK, CLIQUE = 18, "nvidia.com/gpu.clique"
_DRA, _GPUS = "resource.k8s.io/v1", 4
_DRIVERS = {"channel": "compute-domain.nvidia.com", "nic": "dra.net"}


def _dra(kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": _DRA, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _node(number: int) -> Iterator[Object]:
    node = objects.node(number)
    name = node["metadata"]["name"]
    node["metadata"]["labels"] = {objects.HOSTNAME: name, CLIQUE: f"rack-{number // RACK:04d}"}
    node["status"]["allocatable"][GPU] = str(_GPUS)
    yield node
    for kind, count in (("channel", 1), ("nic", _GPUS)):
        devices = [
            {
                "name": f"{kind}-{index}",
                "attributes": {"resource.kubernetes.io/pcieRoot": {"string": f"pci{index // 2}"}},
            }
            for index in range(count)
        ]
        spec = {"driver": _DRIVERS[kind], "nodeName": name, "pool": {"name": name}, "devices": devices}
        yield _dra("ResourceSlice", f"{name}-{kind}", spec)


def _template(name: str, kind: str, count: int) -> Object:
    requests = [{"name": kind, "exactly": {"deviceClassName": kind, "count": count}}]
    return _dra("ResourceClaimTemplate", name, {"spec": {"devices": {"requests": requests}}})


def _job(number: int, pods: int) -> Iterator[Object]:
    """As with a ComputeDomain, each has a template of its own for its channel."""
    name = f"job-{number:06d}"
    claims = [
        {"name": "channel", "resourceClaimTemplateName": name},
        {"name": "nics", "resourceClaimTemplateName": "nics"},
    ]
    spec = {"containers": [objects.container(_GPUS)], "tolerations": [objects.TOLERATION], "resourceClaims": claims}
    yield _template(name, "channel", 1)
    yield {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "annotations": {"gangpack.io/required-topology": CLIQUE}},
        "spec": {**objects.indexed(pods), "template": {"spec": spec}},
    }


def nvlink(nodes: int, seed: int) -> list[Object]:
    """The Jobs ask for 110% of the nodes."""
    rng, made = random.Random(seed), [each for number in range(nodes) for each in _node(number)]
    for kind, driver in _DRIVERS.items():
        made.append(_dra("DeviceClass", kind, {"selectors": [{"cel": {"expression": f"device.driver == '{driver}'"}}]}))
    made.append(_template("nics", "nic", _GPUS))
    left = 1.1 * nodes
    while left > 0:
        left -= (pods := rng.choice((1, 2, 2, 4, 4, 8, 16, RACK)))
        made += _job(len(made), pods)
    return made
