"""Puts an export into a real API server, and then plays the kubelets, controllers and users of that cluster."""

import random
import secrets
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from itertools import islice

import msgspec
from gangpack.bench.production.cluster import COMPLETION_INDEX, JOB_NAME

from tests.live.api import Api, Refused, collection, path_of

STRATEGIC = "application/strategic-merge-patch+json"
#: Changes a second in 10,000 nodes. A node reports its status every 5 minutes, and a pod every 20.
RATES = {"heartbeat": 33, "pod_status": 100, "service_pod_replaced": 5, "job_ends": 2, "new_gang": 2}


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def owner(manifest):
    return manifest["metadata"].get("ownerReferences", [{}])[0]


def unsaved(manifest, **metadata):
    """A copy without what the server sets."""
    kept = ("name", "namespace", "labels", "annotations", "ownerReferences")
    fields = {key: value for key, value in manifest.items() if key != "status" or manifest["kind"] == "Node"}
    return fields | {"metadata": {key: value for key, value in manifest["metadata"].items() if key in kept} | metadata}


class Cluster:
    """Owns the threads that act on the server, and the paths of the objects that they choose from."""

    def __init__(self, api, seed):
        self._api, self._random = api, random.Random(seed)
        self._pool = ThreadPoolExecutor(16)
        self._nodes, self._daemon_pods, self._service_pods, self._waiting_jobs = [], [], [], []
        #: The Jobs that have pods, each with the path of its Workload if it has one.
        self._started = {}
        self._failure = None
        self._closed = False
        self.done = Counter()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed = True
        self._pool.shutdown(cancel_futures=True)

    def fill(self, manifests):
        manifests = iter(manifests)
        while batch := list(islice(manifests, 1000)):
            first = [each for each in batch if each["kind"] in ("Namespace", "PriorityClass")]
            for part in (first, [each for each in batch if each not in first]):
                list(self._pool.map(self._create, part))
            for manifest in batch:
                self._remember(manifest)
            self.done["objects"] += len(batch)

    def _create(self, manifest):
        if manifest["kind"] == "Pod":  # As the ServiceAccount admission plugin would.
            manifest = manifest | {"spec": manifest["spec"] | {"serviceAccountName": "default"}}
        made = msgspec.json.decode(self._api.raw("POST", collection(manifest), unsaved(manifest)))
        if manifest["kind"] != "Node" and (status := manifest.get("status")):
            if manifest["kind"] == "Workload":
                required = {"reason": "Admitted", "message": "", "lastTransitionTime": now()}
                status = status | {"conditions": [required | each for each in status["conditions"]]}
            self._api.raw("PUT", f"{path_of(manifest)}/status", made | {"status": status})

    def _remember(self, manifest):
        kind, path = manifest["kind"], path_of(manifest)
        if kind == "Node":
            self._nodes.append(path)
        elif kind == "Pod" and owner(manifest)["kind"] != "Job":
            (self._daemon_pods if owner(manifest)["kind"] == "DaemonSet" else self._service_pods).append(path)
        elif kind == "Job" and manifest["spec"]["suspend"]:
            self._waiting_jobs.append(manifest)
        elif kind == "Workload" and "status" in manifest:
            self._started[path_of(owner(manifest) | {"metadata": manifest["metadata"] | owner(manifest)})] = path

    def start_controllers(self):
        for path, react in (("/api/v1/pods", self._kubelet), ("/apis/batch/v1/jobs", self._job_controller)):
            version = self._api.get(f"{path}?limit=1")["metadata"]["resourceVersion"]
            threading.Thread(target=self._attempt, args=(self._watch, path, version, react), daemon=True).start()

    def _watch(self, path, version, react):
        api = Api(self._api.server, self._api.token, self._api.tls)
        while True:
            query = f"watch=true&allowWatchBookmarks=true&timeoutSeconds=60&resourceVersion={version}"
            for line in api.open("GET", f"{path}?{query}"):
                event = msgspec.json.decode(line)
                assert event["type"] != "ERROR", event
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    react(event["object"], event["type"] == "DELETED")

    def _kubelet(self, pod, deleted):
        if deleted or not pod["spec"].get("nodeName"):
            return
        if "deletionTimestamp" in pod["metadata"]:
            self._submit(self._api.delete, pod)
        elif pod["status"]["phase"] == "Pending":
            self.done["pods_started"] += 1
            self._submit(self._api.patch, f"{path_of(pod)}/status", {"status": {"phase": "Running"}})

    def _job_controller(self, job, deleted):
        path, metadata = path_of(job), job["metadata"]
        runs = not deleted and not job["spec"]["suspend"]
        if runs and path not in self._started:
            self._started[path] = None
            self.done["jobs_resumed"] += 1
            list(self._pool.map(self._create, (self._pod_of(job, rank) for rank in range(job["spec"]["parallelism"]))))
        elif not runs and path in self._started:
            if workload := self._started.pop(path):
                self._api.delete(workload)
            pods = f"/api/v1/namespaces/{metadata['namespace']}/pods"
            self._api.delete(f"{pods}?labelSelector={JOB_NAME}={metadata['name']}")
            if not deleted:
                self.done["jobs_suspended"] += 1
                self._submit(self._api.patch, f"{path}/status", {"status": {"ready": 0, "active": 0}})

    def _pod_of(self, job, rank):
        template, index = job["spec"]["template"], {COMPLETION_INDEX: str(rank)}
        name, uid, namespace = (job["metadata"][key] for key in ("name", "uid", "namespace"))
        metadata = {key: template["metadata"].get(key, {}) | index for key in ("labels", "annotations")} | {
            "name": f"{name}-{rank}-{secrets.token_hex(3)}",
            "namespace": namespace,
            "ownerReferences": [
                {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid, "controller": True}
            ],
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}

    def churn(self, seconds, scale):
        """Makes changes at `scale` times the `RATES`, or as fast as the server takes them."""
        interval = 1 / (scale * sum(RATES.values()))
        slots, began, made = threading.Semaphore(8), time.monotonic(), Counter()
        while (elapsed := time.monotonic() - began) < seconds:
            time.sleep(max(made.total() * interval - elapsed, 0))
            name = min(RATES, key=lambda each: (made[each] + 0.5) / RATES[each])
            made[name] += 1
            slots.acquire()
            self._submit(getattr(self, f"_{name}")).add_done_callback(lambda _: slots.release())
            self.check()
        self.done += made

    def _heartbeat(self):
        self._set_ready(self._random.choice(self._nodes), lastHeartbeatTime=now())

    def _pod_status(self):
        self._set_ready(self._random.choice(self._daemon_pods), lastProbeTime=now())

    def _set_ready(self, path, **fields):
        self._api.raw("PATCH", f"{path}/status", {"status": {"conditions": [{"type": "Ready", **fields}]}}, STRATEGIC)

    def _service_pod_replaced(self):
        place = self._random.randrange(len(self._service_pods))
        old = self._api.get(self._service_pods[place])
        new = unsaved(old, name=f"{owner(old)['name']}-{secrets.token_hex(4)}")
        new["spec"].pop("nodeName", None)
        self._api.delete(old)
        self._create(new)
        self._service_pods[place] = path_of(new)

    def _job_ends(self):
        self._api.delete(self._random.choice(list(self._started)))

    def _new_gang(self):
        name = f"new-{secrets.token_hex(4)}"
        job = unsaved(deepcopy(self._random.choice(self._waiting_jobs)), name=name)
        job["spec"]["template"]["metadata"]["labels"][JOB_NAME] = name
        self._create(job)

    def _submit(self, work, *arguments):
        return self._pool.submit(self._attempt, work, *arguments)

    def _attempt(self, work, *arguments):
        """An object may go while it is being changed. Any other failure spoils the run."""
        try:
            work(*arguments)
        except Exception as error:
            if not self._closed and not (isinstance(error, Refused) and error.status == 404):
                self._failure = error

    def check(self):
        if self._failure:
            raise self._failure
