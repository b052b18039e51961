"""Does to manifests what an operator would do on reading a suggested change. It knows only the words."""

import re
from copy import deepcopy

from ..reference import build as b

_STEPS = {}


def follow(objects, gang, change):
    objects = deepcopy(objects)
    for text in change["change"].split(", and "):
        [pattern] = [pattern for pattern in _STEPS if re.fullmatch(pattern, text)]
        _STEPS[pattern](_Cluster(objects, gang, change["subjects"]), *re.fullmatch(pattern, text).groups())
    return objects


def _step(pattern):
    return lambda function: _STEPS.setdefault(pattern, function)


def _gang_of(each):
    """Builders name a gang's pods after it."""
    name = each["metadata"]["name"]
    if each["kind"] == "Pod":
        return re.sub(r"-\d+(-abcde)?$", "", name)
    return name if each["kind"] in ("Job", "PodGroup") else None


class _Cluster:
    def __init__(self, objects, gang, subjects):
        self.objects, self.subjects = objects, [each.partition("/")[2] for each in subjects]
        mine = [each for each in objects if _gang_of(each) == gang]
        self.head, self.pods = mine[0], [each for each in mine if each["kind"] == "Pod"]
        self.spec = self.head["spec"]
        self.template = self.spec.get("template")
        self.pod_specs = [each["spec"] for each in (*self.pods, self.template) if each]

    def named(self, kind, name):
        [found] = [each for each in self.objects if (each["kind"], each["metadata"]["name"]) == (kind, name)]
        return found

    def remove(self, test):
        self.objects[:] = [each for each in self.objects if not test(each)]

    def require(self, old, new):
        notes = (self.template or {}).get("metadata", {}).get("annotations", {})
        for key in (b.REQUIRED, b.SLICE_LEVEL):
            if key in notes and old in (None, notes[key].rpartition("/")[2].replace("hostname", "node")):
                level = notes.pop(key)
                notes |= {key: new} if new else {b.PREFERRED: level} if key == b.REQUIRED and old else {}
        if b.SLICE_LEVEL not in notes:
            notes.pop(b.SLICE_SIZE, None)
        if self.spec.pop("schedulingConstraints", None) and new:
            self.spec["schedulingConstraints"] = {"topology": [{"key": new}]}
        if network := self.spec.get("networkTopology"):
            network |= b.hard_tier(int(new.removeprefix("tier:"))) if new else {"mode": "soft"}


@_step(r"require one .* \((.*)\) instead of one (.*)")
def _widen(cluster, new, old):
    cluster.require(old, new)


@_step(r"only prefer one (.*)|drop its topology levels")
def _relax(cluster, old):
    cluster.require(old, None)


@_step(r"ask for (\d+) pods? instead of \d+")
def _shrink(cluster, count):
    count, notes = int(count), cluster.head["metadata"].get("annotations", {})
    if cluster.template:
        cluster.spec.update(parallelism=count, completions=count)
        if int(notes.get(b.MIN_PARALLELISM, 0)) >= count:
            del notes[b.MIN_PARALLELISM]
    else:
        cluster.remove(lambda each: each in cluster.pods[count:])
        _lower(cluster, count)


@_step(r"lower its minimum to the (\d+) that exist")
def _lower(cluster, count):
    policy, key = cluster.spec, "minMember"
    if key not in policy:
        policy, key = policy["schedulingPolicy"]["gang"], "minCount"
    policy[key] = min(policy[key], int(count))


@_step(r"drop the selector ([^=! ]+).*")
def _unselect(cluster, key):
    for spec in cluster.pod_specs:
        if spec.get("nodeSelector", {}).pop(key, None) is None:
            del spec["affinity"]["nodeAffinity"]


@_step(r"drop its (node affinity|pod anti-affinity|host ports)")
def _drop_rule(cluster, rule):
    for spec in cluster.pod_specs:
        if rule == "host ports":
            del spec["containers"][0]["ports"]
        else:
            del spec["affinity"]["nodeAffinity" if rule == "node affinity" else "podAntiAffinity"]


@_step(r"tolerate the taint (.*)")
def _tolerate(cluster, key):
    for spec in cluster.pod_specs:
        spec.setdefault("tolerations", []).append({"key": key, "operator": "Exists"})


@_step("uncordon the cordoned nodes")
def _uncordon(cluster):
    for each in cluster.objects:
        each.get("spec", {}).pop("unschedulable", None)


@_step("lift every hold")
def _lift(cluster):
    cluster.spec.pop("suspend", None)
    for spec in cluster.pod_specs:
        spec.pop("schedulingGates", None)


@_step("remove every unsupported rule and any hold")
def _simplify(cluster):
    _lift(cluster)
    for spec in cluster.pod_specs:
        del spec["volumes"]


@_step("take it out of its queue")
def _unqueue(cluster):
    del cluster.head["metadata"]["labels"][b.QUEUE]


@_step("let gangs pass each other in queue (.*)")
def _unorder(cluster, name):
    del cluster.named("ClusterQueue", name)["spec"]["queueingStrategy"]


@_step(r"raise the quota of ClusterQueue (.*) for (.*) in flavor .* from (\d+) to (\d+)")
def _raise_quota(cluster, name, resource, old, new):
    [flavor] = cluster.named("ClusterQueue", name)["spec"]["resourceGroups"][0]["flavors"]
    [quota] = [each for each in flavor["resources"] if each["name"] == resource]
    assert quota["nominalQuota"] == int(old)
    quota["nominalQuota"] = int(new)


@_step(r"raise the capability of Queue (.*) for (.*) from \d+ to (\d+)")
def _raise_capability(cluster, name, resource, new):
    cluster.named("Queue", name)["spec"]["capability"][resource] = int(new)


@_step(r"raise the weight of Queue (.*) from \d+ to (\d+)")
def _raise_weight(cluster, name, new):
    cluster.named("Queue", name)["spec"]["weight"] = int(new)


@_step("wait for the end of .*|withdraw .*")
def _end(cluster):
    cluster.remove(lambda each: _gang_of(each) and {each["metadata"]["name"], _gang_of(each)} & {*cluster.subjects})


@_step(r"move \d+ pods? \((.*)\)")
def _move(cluster, moves):
    for pod, node in re.findall(r"/(\S+) to (\w+)", moves):
        cluster.named("Pod", pod)["spec"]["nodeName"] = node


@_step(r"add (\d+) nodes? like (\S+)(?: to (.*))?")
def _add_nodes(cluster, count, model, where):
    names = [f"{model}-{number}" for number in range(1, int(count) + 1)]
    for name in names:
        node = deepcopy(cluster.named("Node", model))
        node["metadata"]["name"] = node["metadata"]["labels"][b.HOST] = name
        cluster.objects.append(node)
    for each in cluster.objects:
        if each["kind"] == "HyperNode" and re.search(rf"\b{model}\b", str(each["spec"]["members"])):
            each["spec"]["members"] += b.hyper_node("", 1, nodes=names)["spec"]["members"]
