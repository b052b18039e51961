"""Reads gangs, their members and their locality rules from manifests."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from . import build as b
from .matching import requests, selects


@dataclass(eq=False)
class Member:
    namespace: str
    labels: dict
    spec: dict
    pod_set: str = "main"
    rank: int | None = None
    #: Null for a placeholder.
    pod: dict | None = None

    @cached_property
    def request(self):
        return requests(self.spec)

    @property
    def name(self):
        return self.pod["metadata"]["name"]

    @property
    def node(self):
        return self.spec.get("nodeName")

    @property
    def terminating(self):
        return bool(self.pod) and "deletionTimestamp" in self.pod["metadata"]


@dataclass
class Together:
    """The members, or each run of `size` ranks of them, share a domain. See `World.domain` for levels."""

    level: tuple
    members: list
    size: int | None = None


@dataclass(eq=False)
class Gang:
    source: dict
    members: list
    minimum: int
    priority_class: str | None = None
    queue: str | None = None
    step: int = 1
    whole: bool = False
    rules: list = field(default_factory=list)

    @property
    def name(self):
        return self.source["metadata"]["name"]

    @property
    def namespace(self):
        return self.source["metadata"]["namespace"]

    @property
    def running(self):
        return [member for member in self.members if member.node]

    @property
    def waiting(self):
        return [member for member in self.members if not member.node]

    def pod_sets(self):
        grouped = defaultdict(list)
        for member in self.members:
            grouped[member.pod_set].append(member)
        return grouped


def labels_of(manifest):
    return manifest["metadata"].get("labels", {})


def annotations_of(manifest):
    return manifest["metadata"].get("annotations", {})


def real(pod, **fields):
    return Member(pod["metadata"]["namespace"], labels_of(pod), pod["spec"], pod=pod, **fields)


def placeholders(owner, name, template, count):
    namespace = owner["metadata"]["namespace"]
    return [Member(namespace, labels_of(template), template["spec"], name, rank) for rank in range(count)]


def template_rules(template, members):
    notes = annotations_of(template)
    rules = [Together(("path", notes[key]), members) for key in (b.REQUIRED, b.GANG_REQUIRED) if key in notes]
    if b.SLICE_LEVEL in notes:
        rules.append(Together(("path", notes[b.SLICE_LEVEL]), members, int(notes[b.SLICE_SIZE])))
    for layer in json.loads(notes.get(b.SLICE_LAYERS, "[]")):
        rules.append(Together(("path", layer["topology"]), members, layer["size"]))
    return rules


def tier_rules(holder, members, size=None):
    tier = holder.get("networkTopology", {}).get("highestTierAllowed")
    return [Together(("tier", tier), members, size)] if tier else []


def job(source, pods):
    template = source["spec"]["template"]
    members = placeholders(source, "main", template, source["spec"]["parallelism"])
    leaving = []
    for pod in pods:
        member = real(pod, rank=int(labels_of(pod)[b.INDEX]))
        if member.terminating:
            leaving.append(member)
        else:
            members[member.rank] = member
    notes = annotations_of(source) | annotations_of(template)
    return Gang(
        source,
        members + leaving,
        int(notes.get(b.MIN_PARALLELISM, notes.get(b.MIN_COUNT, len(members)))),
        template["spec"].get("priorityClassName"),
        labels_of(source).get(b.QUEUE),
        int(notes.get(b.STEP, 1)),
        rules=template_rules(template, members),
    )


def job_set(source, pods):
    members, rules = [], []
    for role in source["spec"]["replicatedJobs"]:
        spec = role["template"]["spec"]
        made = placeholders(source, role["name"], spec["template"], spec["parallelism"])
        members += made
        rules += template_rules(spec["template"], made)
    rules += template_rules(source, members)
    return Gang(source, members, len(members), queue=labels_of(source).get(b.QUEUE), rules=rules)


def pod_group(source, pods):
    spec, members = source["spec"], [real(pod) for pod in pods]
    keys = spec.get("schedulingConstraints", {}).get("topology", ())
    return Gang(
        source,
        members,
        spec["schedulingPolicy"]["gang"]["minCount"],
        spec.get("priorityClassName"),
        whole=spec.get("disruptionMode") == "PodGroup",
        rules=[Together(("label", each["key"]), members) for each in keys],
    )


def volcano_group(source, pods):
    spec, members = source["spec"], [real(pod) for pod in pods]
    rules = tier_rules(spec, members)
    for policy in spec.get("subGroupPolicy", ()):
        subgroups = defaultdict(list)
        for member in members:
            if selects(policy["labelSelector"], member.labels):
                member.pod_set = "/".join([policy["name"], *(member.labels[key] for key in policy["matchLabelKeys"])])
                subgroups[member.pod_set].append(member)
        rules += [rule for subgroup in subgroups.values() for rule in tier_rules(policy, subgroup)]
    return Gang(source, members, spec["minMember"], spec.get("priorityClassName"), spec.get("queue"), rules=rules)


def volcano_job(source, pods):
    spec, members, rules = source["spec"], [], []
    for task in spec["tasks"]:
        made = placeholders(source, task["name"], task["template"], task["replicas"])
        members += made
        if policy := task.get("partitionPolicy"):
            rules += tier_rules(policy, made, policy["partitionSize"])
    rules += tier_rules(spec, members)
    return Gang(source, members, len(members), spec.get("priorityClassName"), spec.get("queue"), rules=rules)


READERS = {
    ("batch/v1", "Job"): job,
    ("jobset.x-k8s.io/v1alpha2", "JobSet"): job_set,
    ("scheduling.k8s.io/v1alpha2", "PodGroup"): pod_group,
    ("scheduling.volcano.sh/v1beta1", "PodGroup"): volcano_group,
    ("batch.volcano.sh/v1alpha1", "Job"): volcano_job,
}


def gang_name(pod):
    owners = [owner["name"] for owner in pod["metadata"].get("ownerReferences", ())]
    group = pod["spec"].get("schedulingGroup", {}).get("podGroupName") or annotations_of(pod).get(b.VOLCANO_GROUP)
    return group or next(iter(owners), None)


def read_gangs(objects):
    """Gangs by namespace and name. A pod whose group or owner is missing stands alone."""
    pods = defaultdict(list)
    for each in objects:
        if each["kind"] == "Pod" and each["status"]["phase"] not in ("Succeeded", "Failed"):
            pods[each["metadata"]["namespace"], gang_name(each)].append(each)
    gangs = []
    for each in objects:
        if reader := READERS.get((each["apiVersion"], each["kind"])):
            gangs.append(reader(each, pods.pop((each["metadata"]["namespace"], each["metadata"]["name"]), [])))
    gangs += [Gang(pod, [real(pod)], 1, pod["spec"].get("priorityClassName")) for rest in pods.values() for pod in rest]
    return {(gang.namespace, gang.name): gang for gang in gangs}
