"""Measures `gangpack run` on the production cluster, in a real API server: start-up, CPU under churn, and memory.

    KUBE_BIN_DIR=build/kubernetes/bin KUEUE_CRDS=FOLDER python -m bench.peers.production --nodes 1000

Run it from the top of the checkout, after `make test-live` has installed the programs. FOLDER has Kueue's
CustomResourceDefinitions, with v1beta2. gangpack schedules every pod and admits the Jobs. Linux only.

For each 1,000 nodes, filling the server takes about 3 minutes of CPU, and it needs up to 2.6 GB of memory.
"""

import argparse
import json
import os
import tempfile
import time
from collections import Counter
from pathlib import Path

import yaml
from gangpack.bench.production.cluster import production

from tests.live.api import Api, condition, until
from tests.live.checker import overfull
from tests.live.control_plane import HOST, ControlPlane, free_ports
from tests.live.process import metric
from tests.reference import build

from .cluster import Cluster
from .processes import bindings, cpu_seconds, load, peak_megabytes, start_gangpack, stop


def define_kinds(api, folder):
    """Without Kueue's webhook no version can be converted, so only the stored one is served."""
    for path in sorted(folder.glob("*.yaml")):
        definition = yaml.safe_load(path.read_text())
        definition["spec"]["versions"] = [each for each in definition["spec"]["versions"] if each["storage"]]
        definition["spec"].pop("conversion", None)
        api.create(definition)
        until(lambda made=definition: condition(api.get(made), "Established")["status"] == "True")


def server_figures(plane):
    servers = [plane.processes[name] for name in ("kube-apiserver", "etcd")]
    return {
        "server_cpu_seconds": round(sum(map(cpu_seconds, servers)), 1),
        "server_peak_megabytes": sum(map(peak_megabytes, servers)),
        "etcd_file_megabytes": round((plane.root / "etcd/member/snap/db").stat().st_size / 1e6),
    }


def fill(plane, cluster, nodes, seed):
    began = time.monotonic()
    cluster.fill(production(nodes, seed))
    figures = {"nodes": nodes, "objects": cluster.done.pop("objects"), "seconds": round(time.monotonic() - began)}
    return figures | server_figures(plane)


def start_up(plane, address):
    """The export's waiting Jobs have no pods yet, so one small pod is added, whose binding is timed."""
    plane.api.create(build.pod("first", build.spec(0, "100m", "100Mi")))
    times = bindings(plane.api, 1)
    began = time.monotonic()
    process = start_gangpack(plane, "--scheduler-name=default-scheduler", f"--listen={address}")
    seconds = round(next(times) - began, 2)
    return {"first_binding_seconds": seconds, "cpu_seconds": cpu_seconds(process)}


def settle(cluster):
    """Waits until the gangs that can start have, and their victims are gone."""

    def quiet():
        before = cluster.done.total()
        time.sleep(5)
        cluster.check()
        return cluster.done.total() == before

    until(quiet, 900)
    return dict(cluster.done)


def churn(plane, cluster, address, seconds, scale):
    def counters():
        cycles = (metric(Api(f"http://{address}"), f"gangpack_cycle_seconds_{name}") for name in ("count", "sum"))
        return time.monotonic(), cpu_seconds(plane.processes["gangpack"]), *cycles

    cluster.done.clear()
    before = counters()
    cluster.churn(seconds, scale)
    elapsed, cpu, cycles, in_cycles = (late - early for early, late in zip(before, counters(), strict=True))
    return {
        "cores": round(cpu / elapsed, 3),
        "cycles_per_second": round(cycles / elapsed, 1),
        "mean_cycle_ms": round(in_cycles / cycles * 1000, 2),
        "seconds": round(elapsed),
        **cluster.done,
    }


def overfull_nodes(api):
    """Of the pods with GPUs alone, which spares listing all the others."""
    pods = api.items("/api/v1/pods?labelSelector=batch.kubernetes.io/job-name")
    return overfull(api.items("/api/v1/nodes"), pods)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=120, help="of churn; Events are reworded once a minute")
    parser.add_argument("--churn", type=float, default=1, help="a factor on the rates, which grow with the nodes")
    args = parser.parse_args()
    if missing := [name for name in ("KUBE_BIN_DIR", "KUEUE_CRDS") if not os.environ.get(name)]:
        parser.error(f"set {' and '.join(missing)}")
    address = f"{HOST}:{free_ports(1)[0]}"
    with (
        tempfile.TemporaryDirectory() as folder,
        ControlPlane(Path(folder)) as plane,
        Cluster(plane.api, args.seed) as cluster,
    ):

        def show(phase, figures):
            if process := plane.processes.get("gangpack"):
                figures["peak_megabytes"] = peak_megabytes(process)
            print(json.dumps({"phase": phase, **figures, "load": load()}), flush=True)

        define_kinds(plane.api, Path(os.environ["KUEUE_CRDS"]))
        show("fill", fill(plane, cluster, args.nodes, args.seed))
        cluster.start_controllers()
        show("start_up", start_up(plane, address))
        show("settle", settle(cluster))
        show("churn", churn(plane, cluster, address, args.seconds, args.churn * args.nodes / 10_000))
        stop(plane, "gangpack")
        lines = map(json.loads, (plane.root / "gangpack.log").read_text().splitlines())
        warnings = Counter(line["message"] for line in lines if line["level"] != "info")
        show("end", {"warnings": warnings, **server_figures(plane)})
        assert not overfull_nodes(plane.api)


if __name__ == "__main__":
    main()
