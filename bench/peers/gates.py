"""Measures `gangpack run --mode gates` on one large gang, beside the real kube-scheduler. Linux only.

KUBE_BIN_DIR=build/kubernetes/bin python -m bench.peers.gates
"""

import argparse
import json
import time

from tests.live.api import PODS, Api, until
from tests.live.checker import overfull
from tests.live.manifests import gated
from tests.reference import build

from .kube_scheduler import cluster
from .processes import bindings, load, start_gangpack


def measure(plane, size):
    api = plane.api
    marks = {"gangpack.io/pod-group": "train", "gangpack.io/pod-group-size": str(size)}
    *first, last = (build.pod(f"train-{index}", gated(), annotations=marks) for index in range(size))
    plane.start("kube-scheduler")
    start_gangpack(plane, "--mode=gates")
    until(lambda: "synced" in (plane.root / "gangpack.log").read_text())
    api.create_many(first)
    bound, version = bindings(api, size), api.get(f"{PODS}?limit=1")["metadata"]["resourceVersion"]
    changes = Api(api.server, api.token, api.tls).open("GET", f"{PODS}?watch=true&resourceVersion={version}")
    api.create(last)
    began, pinned = time.monotonic(), set()
    while len(pinned) < size:
        if not (pod := json.loads(next(changes))["object"])["spec"].get("schedulingGates"):
            pinned.add(pod["metadata"]["name"])
    seconds = time.monotonic() - began
    *_, ended = bound
    pods = api.pods()
    assert all(pod["spec"]["nodeName"] == pod["spec"]["nodeSelector"][build.HOST] for pod in pods)
    assert not overfull(api.items("/api/v1/nodes"), pods)
    return {"last_gate_seconds": round(seconds, 2), "last_binding_seconds": round(ended - began, 2), "load": load()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=2000)
    parser.add_argument("--pods", type=int, default=1000)
    args = parser.parse_args()
    with cluster(args.nodes) as plane:
        print(json.dumps(measure(plane, args.pods)))


if __name__ == "__main__":
    main()
