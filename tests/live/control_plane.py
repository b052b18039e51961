"""A throwaway etcd, API server, controller manager and scheduler on loopback. There is no kubelet."""

import json
import os
import secrets
import socket
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

from .api import Api, Refused, until

HOST = "127.0.0.1"
#: Without the node lifecycle controller, which would taint nodes that send no heartbeat.
CONTROLLERS = ("disruption", "garbage-collector", "job", "replicaset", "resourceclaim", "statefulset")
CONTROLLERS += ("ephemeral-volume", "persistentvolume-binder", "resourcequota")


def program(name):
    return str(Path(os.environ["KUBE_BIN_DIR"], name))


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def write_kubeconfig(path, server, user, authority=None, proxy=None):
    cluster = {"server": server} | ({"certificate-authority": str(authority)} if authority else {})
    cluster |= {"proxy-url": proxy} if proxy else {}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    path.write_text(json.dumps(config))
    return path


class ControlPlane:
    def __init__(self, root):
        self.root, self.processes = root, {}
        names = ("etcd", "peer", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        certificate = (
            "req -x509 -newkey rsa:2048 -nodes -days 2 -keyout tls.key -out tls.crt -subj /CN=control-plane"
            f" -addext subjectAltName=IP:{HOST} -addext keyUsage=digitalSignature,keyEncipherment,keyCertSign"
        )
        subprocess.run(["openssl", *certificate.split()], cwd=root, check=True, capture_output=True)
        token = secrets.token_hex(16)
        (root / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.authority = root / "tls.crt"
        tls = ssl.create_default_context(cafile=self.authority)
        self.api = Api(f"https://{HOST}:{self.ports['kube-apiserver']}", token, tls)
        self.kubeconfig = write_kubeconfig(root / "kubeconfig", self.api.server, {"token": token}, self.authority)

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self.start("etcd")
            self.start("kube-apiserver")
            until(
                lambda: self.api.find("/api/v1/namespaces/default") and self.api.find("/api/v1/namespaces/kube-system")
            )
            undo.pop_all()
        return self

    def __exit__(self, *_):
        for name in reversed(list(self.processes)):
            self.kill(name)

    def spawn(self, name):
        with (self.root / f"{name}.log").open("ab") as out:
            self.processes[name] = subprocess.Popen([program(name), *self._flags(name)], stdout=out, stderr=out)
        return self.processes[name]

    def start(self, name):
        """Spawns it, and waits until it is ready."""
        process, log = self.spawn(name), self.root / f"{name}.log"
        if name == "etcd":
            probe, path = Api(f"http://{HOST}:{self.ports[name]}"), "/health"
        else:
            probe = Api(f"https://{HOST}:{self.ports[name]}", self.api.token, self.api.tls)
            path = "/healthz" if name == "kube-controller-manager" else "/readyz"

        def ready():
            assert process.poll() is None, log.read_text()[-2000:]
            try:
                return probe.raw("GET", path)
            except Refused:
                return False

        until(ready, 180, 0.1)

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def _flags(self, name):
        root, etcd, peer = self.root, f"http://{HOST}:{self.ports['etcd']}", f"http://{HOST}:{self.ports['peer']}"
        if name == "etcd":
            return [
                f"--data-dir={root}/etcd",
                f"--listen-client-urls={etcd}",
                f"--advertise-client-urls={etcd}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
                "--unsafe-no-fsync",
                f"--quota-backend-bytes={8 << 30}",  # The production benchmark passes the default of 2 GiB.
            ]
        flags = [
            f"--bind-address={HOST}",
            f"--secure-port={self.ports[name]}",
            f"--tls-cert-file={root}/tls.crt",
            f"--tls-private-key-file={root}/tls.key",
        ]
        if name == "kube-apiserver":
            return [
                *flags,
                f"--etcd-servers={etcd}",
                f"--advertise-address={HOST}",
                "--endpoint-reconciler-type=none",  # It refuses a loopback address otherwise.
                "--service-cluster-ip-range=10.0.0.0/24",
                "--authorization-mode=RBAC",
                "--feature-gates=DRAExtendedResource=true,MutatingAdmissionPolicy=true",
                "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
                f"--token-auth-file={root}/tokens.csv",
                "--service-account-issuer=control-plane",
                f"--service-account-key-file={root}/tls.key",
                f"--service-account-signing-key-file={root}/tls.key",
                # These wait for controllers that do not run here.
                "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount,StorageObjectInUseProtection",
            ]
        flags += [f"--{use}kubeconfig={self.kubeconfig}" for use in ("", "authentication-", "authorization-")]
        flags += [
            "--authentication-skip-lookup",
            "--leader-elect=false",
            "--kube-api-qps=5000",
            "--kube-api-burst=5000",
        ]
        if name == "kube-controller-manager":
            flags.append("--controllers=" + ",".join(f"{controller}-controller" for controller in CONTROLLERS))
        return flags
