"""Starts and measures the processes beside a real control plane. Linux only."""

import os
import subprocess
import time
from pathlib import Path

from tests.live.api import PODS, Api
from tests.live.process import COMMAND


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(process):
    return round(int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)


def load():
    return round(os.getloadavg()[0], 1)


def bindings(api, count, selector=""):
    """Opens a watch now, and returns an iterator over the times at which pods of the default namespace are bound."""
    version = api.get(f"{PODS}?limit=1")["metadata"]["resourceVersion"]
    query = f"watch=true&resourceVersion={version}&fieldSelector=spec.nodeName!={selector}"
    stream = Api(api.server, api.token, api.tls, timeout=900).open("GET", f"{PODS}?{query}")
    added = (time.monotonic() for line in stream if line.startswith(b'{"type":"ADDED"'))
    return (moment for _, moment in zip(range(count), added, strict=False))


def start_gangpack(plane, *arguments):
    """The control plane ends it, if `stop` has not."""
    with (plane.root / "gangpack.log").open("ab") as log:
        command = [*COMMAND, "run", f"--kubeconfig={plane.kubeconfig}", *arguments]
        plane.processes["gangpack"] = subprocess.Popen(command, stderr=log)
    return plane.processes["gangpack"]


def stop(plane, name):
    plane.processes[name].terminate()
    plane.processes.pop(name).wait()
