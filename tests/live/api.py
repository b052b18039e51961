"""A plain, blocking client for the tests' own calls."""

import http.client
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

CLUSTER_KINDS = {
    *("Node", "Namespace", "PriorityClass", "PersistentVolume", "StorageClass", "CustomResourceDefinition"),
    *("ClusterRole", "ClusterRoleBinding", "ClusterQueue", "Cohort", "ResourceFlavor", "Topology", "Queue"),
    *("HyperNode", "RuntimeClass", "WorkloadPriorityClass", "ResourceSlice", "DeviceClass", "CSIDriver", "CSINode"),
    *(f"{way}AdmissionPolicy{part}" for way in ("Mutating", "Validating") for part in ("", "Binding")),
    *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "AdmissionCheck"),
    *("MultiKueueConfig", "MultiKueueCluster", "ProvisioningRequestConfig"),
}
PODS = "/api/v1/namespaces/default/pods"
CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"
#: Seconds that a test waits for something to happen. Lower it to see failures sooner.
PATIENCE = float(os.environ.get("LIVE_TEST_PATIENCE", "90"))
MERGE = "application/merge-patch+json"


class Refused(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


def plural(kind):
    name = kind.lower()
    return name[:-1] + "ies" if name.endswith("y") else name + ("es" if name.endswith("s") else "s")


def collection(manifest):
    version, kind = manifest["apiVersion"], manifest["kind"]
    scope = "" if kind in CLUSTER_KINDS else f"/namespaces/{manifest['metadata'].get('namespace', 'default')}"
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural(kind)}"


def path_of(manifest):
    return f"{collection(manifest)}/{manifest['metadata']['name']}"


def until(condition, seconds=PATIENCE, interval=0.05):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(interval)
    return value


class Api:
    def __init__(self, server, token="", tls=None, timeout=90):
        self.server, self.token, self.tls, self.timeout = server, token, tls, timeout
        self.created = []
        self._local = threading.local()

    def open(self, method, path, body=None, content_type="application/json"):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        connection = self._connection()
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        return connection.getresponse()

    def raw(self, method, path, body=None, content_type="application/json"):
        for last in (False, True):  # A kept connection may have been closed.
            try:
                response = self.open(method, path, body, content_type)
                data = response.read()
                break
            except (OSError, http.client.HTTPException) as error:
                vars(self._local).pop("connection").close()
                if last:
                    raise Refused(0, error) from None
        if response.status >= 300:
            raise Refused(response.status, data.decode())
        return data

    def _connection(self):
        if not hasattr(self._local, "connection"):
            address = urlsplit(self.server).netloc
            self._local.connection = (
                http.client.HTTPSConnection(address, timeout=self.timeout, context=self.tls)
                if self.tls
                else http.client.HTTPConnection(address, timeout=self.timeout)
            )
        return self._local.connection

    def call(self, method, path, body=None, content_type="application/json"):
        return json.loads(self.raw(method, path, body, content_type))

    def get(self, target):
        return self.call("GET", target if isinstance(target, str) else path_of(target))

    def find(self, target):
        try:
            return self.get(target)
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def items(self, path):
        return self.get(path)["items"] or []

    def patch(self, path, body):
        return self.call("PATCH", path, body, MERGE)

    def delete(self, target):
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        try:
            self.call("DELETE", target if isinstance(target, str) else path_of(target), options)
        except Refused as error:
            if error.status != 404:
                raise

    def delete_all(self, path):
        """A controller may make an object again, or keep it a moment longer."""
        until(lambda: self.delete(path) or not self.items(path))

    def create(self, *manifests):
        made = [self.call("POST", collection(manifest), manifest) for manifest in manifests]
        self.created += map(path_of, manifests)
        return made[-1]

    def create_many(self, manifests):
        with ThreadPoolExecutor(16) as pool:
            for _ in pool.map(lambda manifest: self.raw("POST", collection(manifest), manifest), manifests):
                pass

    def pods(self, prefix=""):
        return [pod for pod in self.items(PODS) if pod["metadata"]["name"].startswith(prefix)]

    def bound(self, prefix=""):
        """The node of each bound pod that is not being deleted."""
        return {
            pod["metadata"]["name"]: pod["spec"]["nodeName"]
            for pod in self.pods(prefix)
            if pod["spec"].get("nodeName") and not pod["metadata"].get("deletionTimestamp")
        }

    def all_bound(self, prefix, count):
        """Waits for exactly this many."""
        return until(lambda: len(found := self.bound(prefix)) == count and found)

    def devices(self):
        """The devices of each pod that claims are reserved for, as (pool, device). None may be given twice."""
        statuses = [claim["status"] for claim in self.items(CLAIMS) if claim.get("status", {}).get("allocation")]
        found = {}
        for status in statuses:
            given = [(each["pool"], each["device"]) for each in status["allocation"]["devices"]["results"]]
            found.setdefault(status["reservedFor"][0]["name"], []).extend(given)
        everything = [device for given in found.values() for device in given]
        assert len(set(everything)) == len(everything), found
        return found

    def events(self, name, reason):
        listed = self.items("/api/v1/namespaces/default/events")
        return [event for event in listed if (event["involvedObject"]["name"], event["reason"]) == (name, reason)]

    def waits(self, pod, reason):
        """Waits until the pod's condition gives this reason, and returns the condition."""
        return until(lambda: (found := condition(self.get(f"{PODS}/{pod}")))["message"].startswith(reason) and found)


def condition(manifest, kind="PodScheduled"):
    conditions = manifest.get("status", {}).get("conditions") or []
    return {"message": "", "status": ""} | next((found for found in conditions if found["type"] == kind), {})
