"""`gangpack run` as a process of its own."""

import json
import subprocess
import sys

from .api import Api, Refused, until
from .control_plane import HOST, free_ports

COMMAND = [sys.executable, "-P", "-m", "gangpack.cli"]


def metric(http, name):
    lines = http.raw("GET", "/metrics").decode().splitlines()
    return next((float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"{name} ")), None)


class Gangpack:
    def __init__(self, log, kubeconfig, *arguments):
        self.log, address = log, f"{HOST}:{free_ports(1)[0]}"
        self.http = Api(f"http://{address}")
        with log.open("w") as out:
            command = [*COMMAND, "run", f"--kubeconfig={kubeconfig}", f"--listen={address}", *arguments]
            self.process = subprocess.Popen(command, stdout=out, stderr=out)

    def said(self, message):
        lines = [json.loads(line) for line in self.log.read_text().splitlines(keepends=True) if line.endswith("}\n")]
        return [line for line in lines if line["message"] == message]

    def ready(self):
        def answers():
            assert self.process.poll() is None, self.log.read_text()
            try:
                return self.http.raw("GET", "/readyz")
            except Refused:
                return False

        until(answers, 90)
        return self

    def metric(self, name):
        return metric(self.http, name)

    def terminate(self):
        self.process.terminate()
        return self.process.wait(40)

    def kill(self):
        self.process.kill()
        self.process.wait()
