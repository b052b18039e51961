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
from .processes import load, start_gangpack


def measure(plane, size):
    api = plane.api
    marks = {"gangpack.io/pod-group": "train", "gangpack.io/pod-group-size": str(size)}
    *first, last = (build.pod(f"train-{index}", gated(), annotations=marks) for index in range(size))
    plane.start("kube-scheduler")
    start_gangpack(plane, "--mode=gates")
    until(lambda: "synced" in (plane.root / "gangpack.log").read_text())
    api.create_many(first)
    version = api.get(f"{PODS}?limit=1")["metadata"]["resourceVersion"]
    api.create(last)
    began, pinned, bound = time.monotonic(), {}, {}
    while len(bound) < size:  # The server ends a watch that falls behind.
        watcher = Api(api.server, api.token, api.tls)
        for line in watcher.open("GET", f"{PODS}?watch=true&resourceVersion={version}"):
            pod, seconds = json.loads(line)["object"], round(time.monotonic() - began, 2)
            name, version = pod["metadata"]["name"], pod["metadata"]["resourceVersion"]
            if not pod["spec"].get("schedulingGates"):
                pinned.setdefault(name, seconds)
            if pod["spec"].get("nodeName") and bound.setdefault(name, seconds) and len(bound) == size:
                break
    pods = api.pods()
    assert all(pod["spec"]["nodeName"] == pod["spec"]["nodeSelector"][build.HOST] for pod in pods)
    assert not overfull(api.items("/api/v1/nodes"), pods)
    return {"last_gate_seconds": max(pinned.values()), "last_binding_seconds": max(bound.values()), "load": load()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=2000)
    parser.add_argument("--pods", type=int, default=1000)
    args = parser.parse_args()
    with cluster(args.nodes) as plane:
        print(json.dumps(measure(plane, args.pods)))


if __name__ == "__main__":
    main()
