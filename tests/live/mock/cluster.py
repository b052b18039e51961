"""An API server in memory: discovery, paged lists, watches, patches, bindings and evictions. It has no controllers."""

import asyncio
import json
import re
import uuid
from copy import deepcopy
from datetime import UTC, datetime

from aiohttp import web

from ..api import plural
from ..server import Server, status

BUILT_IN = [
    *(("v1", kind) for kind in ("Node", "Pod", "Namespace", "ConfigMap", "Event")),
    ("batch/v1", "Job"),
    ("apps/v1", "Deployment"),
    ("policy/v1", "PodDisruptionBudget"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    ("coordination.k8s.io/v1", "Lease"),
]
PATH = re.compile(
    r"/(?:api/(?P<core>v1)|apis/(?P<version>[^/]+/[^/]+))"
    r"(?:/namespaces/(?P<namespace>[^/]+))?(?:/(?P<plural>[^/]+))?(?:/(?P<name>[^/]+))?(?:/(?P<part>[^/]+))?"
)


def merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    return {
        key: merged(old.get(key), patch[key]) if key in patch else old[key]
        for key in old | patch
        if patch.get(key, 0) is not None
    }


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class MockCluster(Server):
    def __init__(self):
        self.objects, self.changes, self.oldest = {}, [], 0
        #: While set, watches deliver nothing.
        self.silent = False
        for api_version, kind in BUILT_IN:
            self.serve(api_version, kind)

    def serve(self, api_version, kind):
        self.objects = self.objects | {(api_version, plural(kind)): {}}

    def withdraw(self, api_version, kind):
        self.objects = {key: held for key, held in self.objects.items() if key != (api_version, plural(kind))}

    def expire_watches(self):
        self.oldest = len(self.changes)
        self.silent = False

    async def handle(self, request):
        if request.path == "/apis":
            groups = {}
            for group, version in {key[0].partition("/")[::2] for key in self.objects if "/" in key[0]}:
                groups.setdefault(group, []).append({"version": version})
            return web.json_response({"groups": [{"name": name, "versions": found} for name, found in groups.items()]})
        place = PATH.fullmatch(request.path)
        version = place["core"] or place["version"]
        if not place["plural"]:
            return web.json_response({"resources": [{"name": key[1]} for key in self.objects if key[0] == version]})
        kind = version, place["plural"]
        if kind not in self.objects:
            return status(404)
        if request.method == "GET" and not place["name"]:
            read = self._watch if "watch" in request.query else self._list
            return await read(request, kind, place["namespace"])
        body = await request.json() if request.can_read_body else {}
        if isinstance(body, list):
            return self._append(kind, (place["namespace"], place["name"]), body)
        key = place["namespace"] or "", place["name"] or body["metadata"]["name"]
        old = self.objects[kind].get(key)
        if request.method == "POST" and not place["name"]:
            return status(409, "already exists") if old else self._store(kind, key, body)
        if old is None:
            creates = request.method == "PUT" or ("apply" in request.content_type and not place["part"])
            return self._store(kind, key, body) if creates else status(404)
        if request.method == "GET":
            return web.json_response(old)
        wanted = body.get("deleteOptions", body).get("preconditions") or body.get("metadata", {})
        for field in ("uid", "resourceVersion"):
            if wanted.get(field, old["metadata"][field]) != old["metadata"][field]:
                return status(409, f"Precondition failed: {field.upper()}")
        return self._change(request, kind, key, place["part"], old, body)

    def _append(self, kind, key, patch):
        """The only JSON patch that gangpack sends adds tolerations."""
        old = self.objects[kind][key]
        added = [each["value"] for each in patch if each["path"] == "/spec/tolerations/-"]
        change = {"spec": {"tolerations": [*old["spec"].get("tolerations", ()), *added]}}
        return self._store(kind, key, merged(old, change), "MODIFIED")

    def _change(self, request, kind, key, part, old, body):
        if "dryRun" in request.query:
            return status(201)
        if request.method == "DELETE" or (part == "eviction" and "nodeName" not in old["spec"]):
            return self._store(kind, key, old, "DELETED")
        if part == "eviction":
            body = {"metadata": {"deletionTimestamp": now()}}
        elif part == "binding":
            if old["spec"].get("nodeName") or old["spec"].get("schedulingGates"):
                return status(409, "already assigned, or gated")
            marks = {"annotations": body["metadata"].get("annotations", {})}
            scheduled = {"conditions": [{"type": "PodScheduled", "status": "True"}]}
            body = {"spec": {"nodeName": body["target"]["name"]}, "status": scheduled} | {"metadata": marks}
        elif request.method == "PUT" and "resourceVersion" not in body["metadata"]:
            return status(422, "resourceVersion must be specified")
        return self._store(kind, key, merged(old, body), "MODIFIED")

    def _store(self, kind, key, manifest, change="ADDED"):
        manifest = deepcopy(manifest)
        if change == "ADDED":
            manifest["metadata"] |= {"uid": str(uuid.uuid4()), "creationTimestamp": now()}
            manifest["metadata"] |= {"namespace": key[0]} if key[0] else {}
        manifest["metadata"]["resourceVersion"] = str(len(self.changes) + 1)
        self.changes.append((kind, key, change, manifest))
        self.objects[kind][key] = manifest
        if change == "DELETED":
            del self.objects[kind][key]
        return web.json_response(manifest)

    def _selects(self, request, namespace, key):
        name = request.query.get("fieldSelector", "").partition("metadata.name=")[2]
        return namespace in (None, key[0]) and name in ("", key[1])

    async def _list(self, request, kind, namespace):
        version, start = map(int, request.query.get("continue", f"{len(self.changes)}:0").split(":"))
        then = {key: (change, each) for found, key, change, each in self.changes[:version] if found == kind}
        listed = [
            {field: value for field, value in each.items() if field not in ("apiVersion", "kind")}
            for key, (change, each) in sorted(then.items())
            if change != "DELETED" and self._selects(request, namespace, key)
        ]
        end = start + int(request.query.get("limit", len(listed)))
        position = {"resourceVersion": str(version)} | ({"continue": f"{version}:{end}"} if end < len(listed) else {})
        return web.json_response({"metadata": position, "items": listed[start:end]})

    async def _watch(self, request, kind, namespace):
        reply = web.StreamResponse()
        await reply.prepare(request)

        async def send(change, manifest):
            await reply.write(json.dumps({"type": change, "object": manifest}).encode() + b"\n")

        position = int(request.query["resourceVersion"])
        ends = asyncio.get_running_loop().time() + min(int(request.query["timeoutSeconds"]), 1)
        while kind in self.objects:
            if position < self.oldest:
                await send("ERROR", {"kind": "Status", "code": 410, "message": "too old resource version"})
                break
            for found, key, change, manifest in () if self.silent else self.changes[position:]:
                position += 1
                if found == kind and self._selects(request, namespace, key):
                    await send(change, manifest)
            if asyncio.get_running_loop().time() > ends:
                await send("BOOKMARK", {"metadata": {"resourceVersion": str(position)}})
                break
            await asyncio.sleep(0.01)
        return reply
