"""Measures `gangpack run` beside kube-scheduler, each on a fresh, real control plane. Linux only.

    KUBE_BIN_DIR=build/kubernetes/bin python -m bench.peers.kube_scheduler

Run it from the top of the checkout, after `make test-live` has installed the programs.
"""

import argparse
import gc
import json
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import msgspec

from tests.live.api import until
from tests.live.checker import overfull
from tests.live.control_plane import ControlPlane
from tests.reference import build

from .processes import bindings, cpu_seconds, load, peak_megabytes, start_gangpack, stop


def waiting_pod(name, scheduler, gpus):
    return build.pod(name, build.spec(gpus, 4, "16Gi", schedulerName=scheduler))


def throughput(plane, name, count):
    """The rate is from the first binding to the last. CPU is from the first binding until the last Event is written."""
    api = plane.api
    scheduler = "gangpack" if name == "gangpack" else "default-scheduler"
    api.create_many(waiting_pod(f"{name}-{index}", scheduler, 2 ** (index % 4)) for index in range(count))
    times = bindings(api, count)
    process = start_gangpack(plane) if name == "gangpack" else plane.spawn(name)
    first, start_up = next(times), cpu_seconds(process)
    *_, last = times
    busy = load()

    def quiet():
        """kube-scheduler drops Events under load, so they cannot be counted."""
        before = cpu_seconds(process)
        time.sleep(1)
        return cpu_seconds(process) - before < 0.05

    until(quiet, 300)
    total, peak = cpu_seconds(process), peak_megabytes(process)
    stop(plane, name)
    pods = api.pods()
    assert len(pods) == count and all(pod["spec"].get("nodeName") for pod in pods)
    assert not overfull(api.items("/api/v1/nodes"), pods)
    return {
        "pods_per_second": round((count - 1) / (last - first), 1),
        "cpu_ms_per_pod": round((total - start_up) / count * 1000, 2),
        "cpu_ms_per_pod_with_start_up": round(total / count * 1000, 2),
        "peak_megabytes": peak,
        "events": len(api.items("/api/v1/namespaces/default/events")),
        "load": busy,
    }


def list_and_decode(api, query):
    began = time.monotonic()
    lists = [msgspec.json.decode(api.raw("GET", path + query)) for path in ("/api/v1/nodes", "/api/v1/pods")]
    seconds = time.monotonic() - began
    assert all(each["items"] for each in lists)
    return round(seconds, 2)


def start_up(plane, nodes, count, rounds):
    api = plane.api
    running = build.spec(1, 4, "16Gi")
    api.create_many(build.pod(f"running-{index}", running, on=f"n{index % nodes}") for index in range(count))
    results = []
    for index in range(rounds):
        result = {
            "list_seconds": list_and_decode(api, ""),
            "cached_list_seconds": list_and_decode(api, "?resourceVersion=0"),
        }
        api.create(waiting_pod(f"first-{index}", "gangpack", 1))
        times = bindings(api, 1, f",metadata.name=first-{index}")
        began = time.monotonic()
        process = start_gangpack(plane)
        result["first_binding_seconds"] = round(next(times) - began, 2)
        results.append(
            result | {"cpu_seconds": cpu_seconds(process), "peak_megabytes": peak_megabytes(process), "load": load()}
        )
        stop(plane, "gangpack")
    return results


@contextmanager
def cluster(nodes):
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane:
        plane.api.create_many(
            build.node(f"n{index}", block=f"b{index // 256}", rack=f"r{index // 16}") for index in range(nodes)
        )
        yield plane


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--pods", type=int, default=5_000, help="waiting pods, for each scheduler in turn")
    parser.add_argument("--bound-pods", type=int, default=50_000, help="for the time to the first binding")
    parser.add_argument("--rounds", type=int, default=3, help="of the time to the first binding")
    args = parser.parse_args()
    if args.pods > args.nodes:
        parser.error("--pods: kube-scheduler gives each pod a node of its own, so more pods than nodes may never fit")
    gc.disable()  # Collections would slow the plain list that gangpack is compared with.
    for name in ("kube-scheduler", "gangpack") if args.pods else ():
        with cluster(args.nodes) as plane:
            print(json.dumps({"scheduler": name} | throughput(plane, name, args.pods)), flush=True)
    if args.rounds:
        with cluster(args.nodes) as plane:
            for result in start_up(plane, args.nodes, args.bound_pods, args.rounds):
                print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
